//! A configuration file with new values in it. Its other settings, its comments and its order stay.

use toml_edit::{DocumentMut, Item, RawString, Table, TableLike, Value};

use crate::config::Spelling;
use crate::config::edit::{Edit, NewValue};
use crate::config::value::hide_password;

const OLD_VALUE: &str = "# advised in place of ";
/// No manager opens a file that still has this for an address.
const NO_URL: &str = "put the address back here, with its password";

/// `text` has been accepted as a configuration. The result has no password of a store.
pub(super) fn edited(text: &str, edits: &[Edit<'_>], warnings: &mut Vec<String>) -> String {
    // A manager also takes numbers that are too large for TOML. The first line keeps this from replacing the file.
    let Ok(mut document) = text.parse::<DocumentMut>() else {
        let tables = String::from_iter(edits.iter().map(Edit::to_string));
        return format!(
            "Your file has a number that is too large to write back, so copy these values into it.\n{tables}"
        );
    };
    edits.iter().for_each(|edit| apply(edit, &mut document));
    let url = document.get_mut("fleet").and_then(|it| it.as_table_like_mut()?.get_mut("url"));
    if let Some(url) = url.filter(|it| it.as_str().is_some_and(|it| hide_password(it) != it)) {
        *url = NO_URL.into();
        warnings.push("the fleet's url has a password, and is left out; put it back, or move it to WORKLOAD_FLEET_URL".into());
    }
    let without_password =
        |line: &str| match line.split_once('#').filter(|it| it.1.contains("redis")) {
            Some((before, comment)) => format!("{before}#{}\n", hide_password(comment)),
            None => format!("{line}\n"),
        };
    document.to_string().lines().map(without_password).collect()
}

fn apply(edit: &Edit<'_>, document: &mut DocumentMut) {
    let (kind, mut is_found) = (edit.items.kind(), false);
    let is_meant = |name: &str| {
        edit.items
            .find(name, Spelling::Exact)
            .is_ok_and(|it| std::ptr::eq(&edit.items[it], edit.item))
    };
    for section in [format!("add_{kind}"), kind.to_owned()] {
        let tables = document
            .get_mut(&section)
            .and_then(Item::as_table_like_mut)
            .into_iter()
            .flat_map(TableLike::iter_mut);
        // An item may have several tables, under its name and its id. One that has no such option is left alone.
        for (_, table) in tables.filter(|(name, _)| is_meant(name)) {
            set_values(edit, table, !std::mem::replace(&mut is_found, true));
        }
    }
    if !is_found {
        let mut section = Table::new();
        section.set_implicit(true);
        let section = document
            .entry(kind)
            .or_insert(section.into())
            .as_table_like_mut()
            .expect("it has been read as a table");
        section.insert(edit.label, Table::new().into());
        set_values(edit, section.get_mut(edit.label).expect("it has just been added"), true);
    }
}

fn set_values(edit: &Edit<'_>, table: &mut Item, may_add: bool) {
    let takes_comments = table.is_table();
    let table = table.as_table_like_mut().expect("it has been read as a table");
    for new in &edit.values {
        let value: Value = new.toml.parse().expect("it is written as TOML");
        let old = table.get(new.key.name()).and_then(Item::as_value);
        let comment = old.map_or_else(|| new.comment(), |old| comment_in_place_of(old, new));
        let value = if takes_comments { value.decorated(" ", comment) } else { value };
        match table.get_mut(new.key.name()) {
            Some(old) => *old = value.into(),
            None if may_add => drop(table.insert(new.key.name(), value.into())),
            None => {}
        }
    }
}

/// It names the old value, and keeps what the user had written beside that.
fn comment_in_place_of(old: &Value, new: &NewValue) -> String {
    let written = old.decor().suffix().and_then(RawString::as_str).unwrap_or_default();
    let own = written.split(OLD_VALUE).next().unwrap_or_default().trim_end();
    let old = old.clone().decorated("", "").to_string().replace('\n', " ");
    format!("{own} {OLD_VALUE}{old}: {}", new.reason)
}
