//! What DuckDB's Arrow means beyond the standard, under `arrow_lossless_conversion`.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use chrono::FixedOffset;
use num_bigint::{BigInt, Sign};

use super::types::{DAY, MICRO, Reader, nanos_in, primitive, span_of};
use crate::value::Value;
use crate::value::temporal::Temporal;

/// A reader for the cells that are not NULL, if the standard one would misread them.
pub fn reader<'a>(field: &Field, array: &'a ArrayRef) -> Option<Reader<'a>> {
    let fixed = move |row| array.as_fixed_size_binary().value(row);
    let bytes = move |row| match array.as_binary_opt::<i32>() {
        Some(array) => array.value(row),
        None => array.as_binary::<i64>().value(row),
    };
    Some(match (array.data_type(), own_type(field).as_deref()) {
        (DataType::FixedSizeBinary(16), Some("hugeint")) => Box::new(move |row| {
            Some(Value::integer(i128::from_ne_bytes(fixed(row).try_into().ok()?)))
        }),
        (DataType::FixedSizeBinary(16), Some("uhugeint")) => Box::new(move |row| {
            Some(Value::integer(u128::from_ne_bytes(fixed(row).try_into().ok()?)))
        }),
        (DataType::FixedSizeBinary(8), Some("time_tz")) => {
            Box::new(move |row| zoned_time(u64::from_ne_bytes(fixed(row).try_into().ok()?)))
        }
        (DataType::Binary | DataType::LargeBinary, Some("bit")) => {
            Box::new(move |row| bits(bytes(row)))
        }
        (DataType::Binary | DataType::LargeBinary, Some("bignum" | "varint")) => {
            Box::new(move |row| bignum(bytes(row)))
        }
        (DataType::Date32, _) => primitive::<Date32Type>(array, |days| Some(date(days))),
        (DataType::Time64(TimeUnit::Microsecond), _) => {
            primitive::<Time64MicrosecondType>(array, |micros| time(i128::from(micros) * MICRO))
        }
        (DataType::Time64(TimeUnit::Nanosecond), _) => {
            primitive::<Time64NanosecondType>(array, |nanos| time(nanos.into()))
        }
        (DataType::Timestamp(unit, zone), _) => {
            let read = move |count| Some(timestamp(count, *unit, zone.is_some()));
            match unit {
                TimeUnit::Second => primitive::<TimestampSecondType>(array, read),
                TimeUnit::Millisecond => primitive::<TimestampMillisecondType>(array, read),
                TimeUnit::Microsecond => primitive::<TimestampMicrosecondType>(array, read),
                TimeUnit::Nanosecond => primitive::<TimestampNanosecondType>(array, read),
            }
        }
        (DataType::Interval(IntervalUnit::MonthDayNano), _) => {
            primitive::<IntervalMonthDayNanoType>(array, |span| {
                span_of(span.months, span.days, i128::from(micros_in(span.nanoseconds)) * MICRO)
            })
        }
        _ => return None,
    })
}

/// Whether a struct is a row value such as `(1, 'a')`, for whose fields DuckDB makes up names.
pub fn is_tuple(fields: &Fields) -> bool {
    let is_made_up = |name: &str, at: usize| name.is_empty() || name == format!("element{at}");
    !fields.is_empty() && fields.iter().zip(1..).all(|(field, at)| is_made_up(field.name(), at))
}

fn own_type(field: &Field) -> Option<String> {
    let metadata: serde_json::Value =
        serde_json::from_str(field.extension_type_metadata()?).ok()?;
    Some(metadata["type_name"].as_str()?.to_owned())
}

pub fn date(days: i32) -> Value<'static> {
    if days.unsigned_abs() == i32::MAX.unsigned_abs() {
        return infinity("date", days < 0);
    }
    Temporal::date(i128::from(days) * DAY)
        .map_or_else(|| Value::opaque("date", &format!("epoch {days:+} days")), Value::Temporal)
}

pub fn timestamp(count: i64, unit: TimeUnit, is_zoned: bool) -> Value<'static> {
    if count.unsigned_abs() == i64::MAX.unsigned_abs() {
        return infinity(timestamp_kind(is_zoned), count < 0);
    }
    instant(i128::from(count) * nanos_in(unit), is_zoned)
}

fn timestamp_kind(is_zoned: bool) -> &'static str {
    if is_zoned { "timestamptz" } else { "timestamp" }
}

/// A timestamp, however far from 1970.
pub fn instant(nanos: i128, is_zoned: bool) -> Value<'static> {
    let kind = timestamp_kind(is_zoned);
    Temporal::timestamp(nanos, is_zoned)
        .map_or_else(|| Value::opaque(kind, &format!("epoch {nanos:+} ns")), Value::Temporal)
}

fn infinity(kind: &str, is_negative: bool) -> Value<'static> {
    Value::opaque(kind, if is_negative { "-infinity" } else { "infinity" })
}

pub fn time(nanos: i128) -> Option<Value<'static>> {
    if nanos == DAY {
        return Some(Value::opaque("time", "24:00:00"));
    }
    Temporal::time(nanos).map(Value::Temporal)
}

/// 40 bits of microseconds, and 24 that count seconds down from the greatest offset.
fn zoned_time(packed: u64) -> Option<Value<'static>> {
    const GREATEST_OFFSET: i32 = 16 * 3600 - 1;
    let offset = FixedOffset::east_opt(GREATEST_OFFSET - (packed & 0xff_ffff) as i32)?;
    Some(match time(i128::from(packed >> 24) * MICRO)? {
        Value::Temporal(Temporal::Time(time, _)) => {
            Value::Temporal(Temporal::Time(time, Some(offset)))
        }
        _ => Value::opaque("timetz", &format!("24:00:00{offset}")),
    })
}

/// DuckDB multiplies an interval's microseconds by 1,000, which wraps around past 292 years.
/// Dividing by 8, and then by 125 modulo 2^61, undoes that for up to 36,000 years.
fn micros_in(nanos: i64) -> i64 {
    const INVERSE_OF_125: i64 = 0x1cac_0831_26e9_78d5;
    (nanos >> 3).wrapping_mul(INVERSE_OF_125) << 3 >> 3
}

/// As text. The first byte counts the bits of padding that follow it.
fn bits(bytes: &[u8]) -> Option<Value<'static>> {
    let (padding, bytes) = bytes.split_first()?;
    let digits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |at| b'0' + (byte >> at & 1)));
    Some(Value::Text(digits.skip(usize::from(*padding)).collect()))
}

/// Three bytes of header, and the magnitude. A negative number has every bit inverted.
fn bignum(bytes: &[u8]) -> Option<Value<'static>> {
    let (header, magnitude) = bytes.split_at_checked(3)?;
    let (sign, mask) = if header[0] < 0x80 { (Sign::Minus, 0xff) } else { (Sign::Plus, 0) };
    let magnitude: Vec<_> = magnitude.iter().map(|byte| byte ^ mask).collect();
    Some(Value::integer(&BigInt::from_bytes_be(sign, &magnitude)))
}
