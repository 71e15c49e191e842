//! Typed cells, and the interface through which rows flow.

mod canonical;
pub mod json;
mod scan;
pub mod temporal;

use std::borrow::Cow;
use std::fmt;

pub use canonical::is_decimal;
pub(crate) use canonical::{
    Exact, INT, encode_date, encode_instant, encode_scaled, encode_text_in, float_word,
    is_only_nulls,
};

use crate::digest::Digest;

/// One cell. Two values are equal when Python's would be, except that NaN equals NaN.
#[derive(Debug, Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// An exact number of any size, as text that [`is_decimal`] accepts.
    Decimal(Cow<'a, str>),
    /// Bytes, since SQLite's text need not be UTF-8.
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
    Temporal(temporal::Temporal),
    Uuid([u8; 16]),
    List(Vec<Value<'static>>),
    Object(Vec<(String, Value<'static>)>),
}

/// How deeply lists and objects may nest inside a cell.
pub const MAX_NESTING: usize = 64;

impl<'a> Value<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text.as_bytes()))
    }

    /// A whole number of any size.
    pub fn integer(number: impl TryInto<i64> + ToString + Copy) -> Self {
        number.try_into().map_or_else(|_| Self::Decimal(number.to_string().into()), Self::Int)
    }

    /// A value that no type here can hold, in the form that `nlsql.engines.cells` gives one.
    pub fn opaque(type_name: &str, text: &str) -> Self {
        Self::Object(vec![(format!("<{type_name}>"), Value::text(text).into_owned())])
    }

    /// A map's key as a field's name. The key 1 equals 1.0, and differs from "1".
    pub fn field_name(&self) -> String {
        if let Self::Text(text) = self
            && let Ok(name) = std::str::from_utf8(text)
        {
            return name.to_owned();
        }
        let mut canonical = Vec::new();
        self.encode(&mut canonical);
        format!("\0{canonical:?}")
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(text) => Value::Decimal(text.into_owned().into()),
            Self::Text(bytes) => Value::Text(bytes.into_owned().into()),
            Self::Blob(bytes) => Value::Blob(bytes.into_owned().into()),
            Self::Temporal(value) => Value::Temporal(value),
            Self::Uuid(bytes) => Value::Uuid(bytes),
            Self::List(items) => Value::List(items),
            Self::Object(fields) => Value::Object(fields),
        }
    }

    /// Equal exactly when the values are.
    pub fn key(&self) -> Digest {
        self.key_in(&mut Vec::with_capacity(32))
    }

    /// As [`Self::key`], with `scratch` as room for the canonical bytes.
    pub fn key_in(&self, scratch: &mut Vec<u8>) -> Digest {
        scratch.clear();
        self.encode(scratch);
        Digest::of(scratch)
    }

    /// The nearest float, if it is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(flag) => Some(f64::from(*flag)),
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            Self::Decimal(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }
}

/// Shows a value to a person, so that `NULL`, `'NULL'`, `1` and `'1'` all look different.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Decimal(text) => f.write_str(text),
            Self::Text(bytes) => write!(f, "'{}'", String::from_utf8_lossy(bytes)),
            Self::Blob(bytes) => write!(f, "x'{}'", hex::encode(bytes)),
            Self::Temporal(value) => write!(f, "{value}"),
            Self::Uuid(bytes) => f.write_str(&hex::encode(bytes)),
            Self::List(_) | Self::Object(_) => {
                let mut text = Vec::new();
                json::write_value(&mut text, self);
                f.write_str(&String::from_utf8_lossy(&text))
            }
        }
    }
}

/// Takes a result one cell at a time, so that no source has to build its rows.
pub trait RowSink {
    fn cell(&mut self, value: &Value<'_>);
    fn end_row(&mut self);

    /// As [`Self::cell`], for a value that owns nothing. Not dropping it is a large part of the
    /// time that a short cell takes.
    #[inline(always)]
    fn borrowed(&mut self, value: Value<'_>) {
        self.cell(&std::mem::ManuallyDrop::new(value));
    }

    /// As [`Self::cell`], for the text that is the first `length` bytes of `source`. The bytes
    /// after it let a short text be copied in one move, with no branch on its length.
    #[inline(always)]
    fn text_in(&mut self, source: &[u8], length: usize) {
        self.borrowed(Value::Text(Cow::Borrowed(&source[..length])));
    }
}

pub type Row = Vec<Value<'static>>;

/// Collects rows, for the work that needs values and not only digests.
#[derive(Debug, Default)]
pub struct RowCollector {
    pub rows: Vec<Row>,
    row: Row,
}

impl RowSink for RowCollector {
    fn cell(&mut self, value: &Value<'_>) {
        self.row.push(value.clone().into_owned());
    }

    fn end_row(&mut self) {
        let next = Vec::with_capacity(self.row.len());
        self.rows.push(std::mem::replace(&mut self.row, next));
    }
}

/// A row on one line for a person to read, with long cells cut short.
pub fn show_row(row: &[Value<'_>]) -> String {
    const CELL_CHARACTERS: usize = 80;
    let cells = row.iter().map(|value| {
        let text = value.to_string().replace('\n', "\\n").replace('\r', "\\r");
        match text.char_indices().nth(CELL_CHARACTERS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    });
    format!("({})", cells.collect::<Vec<_>>().join(", "))
}
