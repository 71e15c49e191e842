//! Reads the cells of each Arrow type.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_schema::{DataType, Field, TimeUnit};

use crate::error::{InputError, Result};
use crate::value::Value;
use crate::value::temporal::Temporal;

/// Reads one cell; `None` when it is beyond what [`Temporal`] can hold.
pub type Reader<'a> = Box<dyn Fn(usize) -> Option<Value<'a>> + 'a>;

pub fn reader<'a>(field: &Field, array: &'a ArrayRef) -> Result<Reader<'a>> {
    let read = valid_reader(field, array)?;
    Ok(match array.logical_nulls() {
        Some(nulls) => {
            Box::new(move |row| if nulls.is_null(row) { Some(Value::Null) } else { read(row) })
        }
        None => read,
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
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
        Some(Value::Decimal(format!("{}e{}", digits.to_string(), -i32::from(scale)).into()))
    })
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

fn list<'a>(
    field: &Field,
    items: &'a ArrayRef,
    start: impl Fn(usize) -> usize + 'a,
) -> Result<Reader<'a>> {
    let read = reader(field, items)?;
    Ok(Box::new(move |row| {
        let items = (start(row)..start(row + 1)).map(|item| read(item).map(Value::into_owned));
        items.collect::<Option<_>>().map(Value::List)
    }))
}

/// A reader for the cells that are not NULL.
fn valid_reader<'a>(field: &Field, array: &'a ArrayRef) -> Result<Reader<'a>> {
    const SECOND: i128 = 1_000_000_000;
    const MILLI: i128 = 1_000_000;
    const MICRO: i128 = 1_000;
    use DataType as Type;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let (time, span) = (Temporal::time, Temporal::interval);
    Ok(match array.data_type() {
        Type::Null => Box::new(|_| Some(Value::Null)),
        Type::Boolean => Box::new(|row| Some(Value::Bool(array.as_boolean().value(row)))),
        Type::Int8 => int::<Int8Type>(array),
        Type::Int16 => int::<Int16Type>(array),
        Type::Int32 => int::<Int32Type>(array),
        Type::Int64 => int::<Int64Type>(array),
        Type::UInt8 => int::<UInt8Type>(array),
        Type::UInt16 => int::<UInt16Type>(array),
        Type::UInt32 => int::<UInt32Type>(array),
        Type::UInt64 => primitive::<UInt64Type>(array, |value| {
            let big = |_| Value::Decimal(value.to_string().into());
            Some(i64::try_from(value).map_or_else(big, Value::Int))
        }),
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
        Type::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => {
            Box::new(|row| array.as_fixed_size_binary().value(row).try_into().ok().map(Value::Uuid))
        }
        Type::FixedSizeBinary(_) => blob(|row| array.as_fixed_size_binary().value(row)),
        Type::Date32 => temporal::<Date32Type>(array, 86_400 * SECOND, Temporal::date),
        Type::Date64 => temporal::<Date64Type>(array, MILLI, Temporal::date),
        Type::Time32(Second) => temporal::<Time32SecondType>(array, SECOND, time),
        Type::Time32(Millisecond) => temporal::<Time32MillisecondType>(array, MILLI, time),
        Type::Time64(Microsecond) => temporal::<Time64MicrosecondType>(array, MICRO, time),
        Type::Time64(Nanosecond) => temporal::<Time64NanosecondType>(array, 1, time),
        Type::Duration(Second) => temporal::<DurationSecondType>(array, SECOND, span),
        Type::Duration(Millisecond) => temporal::<DurationMillisecondType>(array, MILLI, span),
        Type::Duration(Microsecond) => temporal::<DurationMicrosecondType>(array, MICRO, span),
        Type::Duration(Nanosecond) => temporal::<DurationNanosecondType>(array, 1, span),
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
            let read = reader(field, dictionary.values())?;
            let no_values = dictionary.values().is_empty();
            let keys = if no_values { Vec::new() } else { dictionary.normalized_keys() };
            Box::new(move |row| read(keys[row]))
        }
        Type::List(item) => {
            let lists = array.as_list::<i32>();
            list(item, lists.values(), |row| lists.value_offsets()[row] as usize)?
        }
        Type::LargeList(item) => {
            let lists = array.as_list::<i64>();
            list(item, lists.values(), |row| lists.value_offsets()[row] as usize)?
        }
        Type::FixedSizeList(item, size) => {
            list(item, array.as_fixed_size_list().values(), move |row| row * *size as usize)?
        }
        Type::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let reads = columns.map(|(f, column)| reader(f, column)).collect::<Result<Vec<_>>>()?;
            Box::new(move |row| {
                let named = fields.iter().zip(&reads);
                let cells =
                    named.map(|(f, read)| Some((f.name().clone(), read(row)?.into_owned())));
                cells.collect::<Option<_>>().map(Value::Object)
            })
        }
        other => {
            let cause = format!("a frame has a column of type {other}; cast it to a plain type");
            return Err(InputError::new("unsupported_type", cause));
        }
    })
}
