//! Reads the cells of each Arrow type.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, MapArray};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use serde::Deserialize;

use super::{duckdb, snowflake, variant};
use crate::error::{InputError, Result};
use crate::value::temporal::Temporal;
use crate::value::{MAX_NESTING, Value};

pub const MICRO: i128 = 1_000;
const MILLI: i128 = 1_000_000;
const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

/// Whose Arrow it is. The same bits can be a time to one producer, and infinity to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Producer {
    Standard,
    Duckdb,
    Snowflake,
}

/// Reads one cell; `None` when it is beyond what [`Temporal`] can hold.
pub type Reader<'a> = Box<dyn Fn(usize) -> Option<Value<'a>> + 'a>;

/// `depth` counts the lists and structs that the array is inside.
pub fn reader<'a>(
    field: &Field,
    array: &'a ArrayRef,
    producer: Producer,
    depth: usize,
) -> Result<Reader<'a>> {
    if depth > MAX_NESTING {
        let cause = format!("a cell nests more than {MAX_NESTING} levels deep");
        return Err(InputError::new("unsupported_type", cause));
    }
    let own = match producer {
        Producer::Duckdb => duckdb::reader(field, array),
        Producer::Snowflake => snowflake::reader(field, array),
        Producer::Standard => None,
    };
    let read = own.map_or_else(|| valid_reader(field, array, producer, depth), Ok)?;
    Ok(match array.logical_nulls() {
        Some(nulls) => {
            Box::new(move |row| if nulls.is_null(row) { Some(Value::Null) } else { read(row) })
        }
        None => read,
    })
}

pub fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a ArrayRef,
    convert: impl Fn(T::Native) -> Option<Value<'a>> + 'a,
) -> Reader<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row| convert(values[row]))
}

fn int<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef) -> Reader<'_> {
    primitive::<T>(array, |value| Some(Value::Int(value.into())))
}

fn float<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &ArrayRef) -> Reader<'_> {
    primitive::<T>(array, |value| Some(Value::Float(value.into())))
}

fn decimal<T: ArrowPrimitiveType<Native: ToString>>(array: &ArrayRef, scale: i8) -> Reader<'_> {
    primitive::<T>(array, move |digits| {
        Some(Value::Decimal(decimal_text(&digits.to_string(), scale).into()))
    })
}

/// As a person would write it, since a snapshot keeps this text.
pub fn decimal_text(digits: &str, scale: i8) -> String {
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        return format!("{sign}{digits}{}", "0".repeat(places));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    format!("{sign}{whole}.{fraction}")
}

pub fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => MILLI,
        TimeUnit::Microsecond => MICRO,
        TimeUnit::Nanosecond => 1,
    }
}

/// A month is 30 days, as it is when DuckDB or PostgreSQL compares intervals.
pub fn span_of(months: i32, days: i32, nanos: i128) -> Option<Value<'static>> {
    let days = i128::from(months) * 30 + i128::from(days);
    Temporal::interval(days * DAY + nanos).map(Value::Temporal)
}

fn temporal<'a, T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &'a ArrayRef,
    nanos_per_unit: i128,
    build: impl Fn(i128) -> Option<Temporal> + 'a,
) -> Reader<'a> {
    primitive::<T>(array, move |units| build(units.into() * nanos_per_unit).map(Value::Temporal))
}

fn text<'a>(get: impl Fn(usize) -> &'a str + 'a) -> Reader<'a> {
    Box::new(move |row| Some(Value::text(get(row))))
}

fn blob<'a>(get: impl Fn(usize) -> &'a [u8] + 'a) -> Reader<'a> {
    Box::new(move |row| Some(Value::Blob(Cow::Borrowed(get(row)))))
}

fn list<'a>(read: Reader<'a>, start: impl Fn(usize) -> usize + 'a) -> Reader<'a> {
    Box::new(move |row| items(&read, start(row)..start(row + 1)).map(Value::List))
}

