//! Arrow record batches as rows.

use std::borrow::Cow;
use std::hint::select_unpredictable;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, StringViewArray};
use arrow_schema::{DataType, Field, TimeUnit};

use crate::digest::Digester;
use crate::error::{InputError, Result};
use crate::value::temporal::Temporal;
use crate::value::{RowSink, Value};

/// pandas exports the unnamed index of a filtered or sorted frame as a column, but it is no data.
const PANDAS_INDEX: &str = "__index_level_";

/// Hashes two frames, side by side when they are large.
pub fn digest_both(gold: &[RecordBatch], pred: &[RecordBatch]) -> Result<(Digester, Digester)> {
    let large = (row_count(gold) + row_count(pred)) as u64 > crate::WORTH_A_THREAD;
    let (gold, pred) = crate::both(large, || digest(gold), || digest(pred));
    Ok((gold?, pred?))
}

fn digest(batches: &[RecordBatch]) -> Result<Digester> {
    let mut digester = Digester::with_capacity(row_count(batches));
    batches.iter().try_for_each(|batch| feed(batch, &mut digester))?;
    Ok(digester)
}

fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

pub fn feed(batch: &RecordBatch, sink: &mut impl RowSink) -> Result<()> {
    let columns = (batch.schema_ref().fields().iter().zip(batch.columns()))
        .filter(|(field, _)| !field.name().starts_with(PANDAS_INDEX))
        .map(|(field, array)| Ok((array.nulls(), Column::new(field, array)?)))
        .collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        for column in &columns {
            match column {
                (Some(nulls), _) if nulls.is_null(row) => sink.borrowed(Value::Null),
                (_, Column::Int(values)) => sink.borrowed(Value::Int(values[row])),
                (_, Column::Float(values)) => sink.borrowed(Value::Float(values[row])),
                (_, Column::Text(texts)) => {
                    let (source, length) = texts.get(row);
                    sink.text_in(source, length);
                }
                (_, Column::Other(read)) => sink.cell(&read(row).ok_or_else(out_of_range)?),
            }
        }
        sink.end_row();
    }
    Ok(())
}

#[cold]
fn out_of_range() -> InputError {
    InputError::new("unsupported_type", "a frame holds a date or time that is out of range")
}

/// Reads one cell; `None` when it is beyond what [`Temporal`] can hold.
type Reader<'a> = Box<dyn Fn(usize) -> Option<Value<'a>> + 'a>;

/// The commonest types are read directly, the rest through a closure.
enum Column<'a> {
    Int(&'a [i64]),
    Float(&'a [f64]),
    Text(Texts<'a>),
    Other(Reader<'a>),
}

/// Arrow's string views. A short text is inside its view, and a long one in a buffer.
struct Texts<'a> {
    views: &'a [u128],
    /// The views' own bytes, and then each buffer.
    sources: Vec<&'a [u8]>,
}

impl<'a> Texts<'a> {
    fn new(array: &'a StringViewArray) -> Self {
        let buffers = [array.views().inner()].into_iter().chain(array.data_buffers().iter());
        Self { views: array.views(), sources: buffers.map(|buffer| buffer.as_slice()).collect() }
    }

    /// The bytes from the text's start on, and its length. Short and long come in no order that
    /// the processor could predict.
    #[inline(always)]
    fn get(&self, row: usize) -> (&'a [u8], usize) {
        let [length, _, buffer, offset] =
            [0, 32, 64, 96].map(|bit| (self.views[row] >> bit) as u32 as usize);
        let (source, start) =
            select_unpredictable(length <= 12, (0, row * 16 + 4), (buffer + 1, offset));
        (&self.sources[source][start..], length)
    }
}

impl<'a> Column<'a> {
    fn new(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Int64 => Self::Int(array.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8View => Self::Text(Texts::new(array.as_string_view())),
            _ => Self::Other(reader(field, array)?),
        })
    }
}

fn reader<'a>(field: &Field, array: &'a ArrayRef) -> Result<Reader<'a>> {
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
