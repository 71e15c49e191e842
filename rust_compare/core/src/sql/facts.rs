//! The facts about a query that the gate relies on. They come from its tokens, so they hold
//! for every dialect and for SQL that no parser accepts.

use std::cell::RefCell;

use hashbrown::{HashMap, HashSet};

use super::tokens::{Kind, Token, tokens};
use crate::digest::Digest;

/// Whether the text holds only spacing and comments.
pub fn is_blank(sql: &str) -> bool {
    tokens(sql).next().is_none()
}

/// A guess from the text alone, for starting the slowest first on an engine that shows no program.
/// The slowest queries are mostly correlated subqueries.
pub fn slowness(sql: &str) -> usize {
    tokens(sql).filter(|token| token.text.eq_ignore_ascii_case("select")).take(3).count()
}

/// Equal for two texts that differ only in spacing, comments, the case of unquoted words and
/// one trailing semicolon.
pub fn fingerprint(sql: &str) -> Digest {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    // No UTF-8 text holds this byte, so it cannot be part of a token.
    const SEPARATOR: u8 = 0xff;
    BUFFER.with_borrow_mut(|buffer| {
        buffer.clear();
        let mut tokens = tokens(sql).peekable();
        while let Some(token) = tokens.next() {
            match token.kind {
                Kind::Word if token.text.is_ascii() => {
                    buffer.extend(token.text.bytes().map(|byte| byte.to_ascii_lowercase()));
                }
                Kind::Word => buffer.extend_from_slice(token.text.to_lowercase().as_bytes()),
                Kind::Symbol if token.text == ";" && tokens.peek().is_none() => break,
                _ => buffer.extend_from_slice(token.text.as_bytes()),
            }
            buffer.push(SEPARATOR);
        }
        Digest::of(buffer)
    })
}

/// Whether the outermost query has ORDER BY.
pub fn is_ordered(sql: &str) -> bool {
    let all: Vec<_> = tokens(sql).collect();
    let mut query = all.as_slice();
    while let [rest @ .., last] = query
        && last.is(";")
    {
        query = rest;
    }
    // Brackets around the whole query do not make it a subquery.
    let mut depth = 0_i64;
    let depths: Vec<i64> = query
        .iter()
        .map(|token| {
            depth += i64::from(token.is("(")) - i64::from(token.is(")"));
            if token.is("(") || token.is(")") { i64::MAX } else { depth }
        })
        .collect();
    let outermost = depths.iter().min();
    (query.windows(2).zip(&depths))
        .any(|(pair, depth)| Some(depth) == outermost && pair[0].is("order") && pair[1].is("by"))
}

/// Whether a FROM clause names anything but a subquery, a function or a WITH query.
pub fn reads_table(sql: &str) -> bool {
    #[derive(Default)]
    struct Scope {
        is_query: bool,
        in_from: bool,
    }
    const AFTER_FROM: [&str; 11] = [
        "where",
        "group",
        "having",
        "window",
        "order",
        "limit",
        "union",
        "intersect",
        "except",
        "select",
        "values",
    ];
    let all: Vec<_> = tokens(sql).collect();
    let with_names = with_names(&all);
    let mut outer = Vec::new();
    let mut scope = Scope::default();
    let mut expects_table = false;
    for (at, token) in all.iter().enumerate() {
        let was_expected = std::mem::take(&mut expects_table);
        if token.is("(") {
            let inner = Scope { is_query: false, in_from: was_expected };
            outer.push(std::mem::replace(&mut scope, inner));
            expects_table = was_expected;
        } else if token.is(")") {
            scope = outer.pop().unwrap_or_default();
        } else if token.is_any(&AFTER_FROM) {
            scope = Scope { is_query: scope.is_query || token.is("select"), in_from: false };
        } else if token.is("from") {
            // Neither EXTRACT(YEAR FROM x) nor IS DISTINCT FROM x starts a clause.
            expects_table = at == 0 || (scope.is_query && !all[at - 1].is("distinct"));
            scope.in_from |= expects_table;
        } else if token.is("join") || token.is(",") {
            expects_table = scope.in_from;
        } else if was_expected && token.kind != Kind::Symbol {
            let is_call = all.get(at + 1).is_some_and(|next| next.is("("));
            let is_other = token.is_any(&["with", "lateral", "dual"]);
            if !is_call && !is_other && !with_names.contains(&unquoted(token)) {
                return true;
            }
        }
    }
    false
}

/// The names that WITH defines and whose own query does not read a table of the same name.
fn with_names(all: &[Token<'_>]) -> HashSet<String> {
    let mut names = HashSet::new();
    if !all.iter().any(|token| token.is("with")) {
        return names;
    }
    let is_recursive = all.iter().any(|token| token.is("recursive"));
    // For each open bracket: where it is, and the name that it defines.
    let mut open: Vec<(usize, Option<String>)> = Vec::new();
    let (mut last_closed, mut last_union, mut last_read) = (0, 0, HashMap::new());
    for (at, token) in all.iter().enumerate() {
        if token.is("(") {
            let before = all[..at].iter().rposition(|t| !t.is_any(&["not", "materialized"]));
            let name = before.filter(|&word| word > 0 && all[word].is("as")).and_then(|word| {
                let has_columns = all[word - 1].is(")");
                all.get(if has_columns { last_closed } else { word }.checked_sub(1)?)
            });
            open.push((at, name.map(unquoted)));
        } else if token.is(")")
            && let Some((start, name)) = open.pop()
        {
            last_closed = start;
            let may_recurse = is_recursive || last_union > start;
            let reads = |name: &String| last_read.get(name).is_some_and(|&read| read > start);
            names.extend(name.filter(|name| may_recurse || !reads(name)));
        } else if token.is("union") {
            last_union = at;
        } else if at > 0 && all[at - 1].is("from") {
            last_read.insert(unquoted(token), at);
        }
    }
    names
}

fn unquoted(token: &Token<'_>) -> String {
    token.name().to_lowercase()
}
