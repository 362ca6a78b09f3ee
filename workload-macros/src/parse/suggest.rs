//! What to say about a name that is not known.

use super::{Attribute, Key};

/// What other pools and limiters call an option. Spelling alone would not find these.
const SYNONYMS: &[(&str, Key)] = &[
    ("max_threads", Key::MaxConcurrent),
    ("threads", Key::MaxConcurrent),
    ("concurrency", Key::MaxConcurrent),
    ("limit", Key::MaxConcurrent),
    ("min_threads", Key::CoreThreads),
    ("min_threads", Key::MinConcurrent),
    ("queue_size", Key::MaxQueueDepth),
    ("capacity", Key::MaxQueueDepth),
    ("max_wait", Key::MaxLatency),
    ("idle_timeout", Key::KeepAlive),
    ("rate_limit", Key::Rate),
    ("rps", Key::Rate),
    ("circuit_breaker", Key::Breaker),
    ("time_limit", Key::Timeout),
];

/// The message for an unknown option, and the option that was probably meant.
pub(super) fn unknown_option(attribute: Attribute, written: &str) -> (String, Option<Key>) {
    let takes_it = |other: &Attribute| other.keys().any(|key| key.name() == written);
    let owners: Vec<_> =
        Attribute::ALL.into_iter().filter(takes_it).map(|it| it.to_string()).collect();
    if !owners.is_empty() {
        let owners = join(owners, "and");
        return (format!("`{written}` is an option of {owners}, not of {attribute}"), None);
    }

    let keys = || attribute.keys_of_own_pipeline().chain(attribute.keys());
    let synonyms =
        SYNONYMS.iter().copied().filter(|(_, key)| attribute.keys().any(|it| it == *key));
    match nearest(written, keys().map(|key| (key.name(), key)).chain(synonyms)) {
        Some(key) => (format!("unknown option `{written}`; did you mean {key}?"), Some(key)),
        None => {
            let valid = join(attribute.keys().map(|key| key.to_string()).collect(), "and");
            let more =
                if attribute.is_workload() { ", or `lane` and a pipeline's options" } else { "" };
            (format!("unknown option `{written}`; {attribute} takes {valid}{more}"), None)
        }
    }
}

/// The message for a value that is not one of an option's bare names.
pub(super) fn unknown_choice(key: Key, written: &str, choices: &[&str]) -> String {
    let valid = join(choices.iter().map(|choice| format!("`{choice}`")).collect(), "or");
    match nearest(written, choices.iter().map(|choice| (*choice, choice))) {
        Some(choice) if *choice == written => {
            format!("{key} takes a bare name; write `{} = {choice}`", key.name())
        }
        Some(choice) => format!("{key} takes {valid}; did you mean `{choice}`?"),
        None => format!("{key} takes {valid}"),
    }
}

fn nearest<'a, T>(written: &str, candidates: impl Iterator<Item = (&'a str, T)>) -> Option<T> {
    const LEAST_SIMILARITY: f64 = 0.6;
    let written = written.to_lowercase();
    let similarity =
        |name: &str| strsim::normalized_damerau_levenshtein(&written, &name.to_lowercase());
    candidates
        .map(|(name, meaning)| (similarity(name), meaning))
        .filter(|(similarity, _)| *similarity >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, meaning)| meaning)
}

fn join(mut words: Vec<String>, conjunction: &str) -> String {
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} {conjunction} {last}", words.join(", ")) }
}
