//! The bytes that a value is hashed as: equal values, and only those, give equal bytes.
//!
//! Stored snapshots hold digests of this encoding, so it never changes within a format version.
//! `docs/reference/snapshots.md` specifies it.

use xxhash_rust::xxh3::xxh3_128;

use super::Value;
use super::temporal::Temporal;

/// Longer text and blobs are replaced by their hash, so that a huge cell is never copied.
const INLINE_BYTES: usize = 254;

const NULL: u8 = b'0';
pub const INT: u8 = b'i';

/// 2^63, the first float beyond `i64`.
const I64_END: f64 = 9_223_372_036_854_775_808.0;

impl Value<'_> {
    /// Appends the canonical bytes. No encoding is a prefix of another.
    #[inline(always)]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Bool(value) => word(out, INT, u64::from(*value)),
            Self::Int(value) => word(out, INT, value.cast_unsigned()),
            Self::Float(value) => float(out, *value),
            Self::Text(text) => bytes(out, b's', text),
            _ => self.encode_rare(out),
        }
    }

    fn encode_rare(&self, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(text) => decimal(out, text),
            Self::Blob(blob) => bytes(out, b'b', blob),
            Self::Uuid(id) => bytes(out, b'u', id),
            Self::Temporal(value) => temporal(out, value),
            Self::List(items) => {
                word(out, b'l', items.len() as u64);
                items.iter().for_each(|item| item.encode(out));
            }
            Self::Object(fields) => {
                let mut sorted: Vec<_> = fields.iter().collect();
                sorted.sort_by_key(|(name, _)| name);
                word(out, b'o', sorted.len() as u64);
                for (name, value) in sorted {
                    bytes(out, b's', name.as_bytes());
                    value.encode(out);
                }
            }
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Text(_) => {
                self.encode(out);
            }
        }
    }
}

pub fn is_only_nulls(encoded: &[u8]) -> bool {
    encoded.iter().all(|&byte| byte == NULL)
}

/// As `encode`, for the text that is the first `length` bytes of `source`.
#[inline(always)]
pub fn encode_text_in(source: &[u8], length: usize, out: &mut Vec<u8>) {
    const MOVE: usize = 32;
    match source.first_chunk::<MOVE>() {
        Some(window) if length <= MOVE => {
            let end = out.len() + 2 + length;
            out.extend_from_slice(&[b's', length as u8]);
            out.extend_from_slice(window);
            out.truncate(end);
        }
        _ => bytes(out, b's', &source[..length]),
    }
}

#[inline(always)]
fn encode_int(value: i64, out: &mut Vec<u8>) {
    word(out, INT, value.cast_unsigned());
}

/// As `encode`, for the date that starts `nanos` after the epoch.
#[inline(always)]
pub fn encode_date(nanos: i128, out: &mut Vec<u8>) {
    long_word(out, b'D', nanos);
}

/// As `encode`, for the timestamp `nanos` after the epoch.
#[inline(always)]
pub fn encode_instant(nanos: i128, is_zoned: bool, out: &mut Vec<u8>) {
    long_word(out, if is_zoned { b'Z' } else { b'S' }, nanos);
}

/// As `encode`, for the decimal `digits` / 10^`scale`. It adds nothing, and returns false, if
/// that takes more than 64-bit arithmetic.
pub fn encode_scaled(digits: i128, scale: i8, out: &mut Vec<u8>) -> bool {
    let (Ok(mut digits), Ok(mut places @ 0..=27)) = (i64::try_from(digits), u32::try_from(scale))
    else {
        return false;
    };
    while places > 0 && digits % 10 == 0 {
        (digits, places) = (digits / 10, places - 1);
    }
    if places == 0 {
        encode_int(digits, out);
        return true;
    }
    // It is a float if the fives cancel, and what is left over the twos fits in a mantissa.
    if digits % 5 == 0 {
        let fives = 5_i64.pow(places);
        if digits % fives == 0 && (digits / fives).unsigned_abs() < 1 << f64::MANTISSA_DIGITS {
            float(out, (digits / fives) as f64 / f64::from(1_u32 << places));
            return true;
        }
    }
    word(out, if digits < 0 { b'-' } else { b'+' }, (-i64::from(places)).cast_unsigned());
    let (mut text, mut start, mut left) = ([0; 20], 20, digits.unsigned_abs());
    while left > 0 {
        start -= 1;
        (text[start], left) = (b'0' + (left % 10) as u8, left / 10);
    }
    bytes(out, b's', &text[start..]);
    true
}

