//! A configuration file with new values in it. Its other settings and its order stay.

use toml_edit::{DocumentMut, Item, RawString, Table, TableLike, Value};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::config::Spelling;
use crate::config::edit::{Edit, EditedFile, NewValue};

const OLD_VALUE: &str = "# advised in place of ";
/// It stands in a list, which even a manager that does not use the address refuses.
const NO_URL: &str = "left out: put the address back here";

/// `text` has been accepted as a configuration.
pub(super) fn edited(text: &str, edits: &[Edit<'_>], warnings: &mut Vec<String>) -> EditedFile {
    let documents = [text, &without_comments(text)].map(str::parse::<DocumentMut>);
    // A manager also takes numbers that are too large for TOML.
    let [Ok(mut whole), Ok(mut shown)] = documents else {
        let why =
            "Your file has a number that is too large to write back, so copy the values into it";
        warnings.push(why.to_lowercase());
        let tables = EditedFile::of_edits(edits).shown;
        let comments = String::from_iter(tables.lines().map(|it| format!("# {it}\n")));
        // The first line keeps what is shown from replacing the file.
        return EditedFile {
            whole: format!("{text}\n{comments}"),
            shown: format!("{why}.\n{tables}"),
        };
    };
    if let Some(url) = shown.get_mut("fleet").and_then(|it| it.as_table_like_mut()?.get_mut("url"))
    {
        *url = Value::from_iter([NO_URL]).into();
    }
    for edit in edits {
        apply(edit, &mut whole);
        apply(edit, &mut shown);
    }
    EditedFile { whole: whole.to_string(), shown: shown.to_string() }
}

/// A line that has nothing else goes too.
fn without_comments(text: &str) -> String {
    let (mut kept, mut is_line_dropped) = (String::new(), false);
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Comment => {
                kept.truncate(kept.trim_end_matches([' ', '\t']).len());
                is_line_dropped = kept.is_empty() || kept.ends_with('\n');
            }
            TokenKind::Newline if std::mem::take(&mut is_line_dropped) => {}
            _ => kept += &text[token.span().start()..token.span().end()],
        }
    }
    kept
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
        if old.is_some_and(|it| as_written(it) == new.toml) {
            continue;
        }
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
    let (before, advised) = written.split_once(OLD_VALUE).unwrap_or((written, ""));
    let after = advised.split_once('#').map(|(_, it)| format!(" #{}", it.trim_end()));
    let own = format!("{}{}", before.trim_end(), after.unwrap_or_default());
    format!("{own} {OLD_VALUE}{}: {}", as_written(old), new.reason)
}

fn as_written(value: &Value) -> String {
    value.clone().decorated("", "").to_string().replace('\n', " ")
}
