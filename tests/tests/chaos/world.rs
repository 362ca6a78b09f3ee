//! The manager under test, what is done to its settings, and what must hold when it is at rest.

use std::future::pending;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use workload::QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority, Unqueued};
use workload::{
    CallContext, IncidentKind, Lane, Pipeline, PipelineSettings, QueueDiscipline, Settings, Stats,
    WhenFull, Workload, WorkloadManager,
};
use workload_tests::{PATIENCE, assert_at_rest, poll_once};

use crate::ledger::{Gauge, Inside, Ledger};
use crate::work::one_in;

const LANES: [Lane; 2] = [Lane::BestEffort, Lane::WillBlock];
/// Three to a lane. Only the first is ever set to `Block`, and nothing nests into it from another.
const QUEUES: [QueueDiscipline; 6] = [Fifo, Priority, Fifo, Fair, AdaptiveLifo, Unqueued];
const PARTITIONED: usize = 4;
const TENANTS: usize = 2;
const MAX_SLOTS: usize = 4;
const MAX_RUNNING: usize = 7;
/// Each running closure and two borrowers, the threads for handlers, and the timer's.
pub const MAX_THREADS: usize = LANES.len() * MAX_RUNNING * 3 + 8 + 1;

/// Where work goes.
#[derive(Clone, Copy)]
pub struct Place {
    pipeline: usize,
    /// The first is fixed and the second elastic. In `PARTITIONED`, each tenant is a partition.
    workload: usize,
    tenant: usize,
}

impl Place {
    pub fn any(rng: &mut Rng) -> Self {
        Self { pipeline: rng.usize(..QUEUES.len()), workload: 0, tenant: 0 }.beside(rng)
    }

    pub fn beside(self, rng: &mut Rng) -> Self {
        Self { workload: usize::from(one_in(rng, 4)), tenant: rng.usize(..TENANTS), ..self }
    }

    pub fn has_quotas(self) -> bool {
        !self.pipeline.is_multiple_of(3)
    }

    /// Nested work takes limits in one order.
    pub fn same_or_later(self, rng: &mut Rng) -> Self {
        let other = Self::any(rng);
        if other.pipeline > self.pipeline { other } else { self }
    }
}

#[derive(Default)]
struct Gauges {
    slots: Gauge,
    workloads: [[Gauge; TENANTS]; 2],
    tenants: [Gauge; TENANTS],
}

pub struct World {
    pub manager: WorkloadManager,
    pub ledger: &'static Ledger,
    pipelines: Vec<(Pipeline, [[Workload; TENANTS]; 2], Gauges)>,
    lanes: [Gauge; 2],
    threads_are_scarce: Arc<AtomicBool>,
    meddling: Mutex<()>,
    retunings: AtomicU64,
}

fn name(pipeline: usize, workload: usize) -> String {
    format!("p{pipeline}w{workload}")
}

/// Each lane's first pipeline keeps to slots, and so to its short cuts.
fn with_quotas(settings: Settings, pipeline: usize, rng: &mut Rng) -> Settings {
    if pipeline.is_multiple_of(3) {
        return settings;
    }
    let mut rate = || one_in(rng, 6).then_some("40000/s");
    let rates = [rate(), rate(), rate(), rate()];
    let timeout = one_in(rng, 4).then(|| Duration::from_micros(rng.u64(1..300)));
    let max_cost = one_in(rng, 4).then(|| rng.u64(2..8));
    settings
        .pipeline(&format!("p{pipeline}"), |p| {
            p.rate(rates[0]).rate_per_tenant(rates[1]).max_cost(max_cost).burst(rng.u32(1..20))
        })
        .workload(&name(pipeline, 0), |w| {
            let w = w.rate(rates[2]).cost_rate(rates[3]).timeout(timeout);
            w.breaker(one_in(rng, 3)).breaker_open_for(Duration::from_micros(200))
        })
}

