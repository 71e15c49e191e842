//! A shortcut for the JSON cells that make up nearly all of a result: short strings with no
//! escapes, plain numbers and null. Whatever it does not recognise is left to the real parser.

use wide::u8x32;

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

/// Feeds `sink` the cell at the start of `text`, and returns its length. The caller must check
/// that the cell is UTF-8, which is quicker for many cells at once.
#[inline(always)]
pub fn common_cell(text: &[u8], sink: &mut impl RowSink) -> Option<usize> {
    match text {
        [b'"', rest @ ..] => {
            let length = plain_string(rest)?;
            sink.text_in(rest, length);
            Some(length + 2)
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

/// The number of bytes before the closing quote. Most strings end within one window, so the
/// processor has no length to guess.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        let window = u8x32::new(*text.get(at..)?.first_chunk()?);
        let is = |byte| window.simd_eq(u8x32::splat(byte));
        let is_control = window.min(u8x32::splat(b' ' - 1)).simd_eq(window);
        let stops = (is(b'"') | is(b'\\') | is_control).to_bitmask();
        at += stops.trailing_zeros() as usize;
        if stops != 0 {
            return (text[at] == b'"').then_some(at);
        }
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
