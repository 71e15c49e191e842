//! Reads a gold's result in full, and a candidate's only until its rows prove it wrong.
//!
//! The rows read until then are a mismatch too, so the judge need not know that there were more.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use crate::digest::Summary;
use crate::error::Result;
use crate::execution::{ErrorKind, Execution, Limits, Recorder};
use crate::rule::Rule;
use crate::snapshot::Rows;
use crate::sqlite::{Job, Reader, Session};
use crate::value::{RowSink, Value};

/// A candidate that had a processor for this share of its time limit was stopped for being slow,
/// and not because the machine was busy.
const FAIR_SHARE: f64 = 0.9;

/// The rows that were read of a result.
pub struct RowsRead {
    summary: Summary,
    /// Every row as JSON, if the rule needs rows and they were few enough.
    json: Option<Vec<u8>>,
    width: usize,
    /// A gold's rows, as far as its rule can hold a single row against them.
    in_order: Vec<u128>,
    copies: HashMap<u128, u64>,
}

impl RowsRead {
    pub fn rows(&self) -> Rows<'_> {
        let kept = self.json.as_deref().map(Into::into);
        Rows { summary: self.summary, columns: None, is_whole: kept.is_some(), kept }
    }

    pub fn bytes(&self) -> usize {
        self.json.as_ref().map_or(0, Vec::len) + 16 * self.in_order.len() + 48 * self.copies.len()
    }
}

pub struct QueryJob {
    pub database: PathBuf,
    pub sql: String,
    pub rule: Rule,
    /// The golds that it may match; none if this query is itself a gold.
    pub golds: Vec<Arc<RowsRead>>,
    /// It is known to do the same work each time.
    pub is_steady: bool,
}

impl Job for QueryJob {
    type Output = Arc<RowsRead>;

    fn database(&self) -> &Path {
        &self.database
    }

    fn run(&self, session: &Session) -> Result<Execution<Self::Output>> {
        let (limits, started) = (session.limits(), processor_seconds());
        let mut read = session.run(&self.sql, self.reader(limits))?;
        if matches!(read.result, Err((ErrorKind::Timeout, _))) && !self.golds.is_empty() {
            let had_its_time = processor_seconds() - started >= FAIR_SHARE * limits.timeout;
            read.repeatable = self.is_steady && had_its_time;
        }
        Ok(read)
    }
}

/// How long this thread has run, or 0 where that cannot be told.
fn processor_seconds() -> f64 {
    #[cfg(target_os = "linux")]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only to `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }
    #[cfg(not(target_os = "linux"))]
    0.0
}

impl QueryJob {
    fn reader(&self, limits: Limits) -> EarlyStopReader {
        let keep_rows = if self.rule.is_exact() { 0 } else { limits.keep_rows };
        EarlyStopReader {
            recorder: Recorder::new(Limits { keep_rows, ..limits }),
            rule: self.rule,
            is_gold: self.golds.is_empty(),
            possible: self.golds.clone(),
            in_order: Vec::new(),
            copies: HashMap::new(),
        }
    }
}

pub struct EarlyStopReader {
    recorder: Recorder,
    rule: Rule,
    is_gold: bool,
    /// The golds that no row has ruled out yet.
    possible: Vec<Arc<RowsRead>>,
    in_order: Vec<u128>,
    copies: HashMap<u128, u64>,
}

impl RowSink for EarlyStopReader {
    #[inline]
    fn cell(&mut self, value: &Value<'_>) {
        self.recorder.cell(value);
    }

    fn end_row(&mut self) {
        self.recorder.end_row();
        let (count, row) = (self.recorder.row_count(), self.recorder.last_row().0);
        match (self.rule, self.is_gold) {
            (Rule::Bird, true) | (Rule::Bag, _) => *self.copies.entry(row).or_default() += 1,
            (Rule::Ordered, true) => self.in_order.push(row),
            _ => {}
        }
        self.possible.retain(|gold| match self.rule {
            Rule::Bird => gold.copies.contains_key(&row),
            Rule::Bag => self.copies.get(&row) <= gold.copies.get(&row),
            Rule::Ordered => gold.in_order.get(count as usize - 1) == Some(&row),
            rule => !rule.needs_same_shape() || count <= gold.summary.row_count,
        });
    }
}

impl Reader for EarlyStopReader {
    type Output = Arc<RowsRead>;

    fn needs_more(&mut self, width: usize) -> bool {
        // With other columns than a gold that has rows, no row need be read at all.
        if self.rule.needs_same_shape() {
            self.possible.retain(|gold| gold.summary.row_count == 0 || gold.width == width);
        }
        self.is_gold || !self.possible.is_empty()
    }

    fn finish(self, columns: &[String]) -> Self::Output {
        let Self { recorder, in_order, copies, is_gold, .. } = self;
        let copies = if is_gold { copies } else { HashMap::new() };
        let (summary, json) = recorder.into_parts();
        Arc::new(RowsRead { summary, json, width: columns.len(), in_order, copies })
    }
}
