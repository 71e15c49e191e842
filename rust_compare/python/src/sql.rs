//! What can be learnt from SQL text without running it.

use std::borrow::Cow;

use nlsql_core::sql::guard::{self, Effect, Form};
use nlsql_core::sql::tokens::{Syntax, tokens_in};
use nlsql_core::sql::{self, Choice, Extracted};
use pyo3::prelude::*;

#[pyfunction]
pub fn is_blank(text: &str) -> bool {
    sql::is_blank(text)
}

#[pyfunction]
pub fn slowness(text: &str) -> usize {
    sql::slowness(text)
}

#[pyfunction]
pub fn fingerprint(text: &str) -> u128 {
    sql::fingerprint(text).0
}

/// Each token's text, after the number of characters that come before it.
#[pyfunction]
pub fn tokens<'a>(text: &'a str, dialect: &str) -> Vec<(usize, &'a str)> {
    let (mut bytes, mut characters) = (0, 0);
    let placed = tokens_in(text, Syntax::of(dialect)).map(|token| {
        let start = token.text.as_ptr().addr() - text.as_ptr().addr();
        characters += text[bytes..start].chars().count();
        bytes = start;
        (characters, token.text)
    });
    placed.collect()
}

#[pyfunction]
pub fn attempts_write(text: &str) -> bool {
    sql::attempts_write(text)
}

/// What the text consists of, and what it does besides reading.
#[pyfunction]
pub fn check_sql(text: &str, dialect: &str) -> (&'static str, Option<&'static str>) {
    let (form, effect) = guard::check(text, Syntax::of(dialect));
    let form = match form {
        Form::Empty => "empty",
        Form::Select => "select",
        Form::OtherQuery => "other_query",
        Form::Command => "command",
        Form::Several => "several",
    };
    let effect = match effect {
        Effect::None => None,
        Effect::Side => Some("side_effect"),
        Effect::Write => Some("write"),
    };
    (form, effect)
}

#[pyfunction]
pub fn is_fenced(text: &str) -> bool {
    sql::is_fenced(text)
}

/// The SQL, why there is none, and the number of different query blocks.
#[pyfunction]
pub fn extract_sql(reply: &str, first: bool) -> (Cow<'_, str>, Option<&'static str>, usize) {
    match sql::extract(reply, if first { Choice::First } else { Choice::Last }) {
        Ok(Extracted { sql, blocks }) => (sql, None, blocks),
        Err(problem) => ("".into(), Some(problem.message()), 0),
    }
}
