//! A query laid out one clause to a line, in its own words.

use serde::Serialize;
use sqlparser::tokenizer::Location;

use crate::sql::tokens::{Token, tokens};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Line {
    pub indent: usize,
    pub text: String,
    /// The other query differs here.
    pub marked: bool,
}

const CLAUSES: [&str; 11] = [
    "select",
    "from",
    "where",
    "group",
    "having",
    "order",
    "limit",
    "union",
    "intersect",
    "except",
    "window",
];
const JOIN_WORDS: [&str; 8] =
    ["join", "inner", "left", "right", "full", "cross", "natural", "outer"];

pub fn layout(sql: &str, marks: &[Location]) -> Vec<Line> {
    let all: Vec<_> = tokens(sql).collect();
    let start = |token: &Token<'_>| token.text.as_ptr().addr() - sql.as_ptr().addr();
    let marks: Vec<_> = marks.iter().filter_map(|mark| offset(sql, *mark)).collect();
    let mut lines: Vec<Line> = Vec::new();
    // For each open bracket or CASE, whether it holds a query.
    let mut open: Vec<bool> = Vec::new();
    let mut in_between = false;
    for (at, token) in all.iter().enumerate() {
        let (before, next) = (at.checked_sub(1).map(|at| &all[at]), all.get(at + 1));
        let follows = |words: &[&str]| before.is_some_and(|before| before.is_any(words));
        let is_condition = token.is("or") || (token.is("and") && !std::mem::take(&mut in_between));
        let is_join = token.is_any(&JOIN_WORDS)
            && !follows(&JOIN_WORDS)
            && next.is_none_or(|n| !n.is("(") || token.is("join"));
        let is_clause = token.is_any(&CLAUSES) && !(token.is("from") && follows(&["distinct"]));
        let breaks = open.last() != Some(&false)
            && !follows(&["."])
            && (is_clause || is_join || is_condition);
        match (lines.last_mut(), before) {
            (Some(line), Some(before)) if !breaks => {
                let is_spaced = start(before) + before.text.len() < start(token);
                line.text.extend([if is_spaced { " " } else { "" }, token.text]);
            }
            _ => {
                let indent =
                    2 * open.iter().take(super::MAX_BRACKETS).filter(|is_query| **is_query).count()
                        + usize::from(is_condition);
                lines.push(Line { indent, text: token.text.into(), marked: false });
            }
        }
        let span = start(token)..start(token) + token.text.len();
        if let Some(line) = lines.last_mut() {
            line.marked |= marks.iter().any(|mark| span.contains(mark));
        }
        in_between |= token.is("between");
        if token.is_any(&["(", "case"]) {
            open.push(next.is_some_and(|next| next.is_any(&["select", "with"])));
        } else if token.is_any(&[")", "end"]) {
            open.pop();
        }
    }
    lines
}

/// The parser counts lines and characters, both from 1.
fn offset(sql: &str, at: Location) -> Option<usize> {
    let earlier = sql.split_inclusive('\n').take(usize::try_from(at.line).ok()?.checked_sub(1)?);
    let start: usize = earlier.map(str::len).sum();
    let column = usize::try_from(at.column).ok()?.checked_sub(1)?;
    sql[start..].char_indices().nth(column).map(|(within, _)| start + within)
}
