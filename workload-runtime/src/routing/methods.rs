//! Finds routes that are valid, but that no request will match.

use super::route::Route;
use crate::report::{Incident, IncidentKind};

/// Those of IANA's registry, and the ones that caches and UPnP add.
const METHODS: &str = "GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH QUERY ACL \
    BASELINE-CONTROL BIND CHECKIN CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL \
    MKREDIRECTREF MKWORKSPACE MOVE ORDERPATCH PRI PROPFIND PROPPATCH REBIND REPORT SEARCH UNBIND \
    UNCHECKOUT UNLINK UNLOCK UPDATE UPDATEREDIRECTREF VERSION-CONTROL \
    BAN PURGE M-SEARCH NOTIFY SUBSCRIBE UNSUBSCRIBE";

/// One incident for all the routes whose method is unknown. Each comes with where it was written.
pub(crate) fn unknown_methods<'a>(
    routes: impl Iterator<Item = (&'a str, &'a dyn std::fmt::Display)>,
) -> Option<Incident> {
    let is_unknown = |route: &str| {
        let method = Route::parse(route).ok().and_then(|route| route.method);
        method.is_some_and(|method| !METHODS.split(' ').any(|known| known == method))
    };
    let unknown = routes.filter(|(route, _)| is_unknown(route));
    let list: Vec<_> = unknown.map(|(route, origin)| format!("{route:?} ({origin})")).collect();
    let message = format!(
        "no usual request will match {}: HTTP has no such method; correct it, or leave it out to \
         match every method",
        list.join(", ")
    );
    (!list.is_empty()).then(|| Incident::new(IncidentKind::Misconfigured, message))
}
