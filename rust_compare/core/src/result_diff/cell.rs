//! How two cells that are not equal can still be the same answer.

use std::cmp::Ordering;

use super::Tag;
use crate::digest::Digest;
use crate::value::Value;

const NOISE: f64 = 1e-9;
/// What a 32-bit float, such as PostgreSQL's `real`, can hold.
const SINGLE_NOISE: f64 = 2e-7;

/// A value, with the forms in which it is compared.
#[derive(Debug, Clone)]
pub struct Cell {
    /// Equal exactly when the values are.
    pub key: Digest,
    is_null: bool,
    is_int: bool,
    is_text: bool,
    /// The number that it is, or that its text spells.
    number: Option<f64>,
    /// Its text, without quotes.
    text: String,
    /// That in lower case, with single spaces.
    folded: String,
}

impl Cell {
    pub fn new(value: &Value<'_>) -> Self {
        let text = match value {
            Value::Null => String::new(),
            Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Value::Temporal(time) => time.to_string().replace('T', " "),
            other => other.to_string(),
        };
        let number = value.as_f64().or_else(|| text.trim().parse().ok()).filter(|n| n.is_finite());
        Self {
            key: value.key(),
            is_null: value.is_null(),
            is_int: matches!(value, Value::Int(_)),
            is_text: matches!(value, Value::Text(_)),
            number,
            folded: text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase(),
            text,
        }
    }

    /// Several cells as one, with only their letters and digits.
    pub fn joined<'c>(cells: impl Iterator<Item = &'c Self>) -> Self {
        let text: String =
            cells.flat_map(|cell| cell.folded.chars()).filter(|c| c.is_alphanumeric()).collect();
        Self::new(&Value::text(&text))
    }

    pub fn is_null(&self) -> bool {
        self.is_null
    }

    pub fn is_text(&self) -> bool {
        self.is_text
    }

    pub fn has_fraction(&self) -> bool {
        self.number.is_some_and(|number| number.fract() != 0.0)
    }

    /// An order under which related cells come in the same place.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self.number, other.number) {
            (Some(a), Some(b)) => a.total_cmp(&b),
            (None, None) => (self.is_null, &self.folded).cmp(&(other.is_null, &other.folded)),
            (a, b) => a.is_some().cmp(&b.is_some()),
        }
    }
}

/// How `pred` differs from `gold`: `Some(None)` if not at all, and `None` if it is another value.
pub fn relation(gold: &Cell, pred: &Cell) -> Option<Option<Tag>> {
    if gold.key == pred.key {
        return Some(None);
    }
    let is_retyped = gold.is_text != pred.is_text;
    let tag = match (gold.number, pred.number) {
        _ if gold.is_null || pred.is_null => return None,
        _ if gold.text == pred.text || (is_retyped && gold.order(pred).is_eq()) => Tag::TypeOnly,
        _ if gold.folded == pred.folded => Tag::CaseOrSpacing,
        // Whole numbers are ids and counts as often as measures, and those are right or wrong.
        (Some(_), Some(_)) if (gold.is_int && pred.is_int) || (gold.is_text && pred.is_text) => {
            return None;
        }
        (Some(a), Some(b)) if is_close(a, b, NOISE) => Tag::FloatNoise,
        (Some(a), Some(b)) if pred.is_int && b != 0.0 && a.trunc() == b => Tag::Truncated,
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
