//! Rules out a plain mismatch in one pass over its rows, which builds none of them.

use super::form::Form;
use super::number::may_be_near;
use super::words::Accept;
use crate::error::Result;
use crate::rule::TOLERANCE;
use crate::snapshot::Rows;
use crate::value::json::parse_rows;
use crate::value::{RowSink, Value};

/// The extremes of each column, which neither the order of rows nor duplicates change.
#[derive(Default)]
pub struct Profile {
    columns: Vec<Extremes>,
    at: usize,
}

#[derive(Default)]
struct Extremes {
    numbers: Option<[f64; 2]>,
    /// Of the hashes of all other values.
    others: Option<[u64; 2]>,
}

fn widen<T: PartialOrd + Copy>(range: &mut Option<[T; 2]>, value: T) {
    let [least, most] = range.get_or_insert([value; 2]);
    if value < *least {
        *least = value;
    } else if value > *most {
        *most = value;
    }
}

impl RowSink for Profile {
    fn cell(&mut self, value: &Value<'_>) {
        if self.at == self.columns.len() {
            self.columns.push(Extremes::default());
        }
        let column = &mut self.columns[self.at];
        match Form::same_value(value) {
            Form::Number(number) => widen(&mut column.numbers, number),
            Form::Other(digest) => widen(&mut column.others, digest.0 as u64),
        }
        self.at += 1;
    }

    fn end_row(&mut self) {
        self.at = 0;
    }
}

impl Profile {
    /// `None` unless all the rows were kept.
    pub fn of(rows: &Rows<'_>) -> Result<Option<Self>> {
        let Some(kept) = rows.kept.as_ref().filter(|_| rows.is_whole) else { return Ok(None) };
        let mut profile = Self::default();
        parse_rows(&kept.0, &mut profile)?;
        Ok(Some(profile))
    }

    /// False only if one of this gold's columns cannot be any of the prediction's.
    pub fn may_be_in(&self, pred: &Self, accept: Accept) -> bool {
        let accept = accept.plus(Accept::relative(TOLERANCE));
        let is_alike = |a: &Extremes, b: &Extremes| {
            a.others == b.others
                && match (a.numbers, b.numbers) {
                    (Some(a), Some(b)) => (0..2).all(|end| may_be_near(accept, a[end], b[end])),
                    (a, b) => a == b,
                }
        };
        self.columns.iter().all(|own| pred.columns.iter().any(|other| is_alike(own, other)))
    }
}
