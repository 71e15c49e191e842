//! What is left of a value once the way in which it is written is set aside.

use chrono::{NaiveDate, NaiveTime};
use jiter::Peek;

use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::json::Cursor;
use crate::value::json::write_value;
use crate::value::temporal::Temporal;
use crate::value::{Exact, MAX_NESTING, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// The nearest float, which is finite.
    Number(f64),
    Other(Digest),
}

impl Form {
    /// As the value is typed.
    pub fn plain(value: &Value<'_>) -> Self {
        let number = value.as_f64().filter(|number| number.is_finite());
        number.map_or_else(|| Self::Other(value.key()), Self::Number)
    }

    /// As `same_value` sees it.
    pub fn same_value(value: &Value<'_>) -> Self {
        let form = match value {
            Value::Text(text) => return Self::of_text(text),
            Value::Temporal(time) => Self::of_midnight(*time),
            Value::List(_) | Value::Object(_) => {
                let mut text = Vec::new();
                write_value(&mut text, value);
                Self::of_json(&text)
            }
            _ => None,
        };
        form.unwrap_or_else(|| Self::plain(value))
    }

    fn of_text(bytes: &[u8]) -> Self {
        let form = match bytes.trim_ascii_start().first() {
            Some(b'{' | b'[') => Self::of_json(bytes),
            Some(b'-' | b'0'..=b'9') => std::str::from_utf8(bytes)
                .ok()
                .and_then(|text| Self::of_numeral(text).or_else(|| Self::of_date(text))),
            _ => None,
        };
        form.unwrap_or_else(|| Self::Other(Digest::of(bytes).plus(Digest(1))))
    }

    /// Only what an engine would print for a number. `007`, `+7` and `7e2` are codes.
    fn of_numeral(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "+"));
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let is_printed = is_digits(whole)
            && is_digits(fraction)
            && (whole == "0" || !whole.starts_with('0'))
            && exponent.starts_with(['+', '-']);
        let number = is_printed.then(|| text.parse().ok())?;
        number.filter(|number: &f64| number.is_finite()).map(Self::Number)
    }

    /// SQLite keeps dates as text.
    fn of_date(text: &str) -> Option<Self> {
        let (day, time) = text.split_at_checked(10)?;
        let is_iso = day.bytes().enumerate().all(|(at, byte)| match at {
            4 | 7 => byte == b'-',
            _ => byte.is_ascii_digit(),
        });
        let kind = if time.is_empty() { "date" } else { "timestamp" };
        let may_be_midnight = time.is_empty() || time.get(1..6) == Some("00:00");
        Self::of_midnight((is_iso && may_be_midnight).then(|| Temporal::parse(kind, text))??)
    }

    fn of_midnight(time: Temporal) -> Option<Self> {
        let day: NaiveDate = match time {
            Temporal::Date(day) => day,
            Temporal::Timestamp(local, _) if local.time() == NaiveTime::MIN => local.date(),
            _ => return None,
        };
        Some(Self::plain(&Value::Temporal(Temporal::Date(day))))
    }

    fn of_json(text: &[u8]) -> Option<Self> {
        let mut cursor = Cursor::new(text);
        let digest = json_digest(&mut cursor, 0).ok()?;
        cursor.finish().ok().map(|()| Self::Other(digest))
    }
}

/// Equal for JSON in another spacing or order of keys. Unlike cells, `true` is not 1 here, and no
/// number is rounded to a float.
fn json_digest(cursor: &mut Cursor<'_>, depth: usize) -> Result<Digest> {
    if depth > MAX_NESTING {
        return Err(InputError::new("invalid_rows", "a cell nests too deeply"));
    }
    let mut parts = Vec::new();
    let kind: &[u8] = match cursor.peek()? {
        Peek::Array => {
            cursor
                .array(|cursor, _| json_digest(cursor, depth + 1).map(|item| parts.push(item)))?;
            b"["
        }
        Peek::Object => {
            let mut fields = Vec::new();
            cursor.object(|cursor, key| {
                let key = Digest::of(key.as_bytes());
                json_digest(cursor, depth + 1).map(|value| fields.push([key, value]))
            })?;
            fields.sort_by_key(|[key, _]| *key);
            parts = fields.concat();
            b"{"
        }
        Peek::String => {
            parts.push(Digest::of(cursor.string()?.as_bytes()));
            b"\""
        }
        _ => {
            let written = cursor.raw()?;
            let text = String::from_utf8_lossy(written);
            let number = Exact::parse(&text).map(|_| Value::Decimal(text).key());
            parts.extend(number);
            if number.is_some() { b"0" } else { written }
        }
    };
    Ok(parts.into_iter().fold(Digest::of(kind), Digest::then))
}
