//! The limit on nesting. Documents are built, read and dropped by recursion.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

pub(super) const MAX: usize = 32;

pub(super) fn too_deep() -> String {
    format!("this is nested deeper than the limit of {MAX} levels; no option needs more than 4")
}

/// Where TOML text first goes past the limit. The parser bounds brackets and dotted keys each by
/// itself, but their product is enough to overflow the stack.
pub(super) fn first_excess(text: &str) -> Option<usize> {
    // For each open bracket: what closes it, and the depth just inside it.
    let mut open = Vec::new();
    let mut depth = 0;
    for token in Source::new(text).lex() {
        let inside = open.last().copied();
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket => {
                depth += 1;
                open.push((TokenKind::RightSquareBracket, depth));
            }
            TokenKind::LeftCurlyBracket => {
                depth += 1;
                open.push((TokenKind::RightCurlyBracket, depth));
            }
            TokenKind::Comma => depth = inside.map_or(depth, |(_, depth)| depth),
            TokenKind::Newline if inside.is_none() => depth = 0,
            kind => {
                if let Some((_, inner)) = open.pop_if(|(closer, _)| *closer == kind) {
                    depth = inner - 1;
                }
            }
        }
        if depth > MAX {
            return Some(token.span().start());
        }
    }
    None
}
