//! Tells the start of SQL from the start of a sentence, such as "Select the names, like so:".
//!
//! Each test reads only the first few hundred bytes, so it can be made at any place in a reply.

use super::markup::{is_among, starts_markup};
use super::statement::{Enclosure, past_comments};
use crate::sql::guard::{OTHER_QUERY_WORDS, SELECT_WORDS, starts_write};
use crate::sql::tokens::{Kind, Token, tokens};

const WINDOW_BYTES: usize = 400;

#[rustfmt::skip]
const COMMAND_WORDS: [&str; 32] = [
    "alter", "analyze", "attach", "begin", "call", "comment", "commit", "copy", "create", "delete",
    "detach", "do", "drop", "export", "grant", "import", "insert", "install", "load", "merge",
    "pragma", "refresh", "reindex", "rename", "replace", "revoke", "rollback", "set", "truncate",
    "update", "use", "vacuum",
];
/// What a line of prose may start with, before a colon.
#[rustfmt::skip]
const LABELS: [&str; 11] = [
    "Answer", "Explanation", "Final Answer", "Note", "Notes", "Observation", "Output", "Question",
    "Result", "SQLQuery", "SQLResult",
];

fn window(text: &str) -> &str {
    let end = (0..=WINDOW_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

/// Up to a line break, a semicolon, a fence or a tag: what follows those may well be prose.
fn first_line(text: &str) -> &str {
    let text = window(text);
    let mut marks = text.match_indices(['\n', ';', '`', '<']);
    let end = marks.find(|&(at, mark)| matches!(mark, "\n" | ";") || starts_markup(&text[at..]));
    end.map_or(text, |(at, _)| &text[..at])
}

pub fn first_word(text: &str) -> &str {
    let length = text.bytes().take(32).take_while(|b| b.is_ascii_alphanumeric() || *b == b'_');
    &text[..length.count()]
}

fn is_upper_case(word: &str) -> bool {
    word.len() > 1 && !word.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether a statement can start with this word.
pub fn is_keyword(word: &str) -> bool {
    [&SELECT_WORDS[..], &OTHER_QUERY_WORDS, &COMMAND_WORDS].iter().any(|all| is_among(word, all))
}

/// SELECT, WITH or VALUES, perhaps in brackets.
pub fn starts_query(text: &str) -> bool {
    let text = window(text).trim_start_matches(|c: char| c == '(' || c.is_whitespace());
    let text = past_comments(text, Enclosure::None);
    let word = first_word(text);
    if !is_among(word, &SELECT_WORDS) {
        return false;
    }
    if word == "SELECT" {
        return true;
    }
    let next: Vec<_> = tokens(text).skip(1).filter(|t| !t.is("recursive")).take(3).collect();
    let is_at = |at: usize, words| next.get(at).is_some_and(|t: &Token<'_>| t.is_any(words));
    let has_shape = match word.to_ascii_lowercase().as_str() {
        "values" => is_at(0, &["(", "row"]),
        "with" => {
            is_at(1, &["("]) || (is_at(1, &["as"]) && is_at(2, &["(", "not", "materialized"]))
        }
        _ => true,
    };
    has_shape && !is_sentence(text)
}

/// A query or a write.
pub fn starts_statement(text: &str) -> bool {
    let word = first_word(text);
    let is_write = || {
        let statement: Vec<_> = tokens(window(text)).take_while(|token| !token.is(";")).collect();
        starts_write(&statement) && (is_upper_case(word) || !is_sentence(text))
    };
    starts_query(text) || (is_among(word, &COMMAND_WORDS) && is_write())
}

/// A looser test, for places where SQL is expected. It also passes `SHOW TABLES` and `SELEC a FROM t`.
pub fn may_be_sql(text: &str) -> bool {
    let word = first_word(text);
    let is_capitalised = word.starts_with(char::is_uppercase) && !is_upper_case(word);
    let is_short = || is_among(word, &OTHER_QUERY_WORDS) && tokens(first_line(text)).count() <= 2;
    let is_misspelt = || {
        let line = first_line(text);
        is_upper_case(word) && line.contains(" FROM ") && !line.contains("SELECT")
    };
    let is_command = is_keyword(word) && (!is_capitalised || is_short());
    let has_label = text[word.len()..].starts_with(':');
    starts_statement(text) || (!has_label && (is_command || is_misspelt()) && !is_sentence(text))
}

/// Whether a query starts here, in the middle of a sentence. Only capitals can show that.
pub fn starts_query_in_sentence(text: &str) -> bool {
    let has_from = || first_line(text).contains(" FROM ");
    (text.starts_with("SELECT ") && has_from()) || (text.starts_with("WITH ") && starts_query(text))
}

/// A line that starts so goes on with the query, whatever else is in it.
pub fn starts_clause(text: &str) -> bool {
    #[rustfmt::skip]
    const CLAUSES: [&str; 14] = [
        "FROM", "JOIN", "INNER", "LEFT", "ON", "WHERE", "AND", "OR", "GROUP", "HAVING", "ORDER",
        "LIMIT", "UNION", "EXCEPT",
    ];
    CLAUSES.contains(&first_word(text))
}

/// Whether the line that `text` starts with cannot be SQL.
pub fn is_sentence(text: &str) -> bool {
    let line = first_line(text);
    let is_label = |label: &&str| {
        let rest = line.strip_prefix(label).and_then(|rest| rest.strip_prefix(':'));
        rest.is_some_and(|rest| !rest.starts_with([':', '=']))
    };
    if line.starts_with("**") || line.starts_with("##") || LABELS.iter().any(is_label) {
        return true;
    }
    let code: Vec<_> = tokens(line).take_while(|token| !token.is("#")).collect();
    let has_article = code.windows(2).any(|pair| {
        let is_name = pair[1].kind != Kind::Word || pair[1].is_any(&["from", "as", "on", "where"]);
        pair[0].is_any(&["the", "your"]) && !is_name
    });
    let is_whole = line.len() + 4 < WINDOW_BYTES;
    has_article || opens_like_sentence(line) || (is_whole && ends_like_sentence(line.trim_end()))
}

/// "This query lists…", but not a column named `This` in "This is null".
fn opens_like_sentence(line: &str) -> bool {
    const OPENERS: [&str; 9] = ["This", "These", "Here", "Here's", "It", "It's", "I", "I'm", "We"];
    const SQL: [&str; 11] =
        ["as", "null", "not", "from", "in", "and", "or", "on", "like", "between", "desc"];
    let mut words = line.split(' ');
    let is_english = |word: Option<&str>| {
        word.is_some_and(|word| word.starts_with(char::is_alphabetic) && !is_among(word, &SQL))
    };
    words.next().is_some_and(|first| OPENERS.contains(&first))
        && is_english(words.next())
        && is_english(words.next())
}

/// Punctuation that no line of SQL ends with, outside a comment or a string.
fn ends_like_sentence(line: &str) -> bool {
    let Some(body) = line.strip_suffix(['.', ':', '!', '?', '。', '：']) else { return false };
    let bytes = body.as_bytes();
    let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
    let is_apostrophe = |at: usize| at > 0 && is_letter(at - 1) && is_letter(at + 1);
    let quotes = body.match_indices(['\'', '"']).filter(|(at, _)| !is_apostrophe(*at)).count();
    let has_comment = ["--", "/*", "#"].iter().any(|mark| body.contains(mark));
    let is_last_word_sql = match line.as_bytes()[body.len()] {
        // `price > 1.` ends in a number, and a lone `item.` goes on in the next line.
        b'.' => {
            !body.contains(' ')
                || (body.ends_with(char::is_numeric) && body.contains(['=', '<', '>']))
        }
        b'?' => body.ends_with([' ', '=', '<', '>', '(', ',']),
        _ => false,
    };
    body.starts_with(char::is_alphabetic) && quotes % 2 == 0 && !has_comment && !is_last_word_sql
}
