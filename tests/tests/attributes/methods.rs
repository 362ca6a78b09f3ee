//! Every receiver, on both attributes.

use std::fmt::Display;
use std::sync::Arc;

use workload::{elastic_workload, static_workload};

use crate::support::manager;

#[derive(Debug, PartialEq)]
struct Counter {
    count: u8,
    is_clone: bool,
}

impl Clone for Counter {
    fn clone(&self) -> Self {
        Self { count: self.count, is_clone: true }
    }
}

impl Counter {
    const fn at(count: u8) -> Self {
        Self { count, is_clone: false }
    }

    #[static_workload]
    fn associated() -> Self {
        Self::at(1)
    }

    #[elastic_workload]
    fn by_value(mut self) -> Self {
        self.count += 1;
        self
    }

    #[static_workload]
    fn by_arc(self: Arc<Self>, step: u8) -> u8 {
        self.count + step
    }

    #[static_workload]
    fn by_static(&'static self) -> &'static u8 {
        &self.count
    }

    #[static_workload(clone_self)]
    fn by_clone(&self, step: u8) -> (u8, bool) {
        let same_type: &Self = self;
        (same_type.count + step, self.is_clone)
    }

    #[elastic_workload(clone_self)]
    fn by_cloned_arc(self: &Arc<Self>) -> Arc<Self> {
        Arc::clone(self)
    }

    #[static_workload(clone_self)]
    fn with_other_selves(&self) -> String {
        use std::fmt::{self, Formatter};

        struct Label(u8);
        impl Display for Label {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                write!(f, "#{}", self.0)
            }
        }
        let pointer: fn(u8) -> u8 = self::triple;
        format!("{} {}", Label(self.count), pointer(self.count))
    }

    #[static_workload(clone_self)]
    fn formatted(&self) -> [String; 2] {
        [format!("{self:?}"), format!("{{self}} {}", self.count)]
    }

    #[static_workload]
    async fn borrowing(&self) -> &u8 {
        &self.count
    }

    #[elastic_workload]
    async fn borrowing_mutably(&mut self) -> &mut u8 {
        &mut self.count
    }
}

fn triple(number: u8) -> u8 {
    3 * number
}

#[test]
fn owned_receivers_move_to_the_lane() {
    static FOR_EVER: Counter = Counter::at(9);
    manager().scope(|| {
        assert_eq!(Counter::associated().wait().unwrap(), Counter::at(1));
        assert_eq!(Counter::at(1).by_value().wait().unwrap(), Counter::at(2));
        assert_eq!(Arc::new(Counter::at(1)).by_arc(2).wait().unwrap(), 3);
        assert_eq!(FOR_EVER.by_static().wait().unwrap(), &9);
    });
}

#[test]
fn clone_self_runs_on_a_clone_that_outlives_the_original() {
    manager().scope(|| {
        let task = Counter::at(1).by_clone(2);
        assert_eq!(task.wait().unwrap(), (3, true));
    });
}

#[test]
fn clone_self_clones_the_arc_of_a_borrowed_arc() {
    let shared = Arc::new(Counter::at(1));
    assert!(Arc::ptr_eq(&shared, &manager().scope(|| shared.by_cloned_arc().wait()).unwrap()));
}

#[test]
fn clone_self_reaches_into_macros_but_not_into_nested_items_or_paths() {
    assert_eq!(manager().scope(|| Counter::at(2).with_other_selves().wait()).unwrap(), "#2 6");
}

#[test]
fn clone_self_reaches_into_format_strings() {
    let texts = manager().scope(|| Counter::at(2).formatted().wait()).unwrap();
    assert_eq!(texts, ["Counter { count: 2, is_clone: true }", "{self} 2"]);
}

#[tokio::test]
async fn async_methods_borrow_self() {
    let mut counter = Counter::at(1);
    let test = async {
        *counter.borrowing_mutably().await.unwrap() += 1;
        assert_eq!(counter.borrowing().await.unwrap(), &2);
    };
    manager().scope_future(test).await;
}

#[test]
fn the_type_may_be_generic() {
    #[derive(Clone)]
    struct Wrapper<T>(T);

    impl<T: Clone + Display + Send + 'static> Wrapper<T> {
        #[static_workload(clone_self)]
        fn show(&self) -> String {
            self.0.to_string()
        }
    }

    assert_eq!(manager().scope(|| Wrapper(1.5).show().wait()).unwrap(), "1.5");
}
