//! What counted as a write under the first version of the rules. It serves only to verify the
//! bundles that those rules decided, so it must never change.

use super::tokens::{Token, tokens};

const FENCE: &str = "```";
const LANGUAGES: [&str; 8] =
    ["sql", "sqlite", "sqlite3", "mysql", "postgres", "postgresql", "pgsql", "duckdb"];
const QUERY_STARTS: [&str; 4] = ["select", "with", "values", "("];
/// Looking at a block may scan all the text after it.
const MAX_BLOCKS: usize = 100;

pub fn attempts_write(sql: &str) -> bool {
    [sql, extract(sql)].iter().any(|text| {
        let all: Vec<_> = tokens(text).collect();
        let mut statements = all.split(|token| token.is(";"));
        statements.any(|statement| {
            let has_with = statement.first().is_some_and(|token| token.is("with"));
            let follows_with = |at: usize| has_with && statement[at - 1].is_any(&["(", ")"]);
            (0..statement.len()).any(|at| (at == 0 || follows_with(at)) && writes(&statement[at..]))
        })
    })
}

/// A verb alone is not enough: a model's prose may well begin with "Replace" or "Update".
fn writes(statement: &[Token<'_>]) -> bool {
    const OBJECTS: [&str; 10] = [
        "table",
        "index",
        "view",
        "trigger",
        "database",
        "schema",
        "function",
        "procedure",
        "user",
        "role",
    ];
    const VERBS: [(&[&str], usize, &[&str]); 7] = [
        (&["insert", "replace", "merge"], 3, &["into"]),
        (&["delete"], 2, &["from"]),
        (&["update"], 7, &["set"]),
        (&["create"], 4, &OBJECTS),
        (&["drop", "alter", "rename"], 2, &OBJECTS),
        (&["grant", "revoke"], 8, &["on"]),
        (&["attach"], 3, &["as"]),
    ];
    let [verb, rest @ ..] = statement else { return false };
    let is_call = rest.first().is_some_and(|next| next.is("("));
    let followed_by = |reach: usize, words| rest.iter().take(reach).any(|next| next.is_any(words));
    !is_call
        && ((verb.is_any(&["truncate", "vacuum", "reindex"]) && rest.len() <= 4)
            || VERBS
                .iter()
                .any(|(verbs, reach, then)| verb.is_any(verbs) && followed_by(*reach, then)))
}

/// The SQL in a model's reply: the reply itself if it has no fence, else the first fenced
/// block that holds a query, else the first block. A fence need not be closed, nor opened.
fn extract(reply: &str) -> &str {
    // A prompt that ends in an open fence gets a reply that only closes it.
    let is_open = starts_query(reply);
    let Some(first) = next_fence(reply, is_open) else { return reply };
    let after = reply[first..].trim_start_matches('`');
    if is_open && without_language(after).len() == after.len() {
        return reply[..first].trim();
    }
    let mut blocks = Vec::new();
    let mut rest = &reply[first..];
    while !rest.is_empty() && blocks.len() < MAX_BLOCKS {
        let body = without_language(rest.trim_start_matches('`'));
        let end = next_fence(body, starts_query(body)).unwrap_or(body.len());
        blocks.push(body[..end].trim());
        let prose = body[end..].trim_start_matches('`');
        rest = prose.find(FENCE).map_or("", |at| &prose[at..]);
    }
    blocks.iter().find(|block| starts_query(block)).unwrap_or(&blocks[0])
}

/// Where the next fence starts. Inside a query, backticks in a string are no fence, and the
/// backtick that closes a name is not part of one.
fn next_fence(text: &str, in_query: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at..].starts_with(FENCE.as_bytes()) {
            return Some(at);
        }
        let is_quote = in_query && matches!(bytes[at], b'\'' | b'"' | b'`');
        // A quote that its own line does not close may be an apostrophe in a comment.
        let close = is_quote.then(|| memchr::memchr2(bytes[at], b'\n', &bytes[at + 1..])).flatten();
        at += close.map_or(1, |close| if bytes[at + 1 + close] == b'\n' { 1 } else { close + 2 });
    }
    None
}

fn without_language(block: &str) -> &str {
    let word_end = block.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(block.len());
    let (word, rest) = block.split_at(word_end);
    let is_known = LANGUAGES.iter().any(|language| word.eq_ignore_ascii_case(language));
    let is_alone = rest.starts_with(['\n', '\r']) && !starts_query(word);
    if !word.is_empty() && (is_known || is_alone) { rest } else { block }
}

fn starts_query(text: &str) -> bool {
    tokens(text).next().is_some_and(|first| first.is_any(&QUERY_STARTS))
}
