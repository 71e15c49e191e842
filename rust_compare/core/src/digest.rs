//! Reduces a result of any size to the three digests that decide the exact rules.

use std::fmt;
use std::sync::LazyLock;

use hashbrown::{HashSet, HashTable};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::value::{RowSink, Value, encode_text_in, is_only_nulls};

/// An XXH3-128 hash, written as 32 hexadecimal digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub u128);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxh3_128(bytes))
    }

    /// A digest of several parts, which no other split of the same bytes shares.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        parts.iter().fold(Self::default(), |so_far, part| so_far.then(Self::of(part)))
    }

    /// A digest of `self` followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self::of([self.0.to_le_bytes(), next.0.to_le_bytes()].as_flattened())
    }

    /// A digest of both that does not depend on their order.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        u128::from_str_radix(&text, 16).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// Equal when the distinct rows are the same.
    pub set: Digest,
    /// Equal when each row also occurs equally often.
    pub bag: Digest,
    /// Equal when the rows also come in the same order.
    pub ordered: Digest,
}

/// All that the exact rules and the gate need to know about a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    pub row_count: u64,
    /// No cell holds a value: the result is empty, or only NULL.
    pub blank: bool,
    pub digests: Digests,
}

impl Summary {
    /// Whether it is a lone row of zeros and NULLs, which is what most totals of nothing give.
    ///
    /// The digest tells, so no rows need have been kept. Of rows wider than ten cells, it knows
    /// those that are all zeros.
    pub fn is_zero(&self) -> bool {
        static ROWS: LazyLock<HashSet<Digest>> = LazyLock::new(|| {
            let mixed = (1..=10).flat_map(|width| (0..1 << width).map(move |nulls| (width, nulls)));
            let digest = |(width, nulls): (u32, u64)| {
                let cell = |at| if nulls >> at & 1 == 1 { Value::Null } else { Value::Int(0) };
                let mut row = Vec::new();
                (0..width).for_each(|at| cell(at).encode(&mut row));
                Digest::of(&row)
            };
            mixed.chain((11..=64).map(|width| (width, 0))).map(digest).collect()
        });
        self.row_count == 1 && !self.blank && ROWS.contains(&self.digests.bag)
    }
}

/// Hashes rows as they arrive. It holds 16 bytes a row, whatever the rows hold.
#[derive(Default)]
pub struct Digester {
    /// Rows that are encoded and not yet hashed. Hashing them a batch at a time spares the
    /// processor from reading bytes that it has only just written.
    encoded: Vec<u8>,
    ends: Vec<usize>,
    hashes: Vec<u128>,
    has_value: bool,
    seen: HashTable<u128>,
}

impl RowSink for Digester {
    #[inline(always)]
    fn cell(&mut self, value: &Value<'_>) {
        self.has_value |= !value.is_null();
        value.encode(&mut self.encoded);
    }

    #[inline(always)]
    fn text_in(&mut self, source: &[u8], length: usize) {
        self.has_value = true;
        encode_text_in(source, length, &mut self.encoded);
    }

    #[inline(always)]
    fn end_row(&mut self) {
        self.ends.push(self.encoded.len());
        if self.ends.len() == 64 {
            self.hash_batch();
        }
    }
}

impl Digester {
    pub fn with_capacity(rows: usize) -> Self {
        Self { hashes: Vec::with_capacity(rows), ..Self::default() }
    }

    pub fn row_count(&self) -> u64 {
        (self.hashes.len() + self.ends.len()) as u64
    }

    /// Adds a whole row, which is given as the canonical bytes of its cells.
    #[inline(always)]
    pub(crate) fn add_encoded(&mut self, row: &[u8]) {
        debug_assert!(self.ends.is_empty(), "rows would be hashed out of order");
        self.has_value = self.has_value || !is_only_nulls(row);
        self.hashes.push(xxh3_128(row));
    }

    /// Adds a row whose hash is known. It does not count towards [`Self::has_value`].
    #[inline(always)]
    pub(crate) fn add_hash(&mut self, hash: u128) {
        if !self.ends.is_empty() {
            self.hash_batch();
        }
        self.hashes.push(hash);
    }

    /// Whether any cell so far is not NULL.
    pub(crate) fn has_value(&self) -> bool {
        self.has_value
    }

    /// The hash of each row so far.
    pub(crate) fn hashes(&mut self) -> &[u128] {
        self.hash_batch();
        &self.hashes
    }

