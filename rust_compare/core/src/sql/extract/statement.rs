//! Finds where SQL ends, in text that may go on as prose.
//!
//! The tokeniser cannot serve here: to it, the apostrophe of "It's" opens a string, and a fence
//! opens a name.

use super::markup::{starts_fence, starts_markup, tag};
use super::prose::{is_sentence, may_be_sql, starts_clause};
use crate::sql::tokens::dollar_quoted;

/// What the SQL stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Enclosure {
    None,
    /// A fence or a tag, whose end may share a line with a comment.
    Block,
    /// Inline code, which a backtick ends.
    Backticks,
}

const LONGEST_NAME: usize = 200;

/// The SQL that `text` starts with, trimmed, and the text after it. A second statement stays, so
/// that it is refused and not hidden.
pub fn read(text: &str, enclosure: Enclosure) -> (&str, &str) {
    let text = text.trim_start();
    let bytes = text.as_bytes();
    // `code_end` is where the last token ends: comments after it may belong to the prose.
    let (mut at, mut code_end, mut is_new_line) = (0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        let rest = &text[at..];
        if byte.is_ascii_whitespace() {
            is_new_line |= byte == b'\n';
            at += 1;
            continue;
        }
        if let Some(length) = comment_length(rest, enclosure) {
            at += length;
            continue;
        }
        let is_markup = match byte {
            b'`' if enclosure == Enclosure::Backticks => !opens_name(text, at),
            b'`' => starts_fence(rest),
            // Elsewhere `~~~` is DuckDB's GLOB.
            b'~' => is_new_line && starts_fence(rest),
            b'<' => tag(rest).is_some(),
            _ => false,
        };
        if is_markup {
            return (text[..at].trim_end(), rest);
        }
        let is_prose = match bytes[..code_end].last() {
            Some(b';') => byte != b';' && !starts_space(rest) && !may_be_sql(rest),
            None | Some(b',' | b'(') => false,
            Some(_) if enclosure == Enclosure::Backticks => text[..at].ends_with("\n\n"),
            Some(_) => is_new_line && !starts_clause(rest) && is_sentence(rest),
        };
        if is_prose {
            return (&text[..code_end], rest);
        }
        at += token_length(text, at);
        if !starts_space(rest) {
            (code_end, is_new_line) = (at, false);
        }
    }
    (text.trim_end(), "")
}

/// The text after any spacing and comments that it starts with.
pub fn past_comments(mut text: &str, enclosure: Enclosure) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || "\u{feff};".contains(c));
        match comment_length(text, enclosure) {
            Some(length) => text = &text[length..],
            None => return text,
        }
    }
}

fn starts_space(text: &str) -> bool {
    text.starts_with(char::is_whitespace)
}

/// In a block, a comment also ends where the block may.
fn comment_length(text: &str, enclosure: Enclosure) -> Option<usize> {
    let closer = match text.as_bytes() {
        [b'/', b'*', ..] => "*/",
        [b'-', b'-', ..] | [b'#', b' ', ..] => "\n",
        _ => return None,
    };
    let end = text[2..].match_indices(['*', '\n', '`', '<']).find_map(|(at, _)| {
        let rest = &text[2 + at..];
        match rest.strip_prefix(closer) {
            // The line break is left, to show that a new line starts.
            Some(after) => Some(if closer == "\n" { rest } else { after }),
            None => (enclosure != Enclosure::None && starts_markup(rest)).then_some(rest),
        }
    });
    Some(text.len() - end.map_or(0, str::len))
}

/// Whether this is the apostrophe of a word such as "it's", which opens no string.
fn is_contraction(text: &str, at: usize) -> bool {
    text[..at].ends_with(char::is_alphabetic)
        && ["'s ", "'t ", "'re ", "'ll ", "'ve "].iter().any(|end| text[at..].starts_with(end))
}

/// In inline code, whether this backtick opens a name such as `` `order` ``.
fn opens_name(text: &str, at: usize) -> bool {
    text[..at].ends_with([' ', '\n', '.', ',', '(', '='])
        && text[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

/// The length of a word, a string, a quoted name or else one character.
fn token_length(text: &str, at: usize) -> usize {
    let rest = &text[at..];
    let name_until = |closer: u8| {
        let mut line = rest.bytes().skip(1).take(LONGEST_NAME).take_while(|&byte| byte != b'\n');
        line.position(|byte| byte == closer).map(|length| length + 2)
    };
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
    let length = match rest.as_bytes()[0] {
        b'\'' | b'"' if !text[..at].ends_with('\\') && !is_contraction(text, at) => {
            string_length(rest)
        }
        b'`' => name_until(b'`'),
        b'[' => name_until(b']').filter(|&length| !rest[..length].contains(['\'', '"'])),
        b'$' => dollar_quoted(rest, false),
        first if is_in_word(&first) => Some(rest.bytes().take_while(is_in_word).count()),
        _ => None,
    };
    length.unwrap_or_else(|| rest.chars().next().map_or(1, char::len_utf8))
}

/// `None` if the quote is never closed, or only by an apostrophe in a later line.
fn string_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let runs_into_word = |end: usize| bytes.get(end).is_some_and(u8::is_ascii_alphanumeric);
    let ends = memchr::memchr_iter(bytes[0], bytes).skip(1).map(|at| at + 1);
    for end in ends {
        // 'C:\' is a whole string in standard SQL, and 'it\'s' is one in MySQL.
        let is_escaped = bytes[end - 2] == b'\\' && runs_into_word(end);
        if !is_escaped {
            return (!runs_into_word(end) || !text[..end].contains('\n')).then_some(end);
        }
    }
    None
}
