//! A result, column by column, in a form that is quick to sort by any of its columns.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use hashbrown::HashMap;

use super::cell::Cell;
use crate::digest::Digest;
use crate::value::{Row, Value};

#[derive(Clone)]
pub struct Grid<'v> {
    pub columns: Vec<Rc<Column<'v>>>,
    pub height: usize,
}

/// Its cells are ranked in an order under which related ones come in the same place: text without
/// its case and spacing, then NULL, and then numbers, of whatever type.
pub struct Column<'v> {
    pub cells: Vec<Cell<'v>>,
    /// For each row. The ranks have no gaps.
    ranks: Vec<u32>,
    /// The first row of each rank.
    pub distinct: Vec<usize>,
    pub has_fraction: bool,
}

impl<'v> Column<'v> {
    pub fn new(values: impl Iterator<Item = Cow<'v, Value<'static>>>) -> Self {
        let mut scratch = Vec::new();
        let cells: Vec<_> = values.map(|value| Cell::new(value, &mut scratch)).collect();
        let (mut numbers, mut others, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        let mut first_rows = HashMap::new();
        for (row, cell) in cells.iter().enumerate() {
            if let Some(number) = cell.number {
                numbers.push((in_order(number), row));
                continue;
            }
            // Equal values of other types can be written in different ways.
            let first = match cell.is_text() || cell.is_null() {
                true => *first_rows.entry(cell.key).or_insert(row),
                false => row,
            };
            match first == row {
                true => others.push(((cell.is_null(), cell.folded()), row)),
                false => copies.push((row, first)),
            }
        }
        let has_fraction = cells.iter().filter_map(|cell| cell.number).any(|n| n.fract() != 0.0);
        let ranks = vec![0; cells.len()];
        let mut column = Self { cells, ranks, distinct: Vec::new(), has_fraction };
        column.rank(others);
        column.rank(numbers);
        copies.into_iter().for_each(|(row, first)| column.ranks[row] = column.ranks[first]);
        column
    }

    /// Gives these rows the next ranks, in the order of their keys.
    fn rank<Key: Ord>(&mut self, mut rows: Vec<(Key, usize)>) {
        rows.sort_unstable();
        for alike in rows.chunk_by(|a, b| a.0 == b.0) {
            alike.iter().for_each(|(_, row)| self.ranks[*row] = self.distinct.len() as u32);
            self.distinct.push(alike[0].1);
        }
    }

    /// A counting sort, which keeps the order of rows with one rank.
    fn sort(&self, rows: &[usize]) -> Vec<usize> {
        let mut next = vec![0; self.distinct.len() + 1];
        self.ranks.iter().for_each(|rank| next[*rank as usize + 1] += 1);
        (1..next.len()).for_each(|rank| next[rank] += next[rank - 1]);
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            let place = &mut next[self.ranks[row] as usize];
            sorted[*place] = row;
            *place += 1;
        }
        sorted
    }
}

/// A whole number that sorts as `f64::total_cmp` does.
fn in_order(number: f64) -> u64 {
    let bits = number.to_bits();
    if number.is_sign_negative() { !bits } else { bits | 1 << 63 }
}

impl<'v> Grid<'v> {
    pub fn new(rows: &'v [Row]) -> Self {
        let column = |at: usize| Column::new(rows.iter().map(|row| Cow::Borrowed(&row[at])));
        let columns = (0..rows.first().map_or(0, Vec::len)).map(|at| Rc::new(column(at)));
        Self { columns: columns.collect(), height: rows.len() }
    }

    pub fn cell(&self, column: usize, row: usize) -> &Cell<'v> {
        &self.columns[column].cells[row]
    }

    pub fn row_keys(&self) -> Vec<Digest> {
        let mut keys = vec![Digest::default(); self.height];
        for column in &self.columns {
            keys.iter_mut().zip(&column.cells).for_each(|(key, cell)| *key = key.then(cell.key));
        }
        keys
    }

    /// The rows that are distinct in these columns, sorted by them.
    pub fn sorted(&self, columns: &[usize]) -> Vec<usize> {
        let columns = columns.iter().map(|&at| &self.columns[at]);
        let all = (0..self.height).collect::<Vec<_>>();
        let mut rows = columns.clone().rfold(all, |rows, column| column.sort(&rows));
        rows.dedup_by(|a, b| columns.clone().all(|column| column.ranks[*a] == column.ranks[*b]));
        rows
    }

    /// This result with a run of columns made into one.
    pub fn with_joined(&self, run: Range<usize>, column: Column<'v>) -> Self {
        let mut joined = self.clone();
        joined.columns.splice(run, [Rc::new(column)]);
        joined
    }
}
