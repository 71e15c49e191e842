//! Rows as JSON. A type that JSON lacks is an object with one key that starts with `$`.

use std::borrow::Cow;
use std::io::Write;

use jiter::{Jiter, NumberAny, NumberInt, Peek};
use serde::Serialize;

use super::scan::common_cell;
use super::temporal::Temporal;
use super::{MAX_NESTING, RowSink, Value, is_decimal};
use crate::error::{InputError, Result};
use crate::json::Cursor;

/// Feeds `sink` from a JSON array of rows.
pub fn parse_rows(text: &[u8], sink: &mut impl RowSink) -> Result<()> {
    let mut cursor = Cursor::new(text);
    each_row(&mut cursor, |text| read_row(text, sink))?;
    cursor.finish()
}

/// One row of JSON that has been read.
pub(crate) struct Step {
    pub cells: usize,
    /// In bytes, with its brackets.
    pub length: usize,
    /// It is known to be UTF-8.
    pub is_checked: bool,
}

/// Calls `read` with the text from each row's opening bracket on. Returns the rows' width.
#[inline(always)]
pub(crate) fn each_row(
    cursor: &mut Cursor<'_>,
    mut read: impl FnMut(&[u8]) -> Result<Step>,
) -> Result<usize> {
    if cursor.peek()? != Peek::Array {
        return Err(bad_rows("rows must be a list of lists, as in [[1, \"a\"]]"));
    }
    let mut width = None;
    cursor.array(
        #[inline(always)]
        |cursor, peek| {
            if peek != Peek::Array {
                return Err(bad_rows("each row must be a list of cells, as in [[1, \"a\"]]"));
            }
            // This takes as many rows as follow each other with no surprise in between.
            let text = cursor.rest();
            let (mut rest, mut unchecked) = (text, 0);
            loop {
                let Step { cells, length, is_checked } = read(rest)?;
                if *width.get_or_insert(cells) != cells {
                    return Err(bad_rows("the rows of one result differ in their number of cells"));
                }
                rest = &rest[length..];
                if !is_checked {
                    unchecked = text.len() - rest.len();
                }
                rest = match rest {
                    [b',', b'[', ..] => &rest[1..],
                    [b',', b' ', b'[', ..] => &rest[2..],
                    _ => break,
                };
            }
            simdutf8::basic::from_utf8(&text[..unchecked]).map_err(|_| {
                InputError::new("invalid_json", "not valid JSON: a cell is not UTF-8")
            })?;
            cursor.jump(text.len() - rest.len());
            Ok(())
        },
    )?;
    Ok(width.unwrap_or(0))
}

/// Feeds `sink` the row whose opening bracket starts `text`.
#[inline(always)]
pub(crate) fn read_row(text: &[u8], sink: &mut impl RowSink) -> Result<Step> {
    let (cells, length) = read_cells(text, 1, sink)?;
    sink.end_row();
    Ok(Step { cells, length, is_checked: false })
}

/// Reads the cells from `at` to the closing bracket. Returns their number, and where the row ends.
#[inline(always)]
fn read_cells(text: &[u8], mut at: usize, sink: &mut impl RowSink) -> Result<(usize, usize)> {
    let skip_spacing = |at: usize| text.len() - text[at..].trim_ascii_start().len();
    at = skip_spacing(at);
    if text.get(at) == Some(&b']') {
        return Ok((0, at + 1));
    }
    for cells in 1.. {
        at += match common_cell(&text[at..], sink) {
            Some(length) => length,
            None => any_cell(&text[at..], sink)?,
        };
        if text.get(at) != Some(&b',') {
            at = skip_spacing(at);
        }
        match text[at..] {
            [b',', b' ', ..] => at += 2,
            [b',', ..] => at += 1,
            [b']', ..] => return Ok((cells, at + 1)),
            _ => break,
        }
    }
    // The parser knows how to say what is wrong here.
    Cursor::new(&text[at..]).parse(Jiter::array_step)?;
    Err(bad_rows("a row is not closed"))
}

#[inline(never)]
fn any_cell(text: &[u8], sink: &mut impl RowSink) -> Result<usize> {
    let mut cursor = Cursor::new(text);
    match cursor.peek()? {
        Peek::String => {
            cursor.parse(|jiter| jiter.known_str().map(|text| sink.cell(&Value::text(text))))?
        }
        peek => sink.cell(&read_value(&mut cursor, peek, 0)?),
    }
    Ok(text.len() - cursor.rest().len())
}

#[cold]
fn bad_rows(cause: impl Into<String>) -> InputError {
    InputError::new("invalid_rows", cause)
}

