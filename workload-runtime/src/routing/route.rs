//! The grammar of a route: `"/path"` or `"METHOD /path"`, with `=` before an exact path.

/// What is wrong with a route, if anything. It is `const` so that attributes are checked by it too.
pub const fn route_problem(route: &str) -> Option<&'static str> {
    let text = route.as_bytes();
    let mut at = 0;
    while at < text.len() && (text[at].is_ascii_alphabetic() || text[at] == b'-') {
        at += 1;
    }
    let method_end = at;
    while method_end > 0 && at < text.len() && text[at] == b' ' {
        at += 1;
    }
    let lacks_space = method_end > 0 && at == method_end;
    if at < text.len() && text[at] == b'=' {
        at += 1;
    }
    if at == text.len() || text[at] != b'/' || lacks_space {
        return Some("a route is \"/path\" or \"METHOD /path\"");
    }
    let mut segments = 0;
    while at < text.len() {
        let start = at + 1;
        at = start;
        while at < text.len() && text[at] != b'/' {
            at += 1;
        }
        if let Some(problem) = segment_problem(text.split_at(at).0.split_at(start).1) {
            return Some(problem);
        }
        segments += (at > start) as usize;
    }
    // The tree of routes is walked and dropped by recursion.
    if segments > 64 {
        return Some("a route has at most 64 segments: map a shorter one, which covers it");
    }
    None
}

const fn segment_problem(segment: &[u8]) -> Option<&'static str> {
    let mut text = match segment {
        [b'*', ..] | [b'{', b'*', ..] => {
            return Some("a route covers everything below it already: leave out the wildcard");
        }
        [b':', ..] => return Some("write a segment that varies as `{name}`, not `:name`"),
        [b'{', name @ .., b'}'] if !name.is_empty() => name,
        literal => literal,
    };
    while let [byte, rest @ ..] = text {
        match byte {
            b'{' | b'}' => return Some("`{name}` must be a whole segment, with a name in it"),
            b'?' | b'#' => return Some("a route has no query or fragment: leave that part out"),
            0..=b' ' | 0x7f => return Some("a route's path has no spaces: write `%20` for one"),
            _ => text = rest,
        }
    }
    None
}

/// A valid route, without what makes no difference to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route<'a> {
    /// In upper case.
    pub(super) method: Option<String>,
    /// `None` matches any one segment.
    pub(super) segments: Vec<Option<&'a str>>,
    /// It covers nothing below it.
    pub(super) is_exact: bool,
}

impl<'a> Route<'a> {
    pub(super) fn parse(route: &'a str) -> Result<Self, &'static str> {
        if let Some(problem) = route_problem(route) {
            return Err(problem);
        }
        let (method, path) = route.split_once('/').unwrap_or_default();
        let (is_exact, method) = (method.ends_with('='), method.trim_end_matches('='));
        let method = Some(method.trim().to_ascii_uppercase()).filter(|method| !method.is_empty());
        let literal = |segment: &'a str| (!segment.starts_with('{')).then_some(segment);
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Ok(Self { method, segments: segments.map(literal).collect(), is_exact })
    }
}
