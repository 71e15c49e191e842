//! What a few rows of a frame are built into: values, stored digests, or a fingerprint.

use std::array::from_fn;
use std::mem::take;

use super::shortcut::Shortcut;
use crate::digest::Digester;
use crate::fingerprint::{Fingerprint, Keys, Sums};
use crate::value::{Row, Value, encode_text_in};

/// One word holds a bit for each of them.
pub const ROWS_AT_ONCE: usize = u64::BITS as usize;

/// Rows that are being built side by side, a column at a time. `at` is a position among them.
pub trait Drafts {
    fn start_column(&mut self, _column: usize) {}
    fn add(&mut self, at: usize, value: &Value<'_>);
    /// Adds the text that is the first `length` bytes of `source`.
    fn add_text_in(&mut self, at: usize, source: &[u8], length: usize);
    /// Returns whether the shortcut has added its cell of `row`.
    fn add_by(&mut self, _at: usize, _shortcut: &Shortcut<'_>, _row: usize) -> bool {
        false
    }
    /// Hands on the first `count` rows, which have `width` cells, and starts afresh.
    fn end_rows(&mut self, count: usize, width: usize);
}

pub struct ValueDrafts<'a> {
    rows: [Row; ROWS_AT_ONCE],
    /// It must leave the row empty.
    finish: &'a mut dyn FnMut(&mut Row),
}

impl<'a> ValueDrafts<'a> {
    pub fn new(finish: &'a mut dyn FnMut(&mut Row)) -> Self {
        Self { rows: from_fn(|_| Row::new()), finish }
    }
}

impl Drafts for ValueDrafts<'_> {
    fn add(&mut self, at: usize, value: &Value<'_>) {
        self.rows[at].push(value.clone().into_owned());
    }

    fn add_text_in(&mut self, at: usize, source: &[u8], length: usize) {
        self.rows[at].push(Value::Text(source[..length].to_vec().into()));
    }

    fn end_rows(&mut self, count: usize, _width: usize) {
        self.rows[..count].iter_mut().for_each(&mut self.finish);
    }
}

pub struct DigestDrafts<'a> {
    encoded: [Vec<u8>; ROWS_AT_ONCE],
    digester: &'a mut Digester,
}

impl<'a> DigestDrafts<'a> {
    pub fn new(digester: &'a mut Digester) -> Self {
        Self { encoded: from_fn(|_| Vec::new()), digester }
    }
}

impl Drafts for DigestDrafts<'_> {
    #[inline(always)]
    fn add(&mut self, at: usize, value: &Value<'_>) {
        value.encode(&mut self.encoded[at]);
    }

    #[inline(always)]
    fn add_text_in(&mut self, at: usize, source: &[u8], length: usize) {
        encode_text_in(source, length, &mut self.encoded[at]);
    }

    #[inline(always)]
    fn add_by(&mut self, at: usize, shortcut: &Shortcut<'_>, row: usize) -> bool {
        shortcut.encode(row, &mut self.encoded[at])
    }

    fn end_rows(&mut self, count: usize, _width: usize) {
        for row in &mut self.encoded[..count] {
            self.digester.add_encoded(row);
            row.clear();
        }
    }
}

pub struct FingerprintDrafts<'a> {
    rows: [Sums; ROWS_AT_ONCE],
    /// A copy of the current column's, which is quicker to reach.
    keys: Keys,
    all_keys: Vec<Keys>,
    scratch: Vec<u8>,
    fingerprint: &'a mut Fingerprint,
}

impl<'a> FingerprintDrafts<'a> {
    pub fn new(fingerprint: &'a mut Fingerprint) -> Self {
        let (rows, keys) = ([Sums::default(); ROWS_AT_ONCE], Keys::default());
        Self { rows, keys, all_keys: Vec::new(), scratch: Vec::new(), fingerprint }
    }
}

impl Drafts for FingerprintDrafts<'_> {
    fn start_column(&mut self, column: usize) {
        self.all_keys.extend((self.all_keys.len()..=column).map(Keys::of));
        self.keys = self.all_keys[column];
    }

    #[inline(always)]
    fn add(&mut self, at: usize, value: &Value<'_>) {
        self.rows[at].add(&self.keys, value, &mut self.scratch);
    }

    #[inline(always)]
    fn add_text_in(&mut self, at: usize, source: &[u8], length: usize) {
        self.rows[at].add_text_in(&self.keys, source, length);
    }

    #[inline(always)]
    fn add_by(&mut self, at: usize, shortcut: &Shortcut<'_>, row: usize) -> bool {
        self.scratch.clear();
        let is_encoded = shortcut.encode(row, &mut self.scratch);
        if is_encoded {
            self.rows[at].add_encoded(&self.keys, &self.scratch);
        }
        is_encoded
    }

    fn end_rows(&mut self, count: usize, width: usize) {
        self.rows[..count].iter_mut().for_each(|row| self.fingerprint.add_row(take(row), width));
    }
}
