//! Decides an exact rule on two results that are in memory.
//!
//! Nothing here is stored, so rows can be hashed in a quicker way than for a [`crate::digest`].
//! The hashes are added up in buckets, whose sums nearly always decide. When they do not, the sets
//! may yet be equal, and the hashes in the buckets that differ are compared.

mod row;

use std::array::from_fn;
use std::mem::take;

use hashbrown::HashTable;

pub(crate) use self::row::{Keys, Sums};
use crate::digest::distinct_sum;
use crate::rule::Rule;
use crate::value::{RowSink, Value};

const BUCKETS: usize = 256;

/// A choice among the buckets.
#[derive(Clone, Copy)]
pub(crate) struct Buckets([bool; BUCKETS]);

impl Buckets {
    pub const NONE: Self = Self([false; BUCKETS]);
}

/// One result, under one exact rule.
pub struct Fingerprint {
    rule: Rule,
    row_count: u64,
    sums: [u128; BUCKETS],
    /// Of the hashes' low halves. No duplicate changes it, so equal sets have the same.
    greatest: [u64; BUCKETS],
    /// The buckets whose rows are in `hashes`.
    kept: Buckets,
    hashes: Vec<u128>,
}

impl Fingerprint {
    /// It keeps all that a verdict may need, and has room for `rows`.
    pub fn new(rule: Rule, rows: usize) -> Self {
        match rule {
            Rule::Bird => {
                let hashes = Vec::with_capacity(rows);
                Self { hashes, ..Self::keeping(rule, Buckets([true; BUCKETS])) }
            }
            _ => Self::keeping(rule, Buckets::NONE),
        }
    }

    /// For a result that can be read again, should [`Self::in_doubt`] ask for other buckets.
    pub(crate) fn keeping(rule: Rule, kept: Buckets) -> Self {
        let (sums, greatest) = ([0; BUCKETS], [0; BUCKETS]);
        Self { rule, row_count: 0, sums, greatest, kept, hashes: Vec::new() }
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    #[inline(always)]
    pub(crate) fn add_row(&mut self, row: Sums, width: usize) {
        // Two lists are equal when their rows, each with its place, are the same bag.
        let place = if self.rule == Rule::Ordered { self.row_count } else { 0 };
        let hash = row.hash(width, place);
        let bucket = bucket_of(hash);
        self.sums[bucket] = self.sums[bucket].wrapping_add(hash);
        self.greatest[bucket] = self.greatest[bucket].max(hash as u64);
        if self.kept.0[bucket] {
            self.hashes.push(hash);
        }
        self.row_count += 1;
    }

    /// The buckets whose hashes must be compared, if the sums give no verdict.
    pub(crate) fn in_doubt(&self, other: &Self) -> Option<Buckets> {
        (self.rule == Rule::Bird && self.sums != other.sums && self.greatest == other.greatest)
            .then(|| Buckets(from_fn(|at| self.sums[at] != other.sums[at])))
    }

    pub fn matches(mut self, mut other: Self) -> bool {
        let Some(doubtful) = self.in_doubt(&other) else {
            return self.sums == other.sums;
        };
        let large = (self.hashes.len() + other.hashes.len()) as u64 > crate::WORTH_A_THREAD;
        let (own, other) = crate::both(large, || self.set_in(doubtful), || other.set_in(doubtful));
        own == other
    }

    fn set_in(&mut self, buckets: Buckets) -> u128 {
        assert!((0..BUCKETS).all(|at| self.kept.0[at] || !buckets.0[at]), "a bucket was not kept");
        self.hashes.retain(|hash| buckets.0[bucket_of(*hash)]);
        distinct_sum(&mut self.hashes, &mut HashTable::new())
    }
}

/// By a byte that `distinct_sum` does not split on.
#[inline(always)]
fn bucket_of(hash: u128) -> usize {
    usize::from((hash >> 64) as u8)
}

/// Makes a fingerprint of rows that come a cell at a time.
pub struct Fingerprinter {
    fingerprint: Fingerprint,
    keys: Vec<Keys>,
    row: Sums,
    width: usize,
    scratch: Vec<u8>,
}

impl Fingerprinter {
    pub fn new(fingerprint: Fingerprint) -> Self {
        Self { fingerprint, keys: Vec::new(), row: Sums::default(), width: 0, scratch: Vec::new() }
    }

    pub fn finish(self) -> Fingerprint {
        self.fingerprint
    }

    #[cold]
    fn widen(&mut self) {
        self.keys.push(Keys::of(self.keys.len()));
    }
}

impl RowSink for Fingerprinter {
    #[inline(always)]
    fn cell(&mut self, value: &Value<'_>) {
        if self.width == self.keys.len() {
            self.widen();
        }
        self.row.add(&self.keys[self.width], value, &mut self.scratch);
        self.width += 1;
    }

    #[inline(always)]
    fn end_row(&mut self) {
        self.fingerprint.add_row(take(&mut self.row), take(&mut self.width));
    }
}
