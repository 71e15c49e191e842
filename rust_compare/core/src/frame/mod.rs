//! Arrow record batches as rows.
//!
//! A few rows are built side by side, a column at a time, so that a column's type and its NULLs
//! are looked at once for them all.

mod duckdb;
mod shortcut;
mod snowflake;
mod types;
mod variant;

use std::hint::select_unpredictable;
use std::mem::{ManuallyDrop, take};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow_schema::{DataType, Field};

use self::shortcut::Shortcut;
pub use self::types::Producer;
use self::types::{Reader, reader};
use crate::digest::Digester;
use crate::error::{InputError, Result};
use crate::execution::Recorder;
use crate::value::{Row, RowSink, Value, encode_text_in};

/// pandas exports the unnamed index of a filtered or sorted frame as a column, but it is no data.
const PANDAS_INDEX: &str = "__index_level_";

/// One word holds a bit for each of them.
const ROWS_AT_ONCE: usize = u64::BITS as usize;

/// Hashes two frames, side by side when they are large.
pub fn digest_both(gold: &[RecordBatch], pred: &[RecordBatch]) -> Result<(Digester, Digester)> {
    let large = (row_count(gold) + row_count(pred)) as u64 > crate::WORTH_A_THREAD;
    let (gold, pred) = crate::both(large, || digest(gold), || digest(pred));
    Ok((gold?, pred?))
}

pub fn digest(batches: &[RecordBatch]) -> Result<Digester> {
    let mut digester = Digester::with_capacity(row_count(batches));
    for batch in batches {
        hash(&without_index(batch), Producer::Standard, &mut digester)?;
    }
    Ok(digester)
}

pub fn rows(batches: &[RecordBatch]) -> Result<Vec<Row>> {
    let mut rows = Vec::with_capacity(row_count(batches));
    for batch in batches {
        build(&without_index(batch), Producer::Standard, |row: &mut Row| rows.push(take(row)))?;
    }
    Ok(rows)
}

/// Adds a batch of a query's result. Only rows that may be kept are built as values.
pub fn record(batch: &RecordBatch, producer: Producer, recorder: &mut Recorder) -> Result<()> {
    const ROWS_PER_SLICE: usize = 1024;
    for first in (0..batch.num_rows()).step_by(ROWS_PER_SLICE) {
        let left = batch.num_rows() - first;
        if let Some(digester) = recorder.only_digester() {
            return hash(&batch.slice(first, left), producer, digester);
        }
        build(&batch.slice(first, left.min(ROWS_PER_SLICE)), producer, |row: &mut Row| {
            row.drain(..).for_each(|cell| recorder.cell(&cell));
            recorder.end_row();
        })?;
    }
    Ok(())
}

fn hash(batch: &RecordBatch, producer: Producer, digester: &mut Digester) -> Result<()> {
    build(batch, producer, |encoded: &mut Vec<u8>| {
        digester.add_encoded(encoded);
        encoded.clear();
    })
}

fn without_index(batch: &RecordBatch) -> RecordBatch {
    let is_data = |at: &usize| !batch.schema_ref().field(*at).name().starts_with(PANDAS_INDEX);
    let data: Vec<_> = (0..batch.num_columns()).filter(is_data).collect();
    batch.project(&data).expect("the positions are the batch's own")
}

fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

/// A row that is being built: its values, or their canonical bytes.
trait Draft: Default {
    fn add(&mut self, value: &Value<'_>);
    /// Adds the text that is the first `length` bytes of `source`.
    fn add_text_in(&mut self, source: &[u8], length: usize);
    /// Returns whether the shortcut has added the cell.
    fn add_by(&mut self, _shortcut: &Shortcut<'_>, _row: usize) -> bool {
        false
    }
}

impl Draft for Vec<u8> {
    #[inline(always)]
    fn add(&mut self, value: &Value<'_>) {
        value.encode(self);
    }

    #[inline(always)]
    fn add_text_in(&mut self, source: &[u8], length: usize) {
        encode_text_in(source, length, self);
    }

