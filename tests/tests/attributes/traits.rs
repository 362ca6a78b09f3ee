//! Trait implementations and provided methods, native and under `#[async_trait]`.

use async_trait::async_trait;
use workload::{Error, ErrorKind, Task, elastic_workload, static_workload};

use crate::support::{ApiError, Single, assert_holds_a_slot, manager, occupy, yield_once};

#[derive(Clone)]
struct Backend(u8);

impl Backend {
    fn refused(error: Error) -> ApiError {
        ApiError::Refused(error.kind())
    }
}

trait Native: Clone + Send + 'static {
    fn compute(&self) -> Task<u8>;

    async fn fetch(&self, key: &str) -> Result<usize, ApiError>;

    #[static_workload(clone_self)]
    fn compute_twice(&self) -> u8 {
        2 * self.compute().wait().unwrap()
    }
}

impl Native for Backend {
    #[static_workload(clone_self)]
    fn compute(&self) -> u8 {
        self.0
    }

    #[static_workload(pipeline = Single, map_err = Self::refused)]
    async fn fetch(&self, key: &str) -> Result<usize, ApiError> {
        yield_once().await;
        Ok(key.len())
    }
}

#[async_trait]
trait Boxed: Sync {
    async fn get(&self, key: &str) -> Result<usize, ApiError>;

    async fn bump(&mut self, step: u8) -> Result<&u8, Error>;

    #[static_workload(pipeline = Single)]
    async fn ping(&self) {
        yield_once().await;
    }
}

#[async_trait]
impl Boxed for Backend {
    #[elastic_workload(pipeline = Single, map_err)]
    async fn get(&self, key: &str) -> Result<usize, ApiError> {
        yield_once().await;
        Ok(key.len() + usize::from(self.0))
    }

    #[static_workload(pipeline = Single)]
    async fn bump(&mut self, step: u8) -> &u8 {
        yield_once().await;
        self.0 += step;
        &self.0
    }
}

#[test]
fn a_trait_may_declare_the_task_or_provide_the_workload() {
    manager().scope(|| {
        assert_eq!(Backend(4).compute().wait().unwrap(), 4);
        assert_eq!(Backend(4).compute_twice().wait().unwrap(), 8);
    });
}

#[tokio::test]
async fn the_slot_spans_the_awaits() {
    assert_eq!(assert_holds_a_slot(Backend(0).fetch("ab")).await, Ok(2));

    let backend: &mut dyn Boxed = &mut Backend(1);
    assert_eq!(assert_holds_a_slot(backend.get("ab")).await, Ok(3));
    assert_eq!(assert_holds_a_slot(backend.bump(2)).await.unwrap(), &3);
    assert_holds_a_slot(backend.ping()).await.unwrap();
}

#[tokio::test]
async fn a_refusal_becomes_the_traits_error() {
    let manager = manager();
    let gate = occupy(&manager.pipeline::<Single>());
    let refused = Err(ApiError::Refused(ErrorKind::Rejected));
    assert_eq!(manager.scope_future(Backend(0).fetch("a")).await, refused);
    assert_eq!(manager.scope_future(Backend(0).get("a")).await, refused);
    gate.open();
}
