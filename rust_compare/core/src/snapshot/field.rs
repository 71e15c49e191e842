//! Reads the small fields of a snapshot's line.

use std::borrow::Cow;

use jiter::{NumberAny, NumberInt, Peek};
use serde::Deserialize;

use super::question::Text;
use crate::error::{InputError, Result};
use crate::files::table::trimmed;
use crate::json::Cursor;
use crate::rules_version::RulesVersion;

pub fn wrong_type(key: &str, expected: &str) -> InputError {
    InputError::new("wrong_type", format!("{key:?} must be {expected}")).with("field", key)
}

#[inline]
pub fn text<'a>(cursor: &mut Cursor<'a>, key: &str) -> Result<Text<'a>> {
    match cursor.peek()? {
        Peek::String => cursor.string().map(Some),
        Peek::Null => cursor.raw().map(|_| None),
        _ => Err(wrong_type(key, "a string")),
    }
}

/// An id or a name: a string without the spacing around it, or a whole number as its digits.
#[inline(always)]
pub fn name<'a>(cursor: &mut Cursor<'a>, key: &str, rules: RulesVersion) -> Result<Text<'a>> {
    match cursor.peek()? {
        Peek::String if rules == RulesVersion::FIRST => cursor.string().map(Some),
        Peek::String => cursor.string().map(tidied),
        Peek::Null => cursor.raw().map(|_| None),
        peek => whole_number(cursor, peek, key),
    }
}

fn whole_number(cursor: &mut Cursor<'_>, peek: Peek, key: &str) -> Result<Text<'static>> {
    let wrong = || wrong_type(key, "a string or a whole number");
    if !peek.is_num() {
        return Err(wrong());
    }
    match cursor.parse(|jiter| jiter.known_number(peek))? {
        NumberAny::Int(NumberInt::Int(int)) => Ok(Some(int.to_string().into())),
        NumberAny::Int(NumberInt::BigInt(int)) => Ok(Some(int.to_string().into())),
        // A data frame with a gap in its id column writes 7 as 7.0.
        NumberAny::Float(float) if float.fract() == 0.0 => {
            Ok(Some(format!("{:.0}", float + 0.0).into()))
        }
        NumberAny::Float(_) => Err(wrong()),
    }
}

#[inline(always)]
fn tidied(name: Cow<'_, str>) -> Text<'_> {
    match trimmed(&name) {
        "" => None,
        inner if inner.len() == name.len() => Some(name),
        inner => Some(inner.to_owned().into()),
    }
}

/// A mark against a run holds unless it is plainly denied.
pub fn is_marked(cursor: &mut Cursor<'_>) -> Result<bool> {
    Ok(![&b"false"[..], b"null", b"0", b"\"\""].contains(&cursor.raw()?))
}

/// A field that is only ever shown: a string, nothing for null, or any other value's JSON.
pub fn any_text<'a>(cursor: &mut Cursor<'a>) -> Result<Cow<'a, str>> {
    match cursor.peek()? {
        Peek::String => cursor.string(),
        Peek::Null => cursor.raw().map(|_| "".into()),
        _ => cursor.raw().map(String::from_utf8_lossy),
    }
}

pub fn tags<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<Cow<'a, str>>> {
    let mut tags = Vec::new();
    match cursor.peek()? {
        Peek::Array => cursor.array(|cursor, _| any_text(cursor).map(|tag| tags.push(tag)))?,
        Peek::Object => cursor.object(|cursor, key| {
            any_text(cursor).map(|value| tags.push(format!("{key}={value}").into()))
        })?,
        _ => tags.push(any_text(cursor)?),
    }
    tags.retain(|tag| !tag.is_empty());
    tags.sort();
    tags.dedup();
    Ok(tags)
}

/// One list of positions for every gold, or one list for each.
pub fn condition_cols(cursor: &mut Cursor<'_>) -> Result<Vec<Vec<usize>>> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Lists {
        Shared(Option<Vec<usize>>),
        Each(Vec<Option<Vec<usize>>>),
    }
    match serde_json::from_slice(cursor.raw()?) {
        Ok(Lists::Shared(list)) => Ok(list.into_iter().filter(|list| !list.is_empty()).collect()),
        Ok(Lists::Each(lists)) => Ok(lists.into_iter().map(Option::unwrap_or_default).collect()),
        Err(_) => Err(wrong_type("condition_cols", "a list of positions, or one for each gold")),
    }
}
