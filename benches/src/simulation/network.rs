//! The way between a fleet's members and their store. Times are in seconds since the run began.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use fastrand::Rng;
use mlua::Function;
use workload_runtime::testing::{Answer, Call, Member, SCRIPT};

use super::store::{Backup, Store};
use crate::random::exponential;

const EPOCH: f64 = 1.9e9;

/// What happens to messages.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    /// The mean time of one way.
    pub delay: f64,
    /// The part that is lost.
    pub lost: f64,
    /// The part that comes twice.
    pub repeated: f64,
    /// The part that takes up to two seconds.
    pub late: f64,
    /// Whether hints arrive at all.
    pub has_hints: bool,
}

impl Faults {
    /// A round trip of half a millisecond, and no faults.
    pub const NONE: Self =
        Self { delay: 0.00025, lost: 0.0, repeated: 0.0, late: 0.0, has_hints: true };
}

#[derive(Clone)]
pub(super) enum Message {
    Request(Call),
    Answer(Call, Answer),
    Hint(String),
    Alarm,
}

/// The newest call of a replica that has reached the store.
#[derive(Clone, Copy, Default)]
pub struct Contact {
    /// When it did.
    pub at: f64,
    /// What the replica said it held, or what it was granted if that is more.
    pub share: f64,
    seq: u64,
}

/// The store, and the messages on their way to it and from it.
pub struct Network {
    /// It can change during a run.
    pub faults: Faults,
    /// The replicas whose messages are all lost.
    pub cut_off: std::ops::Range<usize>,
    /// The calls that the store has run, and the real time that they took.
    pub load: (u64, Duration),
    store: Store,
    script: Function,
    /// The replicas that use another.
    other_scripts: HashMap<usize, Function>,
    last_calls: HashMap<usize, Call>,
    contacts: HashMap<usize, Contact>,
    random: Rng,
    channels: HashMap<String, usize>,
    /// By time, then in the order of sending. Positive floats sort as their bits do.
    under_way: BTreeMap<(u64, u64), (usize, Message)>,
    sent: u64,
    alarms: HashMap<usize, (u64, u64)>,
}

impl Network {
    pub(super) fn new(seed: u64) -> Self {
        let (load, channels, under_way, alarms) = Default::default();
        let (store, random) = (Store::new(), Rng::with_seed(seed));
        Self {
            faults: Faults::NONE,
            cut_off: 0..0,
            load,
            script: store.load(SCRIPT),
            other_scripts: HashMap::new(),
            last_calls: HashMap::new(),
            contacts: HashMap::new(),
            store,
            random,
            channels,
            under_way,
            sent: 0,
            alarms,
        }
    }

    /// What a replica of the store would have now.
    pub fn backup(&self) -> Backup {
        self.store.backup()
    }

    /// Promotes such a replica, or with `None` flushes the store.
    pub fn restore(&self, backup: Option<Backup>) {
        self.store.restore(backup);
    }

    /// Has a replica use the script of an earlier release from now on, or with `None` this one's.
    pub fn set_script(&mut self, replica: usize, script: Option<&str>) {
        self.other_scripts.remove(&replica);
        self.other_scripts.extend(script.map(|it| (replica, self.store.load(it))));
    }

    /// The last call of a replica that the store has run.
    pub fn last_call(&self, replica: usize) -> Call {
        self.last_calls[&replica].clone()
    }

    /// As an observer of the wire sees it.
    pub fn contact(&self, replica: usize) -> Contact {
        self.contacts.get(&replica).copied().unwrap_or_default()
    }

    /// Has a copy of a replica's call arrive before anything else.
    pub(super) fn repeat(&mut self, replica: usize, call: Call, now: f64) {
        self.post(replica, Message::Request(call), now);
    }

    pub(super) fn join(&mut self, replica: usize, member: &mut Member, now: f64) {
        self.channels.insert(member.channel(), replica);
        self.step(replica, member, now);
    }

    /// Lets a member act. Its clock must show `now`.
    pub(super) fn step(&mut self, replica: usize, member: &mut Member, now: f64) {
        for call in member.step() {
            self.send(replica, Message::Request(call), now);
        }
        self.alarms.remove(&replica).map(|old| self.under_way.remove(&old));
        if let Some(wait) = member.time_to_next_step() {
            self.wake_by(replica, now + wait.as_secs_f64() + 1e-6);
        }
    }

    /// It holds until the replica's next `step`.
    pub(super) fn wake_by(&mut self, replica: usize, at: f64) {
        if self.alarms.get(&replica).is_none_or(|(set, _)| at < f64::from_bits(*set)) {
            let place = self.post(replica, Message::Alarm, at);
            self.alarms.insert(replica, place).map(|old| self.under_way.remove(&old));
        }
    }

    fn send(&mut self, replica: usize, message: Message, now: f64) {
        let Faults { delay, lost, repeated, late, .. } = self.faults;
        let is_lost = self.cut_off.contains(&replica) || self.random.f64() < lost;
        for _ in 0..usize::from(!is_lost) * (1 + usize::from(self.random.f64() < repeated)) {
            let extra = if self.random.f64() < late { 2.0 * self.random.f64() } else { 0.0 };
            let at = now + extra + delay * (0.75 + 0.25 * exponential(&mut self.random));
            self.post(replica, message.clone(), at);
        }
    }

    fn post(&mut self, replica: usize, message: Message, at: f64) -> (u64, u64) {
        self.sent += 1;
        self.under_way.insert((at.to_bits(), self.sent), (replica, message));
        (at.to_bits(), self.sent)
    }

    pub(super) fn next_at(&self) -> f64 {
        self.under_way.first_key_value().map_or(f64::MAX, |((at, _), _)| f64::from_bits(*at))
    }

    /// Delivers the next message if it is for the store, and otherwise returns it.
    pub(super) fn deliver(&mut self, now: f64) -> Option<(usize, Message)> {
        let (_, (replica, message)) = self.under_way.pop_first()?;
        let Message::Request(call) = message else { return Some((replica, message)) };
        let began = Instant::now();
        let other = self.other_scripts.get(&replica);
        let (reply, hints) = self.store.run(other.unwrap_or(&self.script), EPOCH + now, &call);
        // An earlier release says nothing of tokens, and its replicas go by their shares alone.
        let reply = if other.is_some() { reply + " 0 0 0 0 0" } else { reply };
        if call.seq > self.contact(replica).seq {
            let said =
                [call.arguments[5].as_str(), reply.split(' ').nth(1).expect("it has a grant")];
            let [held, grant] = said.map(|it| it.parse::<f64>().expect("it is a number"));
            self.contacts
                .insert(replica, Contact { at: now, share: held.max(grant), seq: call.seq });
        }
        self.last_calls.insert(replica, call.clone());
        self.load = (self.load.0 + 1, self.load.1 + began.elapsed());
        self.send(
            replica,
            Message::Answer(call, Answer::parse(&reply).expect("it is well formed")),
            now,
        );
        // The script finds them in an order that depends on the replicas' random ids.
        let mut hints =
            Vec::from_iter(hints.into_iter().map(|[channel, key]| (self.channels[&channel], key)));
        hints.sort();
        for (replica, key) in
            hints.into_iter().filter(|_| self.faults.has_hints).collect::<Vec<_>>()
        {
            self.send(replica, Message::Hint(key), now);
        }
        None
    }
}

impl Message {
    pub(super) fn give_to(self, member: &mut Member) {
        match self {
            Self::Answer(call, answer) => member.answered(&call.key, call.seq, Ok(answer)),
            Self::Hint(key) => member.hinted(&key),
            Self::Request(_) | Self::Alarm => {}
        }
    }
}
