//! Which cells count as the same, under some words.

use std::cell::Cell as Counter;

use hashbrown::HashMap;

use super::form::Form;
use super::number::{is_near, may_be_near};
use super::words::{Accept, Word};
use crate::digest::Digest;
use crate::rule::tolerance::{Cell, Closeness, Table, Tolerance};
use crate::value::{Row, Value};

/// Comparisons of unequal cells, before a pair is left open.
const MAX_COMPARISONS: u64 = 20_000_000;

/// All that may differ between two results.
#[derive(Debug, Clone, Copy)]
pub struct Leeway {
    pub accept: Accept,
    /// The run's rule forgives the noise of floats.
    pub forgives_noise: bool,
    /// Its tolerance is one that we would suggest. It then covers no two whole numbers, which are
    /// ids and counts, and no number that is half of the other.
    pub is_offer: bool,
}

/// The values of some results, each under its key.
pub struct Cells<'r> {
    leeway: Leeway,
    values: HashMap<Digest, (&'r Value<'static>, Form)>,
    comparisons: Counter<u64>,
}

impl<'r> Cells<'r> {
    /// With a table for each result. Cells that are close share a cluster, in any of them.
    pub fn of(results: &[&'r [Row]], leeway: Leeway) -> (Self, Vec<Table>) {
        let form = if leeway.accept.has(Word::SameValue) { Form::same_value } else { Form::plain };
        let mut values = HashMap::new();
        let mut cell = |value: &'r Value<'static>| {
            let exact = value.key();
            match values.entry(exact).or_insert_with(|| (value, form(value))).1 {
                Form::Number(number) => Cell { exact, cluster: 0, number: Some(number) },
                Form::Other(digest) => Cell { exact, cluster: digest.0 as u64, number: None },
            }
        };
        let mut tables: Vec<Table> = (results.iter())
            .map(|rows| rows.iter().map(|row| row.iter().map(&mut cell).collect()).collect())
            .collect();
        let cells = tables.iter_mut().flatten().flatten();
        let mut numbers: Vec<_> = cells.filter_map(|cell| Some((cell.number?, cell))).collect();
        numbers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let chains = numbers.chunk_by_mut(|(a, _), (b, _)| {
            may_be_near(leeway.accept, *a, *b)
                || (leeway.forgives_noise && Tolerance::FloatNoise.is_near(*a, *b))
        });
        for (chain, cluster) in chains.zip(0..) {
            chain.iter_mut().for_each(|(_, cell)| cell.cluster = cluster);
        }
        (Self { leeway, values, comparisons: Counter::new(0) }, tables)
    }

    pub fn is_spent(&self) -> bool {
        self.comparisons.get() > MAX_COMPARISONS
    }
}

impl Closeness for &Cells<'_> {
    fn is_close(self, gold: &Cell, pred: &Cell) -> bool {
        if gold.exact == pred.exact || gold.cluster != pred.cluster {
            return gold.exact == pred.exact;
        }
        self.comparisons.set(self.comparisons.get() + 1);
        let Leeway { accept, forgives_noise, is_offer } = self.leeway;
        match (self.values[&gold.exact], self.values[&pred.exact]) {
            // Two texts, such as the versions 1.10 and 1.1, are not compared as numbers.
            ((Value::Text(_), Form::Number(_)), (Value::Text(_), _)) => false,
            ((ours, Form::Number(a)), (theirs, Form::Number(b))) => {
                let are_whole = a.fract() == 0.0 && b.fract() == 0.0;
                let is_far = are_whole || 2.0 * (a - b).abs() >= a.abs().max(b.abs());
                let bounds = if is_offer && is_far { Accept::NOTHING } else { accept };
                let compares = accept.has_tolerance() || accept.has(Word::SameValue);
                (forgives_noise && Tolerance::FloatNoise.is_close(gold, pred))
                    || (compares && is_near(bounds, (a, ours), (b, theirs)))
            }
            ((_, ours), (_, theirs)) => ours == theirs,
        }
    }
}
