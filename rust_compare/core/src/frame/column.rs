//! Reads one column, a few rows at a time, so that its type and its NULLs are looked at once.

use std::hint::select_unpredictable;
use std::mem::ManuallyDrop;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, GenericStringArray, OffsetSizeTrait, StringViewArray};
use arrow_schema::{DataType, Field};

use super::drafts::{Drafts, ROWS_AT_ONCE};
use super::shortcut::Shortcut;
use super::types::{Producer, Reader, reader};
use crate::error::{InputError, Result};
use crate::value::Value;

pub struct Column<'a> {
    /// A bit for each row, set if its cell is not NULL. Empty if none is.
    valid: Vec<u64>,
    cells: Cells<'a>,
}

/// The commonest types are read directly, the rest through a closure.
enum Cells<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float(&'a [f64]),
    Text(&'a GenericStringArray<i32>),
    LargeText(&'a GenericStringArray<i64>),
    TextViews(TextViews<'a>),
    Other(Reader<'a>, Option<Shortcut<'a>>),
}

impl<'a> Column<'a> {
    pub fn new(field: &Field, array: &'a ArrayRef, producer: Producer) -> Result<Self> {
        // Metadata may give the same bits another meaning.
        let is_plain = field.metadata().is_empty();
        let cells = match array.data_type() {
            DataType::Int32 if is_plain => Cells::Int32(array.as_primitive::<Int32Type>().values()),
            // Snowflake's may be a decimal or a time.
            DataType::Int64 if producer != Producer::Snowflake => {
                Cells::Int64(array.as_primitive::<Int64Type>().values())
            }
            DataType::Float64 => Cells::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 if is_plain => Cells::Text(array.as_string()),
            DataType::LargeUtf8 if is_plain => Cells::LargeText(array.as_string()),
            DataType::Utf8View => Cells::TextViews(TextViews::new(array.as_string_view())),
            _ => {
                let shortcut = Shortcut::of(array).filter(|_| is_plain);
                Cells::Other(reader(field, array, producer, 0)?, shortcut)
            }
        };
        let valid = array.nulls().map(|nulls| nulls.inner().bit_chunks().iter_padded().collect());
        Ok(Self { valid: valid.unwrap_or_default(), cells })
    }

    /// Adds `count` of its cells, from the row `first` on.
    pub fn add_to(&self, drafts: &mut impl Drafts, first: usize, count: usize) -> Result<()> {
        let all = u64::MAX >> (ROWS_AT_ONCE - count);
        let valid = self.valid.get(first / ROWS_AT_ONCE).map_or(all, |valid| valid & all);
        // These values own nothing, and dropping one would take as long as encoding it.
        ones(all & !valid).for_each(|at| drafts.add(at, &ManuallyDrop::new(Value::Null)));
        match &self.cells {
            Cells::Int32(values) => {
                for at in ones(valid) {
                    drafts.add(at, &ManuallyDrop::new(Value::Int(values[first + at].into())));
                }
            }
            Cells::Int64(values) => {
                for at in ones(valid) {
                    drafts.add(at, &ManuallyDrop::new(Value::Int(values[first + at])));
                }
            }
            Cells::Float(values) => {
                for at in ones(valid) {
                    drafts.add(at, &ManuallyDrop::new(Value::Float(values[first + at])));
                }
            }
            Cells::Text(texts) => add_texts(texts, drafts, first, valid),
            Cells::LargeText(texts) => add_texts(texts, drafts, first, valid),
            Cells::TextViews(texts) => {
                for at in ones(valid) {
                    let (source, length) = texts.get(first + at);
                    drafts.add_text_in(at, source, length);
                }
            }
            Cells::Other(read, shortcut) => {
                for at in ones(valid) {
                    if !shortcut.as_ref().is_some_and(|own| drafts.add_by(at, own, first + at)) {
                        drafts.add(at, &read(first + at).ok_or_else(out_of_range)?);
                    }
                }
            }
        }
        Ok(())
    }
}

fn add_texts<Offset: OffsetSizeTrait>(
    texts: &GenericStringArray<Offset>,
    drafts: &mut impl Drafts,
    first: usize,
    valid: u64,
) {
    let (offsets, bytes) = (&texts.value_offsets()[first..], texts.value_data());
    for at in ones(valid) {
        let (start, end) = (offsets[at].as_usize(), offsets[at + 1].as_usize());
        drafts.add_text_in(at, &bytes[start..], end - start);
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
struct TextViews<'a> {
    views: &'a [u128],
    /// The views' own bytes, and then each buffer.
    sources: Vec<&'a [u8]>,
}

impl<'a> TextViews<'a> {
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
