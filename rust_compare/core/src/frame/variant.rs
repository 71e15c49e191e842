//! Parquet's binary encoding of a VARIANT, in which equal values can have different bytes.

use arrow_schema::TimeUnit::{Microsecond, Nanosecond};

use super::duckdb::{date, time, timestamp};
use super::types::{MICRO, decimal_text};
use crate::value::{MAX_NESTING, Value};

/// `metadata` holds the names of the fields. `None` if it is malformed, or nests too deeply.
pub fn decode(metadata: &[u8], encoded: &[u8], depth: usize) -> Option<Value<'static>> {
    let (header, rest) = encoded.split_first().filter(|_| depth < MAX_NESTING)?;
    let detail = usize::from(header >> 2);
    let offset_width = (detail & 3) + 1;
    // A list and an object alike hold a count, any fields' numbers, the offsets and the items.
    let items = |is_large: bool, id_width: usize| {
        let count_width = if is_large { 4 } else { 1 };
        let count = number(rest, count_width, 0)?;
        let (ids, rest) = rest[count_width..].split_at_checked(count * id_width)?;
        let (offsets, items) = rest.split_at_checked((count + 1) * offset_width)?;
        let item =
            |at| decode(metadata, items.get(number(offsets, offset_width, at)?..)?, depth + 1);
        Some((ids, (0..count).map(item).collect::<Option<Vec<_>>>()?))
    };
    match header & 3 {
        0 => primitive(detail, rest),
        1 => Some(Value::Text(rest.get(..detail)?.to_vec().into())),
        2 => {
            let id_width = (detail >> 2 & 3) + 1;
            let (ids, values) = items(detail & 16 != 0, id_width)?;
            let field = |(at, value)| Some((name(metadata, number(ids, id_width, at)?)?, value));
            values.into_iter().enumerate().map(field).collect::<Option<_>>().map(Value::Object)
        }
        _ => Some(Value::List(items(detail & 4 != 0, 0)?.1)),
    }
}

fn name(metadata: &[u8], id: usize) -> Option<String> {
    let (header, rest) = metadata.split_first()?;
    let width = usize::from(header >> 6) + 1;
    let names = rest.get((number(rest, width, 0)? + 2) * width..)?;
    let name = names.get(number(rest, width, id + 1)?..number(rest, width, id + 2)?)?;
    String::from_utf8(name.to_vec()).ok()
}

fn primitive(kind: usize, bytes: &[u8]) -> Option<Value<'static>> {
    let sized = || Some(bytes.get(4..4 + number(bytes, 4, 0)?)?.to_vec().into());
    let long = || Some(i64::from_le_bytes(*bytes.first_chunk()?));
    Some(match kind {
        0 => Value::Null,
        1 | 2 => Value::Bool(kind == 1),
        3..=6 => Value::integer(signed(bytes.get(..1_usize << (kind - 3))?)),
        7 => Value::Float(f64::from_le_bytes(*bytes.first_chunk()?)),
        8..=10 => {
            let digits = signed(bytes.get(1..=4_usize << (kind - 8))?);
            Value::Decimal(decimal_text(&digits.to_string(), bytes[0].cast_signed()).into())
        }
        11 => date(i32::from_le_bytes(*bytes.first_chunk()?)),
        12 | 13 => timestamp(long()?, Microsecond, kind == 12),
        14 => Value::Float(f32::from_le_bytes(*bytes.first_chunk()?).into()),
        15 => Value::Blob(sized()?),
        16 => Value::Text(sized()?),
        17 => time(i128::from(long()?) * MICRO)?,
        18 | 19 => timestamp(long()?, Nanosecond, kind == 18),
        20 => Value::Uuid(*bytes.first_chunk()?),
        _ => return None,
    })
}

/// The number at position `at`, among little-endian numbers of `width` bytes.
fn number(bytes: &[u8], width: usize, at: usize) -> Option<usize> {
    let own = bytes.get(at * width..(at + 1) * width)?;
    Some(own.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
}

fn signed(bytes: &[u8]) -> i128 {
    let unused = 128 - 8 * bytes.len();
    bytes.iter().rfold(0_i128, |number, byte| number << 8 | i128::from(*byte)) << unused >> unused
}
