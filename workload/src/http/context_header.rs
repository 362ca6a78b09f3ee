//! The header `workload-context`, of requests and of responses. `docs/chains.md` defines its members.

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use sfv::{
    BareItem, DictSerializer, Dictionary, Integer, KeyRef, ListEntry, Parser, RefBareItem,
    StringRef,
};
use workload_runtime::private::{Envelope, Progress, TICKETS};

pub(crate) const NAME: &str = "workload-context";
pub(crate) static HEADER: HeaderName = HeaderName::from_static(NAME);
/// Envoy's words for the same.
pub(crate) const ENVOY_ATTEMPTS: &str = "x-envoy-attempt-count";
pub(crate) const ENVOY_TIMEOUT: &str = "x-envoy-expected-rq-timeout-ms";

/// Of a request.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Sent {
    pub(crate) envelope: Envelope,
    /// The origin that it is sent to, if its client would carry this header along a redirect to any other.
    pub(crate) keep_within: Option<String>,
}

/// Of a response.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Answered {
    /// The route is behind the adaptive layer.
    pub(crate) is_adaptive: bool,
    /// For overload, here or further on in the chain.
    pub(crate) is_refusal: bool,
    /// The method and the path of the request, if its handler has not been called.
    pub(crate) unstarted: Option<String>,
    /// It has failed further on, so the caller must not repeat it.
    pub(crate) is_final: bool,
    pub(crate) retry_after: Option<Duration>,
    /// What has been taken out of `Location`.
    pub(crate) location: Option<Vec<u8>>,
}

/// As in `POST /orders`.
pub(crate) fn request_line(method: &str, path: &str) -> String {
    [method, path].join(" ")
}

impl Sent {
    pub(crate) fn parse<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let members = Members::parse(lines)?;
        let progress = match (members.flag("retry"), members.flag("begun")) {
            (true, _) => Progress::Retry,
            (false, true) => Progress::Begun,
            (false, false) => Progress::New,
        };
        let envelope = Envelope {
            time_left: members.millis("time-left"),
            timeout: members.millis("timeout"),
            priority: members.integer("priority"),
            tenant: members.text("tenant").map(Into::into),
            ticket: members.integer("ticket").filter(|it| *it < TICKETS),
            progress,
        };
        Some(Self { envelope, keep_within: members.text("keep-within").map(Into::into) })
    }

    pub(crate) fn value(&self) -> Option<HeaderValue> {
        let Envelope { time_left, timeout, priority, ref tenant, ticket, progress } = self.envelope;
        serialize([
            ("time-left", time_left.map(millis)),
            ("timeout", timeout.map(millis)),
            ("priority", priority.map(Into::into)),
            ("tenant", tenant.as_deref().map(RefBareItem::DisplayString)),
            ("ticket", ticket.map(Into::into)),
            ("begun", flag(progress == Progress::Begun)),
            ("retry", flag(progress == Progress::Retry)),
            ("keep-within", string(self.keep_within.as_deref())),
        ])
    }
}

impl Answered {
    pub(crate) fn parse<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let members = Members::parse(lines)?;
        Some(Self {
            is_adaptive: members.flag("adaptive"),
            is_refusal: members.flag("refused"),
            unstarted: members.text("unstarted").map(Into::into),
            is_final: members.flag("final"),
            retry_after: members.millis("retry-after"),
            location: members.get("location").and_then(BareItem::as_byte_sequence).map(Into::into),
        })
    }

    /// `None` if it says nothing.
    pub(crate) fn value(&self) -> Option<HeaderValue> {
        serialize([
            ("adaptive", flag(self.is_adaptive)),
            ("refused", flag(self.is_refusal)),
            ("unstarted", string(self.unstarted.as_deref())),
            ("final", flag(self.is_final)),
            ("retry-after", self.retry_after.map(millis)),
            ("location", self.location.as_deref().map(RefBareItem::ByteSequence)),
        ])
    }
}

/// A member of the wrong type or range counts as absent.
struct Members(Dictionary);

impl Members {
    fn parse<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let field =
            lines.map(Cow::from).reduce(|all, line| [&all[..], b",", &line].concat().into())?;
        Parser::new(&field).parse().ok().map(Self)
    }

    fn get(&self, key: &str) -> Option<&BareItem> {
        match self.0.get(key)? {
            ListEntry::Item(item) => Some(&item.bare_item),
            ListEntry::InnerList(_) => None,
        }
    }

    fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(BareItem::as_boolean).unwrap_or(false)
    }

    fn integer<T: TryFrom<i64>>(&self, key: &str) -> Option<T> {
        i64::from(self.get(key)?.as_integer()?).try_into().ok()
    }

    /// A time that has run out may have been sent as a negative one.
    fn millis(&self, key: &str) -> Option<Duration> {
        self.integer::<i64>(key).map(|it| Duration::from_millis(it.max(0).unsigned_abs()))
    }

    fn text(&self, key: &str) -> Option<&str> {
        let item = self.get(key)?;
        item.as_display_string()
            .map(String::as_str)
            .or_else(|| item.as_string().map(StringRef::as_str))
    }
}

fn flag(is_set: bool) -> Option<RefBareItem<'static>> {
    is_set.then_some(true.into())
}

/// Text that is not printable ASCII is left out.
fn string(text: Option<&str>) -> Option<RefBareItem<'_>> {
    StringRef::from_str(text?).ok().map(RefBareItem::String)
}

fn millis(time: Duration) -> RefBareItem<'static> {
    Integer::try_from(time.as_millis()).unwrap_or(Integer::MAX).into()
}

fn serialize<const N: usize>(members: [(&str, Option<RefBareItem<'_>>); N]) -> Option<HeaderValue> {
    let mut dictionary = DictSerializer::new();
    for (key, value) in members {
        if let Some(value) = value {
            let _no_parameters = dictionary.bare_item(KeyRef::constant(key), value);
        }
    }
    Some(dictionary.finish()?.try_into().expect("a structured field is printable ASCII"))
}
