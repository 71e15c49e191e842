//! Looks for a column that joins several of the other result's, as a full name joins two names.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use hashbrown::HashSet;

use super::cell::Cell;
use super::grid::{Column, Grid};
use crate::digest::Digest;
use crate::value::Value;

const MAX_JOINED_COLUMNS: usize = 4;

/// Neighbouring columns as one, with only their letters and digits.
struct Joined<'g, 'v> {
    grid: &'g Grid<'v>,
    run: Range<usize>,
    is_backwards: bool,
    keys: OnceCell<HashSet<Digest>>,
}

impl<'g, 'v> Joined<'g, 'v> {
    fn new(grid: &'g Grid<'v>, run: Range<usize>, is_backwards: bool) -> Self {
        Self { grid, run, is_backwards, keys: OnceCell::new() }
    }

    /// What `read` makes of each row's text.
    fn texts<T>(&self, read: impl Fn(&str) -> T) -> impl Iterator<Item = T> {
        let mut columns: Vec<_> = self.grid.columns[self.run.clone()].iter().collect();
        if self.is_backwards {
            columns.reverse();
        }
        let mut text = String::new();
        (0..self.grid.height).map(move |row| {
            text.clear();
            columns.iter().for_each(|column| column.cells[row].push_bare(&mut text));
            read(&text)
        })
    }

    fn each_key(&self) -> impl Iterator<Item = Digest> {
        self.texts(|text| Digest::of(text.as_bytes()))
    }

    fn keys(&self) -> &HashSet<Digest> {
        self.keys.get_or_init(|| self.each_key().collect())
    }

    /// Nearly every join that is tried fails on its first row.
    fn has_the_values_of(&self, other: &Self) -> bool {
        self.each_key().all(|key| other.keys().contains(&key))
            && self.keys().len() == other.keys().len()
    }

    fn in_grid(&self) -> Grid<'v> {
        let values = self.texts(|text| Cow::Owned(Value::text(text).into_owned()));
        self.grid.with_joined(self.run.clone(), Column::new(values))
    }
}

/// Finds a text column of `whole` that joins neighbouring columns of `parts`, and returns both
/// results with those made alike.
pub fn rejoin<'v>(parts: &Grid<'v>, whole: &Grid<'v>) -> Option<(Grid<'v>, Grid<'v>)> {
    let is_text = |at: &usize| whole.columns[*at].cells.iter().any(Cell::is_text);
    let texts = (0..whole.columns.len()).filter(is_text);
    let targets: Vec<_> = texts.map(|at| Joined::new(whole, at..at + 1, false)).collect();
    let has_values = |at: usize| !parts.columns[at].cells.iter().all(Cell::is_null);
    let width = parts.columns.len();
    (2..=MAX_JOINED_COLUMNS.min(width))
        .flat_map(|length| (0..=width - length).map(move |at| at..at + length))
        .filter(|run| run.clone().all(has_values))
        .flat_map(|run| [Joined::new(parts, run.clone(), false), Joined::new(parts, run, true)])
        .find_map(|joined| {
            let target = targets.iter().find(|target| joined.has_the_values_of(target))?;
            Some((joined.in_grid(), target.in_grid()))
        })
}
