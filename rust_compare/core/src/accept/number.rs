//! Whether two numbers are within `decimals` or `relative` of each other, with no rounding.

use num_bigint::{BigInt, Sign};

use super::words::Accept;
use crate::value::{Exact, Value};

/// Beyond this, exact arithmetic would be slow, and numbers are near only if they are equal.
const MAX_DIGITS: u64 = 2_000;

/// More than the error of a few operations on floats, as a share of their operands.
const SLACK: f64 = 1e-15;

/// `units` × 10^`exponent`.
struct Scaled {
    units: BigInt,
    exponent: i64,
}

impl Scaled {
    fn parse(text: &str) -> Option<Self> {
        let Exact { negative, digits, exponent } = Exact::parse(text)?;
        if exponent.unsigned_abs().max(digits.len() as u64) > MAX_DIGITS {
            return None;
        }
        let units: BigInt = digits.parse().unwrap_or_default();
        Some(Self { units: if negative { -units } else { units }, exponent })
    }

    /// A float counts as the decimal that it is printed as, so that 2.675 is 0.005 from 2.68.
    fn of(value: &Value<'_>) -> Option<Self> {
        Self::parse(&match value {
            Value::Bool(flag) => u8::from(*flag).to_string(),
            Value::Float(float) if float.fract() == 0.0 => format!("{float:.0}"),
            Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
            other => other.to_string(),
        })
    }

    fn in_units_of(&self, exponent: i64) -> BigInt {
        &self.units * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    fn minus(&self, other: &Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        Self { units: self.in_units_of(exponent) - other.in_units_of(exponent), exponent }
    }

    fn times(&self, other: &Self) -> Self {
        Self { units: &self.units * &other.units, exponent: self.exponent + other.exponent }
    }

    fn is_no_larger_than(&self, other: &Self) -> bool {
        let exponent = self.exponent.min(other.exponent);
        self.in_units_of(exponent).magnitude() <= other.in_units_of(exponent).magnitude()
    }
}

/// About how far a number may be from a gold of this size.
fn reach(accept: Accept, size: f64) -> f64 {
    let half_unit = accept.decimals.map_or(0.0, |places| 0.5 / 10_f64.powi(places.into()));
    half_unit.max(accept.relative * size)
}

/// False only if no two numbers on either side of both are near, whichever is the gold.
pub fn may_be_near(accept: Accept, a: f64, b: f64) -> bool {
    let size = a.abs().max(b.abs());
    (a - b).abs() <= reach(accept, size) * (1.0 + SLACK) + size * SLACK
}

/// Each number comes with its nearest float, which settles all but the closest calls.
pub fn is_near(accept: Accept, gold: (f64, &Value<'_>), pred: (f64, &Value<'_>)) -> bool {
    let (gap, reach) = ((gold.0 - pred.0).abs(), reach(accept, gold.0.abs()));
    let doubt = (gold.0.abs() + pred.0.abs() + reach) * SLACK + f64::MIN_POSITIVE;
    if (gap - reach).abs() > doubt {
        return gap < reach;
    }
    let Some((gold, pred)) = Scaled::of(gold.1).zip(Scaled::of(pred.1)) else { return false };
    let gap = gold.minus(&pred);
    let half_unit = |places| Scaled { units: 5.into(), exponent: -1 - i64::from(places) };
    let share = Scaled::of(&Value::Float(accept.relative)).map(|share| share.times(&gold));
    let mut bounds = accept.decimals.map(half_unit).into_iter().chain(share);
    gap.units.sign() == Sign::NoSign || bounds.any(|bound| gap.is_no_larger_than(&bound))
}
