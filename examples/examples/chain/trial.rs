//! One run of the schedule, and its table.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use axum::BoxError;
use axum::http::Method;
use workload_examples::load::{Generator, Log, Tally, Traffic};

use crate::process::Tier;
use crate::schedule::{self, CALLS, CAPACITY, PATIENCE, Phase, phase_at};
use crate::stock::Record;

// The kinds of traffic to the shop.
const PAGES: [usize; 3] = [0, 1, CHECKOUTS];
const CHECKOUTS: usize = 2;
const HELP: usize = 3;
/// Checkouts have a high priority. Their load fits even the slow backend.
const CHECKOUT_LOAD: f64 = 0.1;

pub struct Trial {
    pub name: &'static str,
    log: Log,
    stock: Record,
}

fn traffic(path: &str, per_second: f64, load: fn(&Phase) -> f64) -> Traffic {
    Traffic::new(Method::GET, path, per_second).varying(move |time| load(phase_at(time)))
}

impl Trial {
    pub fn run(name: &'static str) -> Result<Self, BoxError> {
        let stock = Tier::start("stock", name, 0)?;
        let orders = Tier::start("orders", name, stock.port)?;
        let shop = Tier::start("shop", name, orders.port)?;
        let pages = [
            traffic("/page", CAPACITY, |it| {
                f64::from(!it.users_retry) * (it.pages - CHECKOUT_LOAD)
            }),
            traffic("/page", CAPACITY, |it| f64::from(it.users_retry) * (it.pages - CHECKOUT_LOAD))
                .retrying(3),
            traffic("/page", CAPACITY, |_| CHECKOUT_LOAD).header("x-checkout", "1"),
            Traffic::new(Method::GET, "/help", 50.0),
        ];
        let calls = [traffic("/item", CALLS * CAPACITY, |it| it.other_caller)];
        let [patience, length] = [PATIENCE, schedule::length()].map(Duration::from_secs_f64);
        let (users, other_caller) =
            (Generator::new(shop.port, patience)?, Generator::new(stock.port, patience)?);
        let log = thread::scope(|scope| {
            scope.spawn(|| other_caller.record(&calls, length));
            users.record(&pages, length)
        });
        shop.stop().and(orders.stop())?;
        Ok(Self { name, log, stock: stock.stop()? })
    }

    pub fn pages_served(&self, seconds: &Range<f64>) -> usize {
        PAGES.iter().map(|kind| self.log.served(*kind, seconds)).sum()
    }

    pub fn print(&self) {
        let percent = |count: u64, of: &Tally| 100.0 * count as f64 / of.sent() as f64;
        println!(
            "\n{:<20}   served  of an even split  timed out  checkouts  help page  p99 ms  calls to stock a page",
            self.name
        );
        for (phase, span) in schedule::spans().filter(|(it, _)| !it.name.is_empty()) {
            // A page that is sent at the very end meets the next phase.
            let span = span.start + phase.settling..span.end - 0.5;
            let [mut pages, checkouts, help] =
                [0, CHECKOUTS, HELP].map(|kind| self.log.tally(kind, span.clone()));
            PAGES[1..].iter().for_each(|kind| pages.absorb(&self.log.tally(*kind, span.clone())));
            let (served, p99) = (
                percent(pages.served, &pages),
                pages.latency(99.0).unwrap_or_default().as_millis(),
            );
            let calls = self
                .stock
                .calls
                .iter()
                .take(span.end as usize)
                .skip(span.start as usize)
                .sum::<u32>();
            let calls = f64::from(calls) / (span.end.floor() - span.start)
                - phase.other_caller * CALLS * CAPACITY;
            println!(
                "{:<20}{served:>8.1}%{:>17.0}%{:>10.1}%{:>10.1}%{:>10.1}%{p99:>8}{:>23.1}",
                phase.name,
                served / phase.even_share(),
                percent(pages.timed_out, &pages),
                percent(checkouts.served, &checkouts),
                percent(help.served, &help),
                calls * (span.end - span.start) / pages.sent() as f64,
            );
        }
        println!(
            "The latest call started {:.0} ms after its page's deadline.",
            1e3 * self.stock.latest_start
        );
    }
}
