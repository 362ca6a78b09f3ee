//! Random sequences of steps, made on a reference model, on a real pipeline that takes no short
//! cuts, and on one that does. All three must agree after each step.
//!
//! The steps are submit, nest, finish, panic, cancel, expire, retune and shut down, for each queue discipline.
//! The state of all work and the figures must match. The model fixes the order of `Fifo` and `Priority`.
//! `Fair` and `AdaptiveLifo` go by measured times, so it accepts any choice that their rules allow. A second
//! model, `quotas`, covers time-outs, rates, costs, breakers and partitions.
//!
//! `MODEL_SEEDS=5000` runs more sequences, and `MODEL_FIRST_SEED` replays one.

mod discipline;
mod generate;
mod quotas;
mod reference;
mod step;
mod subject;

use workload::QueueDiscipline;
use workload_runtime::testing::Testing;
use workload_tests::env_or;

use generate::Generator;
use reference::Model;
use step::{State, Step};
use subject::Subject;

const SEEDS: u64 = 40;
const STEPS: usize = 80;

/// Prints the way to a failure, wherever that panics.
struct History(u64, Vec<String>);

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}:\n{}", self.0, self.1.join("\n"));
        }
    }
}

/// Returns the final model, and how many closures came through the inbox.
fn compare(queue: QueueDiscipline, seed: u64) -> (Model, u64) {
    let mut generator = Generator::new(seed, queue);
    let limits = generator.limits();
    let mut history = History(seed, vec![format!("{limits:?}")]);
    let [mut subject, mut with_short_cuts] = [true, false].map(|avoids_short_cuts| {
        Subject::new(queue, &limits, Testing { checks_invariants: true, avoids_short_cuts })
    });
    // Where a discipline has a choice, every model that fits what has been seen is kept.
    let mut models = vec![Model::new(queue, limits)];
    loop {
        let step = match history.1.len() < STEPS {
            true => Some(generator.step(&models[0])),
            false => generator.wind_down(&models[0]),
        };
        let Some(step) = step else { break };
        history.1.push(format!("{step:?}"));
        subject.apply(&step);
        let seen = subject.observe();
        with_short_cuts.apply(&step);
        with_short_cuts.follow(&seen.states);
        let possible: Vec<_> = models.iter().flat_map(|model| model.after(&step, &seen)).collect();
        models.clear();
        for model in possible.iter().filter(|model| model.view() == seen) {
            if !models.contains(model) {
                models.push(model.clone());
            }
        }
        if models.is_empty() {
            panic!("after {step:?}\n{}", possible[0].view().difference(&seen));
        }
    }
    let last = models.remove(0).after(&Step::ShutDown(0), &subject.observe()).remove(0);
    assert_eq!(with_short_cuts.observe(), subject.observe());
    assert_eq!(Some(subject.shut_down()), last.report);
    assert_eq!(Some(with_short_cuts.shut_down()), last.report);
    assert_eq!(subject.arrivals(), 0);
    (last, with_short_cuts.arrivals())
}

fn agrees(queue: QueueDiscipline) {
    let (first, count) = (env_or("MODEL_FIRST_SEED", 0), env_or("MODEL_SEEDS", SEEDS));
    let (mut outcomes, mut loans) = (std::collections::HashSet::<State>::new(), 0);
    let mut all_arrivals = 0;
    for seed in first..first + count {
        let (model, arrivals) = compare(queue, seed);
        all_arrivals += arrivals;
        outcomes.extend(model.view().states);
        loans += model.loans;
    }
    if count >= SEEDS {
        assert_eq!(outcomes.len(), 6, "the sequences are too tame: {outcomes:?}");
        assert!(loans >= count / 2, "the sequences are too tame: {loans} loans");
        let has_inbox = queue == QueueDiscipline::Fifo;
        assert!(!has_inbox || all_arrivals >= count / 2, "too tame: {all_arrivals} arrivals");
    }
}

#[test]
fn fifo() {
    agrees(QueueDiscipline::Fifo);
}

#[test]
fn unqueued() {
    agrees(QueueDiscipline::Unqueued);
}

#[test]
fn priority() {
    agrees(QueueDiscipline::Priority);
}

#[test]
fn fair() {
    agrees(QueueDiscipline::Fair);
}

#[test]
fn adaptive_lifo() {
    agrees(QueueDiscipline::AdaptiveLifo);
}