    pub(crate) fn hash_batch(&mut self) {
        let mut start = 0;
        let rows =
            self.ends.drain(..).map(|end| &self.encoded[std::mem::replace(&mut start, end)..end]);
        self.hashes.extend(rows.map(xxh3_128));
        self.encoded.clear();
    }

    /// The hash of the row that has just ended.
    pub fn last_row(&mut self) -> Digest {
        self.hash_batch();
        Digest(self.hashes.last().copied().unwrap_or_default())
    }

    pub fn bag(&mut self) -> Digest {
        self.hash_batch();
        Digest(self.hashes.iter().fold(0, |sum, hash| sum.wrapping_add(*hash)))
    }

    pub fn ordered(&mut self) -> Digest {
        self.hash_batch();
        if let [only] = self.hashes[..] {
            return Digest::of(&only.to_le_bytes());
        }
        let mut hasher = Xxh3Default::new();
        let mut block = [[0; 16]; 64];
        for hashes in self.hashes.chunks(block.len()) {
            for (bytes, hash) in block.iter_mut().zip(hashes) {
                *bytes = hash.to_le_bytes();
            }
            hasher.update(block[..hashes.len()].as_flattened());
        }
        Digest(hasher.digest128())
    }

    /// The set digest. It reorders the rows, so [`Self::ordered`] must be taken first.
    fn set(&mut self) -> Digest {
        self.hash_batch();
        Digest(distinct_sum(&mut self.hashes, &mut self.seen))
    }

    /// Summarises the rows so far and starts afresh, keeping the buffers.
    pub fn finish(&mut self) -> Summary {
        let (ordered, bag) = (self.ordered(), self.bag());
        let digests = Digests { set: self.set(), bag, ordered };
        let summary = Summary { row_count: self.row_count(), blank: !self.has_value, digests };
        self.hashes.clear();
        self.has_value = false;
        summary
    }
}

/// Sums each distinct hash once. A long list is first split in place on its bytes, so that the
/// table of seen hashes stays in the processor's cache and memory does not double.
pub(crate) fn distinct_sum(hashes: &mut [u128], seen: &mut HashTable<u128>) -> u128 {
    distinct_sum_from(hashes, 120, seen)
}

/// `shift` is that of the byte to split on next.
fn distinct_sum_from(hashes: &mut [u128], shift: u32, seen: &mut HashTable<u128>) -> u128 {
    const FITS_IN_CACHE: usize = 1 << 14;
    // Copies of one row never split, so the depth is limited too.
    const LAST_SHIFT: u32 = 112;
    if let [only] = hashes {
        return *only;
    }
    if hashes.len() > FITS_IN_CACHE && shift >= LAST_SHIFT {
        let mut start = 0;
        return group_by_byte(hashes, shift).into_iter().fold(0, |sum: u128, end| {
            let group = &mut hashes[std::mem::replace(&mut start, end)..end];
            sum.wrapping_add(distinct_sum_from(group, shift - 8, seen))
        });
    }
    // Clearing takes as long as the table is large, so a small result gets a small table.
    if seen.capacity() > 2048.max(hashes.len() * 8) {
        *seen = HashTable::new();
    }
    seen.clear();
    seen.reserve(hashes.len().min(FITS_IN_CACHE), |other| *other as u64);
    let mut sum = 0_u128;
    for &hash in &*hashes {
        seen.entry(hash as u64, |other| *other == hash, |other| *other as u64).or_insert_with(
            || {
                sum = sum.wrapping_add(hash);
                hash
            },
        );
    }
    sum
}

/// Sorts in place by the byte at `shift`, and returns where each value's group ends.
fn group_by_byte(hashes: &mut [u128], shift: u32) -> [usize; 256] {
    let group_of = |hash: u128| usize::from(((hash >> 64) as u64 >> (shift - 64)) as u8);
    let (mut next, mut ends, mut total) = ([0; 256], [0; 256], 0);
    hashes.iter().for_each(|hash| ends[group_of(*hash)] += 1);
    for (next, end) in next.iter_mut().zip(&mut ends) {
        (*next, total) = (total, total + *end);
        *end = total;
    }
    // Each swap settles one hash. The one that it displaces waits for the next round, so that no
    // swap has to wait for the one before.
    while next != ends {
        for (group, end) in ends.into_iter().enumerate() {
            for at in next[group]..end {
                let home = &mut next[group_of(hashes[at])];
                hashes.swap(at, *home);
                *home += 1;
            }
        }
    }
    ends
}
