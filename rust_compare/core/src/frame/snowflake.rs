//! Snowflake's Arrow, where a field's `logicalType` and `scale` say what its numbers mean.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use jiter::{Jiter, Peek};
use num_bigint::BigInt;

use super::duckdb::{date, instant};
use super::types::{Reader, decimal_text, primitive, span_of};
use crate::value::temporal::Temporal;
use crate::value::{MAX_NESTING, Value};

const SECOND: i128 = 1_000_000_000;

/// Reads a whole number of any width, or `None` for a NULL.
type Integers<'a> = Box<dyn Fn(usize) -> Option<i128> + 'a>;

/// A reader for the cells that are not NULL, if the standard one would misread them.
pub fn reader<'a>(field: &Field, array: &'a ArrayRef) -> Option<Reader<'a>> {
    let kind = field.metadata().get("logicalType")?.as_str();
    let scale: u8 = field.metadata().get("scale").and_then(|text| text.parse().ok()).unwrap_or(0);
    let nanos_per_unit = 10_i128.pow(9_u32.saturating_sub(scale.into()));
    Some(match (kind, array.data_type()) {
        ("FIXED", own) if own.is_integer() && scale > 0 => {
            let (digits, scale) = (integers(array)?, scale.try_into().ok()?);
            Box::new(move |row| {
                Some(Value::Decimal(decimal_text(&digits(row)?.to_string(), scale).into()))
            })
        }
        ("DATE", DataType::Date32) => primitive::<Date32Type>(array, |days| Some(date(days))),
        ("TIME", _) => {
            let units = integers(array)?;
            Box::new(move |row| Temporal::time(units(row)? * nanos_per_unit).map(Value::Temporal))
        }
        ("TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ", _) => {
            let (nanos, is_zoned) = (epoch_nanos(array, nanos_per_unit)?, kind != "TIMESTAMP_NTZ");
            Box::new(move |row| Some(nanos(row).map_or(Value::Null, |at| instant(at, is_zoned))))
        }
        ("INTERVAL_DAY_TIME", _) => {
            let nanos = integers(array)?;
            Box::new(move |row| span_of(0, 0, nanos(row)?))
        }
        ("INTERVAL_YEAR_MONTH", _) => {
            let months = integers(array)?;
            Box::new(move |row| span_of(months(row)?.try_into().ok()?, 0, 0))
        }
        ("DECFLOAT", DataType::Struct(_)) => {
            let exponent = integers(array.as_struct().column_by_name("exponent")?)?;
            let digits = array.as_struct().column_by_name("significand")?.as_binary_opt::<i32>()?;
            Box::new(move |row| {
                let digits = BigInt::from_signed_bytes_be(digits.value(row));
                Some(Value::Decimal(format!("{digits}E{}", exponent(row)?).into()))
            })
        }
        ("VARIANT" | "ARRAY" | "OBJECT" | "MAP", DataType::Utf8) => Box::new(move |row| {
            let text = array.as_string::<i32>().value(row);
            // XML is a VARIANT too.
            Some(document(text).unwrap_or_else(|| Value::text(text)))
        }),
        _ => return None,
    })
}

/// Each batch has the narrowest type that holds its own values.
fn integers(array: &ArrayRef) -> Option<Integers<'_>> {
    fn of<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef) -> Integers<'_> {
        let values = array.as_primitive::<T>();
        Box::new(move |row| values.is_valid(row).then(|| values.value(row).into()))
    }
    Some(match array.data_type() {
        DataType::Int8 => of::<Int8Type>(array),
        DataType::Int16 => of::<Int16Type>(array),
        DataType::Int32 => of::<Int32Type>(array),
        DataType::Int64 => of::<Int64Type>(array),
        DataType::Decimal128(..) => of::<Decimal128Type>(array),
        _ => return None,
    })
}

/// An `epoch` counts seconds beside a `fraction` of nanoseconds, and otherwise the scale's units.
/// It is in UTC whatever the `timezone` beside it.
fn epoch_nanos(array: &ArrayRef, nanos_per_unit: i128) -> Option<Integers<'_>> {
    let part = |name| array.as_struct_opt()?.column_by_name(name);
    let epoch = integers(part("epoch").unwrap_or(array))?;
    Some(match part("fraction").and_then(integers) {
        Some(fraction) => Box::new(move |row| Some(epoch(row)? * SECOND + fraction(row)?)),
        None => Box::new(move |row| Some(epoch(row)? * nanos_per_unit)),
    })
}

fn document(text: &str) -> Option<Value<'static>> {
    let json = without_undefined(text);
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let first = jiter.peek().ok()?;
    let value = json_value(&mut jiter, first, 0)?;
    jiter.finish().ok().map(|()| value)
}

/// Snowflake writes an array's SQL NULL as `undefined`.
fn without_undefined(text: &str) -> String {
    let (mut json, mut is_in_string) = (String::with_capacity(text.len()), false);
    for piece in text.split_inclusive('"') {
        if is_in_string {
            json.push_str(piece);
        } else {
            json.push_str(&piece.replace("undefined", "null"));
        }
        let backslashes = piece.bytes().rev().skip(1).take_while(|byte| *byte == b'\\').count();
        is_in_string ^= backslashes % 2 == 0;
    }
    json
}

fn json_value(jiter: &mut Jiter<'_>, peek: Peek, depth: usize) -> Option<Value<'static>> {
    if depth >= MAX_NESTING {
        return None;
    }
    Some(match peek {
        Peek::Null => jiter.known_null().map(|()| Value::Null).ok()?,
        Peek::True | Peek::False => Value::Bool(jiter.known_bool(peek).ok()?),
        Peek::String => Value::text(jiter.known_str().ok()?).into_owned(),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), jiter.known_array().ok()?);
            while let Some(peek) = next {
                items.push(json_value(jiter, peek, depth + 1)?);
                next = jiter.array_step().ok()?;
            }
            Value::List(items)
        }
        Peek::Object => {
            let (mut fields, mut next) = (Vec::new(), jiter.known_object().ok()?.map(String::from));
            while let Some(key) = next {
                let peek = jiter.peek().ok()?;
                fields.push((key, json_value(jiter, peek, depth + 1)?));
                next = jiter.next_key().ok()?.map(String::from);
            }
            Value::Object(fields)
        }
        _ => number(str::from_utf8(jiter.next_number_bytes().ok()?).ok()?)?,
    })
}

/// A float, as other readers of JSON give, unless that would lose a digit.
fn number(text: &str) -> Option<Value<'static>> {
    if let Ok(whole) = text.parse() {
        return Some(Value::Int(whole));
    }
    let float: f64 = text.parse().ok()?;
    let is_fixed = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    let is_kept =
        text.contains('.') && float.to_string() == text.trim_end_matches('0').trim_end_matches('.');
    Some(if is_fixed && !is_kept {
        Value::Decimal(text.to_owned().into())
    } else {
        Value::Float(float)
    })
}
