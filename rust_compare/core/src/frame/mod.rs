//! Arrow record batches as rows.
//!
//! A few rows are built side by side, a column at a time, so that a column's type and its NULLs
//! are looked at once for them all.

mod column;
mod drafts;
mod duckdb;
mod shortcut;
mod snowflake;
mod types;
mod variant;

use std::mem::take;

use arrow_array::RecordBatch;

use self::column::Column;
use self::drafts::{DigestDrafts, Drafts, FingerprintDrafts, ROWS_AT_ONCE, ValueDrafts};
pub use self::types::Producer;
use crate::error::Result;
use crate::execution::Recorder;
use crate::fingerprint::{Buckets, Fingerprint};
use crate::rule::Rule;
use crate::value::{Row, RowSink};

/// pandas exports the unnamed index of a filtered or sorted frame as a column, but it is no data.
const PANDAS_INDEX: &str = "__index_level_";

/// The verdict of an exact rule. Large frames are read side by side, with no memory for each row.
/// If that leaves a doubt, they are read again for the rows in question.
pub fn matches(gold: &[RecordBatch], pred: &[RecordBatch], rule: Rule) -> Result<bool> {
    let large = (row_count(gold) + row_count(pred)) as u64 > crate::WORTH_A_THREAD;
    let read_both = |kept| -> Result<_> {
        let read = |frame| fingerprint(frame, Fingerprint::keeping(rule, kept));
        let (gold, pred) = crate::both(large, || read(gold), || read(pred));
        Ok((gold?, pred?))
    };
    let first = read_both(Buckets::NONE)?;
    let (gold, pred) = first.0.in_doubt(&first.1).map_or(Ok(first), read_both)?;
    Ok(gold.matches(pred))
}

/// Adds the frame's rows to `fingerprint`.
pub fn fingerprint(batches: &[RecordBatch], mut fingerprint: Fingerprint) -> Result<Fingerprint> {
    let mut drafts = FingerprintDrafts::new(&mut fingerprint);
    for batch in batches {
        build(&without_index(batch), Producer::Standard, &mut drafts)?;
    }
    Ok(fingerprint)
}

pub fn rows(batches: &[RecordBatch]) -> Result<Vec<Row>> {
    let mut rows = Vec::with_capacity(row_count(batches));
    let mut finish = |row: &mut Row| rows.push(take(row));
    for batch in batches {
        build(&without_index(batch), Producer::Standard, &mut ValueDrafts::new(&mut finish))?;
    }
    Ok(rows)
}

/// Adds a batch of a query's result. Only rows that may be kept are built as values.
pub fn record(batch: &RecordBatch, producer: Producer, recorder: &mut Recorder) -> Result<()> {
    const ROWS_PER_SLICE: usize = 1024;
    for first in (0..batch.num_rows()).step_by(ROWS_PER_SLICE) {
        let left = batch.num_rows() - first;
        if let Some(digester) = recorder.only_digester() {
            return build(&batch.slice(first, left), producer, &mut DigestDrafts::new(digester));
        }
        let mut finish = |row: &mut Row| {
            row.drain(..).for_each(|cell| recorder.cell(&cell));
            recorder.end_row();
        };
        let slice = batch.slice(first, left.min(ROWS_PER_SLICE));
        build(&slice, producer, &mut ValueDrafts::new(&mut finish))?;
    }
    Ok(())
}

fn without_index(batch: &RecordBatch) -> RecordBatch {
    let is_data = |at: &usize| !batch.schema_ref().field(*at).name().starts_with(PANDAS_INDEX);
    let data: Vec<_> = (0..batch.num_columns()).filter(is_data).collect();
    batch.project(&data).expect("the positions are the batch's own")
}

pub fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

fn build(batch: &RecordBatch, producer: Producer, drafts: &mut impl Drafts) -> Result<()> {
    let columns = (batch.schema_ref().fields().iter().zip(batch.columns()))
        .map(|(field, array)| Column::new(field, array, producer))
        .collect::<Result<Vec<_>>>()?;
    for first in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
        let count = ROWS_AT_ONCE.min(batch.num_rows() - first);
        for (position, column) in columns.iter().enumerate() {
            drafts.start_column(position);
            column.add_to(drafts, first, count)?;
        }
        drafts.end_rows(count, columns.len());
    }
    Ok(())
}
