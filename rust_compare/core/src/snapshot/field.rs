//! Reads the small fields of a snapshot's line.

use std::borrow::Cow;

use jiter::{NumberAny, NumberInt, Peek};
use serde::Deserialize;

use crate::error::{InputError, Result};
use crate::json::Cursor;

pub fn wrong_type(key: &str, expected: &str) -> InputError {
    InputError::new("wrong_type", format!("{key:?} must be {expected}")).with("field", key)
}

pub fn text<'a>(cursor: &mut Cursor<'a>, key: &str) -> Result<Option<Cow<'a, str>>> {
    match cursor.peek()? {
        Peek::String => cursor.string().map(Some),
        Peek::Null => cursor.raw().map(|_| None),
        _ => Err(wrong_type(key, "a string")),
    }
}

/// An id or a name: a string, or a whole number taken as its digits.
pub fn name<'a>(cursor: &mut Cursor<'a>, key: &str) -> Result<Option<Cow<'a, str>>> {
    let wrong = || wrong_type(key, "a string or a whole number");
    let peek = cursor.peek()?;
    if !peek.is_num() {
        return text(cursor, key).map_err(|e| if e.reason() == "wrong_type" { wrong() } else { e });
    }
    match cursor.jiter.known_number(peek)? {
        NumberAny::Int(NumberInt::Int(int)) => Ok(Some(int.to_string().into())),
        NumberAny::Int(NumberInt::BigInt(int)) => Ok(Some(int.to_string().into())),
        NumberAny::Float(_) => Err(wrong()),
    }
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
