//! A row's hash, as a sum with a term for each cell, so that cells can be added in any order.
//!
//! The sum is the NH hash of UMAC (RFC 4418) on 64-bit words: each pair of words adds
//! `(a + key) * (b + other key)`. Every column and every kind of cell has random keys of its own,
//! so any two different rows have the same sum with a chance of at most 2^-63. Two sums with
//! unrelated keys square that. Sums are linear, so XXH3-128 mixes them before rows are added up.

use std::array::from_fn;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_128;

use crate::value::{INT, Value, float_word};

/// A text shorter than this fills four words, with its length in the last byte.
const SHORT_TEXT: usize = 32;

/// What is added to one pair of words, in each of the two sums.
type Key = [[u64; 2]; 2];

/// The keys of one column.
#[derive(Clone, Copy, Default)]
pub struct Keys {
    word: Key,
    long_word: [Key; 2],
    short_text: [Key; 2],
    long_text: Key,
    other: Key,
}

impl Keys {
    /// They are drawn anew in each process. With known keys, one could solve for a collision.
    pub fn of(column: usize) -> Self {
        static SEED: LazyLock<[u64; 2]> =
            LazyLock::new(|| from_fn(|half| RandomState::new().hash_one(half)));
        let mut count = 0;
        let mut key = || {
            from_fn(|_| {
                count += 1;
                let input = [SEED[0], SEED[1], column as u64, count].map(u64::to_le_bytes);
                halves(xxh3_128(input.as_flattened()))
            })
        };
        Self {
            word: key(),
            long_word: [key(), key()],
            short_text: [key(), key()],
            long_text: key(),
            other: key(),
        }
    }
}

/// The cells of a row so far. A NULL adds nothing.
#[derive(Clone, Copy, Default)]
pub struct Sums([u128; 2]);

impl Sums {
    /// `scratch` is room for the value's canonical bytes.
    #[inline(always)]
    pub fn add(&mut self, keys: &Keys, value: &Value<'_>, scratch: &mut Vec<u8>) {
        let word = match value {
            Value::Null => return,
            Value::Text(text) => return self.add_text(keys, text),
            Value::Int(int) => Some((INT, int.cast_unsigned())),
            Value::Float(float) => float_word(*float),
            _ => None,
        };
        match word {
            Some((tag, word)) => self.add_pair(&keys.word, [tag.into(), word]),
            None => self.add_rare(keys, value, scratch),
        }
    }

    fn add_rare(&mut self, keys: &Keys, value: &Value<'_>, scratch: &mut Vec<u8>) {
        scratch.clear();
        value.encode(scratch);
        self.add_encoded(keys, scratch);
    }

    /// Adds a cell that is neither NULL nor text, given its canonical bytes.
    #[inline(always)]
    pub fn add_encoded(&mut self, keys: &Keys, encoded: &[u8]) {
        let (tag, rest) = (encoded[0].into(), &encoded[1..]);
        match rest.len() {
            8 => self.add_pair(&keys.word, [tag, word_at(rest, 0)]),
            16 => {
                self.add_pair(&keys.long_word[0], [tag, word_at(rest, 0)]);
                self.add_pair(&keys.long_word[1], [tag, word_at(rest, 8)]);
            }
            _ => self.add_hash_of(&keys.other, encoded),
        }
    }

    /// Adds the text that is the first `length` bytes of `source`. The bytes after it let a short
    /// text be read with no branch on its length.
    #[inline(always)]
    pub fn add_text_in(&mut self, keys: &Keys, source: &[u8], length: usize) {
        static MASK: [[u8; SHORT_TEXT]; 2] = [[u8::MAX; SHORT_TEXT], [0; SHORT_TEXT]];
        match source.first_chunk::<SHORT_TEXT>() {
            Some(window) if length < SHORT_TEXT => {
                let mask = &MASK.as_flattened()[SHORT_TEXT - length..][..SHORT_TEXT];
                let word = |at| word_at(window, at) & word_at(mask, at);
                self.add_short_text(keys, [word(0), word(8), word(16), word(24)], length);
            }
            _ => self.add_text(keys, &source[..length]),
        }
    }

    #[inline(always)]
    fn add_text(&mut self, keys: &Keys, text: &[u8]) {
        let length = text.len();
        let words = match length {
            SHORT_TEXT.. => return self.add_hash_of(&keys.long_text, text),
            8.. => {
                // A word that would run past the end is read from further back, and shifted.
                let word = |at: usize| {
                    let start = at.min(length - 8);
                    word_at(text, start).unbounded_shr(8 * (at - start) as u32)
                };
                [word(0), word(8), word(16), word(24)]
            }
            4.. => {
                let half = |at: usize| {
                    let bytes = text[at..at + 4].try_into().expect("it is four bytes");
                    u64::from(u32::from_le_bytes(bytes)) << (8 * at)
                };
                [half(0) | half(length - 4), 0, 0, 0]
            }
            _ => [text.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)), 0, 0, 0],
        };
        self.add_short_text(keys, words, length);
    }

    #[inline(always)]
    fn add_short_text(&mut self, keys: &Keys, [a, b, c, d]: [u64; 4], length: usize) {
        self.add_pair(&keys.short_text[0], [a, b]);
        self.add_pair(&keys.short_text[1], [c, d | (length as u64) << 56]);
    }

    fn add_hash_of(&mut self, key: &Key, bytes: &[u8]) {
        self.add_pair(key, halves(xxh3_128(bytes)));
    }

    #[inline(always)]
    fn add_pair(&mut self, key: &Key, [a, b]: [u64; 2]) {
        let term = |[x, y]: [u64; 2]| u128::from(a.wrapping_add(x)) * u128::from(b.wrapping_add(y));
        self.0 = [self.0[0].wrapping_add(term(key[0])), self.0[1].wrapping_add(term(key[1]))];
    }

    /// The row's hash, which differs with its number of cells and with `place`.
    #[inline(always)]
    pub fn hash(self, width: usize, place: u64) -> u128 {
        let shape = (width as u128) << 64 | u128::from(place);
        let mut bytes = [0; 32];
        bytes[..16].copy_from_slice(&self.0[0].wrapping_add(shape).to_le_bytes());
        bytes[16..].copy_from_slice(&self.0[1].wrapping_add(shape).to_le_bytes());
        xxh3_128(&bytes)
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("it is eight bytes"))
}

fn halves(hash: u128) -> [u64; 2] {
    [hash as u64, (hash >> 64) as u64]
}
