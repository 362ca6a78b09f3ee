//! An argument of `macro_rules!` means the same in an annotated item as anywhere else.

#![deny(unused_parens)]

use std::fmt::Debug;

use workload::{pipeline_config, static_workload, workload_mapping};

use crate::support::manager;

#[derive(Clone)]
struct Factor(i32);

/// Defines a method of each form with this body, and checks it against a plain one.
macro_rules! assert_same_in_every_form {
    ($this:tt, $($body:tt)*) => {{
        #[derive(Clone)]
        struct Subject(i32, fn() -> i32);

        impl Subject {
            fn unannotated(&$this) -> i32 { $($body)* }
            #[static_workload]
            fn owned($this) -> i32 { $($body)* }
            #[static_workload(clone_self)]
            fn cloned(&$this) -> i32 { $($body)* }
            #[static_workload]
            async fn later(&$this) -> i32 { $($body)* }
        }

        let subject = Subject(100, || 7);
        assert_eq!((subject.0, (subject.1)()), (100, 7));
        let expected = subject.unannotated();
        assert_eq!(subject.cloned().await.unwrap(), expected);
        assert_eq!(subject.later().await.unwrap(), expected);
        assert_eq!(subject.owned().await.unwrap(), expected);
        expected
    }};
}

/// Puts an expression where the body says `$e`.
macro_rules! with_argument {
    ($this:tt, $dollar:tt $e:ident = $value:expr, $($body:tt)*) => {{
        macro_rules! define {
            ($dollar $e:expr) => { assert_same_in_every_form!($this, $($body)*) };
        }
        define!($value)
    }};
}

#[tokio::test]
async fn an_expression_keeps_its_precedence_in_a_body() {
    let test = async {
        assert_eq!(with_argument!(self, $e = 1 + 2, self.0 * $e), 300);
        assert_eq!(with_argument!(self, $e = 1 + 2, $e * self.0), 300);
        assert_eq!(with_argument!(self, $e = 1 + 2, [self.0 * $e, 0][0]), 300);
        assert_eq!(with_argument!(self, $e = 1 + 2, [100 * $e, 0][0]), 300);
        assert_eq!(with_argument!(self, $e = 1 + 2, let sum = $e; sum - $e), 0);
        assert_eq!(with_argument!(self, $e = -3_i32, $e.abs()), 3);
        assert_eq!(with_argument!(self, $e = 255 + 2, $e as u8 as i32), 1);
        assert_eq!(with_argument!(self, $e = 1..4, $e.sum()), 6);
        assert_eq!(with_argument!(self, $e = i32::MAX > 0, if $e { self.0 } else { 0 }), 100);
        assert_eq!(with_argument!(self, $e = Factor(2), $e.0), 2);
        assert_eq!(with_argument!(self, $e = "a", concat!($e, "b").len() as i32 + self.0), 102);
    };
    manager().scope_future(test).await;
}

#[test]
fn an_expression_keeps_its_precedence_in_options_and_signatures() {
    macro_rules! define {
        ($e:expr, $bounds:ty) => {
            #[pipeline_config(max_concurrent = 100 * $e, max_queue_depth = $e)]
            struct Generated([u8; 2 * $e]);

            #[workload_mapping(pipeline = Generated, keys = ["generated"])]
            fn mapped(array: [u8; 2 * $e], shown: &$bounds) -> String {
                format!("{} {shown:?} {}", array.len(), 2 * $e) + &"!".repeat(2 * $e)
            }
        };
    }
    define!(1 + 2, dyn Debug + Sync);

    assert_eq!(manager().pipeline::<Generated>().stats().limit, 300);
    assert_eq!(mapped(Generated([0; 6]).0, &1), "6 1 6!!!!!!");
}
