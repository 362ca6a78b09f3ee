//! Arguments behave as they would without the attribute.

use std::borrow::Cow;
use std::sync::mpsc::{self, Sender};

use workload::{elastic_workload, static_workload};

use crate::support::manager;

struct Point {
    x: u8,
    y: u8,
}

#[tokio::test]
async fn may_be_patterns() {
    #[static_workload]
    fn sum(Point { x, y }: Point, [a, ..]: [u8; 2], mut total: u8, whole @ (b, _): (u8, u8)) -> u8 {
        total += x + y + a + b;
        total + whole.1
    }
    #[static_workload]
    async fn sum_later(&(a, b): &(u8, u8), (ref mut list, _): (Vec<u8>, u8)) -> u8 {
        list.extend([a, b]);
        list.iter().sum()
    }

    let test = async {
        assert_eq!(sum(Point { x: 1, y: 2 }, [4, 0], 8, (16, 32)).await.unwrap(), 63);
        assert_eq!(sum_later(&(1, 2), (vec![4], 0)).await.unwrap(), 7);
    };
    manager().scope_future(test).await;
}

struct Noisy(&'static str, Sender<&'static str>);

impl Drop for Noisy {
    fn drop(&mut self) {
        self.1.send(self.0).unwrap();
    }
}

macro_rules! holding_guards {
    ($(#[$attribute:meta])? $($qualifier:ident)+) => {
        $(#[$attribute])?
        $($qualifier)+(_named: Noisy, _: Noisy, (_, _part): (Noisy, Noisy), used: Noisy) {
            used.1.send("body").unwrap();
        }
    };
}

macro_rules! drop_order {
    ($function:ident $($rest:tt)*) => {{
        let (log, events) = mpsc::channel();
        let noisy = |name| Noisy(name, log.clone());
        let pair = (noisy("skipped"), noisy("part"));
        $function(noisy("named"), noisy("wildcard"), pair, noisy("used")) $($rest)*;
        events.try_iter().collect::<Vec<_>>()
    }};
}

#[tokio::test]
async fn unused_ones_live_until_the_work_ends_and_drop_in_the_usual_order() {
    holding_guards!(fn unannotated);
    holding_guards!(#[static_workload] fn guarded);
    holding_guards!(#[elastic_workload] fn guarded_elastic);
    holding_guards!(#[static_workload] async fn guarded_later);

    let usual = drop_order!(unannotated);
    assert_eq!(usual, ["body", "used", "part", "skipped", "wildcard", "named"]);
    let test = async {
        assert_eq!(drop_order!(guarded.await.unwrap()), usual);
        assert_eq!(drop_order!(guarded_elastic.await.unwrap()), usual);
        assert_eq!(drop_order!(guarded_later.await.unwrap()), usual);
    };
    manager().scope_future(test).await;
}

#[test]
fn may_be_conditional_or_carry_lint_attributes() {
    #[deny(unused_variables, unfulfilled_lint_expectations)]
    #[static_workload]
    fn conditional(
        #[cfg(false)] (absent, _): Missing,
        #[cfg(true)] present: u8,
        #[expect(unused_variables)] unused: u8,
        #[cfg_attr(true, cfg(false))] (also_absent, _): Missing,
        #[cfg_attr(not(false), cfg_attr(true, expect(unused_variables)))] also_unused: u8,
    ) -> u8 {
        present
    }

    assert_eq!(manager().scope(|| conditional(1, 2, 3).wait()).unwrap(), 1);
}

#[test]
fn may_mention_references_that_they_do_not_hold() {
    #[static_workload]
    fn measure(
        text: Cow<'static, str>,
        pointer: fn(&str) -> usize,
        closure: impl for<'a> Fn(&'a str) -> &'a str + Send + 'static,
        boxed: Box<dyn Fn(&str) -> usize + Send>,
    ) -> usize {
        pointer(closure(&text)) + boxed(&text)
    }

    let task =
        manager().scope(|| measure(" a ".into(), str::len, str::trim, Box::new(str::len)).wait());
    assert_eq!(task.unwrap(), 4);
}

#[tokio::test]
async fn may_have_the_names_that_an_expansion_might_use() {
    #[elastic_workload]
    async fn clash(def: u8, work: u8, result: u8, error: u8, r#type: u8) -> [u8; 5] {
        [def, work, result, error, r#type]
    }

    assert_eq!(manager().scope_future(clash(1, 2, 3, 4, 5)).await.unwrap(), [1, 2, 3, 4, 5]);
}
