//! Reads a gold's result in full, and a candidate's only until a row proves it wrong.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use crate::digest::Summary;
use crate::execution::{Limits, Recorder};
use crate::rule::Rule;
use crate::snapshot::Rows;
use crate::sqlite::{Job, Reader};
use crate::value::{RowSink, Value};

/// A result that was read to its end.
pub struct Whole {
    summary: Summary,
    /// Every row as JSON, if the rule needs rows and they were few enough.
    json: Option<Vec<u8>>,
    width: usize,
    /// A gold's rows, as far as its rule can hold a single row against them.
    in_order: Vec<u128>,
    copies: HashMap<u128, u64>,
}

impl Whole {
    pub fn rows(&self) -> Rows<'_> {
        Rows { summary: self.summary, kept: self.json.as_deref(), is_whole: self.json.is_some() }
    }

    pub fn bytes(&self) -> usize {
        self.json.as_ref().map_or(0, Vec::len) + 16 * self.in_order.len() + 48 * self.copies.len()
    }
}

pub struct Reading {
    pub database: PathBuf,
    pub sql: String,
    pub rule: Rule,
    /// `None` if this query is itself a gold.
    pub gold: Option<Arc<Whole>>,
}

impl Job for Reading {
    type Reader = Watcher;

    fn query(&self) -> (&Path, &str) {
        (&self.database, &self.sql)
    }

    fn reader(&self, limits: Limits) -> Watcher {
        let keep_rows = if self.rule.is_exact() { 0 } else { limits.keep_rows };
        Watcher {
            recorder: Recorder::new(Limits { keep_rows, ..limits }),
            rule: self.rule,
            gold: self.gold.clone(),
            in_order: Vec::new(),
            copies: HashMap::new(),
            is_wrong: false,
        }
    }
}

pub struct Watcher {
    recorder: Recorder,
    rule: Rule,
    gold: Option<Arc<Whole>>,
    in_order: Vec<u128>,
    copies: HashMap<u128, u64>,
    is_wrong: bool,
}

impl RowSink for Watcher {
    #[inline]
    fn cell(&mut self, value: &Value<'_>) {
        self.recorder.cell(value);
    }

    fn end_row(&mut self) {
        self.recorder.end_row();
        let (count, row) = (self.recorder.row_count(), self.recorder.last_row().0);
        let mut count_copy = || *self.copies.entry(row).and_modify(|many| *many += 1).or_insert(1);
        match (&self.gold, self.rule) {
            (None, Rule::Bird | Rule::Bag) => drop(count_copy()),
            (None, Rule::Ordered) => self.in_order.push(row),
            (None, _) => {}
            (Some(gold), Rule::Bird) => self.is_wrong = !gold.copies.contains_key(&row),
            (Some(gold), Rule::Bag) => self.is_wrong = Some(&count_copy()) > gold.copies.get(&row),
            (Some(gold), Rule::Ordered) => {
                self.is_wrong = gold.in_order.get(count as usize - 1) != Some(&row);
            }
            (Some(gold), rule) => {
                self.is_wrong = rule.needs_same_shape() && count > gold.summary.row_count
            }
        }
    }
}

impl Reader for Watcher {
    /// `None` for a candidate that was proved wrong.
    type Output = Option<Arc<Whole>>;

    fn needs_more(&mut self, width: usize) -> bool {
        // With other columns than a gold that has rows, no row need be read at all.
        let lacks_shape = |gold: &Arc<Whole>| gold.summary.row_count > 0 && gold.width != width;
        self.is_wrong |=
            self.rule.needs_same_shape() && self.gold.as_ref().is_some_and(lacks_shape);
        !self.is_wrong
    }

    fn finish(self, columns: &[String]) -> Self::Output {
        let Self { recorder, in_order, copies, is_wrong, .. } = self;
        (!is_wrong).then(|| {
            let (summary, json) = recorder.into_parts();
            Arc::new(Whole { summary, json, width: columns.len(), in_order, copies })
        })
    }
}