fn number(number: NumberAny) -> Value<'static> {
    match number {
        NumberAny::Int(NumberInt::Int(int)) => Value::Int(int),
        NumberAny::Int(NumberInt::BigInt(big)) => Value::Decimal(big.to_string().into()),
        NumberAny::Float(float) => Value::Float(float),
    }
}

fn read_value(cursor: &mut Cursor<'_>, peek: Peek, depth: usize) -> Result<Value<'static>> {
    if depth > MAX_NESTING {
        return Err(bad_rows(format!("a cell nests more than {MAX_NESTING} levels deep")));
    }
    Ok(match peek {
        Peek::Null => cursor.parse(Jiter::known_null).map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Bool(cursor.parse(Jiter::next_bool)?),
        Peek::String => Value::Text(cursor.string()?.into_owned().into_bytes().into()),
        Peek::Array => {
            let mut items = Vec::new();
            cursor.array(|cursor, peek| {
                items.push(read_value(cursor, peek, depth + 1)?);
                Ok(())
            })?;
            Value::List(items)
        }
        Peek::Object => {
            let mut fields = Vec::new();
            cursor.object(|cursor, key| {
                let peek = cursor.peek()?;
                fields.push((key.to_owned(), read_value(cursor, peek, depth + 1)?));
                Ok(())
            })?;
            object(fields)?
        }
        _ => number(cursor.parse(|jiter| jiter.known_number(peek))?),
    })
}

fn object(mut fields: Vec<(String, Value<'static>)>) -> Result<Value<'static>> {
    match fields.as_mut_slice() {
        [(key, _)] if key.starts_with("$$") => drop(key.remove(0)),
        [(key, Value::Text(text))] => {
            let kind = key.strip_prefix('$').filter(|kind| TAGS.contains(kind));
            if let Some(kind) = kind {
                return tagged(kind, &String::from_utf8_lossy(text))
                    .ok_or_else(|| bad_rows(format!("a {key} cell does not hold a valid {kind}")));
            }
        }
        _ => {}
    }
    Ok(Value::Object(fields))
}

const TAGS: [&str; 9] =
    ["float", "decimal", "text", "blob", "uuid", "date", "time", "timestamp", "interval"];

fn tagged(kind: &str, text: &str) -> Option<Value<'static>> {
    match kind {
        "float" => text.parse().ok().map(Value::Float),
        "decimal" => is_decimal(text).then(|| Value::Decimal(text.to_owned().into())),
        "text" => hex::decode(text).ok().map(|bytes| Value::Text(Cow::Owned(bytes))),
        "blob" => hex::decode(text).ok().map(|bytes| Value::Blob(Cow::Owned(bytes))),
        "uuid" => hex::decode(text.replace('-', "")).ok()?.try_into().ok().map(Value::Uuid),
        _ => Temporal::parse(kind, text).map(Value::Temporal),
    }
}

/// Appends `value` so that reading it back gives the same value, of the same type.
pub fn write_value(out: &mut Vec<u8>, value: &Value<'_>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(value) => plain(out, value),
        Value::Int(value) => plain(out, value),
        Value::Float(value) if value.is_finite() => plain(out, value),
        Value::Float(value) => tag(out, "float", &value.to_string().to_lowercase()),
        Value::Decimal(text) => tag(out, "decimal", text),
        Value::Text(bytes) => match std::str::from_utf8(bytes) {
            Ok(text) => plain(out, &text),
            Err(_) => tag(out, "text", &hex::encode(bytes)),
        },
        Value::Blob(bytes) => tag(out, "blob", &hex::encode(bytes)),
        Value::Temporal(value) => tag(out, value.kind(), &value.to_string()),
        Value::Uuid(bytes) => tag(out, "uuid", &hex::encode(bytes)),
        Value::List(items) => delimited(out, *b"[]", items, write_value),
        Value::Object(fields) => delimited(out, *b"{}", fields, |out, (key, value)| {
            // A real object that looks like a tag gets a second `$`.
            let escape = if fields.len() == 1 && key.starts_with('$') { "$" } else { "" };
            plain(out, &format!("{escape}{key}"));
            out.push(b':');
            write_value(out, value);
        }),
    }
}

fn plain(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("writing a scalar to memory cannot fail");
}

fn tag(out: &mut Vec<u8>, kind: &str, text: &str) {
    write!(out, "{{\"${kind}\":\"{text}\"}}").expect("writing to memory cannot fail");
}

fn delimited<T>(out: &mut Vec<u8>, ends: [u8; 2], items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
    out.push(ends[0]);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(ends[1]);
}