fn items(read: &Reader<'_>, rows: Range<usize>) -> Option<Vec<Value<'static>>> {
    rows.map(|row| read(row).map(Value::into_owned)).collect()
}

fn cells(reads: &[Reader<'_>], row: usize) -> Option<Vec<Value<'static>>> {
    reads.iter().map(|read| read(row).map(Value::into_owned)).collect()
}

/// A map is an object. No dictionary has nested keys, so such a map is two lists.
fn map<'a>(maps: &'a MapArray, keys: Reader<'a>, values: Reader<'a>) -> Reader<'a> {
    let has_nested_keys = maps.key_type().is_nested();
    Box::new(move |row| {
        let rows = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
        let (keys, values) = (items(&keys, rows.clone())?, items(&values, rows)?);
        Some(Value::Object(if has_nested_keys {
            vec![("key".into(), Value::List(keys)), ("value".into(), Value::List(values))]
        } else {
            keys.iter().map(Value::field_name).zip(values).collect()
        }))
    })
}

/// A reader for the cells that are not NULL.
fn valid_reader<'a>(
    field: &Field,
    array: &'a ArrayRef,
    producer: Producer,
    depth: usize,
) -> Result<Reader<'a>> {
    use DataType as Type;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let (time, span) = (Temporal::time, Temporal::interval);
    let inner = |field: &Field, array: &'a ArrayRef| reader(field, array, producer, depth + 1);
    let extension = field.extension_type_name();
    Ok(match array.data_type() {
        Type::Null => Box::new(|_| Some(Value::Null)),
        Type::Boolean => Box::new(|row| Some(Value::Bool(array.as_boolean().value(row)))),
        Type::Int8 if extension == Some("arrow.bool8") => {
            primitive::<Int8Type>(array, |flag| Some(Value::Bool(flag != 0)))
        }
        Type::Int8 => int::<Int8Type>(array),
        Type::Int16 => int::<Int16Type>(array),
        Type::Int32 => int::<Int32Type>(array),
        Type::Int64 => int::<Int64Type>(array),
        Type::UInt8 => int::<UInt8Type>(array),
        Type::UInt16 => int::<UInt16Type>(array),
        Type::UInt32 => int::<UInt32Type>(array),
        Type::UInt64 => primitive::<UInt64Type>(array, |value| Some(Value::integer(value))),
        Type::Float16 => float::<Float16Type>(array),
        Type::Float32 => float::<Float32Type>(array),
        Type::Float64 => float::<Float64Type>(array),
        Type::Decimal32(_, scale) => decimal::<Decimal32Type>(array, *scale),
        Type::Decimal64(_, scale) => decimal::<Decimal64Type>(array, *scale),
        Type::Decimal128(_, scale) => decimal::<Decimal128Type>(array, *scale),
        Type::Decimal256(_, scale) => decimal::<Decimal256Type>(array, *scale),
        Type::Utf8 => text(|row| array.as_string::<i32>().value(row)),
        Type::LargeUtf8 => text(|row| array.as_string::<i64>().value(row)),
        Type::Utf8View => text(|row| array.as_string_view().value(row)),
        Type::Binary => blob(|row| array.as_binary::<i32>().value(row)),
        Type::LargeBinary => blob(|row| array.as_binary::<i64>().value(row)),
        Type::BinaryView => blob(|row| array.as_binary_view().value(row)),
        Type::FixedSizeBinary(16) if extension == Some("arrow.uuid") => {
            Box::new(|row| array.as_fixed_size_binary().value(row).try_into().ok().map(Value::Uuid))
        }
        Type::FixedSizeBinary(_) => blob(|row| array.as_fixed_size_binary().value(row)),
        Type::Date32 => temporal::<Date32Type>(array, DAY, Temporal::date),
        Type::Date64 => temporal::<Date64Type>(array, MILLI, Temporal::date),
        Type::Time32(Second) => temporal::<Time32SecondType>(array, SECOND, time),
        Type::Time32(Millisecond) => temporal::<Time32MillisecondType>(array, MILLI, time),
        Type::Time64(Microsecond) => temporal::<Time64MicrosecondType>(array, MICRO, time),
        Type::Time64(Nanosecond) => temporal::<Time64NanosecondType>(array, 1, time),
        Type::Duration(Second) => temporal::<DurationSecondType>(array, SECOND, span),
        Type::Duration(Millisecond) => temporal::<DurationMillisecondType>(array, MILLI, span),
        Type::Duration(Microsecond) => temporal::<DurationMicrosecondType>(array, MICRO, span),
        Type::Duration(Nanosecond) => temporal::<DurationNanosecondType>(array, 1, span),
        Type::Interval(IntervalUnit::MonthDayNano) => {
            primitive::<IntervalMonthDayNanoType>(array, |span| {
                span_of(span.months, span.days, span.nanoseconds.into())
            })
        }
        Type::Timestamp(unit, zone) => {
            let instant = |nanos| Temporal::timestamp(nanos, zone.is_some());
            match unit {
                Second => temporal::<TimestampSecondType>(array, SECOND, instant),
                Millisecond => temporal::<TimestampMillisecondType>(array, MILLI, instant),
                Microsecond => temporal::<TimestampMicrosecondType>(array, MICRO, instant),
                Nanosecond => temporal::<TimestampNanosecondType>(array, 1, instant),
            }
        }
        Type::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let read = reader(field, dictionary.values(), producer, depth)?;
            let no_values = dictionary.values().is_empty();
            let keys = if no_values { Vec::new() } else { dictionary.normalized_keys() };
            Box::new(move |row| read(keys[row]))
        }
        Type::List(item) => {
            let lists = array.as_list::<i32>();
            list(inner(item, lists.values())?, |row| lists.value_offsets()[row] as usize)
        }
        Type::LargeList(item) => {
            let lists = array.as_list::<i64>();
            list(inner(item, lists.values())?, |row| lists.value_offsets()[row] as usize)
        }
        Type::FixedSizeList(item, size) => {
            list(inner(item, array.as_fixed_size_list().values())?, move |row| row * *size as usize)
        }
        Type::Map(..) => {
            let maps = array.as_map();
            let fields = maps.entries().fields();
            let entry =
                |at: usize| reader(&fields[at], maps.entries().column(at), producer, depth + 2);
            map(maps, entry(0)?, entry(1)?)
        }
        Type::Union(members, _) => {
            let union = array.as_union();
            let reads =
                members.iter().map(|(id, member)| Ok((id, inner(member, union.child(id))?)));
            let reads = reads.collect::<Result<Vec<_>>>()?;
            Box::new(move |row| {
                let (_, read) = reads.iter().find(|(id, _)| *id == union.type_id(row))?;
                read(union.value_offset(row))
            })
        }
        Type::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let reads = columns.map(|(f, column)| inner(f, column)).collect::<Result<Vec<_>>>()?;
            if extension == Some("arrow.parquet.variant") {
                return Ok(Box::new(move |row| match &cells(&reads, row)?[..] {
                    [Value::Blob(names), Value::Blob(value)] => {
                        variant::decode(names, value, depth)
                    }
                    _ => None,
                }));
            }
            if producer == Producer::Duckdb && duckdb::is_tuple(fields) {
                return Ok(Box::new(move |row| cells(&reads, row).map(Value::List)));
            }
            Box::new(move |row| {
                let names = fields.iter().map(|field| field.name().clone());
                Some(Value::Object(names.zip(cells(&reads, row)?).collect()))
            })
        }
        other => {
            let cause = format!("a frame has a column of type {other}; cast it to a plain type");
            return Err(InputError::new("unsupported_type", cause));
        }
    })
}