impl World {
    pub fn leak() -> &'static Self {
        let ledger: &Ledger = Box::leak(Box::default());
        let mut builder = workload_tests::checked_builder()
            .on_unobserved_error(|error| ledger.hear_unobserved(error))
            .on_incident(|incident| match incident.kind() {
                IncidentKind::Panic | IncidentKind::NoTimer => {}
                _ => ledger.fault(incident.to_string()),
            });
        for (index, queue) in QUEUES.into_iter().enumerate() {
            let pipeline = format!("p{index}");
            builder = builder
                .add_pipeline(&pipeline, |p| p.lane(LANES[index / 3]).queue(queue))
                .add_workload(&name(index, 0), |w| w.pipeline(&pipeline))
                .add_workload(&name(index, 1), |w| w.pipeline(&pipeline).elastic().priority(1));
        }
        let threads_are_scarce = Arc::new(AtomicBool::new(false));
        let scarce = Arc::clone(&threads_are_scarce);
        let os = move || match scarce.load(Relaxed) && fastrand::bool() {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => Ok(()),
        };
        let manager =
            workload_runtime::testing::with_thread_gate(builder, Arc::new(os)).build().unwrap();
        let pipelines = (0..QUEUES.len()).map(|index| {
            let handles = [0, 1].map(|workload| {
                let workload = manager.workload_named(&name(index, workload)).unwrap();
                ["x", "y"].map(|it| {
                    let handle = workload.with_context(CallContext::new().with_tenant(it));
                    if index == PARTITIONED { handle.with_partition(it) } else { handle }
                })
            });
            (manager.pipeline_named(&format!("p{index}")).unwrap(), handles, Gauges::default())
        });
        Box::leak(Box::new(Self {
            pipelines: pipelines.collect(),
            manager,
            ledger,
            lanes: Default::default(),
            threads_are_scarce,
            meddling: Mutex::default(),
            retunings: AtomicU64::new(0),
        }))
    }

    pub fn handle(&self, place: Place) -> &Workload {
        &self.pipelines[place.pipeline].1[place.workload][place.tenant]
    }

    pub fn may_block(&self, place: Place) -> bool {
        place.pipeline == 0
    }

    pub fn enter(&'static self, place: Place, is_closure: bool) -> [Option<Inside>; 4] {
        let (gauges, ledger) = (&self.pipelines[place.pipeline].2, self.ledger);
        let has_tenants = QUEUES[place.pipeline] == Fair;
        let partition = if place.pipeline == PARTITIONED { place.tenant } else { 0 };
        [
            Some(gauges.slots.enter(ledger, "pipeline")),
            Some(gauges.workloads[place.workload][partition].enter(ledger, "workload")),
            has_tenants.then(|| gauges.tenants[place.tenant].enter(ledger, "tenant")),
            is_closure.then(|| self.lanes[place.pipeline / 3].enter(ledger, "lane")),
        ]
    }

    /// Draws the ceilings that the limits keep under in this round.
    pub fn begin_round(&self, rng: &mut Rng) {
        for (index, (.., gauges)) in self.pipelines.iter().enumerate() {
            gauges.slots.ceiling.store(rng.usize(1..=MAX_SLOTS), Relaxed);
            for alike in gauges.workloads.iter().chain([&gauges.tenants]) {
                let ceiling = rng.usize(1..=MAX_SLOTS);
                alike.iter().for_each(|gauge| gauge.ceiling.store(ceiling, Relaxed));
            }
            self.retune(index, rng);
        }
        for (gauge, lane) in self.lanes.iter().zip(LANES) {
            gauge.ceiling.store(rng.usize(4..=MAX_RUNNING), Relaxed);
            self.manager.lane(lane).set_max_running(gauge.ceiling.load(Relaxed));
        }
    }

    pub fn meddle(&self, rng: &mut Rng) {
        let _one_at_a_time = self.meddling.lock().unwrap();
        let index = rng.usize(..QUEUES.len());
        self.retune(index, rng);
        // A pause or a throttle, and then another cap.
        let (lane, ceiling) = (self.manager.lane(LANES[index / 3]), &self.lanes[index / 3].ceiling);
        lane.set_max_running(rng.usize(..=3));
        std::thread::yield_now();
        lane.set_max_running(rng.usize(4..=ceiling.load(Relaxed)));
        self.threads_are_scarce.store(one_in(rng, 8), Relaxed);
    }

    /// Has idle workers retire, so that the next closures need threads that the OS may refuse.
    pub fn starve(&self) {
        let retire = |keep_alive| {
            let names = (0..QUEUES.len()).map(|index| format!("p{index}"));
            let all = names.fold(Settings::new(), |all, name| {
                all.pipeline(&name, |p| p.keep_alive(keep_alive))
            });
            self.manager.retune(all).unwrap();
        };
        self.threads_are_scarce.store(true, Relaxed);
        retire(Duration::from_nanos(1));
        workload_tests::eventually(|| LANES.iter().all(|it| self.manager.lane(*it).threads() == 0));
        retire(Duration::from_millis(50));
    }

    fn retune(&self, index: usize, rng: &mut Rng) {
        let (gauges, queue) = (&self.pipelines[index].2, QUEUES[index]);
        let mut under = |gauge: &Gauge| {
            let ceiling = gauge.ceiling.load(Relaxed);
            if rng.bool() { ceiling } else { rng.usize(1..=ceiling) }
        };
        let (slots, per_tenant) = (under(&gauges.slots), under(&gauges.tenants[0]));
        let mut settings = Settings::new();
        for (workload, [gauge, _]) in gauges.workloads.iter().enumerate() {
            settings =
                settings.workload(&name(index, workload), |w| w.max_concurrent(under(gauge)));
        }
        settings = with_quotas(settings, index, rng);
        let (depth, when_full) = match (queue, rng.u32(..4)) {
            (Unqueued, _) => (0, WhenFull::Reject),
            (_, 0) => (rng.usize(1..200), WhenFull::DropOldest),
            (_, 1 | 2) if index == 0 => (rng.usize(..200), WhenFull::Block),
            _ => (rng.usize(..400), WhenFull::Reject),
        };
        let max_latency = one_in(rng, 3).then(|| Duration::from_micros(rng.u64(50..5000)));
        let settings = settings.pipeline(&format!("p{index}"), |p| {
            p.max_concurrent(slots)
                .max_per_tenant((queue == Fair).then_some(per_tenant))
                .max_queue_depth(depth)
                .when_full(when_full)
                .max_latency(max_latency)
        });
        self.manager.retune(settings).unwrap();
        self.retunings.fetch_add(1, Relaxed);
    }

    fn total(&self, of: fn(&Stats) -> u64) -> u64 {
        self.pipelines.iter().map(|(pipeline, ..)| of(&pipeline.stats())).sum()
    }

    /// The ledger and the library's figures agree, and every slot can be taken again.
    pub fn check_at_rest(&self) {
        let (ledger, began) = (self.ledger, Instant::now());
        // The ledger comes first, because asking for figures would set stranded work going.
        while !ledger.is_settled() || self.total(|it| it.running as u64) > 0 {
            assert_eq!(ledger.faults(), [""; 0]);
            assert!(began.elapsed() < PATIENCE, "work is left over\n{}", self.manager.dump());
            std::thread::sleep(Duration::from_micros(100));
        }
        assert_eq!(ledger.faults(), [""; 0]);
        assert_eq!(self.total(|it| it.submitted), ledger.opened());
        // A closure that has timed out still returns or panics.
        let returned = ledger.returned.load(SeqCst).checked_sub(self.total(|it| it.completed));
        let panicked = ledger.panicked.load(SeqCst).checked_sub(self.total(|it| it.panicked));
        assert!(returned.unwrap() + panicked.unwrap() <= self.total(|it| it.timed_out));
        LANES.into_iter().for_each(|lane| assert_eq!(self.manager.lane(lane).active(), 0));
        for (pipeline, handles, _) in &self.pipelines {
            let slots_only = |p: PipelineSettings| p.rate(None).max_cost(None);
            self.manager.retune(Settings::new().pipeline(pipeline.name(), slots_only)).unwrap();
            let stats = pipeline.stats();
            assert_at_rest(&stats);
            handles.iter().for_each(|workload| assert_at_rest(&workload[0].stats()));
            let mut probes: Vec<_> =
                (0..stats.limit).map(|_| pipeline.run(pending::<()>())).collect();
            for probe in &mut probes {
                drop(ledger.open(crate::ledger::Audience::FutureOwner, false));
                assert!(poll_once(probe).is_pending());
            }
            assert_eq!(pipeline.stats().running, stats.limit);
        }
    }

    fn counts(&self) -> [(&str, u64); 9] {
        [
            ("completed", self.total(|it| it.completed)),
            ("rejected", self.total(|it| it.rejected)),
            ("expired", self.total(|it| it.expired)),
            ("cancelled", self.total(|it| it.cancelled)),
            ("panicked", self.total(|it| it.panicked)),
            ("timed out", self.total(|it| it.timed_out)),
            ("told NoThread", self.ledger.no_thread.load(SeqCst)),
            ("unobserved errors", self.ledger.unobserved.1.load(SeqCst)),
            ("retunings", self.retunings.load(SeqCst)),
        ]
    }

    pub fn summary(&self) -> String {
        self.counts().map(|(what, count)| format!("{count} {what}")).join(", ")
    }

    pub fn check_variety(&self) {
        assert!(self.counts().iter().all(|(_, count)| *count > 0), "too tame: {}", self.summary());
    }
}
