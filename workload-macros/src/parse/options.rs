//! The list of options between an attribute's parentheses.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Ident, Path, Token};

use super::{Attribute, Key, Value, suggest};
use crate::mistakes::Mistakes;
use crate::precedence::protect_every_level;

pub(crate) struct Options {
    pub(crate) attribute: Attribute,
    pub(crate) entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) key: Key,
    /// The key as written, for its span.
    pub(crate) name: Ident,
    pub(crate) value: Value,
}

impl Options {
    /// Keeps the options that can be understood, and reports each of the others.
    pub(crate) fn parse(
        attribute: Attribute,
        tokens: TokenStream,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut options = Self { attribute, entries: Vec::new() };
        let parser = |input: ParseStream| {
            while !input.is_empty() {
                let attempt = input.fork();
                match options.parse_entry(&attempt) {
                    Ok(()) => input.advance_to(&attempt),
                    Err(error) => {
                        mistakes.push(error);
                        skip_entry(input)?;
                    }
                }
            }
            Ok(())
        };
        if let Err(error) = parser.parse2(protect_every_level(tokens)) {
            mistakes.push(error);
        }
        options
    }

    fn parse_entry(&mut self, input: ParseStream) -> syn::Result<()> {
        let name = Ident::parse_any(input).map_err(|error| {
            let example = self.attribute.keys().next().map(Key::example).unwrap_or_default();
            Error::new(error.span(), format!("expected an option, such as `{example}`"))
        })?;
        let mut keys = self.attribute.keys().chain(self.attribute.keys_of_own_pipeline());
        let Some(key) = keys.find(|key| name == key.name()) else {
            let (message, meant) = suggest::unknown_option(self.attribute, &name.to_string());
            // A mistyped `map_err` or `crate` must still shape the item, or more errors follow.
            if let Some(key @ (Key::MapErr | Key::Crate)) = meant
                && let Ok(value) = Value::parse(key, &name, input)
            {
                self.entries.push(Entry { key, name: name.clone(), value });
            }
            return Err(Error::new(name.span(), message));
        };
        if self.has(key) {
            return Err(Error::new(name.span(), format!("{key} is given twice; keep one")));
        }
        let value = Value::parse(key, &name, input).inspect_err(|_| {
            if key == Key::MapErr {
                self.entries.push(Entry { key, name: name.clone(), value: Value::Flag });
            }
        })?;
        self.entries.push(Entry { key, name, value });
        if !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
            return Err(input.error("expected `,` between options"));
        }
        Ok(())
    }

    pub(crate) fn get(&self, key: Key) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn path(&self, key: Key) -> Option<&Path> {
        match &self.get(key)?.value {
            Value::Path(path) => Some(path),
            _ => None,
        }
    }

    /// Whether it is a workload's attribute that declares a pipeline too.
    pub(crate) fn has_own_pipeline(&self) -> bool {
        self.attribute.is_workload() && self.has(Key::Lane) && !self.has(Key::Pipeline)
    }

    /// Whether the option is set to this variant.
    pub(crate) fn is(&self, key: Key, variant: &str) -> bool {
        matches!(self.get(key), Some(Entry { value: Value::Choice(it), .. }) if it == variant)
    }
}

fn skip_entry(input: ParseStream) -> syn::Result<()> {
    while !input.is_empty() {
        if matches!(input.parse()?, TokenTree::Punct(punct) if punct.as_char() == ',') {
            break;
        }
    }
    Ok(())
}