#[inline(always)]
fn long_word(out: &mut Vec<u8>, tag: u8, value: i128) {
    let mut encoded = [tag; 17];
    encoded[1..].copy_from_slice(&value.to_le_bytes());
    out.extend_from_slice(&encoded);
}

#[inline(always)]
fn word(out: &mut Vec<u8>, tag: u8, value: u64) {
    let mut encoded = [tag; 9];
    encoded[1..].copy_from_slice(&value.to_le_bytes());
    out.extend_from_slice(&encoded);
}

#[inline(always)]
fn bytes(out: &mut Vec<u8>, tag: u8, value: &[u8]) {
    if value.len() <= INLINE_BYTES {
        out.extend_from_slice(&[tag, value.len() as u8]);
        out.extend_from_slice(value);
    } else {
        out.extend_from_slice(&[tag, u8::MAX]);
        out.extend_from_slice(&xxh3_128(value).to_le_bytes());
    }
}

#[inline(always)]
fn float(out: &mut Vec<u8>, value: f64) {
    match float_word(value) {
        Some((tag, bits)) => word(out, tag, bits),
        None => out.push(b'n'),
    }
}

/// The tag and the word that encode a float, unless it is NaN.
#[inline(always)]
pub fn float_word(value: f64) -> Option<(u8, u64)> {
    let whole = value as i64;
    if whole as f64 == value && value < I64_END {
        Some((INT, whole.cast_unsigned()))
    } else {
        (!value.is_nan()).then_some((b'f', value.to_bits()))
    }
}

fn temporal(out: &mut Vec<u8>, value: &Temporal) {
    let nanos = value.nanos();
    match value {
        Temporal::Date(_) => encode_date(nanos, out),
        Temporal::Time(_, None) => long_word(out, b'T', nanos),
        Temporal::Time(_, Some(_)) => long_word(out, b'U', nanos),
        Temporal::Timestamp(_, offset) => encode_instant(nanos, offset.is_some(), out),
        Temporal::Interval(_) => long_word(out, b'P', nanos),
    }
}

/// A decimal is encoded as the integer or float that it exactly equals, if there is one.
fn decimal(out: &mut Vec<u8>, text: &str) {
    let Some(exact) = Exact::parse(text) else {
        return float(out, text.parse().unwrap_or(f64::NAN));
    };
    if let Some(whole) = exact.as_int() {
        word(out, INT, whole.cast_unsigned());
    } else if let Some(binary) = exact.as_float(text) {
        float(out, binary);
    } else {
        word(out, if exact.negative { b'-' } else { b'+' }, exact.exponent.cast_unsigned());
        bytes(out, b's', exact.digits.as_bytes());
    }
}

/// Whether `text` is a decimal: digits with an optional sign, point and exponent, or a
/// spelling of infinity or NaN.
pub fn is_decimal(text: &str) -> bool {
    let spelled_out = !text.bytes().any(|byte| byte.is_ascii_digit());
    Exact::parse(text).is_some() || (spelled_out && text.parse::<f64>().is_ok())
}

/// `digits` × 10^`exponent`, with no zero at either end of `digits`.
#[derive(PartialEq)]
pub struct Exact {
    pub negative: bool,
    pub digits: String,
    pub exponent: i64,
}

impl Exact {
    pub fn parse(text: &str) -> Option<Self> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_end_matches('0');
        let shift = (all.len() - significant.len()) as i64 - fraction.len() as i64;
        let exponent = exponent.parse::<i64>().ok()?.checked_add(shift)?;
        Some(Self { negative, digits: significant.trim_start_matches('0').into(), exponent })
    }

    fn as_int(&self) -> Option<i64> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let scale = 10_i128.checked_pow(u32::try_from(self.exponent).ok()?)?;
        let magnitude = self.digits.parse::<i128>().ok()?.checked_mul(scale)?;
        i64::try_from(if self.negative { -magnitude } else { magnitude }).ok()
    }

    fn as_float(&self, text: &str) -> Option<f64> {
        // Every binary fraction ends in 5 when written in decimal.
        if self.exponent < 0 && !self.digits.ends_with('5') {
            return None;
        }
        let nearest: f64 = text.parse().ok()?;
        // A float has at most 767 significant digits, so this prints it exactly.
        (Self::parse(&format!("{nearest:.767e}"))? == *self).then_some(nearest)
    }
}
