//! A shortcut for the JSON cells that make up nearly all of a result: short strings with no
//! escapes, plain numbers and null. Whatever it does not recognise is left to the real parser.

use super::{RowSink, Value};

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Each of these, and each whole number below 2^53, is exactly a float.
const POWERS_OF_TEN: [u64; 19] = {
    let mut powers = [1; 19];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// Feeds `sink` the cell at the start of `text`, and returns its length.
#[inline(always)]
pub fn common_cell(text: &[u8], sink: &mut impl RowSink) -> Option<usize> {
    match text {
        [b'"', rest @ ..] => {
            let string = plain_string(rest)?;
            sink.text_in(rest, string.len());
            Some(string.len() + 2)
        }
        [b'n', b'u', b'l', b'l', ..] => {
            sink.borrowed(Value::Null);
            Some(4)
        }
        _ => plain_number(text, sink),
    }
}

#[inline(always)]
fn word_at(text: &[u8], at: usize) -> Option<u64> {
    text.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// Sets the high bit of the first byte that is below `limit`; bits after it mean nothing.
#[inline(always)]
fn first_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

/// The bytes up to the closing quote, eight at a time.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<&[u8]> {
    let (mut at, mut seen) = (0, 0);
    loop {
        let word = word_at(text, at)?;
        let stops = first_below(word ^ (ONES * u64::from(b'"')), 1)
            | first_below(word ^ (ONES * u64::from(b'\\')), 1)
            | first_below(word, b' ');
        if stops != 0 {
            let string = &text[..at + stops.trailing_zeros() as usize / 8];
            let is_ascii = (seen | (word & (stops - 1) & !stops)) & HIGH_BITS == 0;
            let is_text = is_ascii || std::str::from_utf8(string).is_ok();
            return (text[string.len()] == b'"' && is_text).then_some(string);
        }
        (at, seen) = (at + 8, seen | word);
    }
}

/// Appends the digits at `at` to `value`, up to eight at a time. Returns where they end.
#[inline(always)]
fn digits(text: &[u8], mut at: usize, value: &mut u64) -> Option<usize> {
    loop {
        let word = word_at(text, at)? ^ (ONES * u64::from(b'0'));
        let others = (word.wrapping_add(ONES * 0x76) | word) & HIGH_BITS;
        let count = others.trailing_zeros() as usize / 8;
        if count == 0 {
            return Some(at);
        }
        // Zeros fill the front; then neighbours are joined into pairs, fours and the eight.
        let mut joined = word << (64 - 8 * count);
        joined = (joined.wrapping_mul(10) + (joined >> 8)) & 0x00ff_00ff_00ff_00ff;
        joined = (joined.wrapping_mul(100) + (joined >> 16)) & 0x0000_ffff_0000_ffff;
        joined = (joined.wrapping_mul(10_000).wrapping_add(joined >> 32)) & 0xffff_ffff;
        *value = value.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(joined);
        at += count;
        if count < 8 {
            return Some(at);
        }
    }
}

#[inline(always)]
fn plain_number(text: &[u8], sink: &mut impl RowSink) -> Option<usize> {
    let is_negative = *text.first()? == b'-';
    let (start, mut value) = (usize::from(is_negative), 0);
    let point = digits(text, start, &mut value)?;
    if point == start || (text[start] == b'0' && point > start + 1) {
        return None;
    }
    let end = if text[point] == b'.' { digits(text, point + 1, &mut value)? } else { point };
    if end == point + 1 || matches!(text[end], b'e' | b'E') || end - start >= POWERS_OF_TEN.len() {
        return None;
    }
    if end == point {
        let whole = value.cast_signed();
        sink.borrowed(Value::Int(if is_negative { -whole } else { whole }));
    } else if value < 1 << 53 {
        // One division of two exact floats is rounded correctly.
        let size = value.cast_signed() as f64 / POWERS_OF_TEN[end - point - 1].cast_signed() as f64;
        sink.borrowed(Value::Float(if is_negative { -size } else { size }));
    } else {
        return None;
    }
    Some(end)
}
