//! How two cells that are not equal can still be the same answer.

use std::borrow::Cow;

use super::Tag;
use crate::digest::Digest;
use crate::value::Value;

const NOISE: f64 = 1e-9;
/// What a 32-bit float, such as PostgreSQL's `real`, can hold.
const SINGLE_NOISE: f64 = 2e-7;

/// A value, with the forms in which it is compared. Those that are text are made on demand.
#[derive(Debug)]
pub struct Cell<'v> {
    /// Equal exactly when the values are.
    pub key: Digest,
    /// The number that it is, or that its text spells.
    pub number: Option<f64>,
    value: Cow<'v, Value<'static>>,
}

impl<'v> Cell<'v> {
    /// `scratch` is room for the value's canonical bytes.
    pub fn new(value: Cow<'v, Value<'static>>, scratch: &mut Vec<u8>) -> Self {
        let mut cell = Self { key: value.key_in(scratch), number: value.as_f64(), value };
        let number = cell.number.or_else(|| cell.text().trim().parse().ok());
        cell.number = number.filter(|number| number.is_finite());
        cell
    }

    pub fn is_null(&self) -> bool {
        self.value.is_null()
    }

    pub fn is_text(&self) -> bool {
        matches!(*self.value, Value::Text(_))
    }

    fn is_int(&self) -> bool {
        matches!(*self.value, Value::Int(_))
    }

    /// Its text, without quotes.
    fn text(&self) -> Cow<'_, str> {
        match &*self.value {
            Value::Null => "".into(),
            Value::Text(bytes) => {
                str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
            }
            Value::Temporal(time) => time.to_string().replace('T', " ").into(),
            other => other.to_string().into(),
        }
    }

    /// Its text in lower case, with single spaces.
    pub fn folded(&self) -> String {
        self.text().split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
    }

    /// Adds the letters and digits of its folded text.
    pub fn push_bare(&self, out: &mut String) {
        let text = self.text();
        if text.is_ascii() {
            let bare = text.bytes().filter(u8::is_ascii_alphanumeric);
            out.extend(bare.map(|byte| char::from(byte.to_ascii_lowercase())));
        } else {
            out.extend(text.to_lowercase().chars().filter(|c| c.is_alphanumeric()));
        }
    }
}

/// How `pred` differs from `gold`: `Some(None)` if not at all, and `None` if it is another value.
pub fn relation(gold: &Cell<'_>, pred: &Cell<'_>) -> Option<Option<Tag>> {
    if gold.key == pred.key {
        return Some(None);
    }
    let is_retyped = gold.is_text() != pred.is_text();
    // Different numbers never have the same text.
    let may_read_alike = gold.number.zip(pred.number).is_none_or(|(a, b)| a == b);
    let tag = match (gold.number, pred.number) {
        _ if gold.is_null() || pred.is_null() => return None,
        _ if may_read_alike && gold.text() == pred.text() => Tag::TypeOnly,
        (Some(a), Some(b)) if is_retyped && a.total_cmp(&b).is_eq() => Tag::TypeOnly,
        (a, b) if may_read_alike && gold.folded() == pred.folded() => {
            if is_retyped && a.or(b).is_none() { Tag::TypeOnly } else { Tag::CaseOrSpacing }
        }
        // Whole numbers are ids and counts as often as measures, and those are right or wrong.
        (Some(_), Some(_))
            if (gold.is_int() && pred.is_int()) || (gold.is_text() && pred.is_text()) =>
        {
            return None;
        }
        (Some(a), Some(b)) if is_close(a, b, NOISE) => Tag::FloatNoise,
        (Some(a), Some(b)) if pred.is_int() && b != 0.0 && a.trunc() == b => Tag::Truncated,
        (Some(a), Some(b)) if is_rounded(a, b) || is_rounded(b, a) => Tag::Rounding,
        (Some(a), Some(b)) if is_close(a, b, SINGLE_NOISE) => Tag::FloatNoise,
        (Some(a), Some(b)) if is_about(a * 100.0, b) || is_about(a, b * 100.0) => Tag::Factor100,
        _ => return None,
    };
    Some(Some(tag))
}

fn is_close(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() <= tolerance * a.abs().max(b.abs())
}

fn is_about(a: f64, b: f64) -> bool {
    is_close(a, b, SINGLE_NOISE) || is_rounded(a, b) || is_rounded(b, a)
}

/// Whether `rounded` is `exact` to some number of places. A zero proves nothing.
fn is_rounded(exact: f64, rounded: f64) -> bool {
    let to_places = |places| {
        let scale = 10_f64.powi(places);
        let is_on_grid = is_close((rounded * scale).round(), rounded * scale, 1e-13);
        is_on_grid && (exact - rounded).abs() * scale <= 0.5 + NOISE
    };
    rounded != 0.0 && (0..=8).any(to_places)
}