    #[inline(always)]
    fn add_by(&mut self, shortcut: &Shortcut<'_>, row: usize) -> bool {
        shortcut.encode(row, self)
    }
}

impl Draft for Row {
    fn add(&mut self, value: &Value<'_>) {
        self.push(value.clone().into_owned());
    }

    fn add_text_in(&mut self, source: &[u8], length: usize) {
        self.push(Value::Text(source[..length].to_vec().into()));
    }
}

/// Hands each row to `finish`, which must leave it empty.
fn build<D: Draft>(
    batch: &RecordBatch,
    producer: Producer,
    mut finish: impl FnMut(&mut D),
) -> Result<()> {
    let mut drafts: [D; ROWS_AT_ONCE] = std::array::from_fn(|_| D::default());
    let columns = (batch.schema_ref().fields().iter().zip(batch.columns()))
        .map(|(field, array)| Column::new(field, array, producer))
        .collect::<Result<Vec<_>>>()?;
    for first in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
        let drafts = &mut drafts[..ROWS_AT_ONCE.min(batch.num_rows() - first)];
        columns.iter().try_for_each(|column| column.add_to(drafts, first))?;
        drafts.iter_mut().for_each(&mut finish);
    }
    Ok(())
}

struct Column<'a> {
    /// A bit for each row, set if its cell is not NULL. Empty if none is.
    valid: Vec<u64>,
    cells: Cells<'a>,
}

/// The commonest types are read directly, the rest through a closure.
enum Cells<'a> {
    Int(&'a [i64]),
    Float(&'a [f64]),
    Text(Texts<'a>),
    Other(Reader<'a>, Option<Shortcut<'a>>),
}

impl<'a> Column<'a> {
    fn new(field: &Field, array: &'a ArrayRef, producer: Producer) -> Result<Self> {
        let cells = match array.data_type() {
            // Snowflake's may be a decimal or a time.
            DataType::Int64 if producer != Producer::Snowflake => {
                Cells::Int(array.as_primitive::<Int64Type>().values())
            }
            DataType::Float64 => Cells::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8View => Cells::Text(Texts::new(array.as_string_view())),
            _ => Cells::Other(reader(field, array, producer, 0)?, Shortcut::of(field, array)),
        };
        let valid = array.nulls().map(|nulls| nulls.inner().bit_chunks().iter_padded().collect());
        Ok(Self { valid: valid.unwrap_or_default(), cells })
    }

    /// Adds its cells from the row `first` on.
    fn add_to<D: Draft>(&self, drafts: &mut [D], first: usize) -> Result<()> {
        let all = u64::MAX >> (ROWS_AT_ONCE - drafts.len());
        let valid = self.valid.get(first / ROWS_AT_ONCE).map_or(all, |valid| valid & all);
        // These values own nothing, and dropping one would take as long as encoding it.
        ones(all & !valid).for_each(|at| drafts[at].add(&ManuallyDrop::new(Value::Null)));
        match &self.cells {
            Cells::Int(values) => {
                for at in ones(valid) {
                    drafts[at].add(&ManuallyDrop::new(Value::Int(values[first + at])));
                }
            }
            Cells::Float(values) => {
                for at in ones(valid) {
                    drafts[at].add(&ManuallyDrop::new(Value::Float(values[first + at])));
                }
            }
            Cells::Text(texts) => {
                for at in ones(valid) {
                    let (source, length) = texts.get(first + at);
                    drafts[at].add_text_in(source, length);
                }
            }
            Cells::Other(read, shortcut) => {
                for at in ones(valid) {
                    if !shortcut.as_ref().is_some_and(|own| drafts[at].add_by(own, first + at)) {
                        drafts[at].add(&read(first + at).ok_or_else(out_of_range)?);
                    }
                }
            }
        }
        Ok(())
    }
}

/// The positions of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[cold]
fn out_of_range() -> InputError {
    InputError::new("unsupported_type", "a frame holds a value that is out of range")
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
