//! Looks for the columns and the small changes under which two results are the same set of rows.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::Tag;
use super::cell::{Cell, relation};
use crate::digest::Digest;
use crate::value::Row;

/// Pairings of columns that are tried, however many columns look alike.
const MAX_PAIRINGS: usize = 50;
const MAX_JOINED_COLUMNS: usize = 4;

/// A result, column by column.
#[derive(Clone)]
pub struct Grid {
    pub columns: Vec<Vec<Cell>>,
    pub height: usize,
}

/// One way in which the results differ, with the gold's and the prediction's row that show it.
pub type Evidence = (Tag, Option<(usize, usize)>);

/// Each of the gold's columns that has a counterpart, and that column of the prediction.
pub type Pairing = Vec<(usize, usize)>;

impl Grid {
    pub fn new(rows: &[Row]) -> Self {
        let width = rows.first().map_or(0, Vec::len);
        let column = |at: usize| rows.iter().map(|row| Cell::new(&row[at])).collect();
        Self { columns: (0..width).map(column).collect(), height: rows.len() }
    }

    pub fn row_key(&self, row: usize) -> Digest {
        self.columns.iter().fold(Digest::default(), |key, column| key.then(column[row].key))
    }

    /// The rows that are distinct in these columns, sorted by them.
    fn sorted(&self, columns: &[usize]) -> Vec<usize> {
        let order = |a: &usize, b: &usize| {
            let mut orders =
                columns.iter().map(|&at| self.columns[at][*a].order(&self.columns[at][*b]));
            orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        };
        let mut rows: Vec<_> = (0..self.height).collect();
        rows.sort_by(order);
        rows.dedup_by(|a, b| order(a, b).is_eq());
        rows
    }

    /// This result with a run of columns made into one.
    fn with_joined(&self, run: Range<usize>, column: Vec<Cell>) -> Self {
        let mut joined = self.clone();
        joined.columns.splice(run, [column]);
        joined
    }

    fn joined(&self, run: Range<usize>, backwards: bool) -> Vec<Cell> {
        let mut columns: Vec<_> = self.columns[run].iter().collect();
        if backwards {
            columns.reverse();
        }
        (0..self.height)
            .map(|row| Cell::joined(columns.iter().map(|column| &column[row])))
            .collect()
    }
}

/// Compares rows that were sorted alike, on pairs of (gold, predicted) columns.
fn relate(
    gold: (&Grid, &[usize]),
    pred: (&Grid, &[usize]),
    pairs: &[(usize, usize)],
) -> Option<Vec<Evidence>> {
    let ((gold, gold_rows), (pred, pred_rows)) = (gold, pred);
    if gold_rows.len() != pred_rows.len() {
        return None;
    }
    let mut found: Vec<Evidence> = Vec::new();
    for (&g, &p) in gold_rows.iter().zip(pred_rows) {
        for &(gold_column, pred_column) in pairs {
            let tag = relation(&gold.columns[gold_column][g], &pred.columns[pred_column][p])?;
            let new = tag.filter(|tag| found.iter().all(|(known, _)| known != tag));
            found.extend(new.map(|tag| (tag, Some((g, p)))));
        }
    }
    Some(found)
}

fn relate_rows(gold: &Grid, pred: &Grid, mut pairs: Pairing) -> Option<Vec<Evidence>> {
    // Rounding can reorder rows, so they are sorted by their other columns first.
    pairs.sort_by_key(|&(g, p)| {
        gold.columns[g].iter().chain(&pred.columns[p]).any(Cell::has_fraction)
    });
    let (gold_columns, pred_columns): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let (gold_rows, pred_rows) = (gold.sorted(&gold_columns), pred.sorted(&pred_columns));
    let mut found = relate((gold, &gold_rows), (pred, &pred_rows), &pairs)?;
    let example = gold_rows.first().copied().zip(pred_rows.first().copied());
    pairs.sort_unstable();
    let shape = [
        (pred.columns.len() > gold.columns.len(), Tag::ExtraColumns),
        (pred.columns.len() < gold.columns.len(), Tag::MissingColumns),
        (!pairs.is_sorted_by_key(|pair| pair.1), Tag::ReorderedColumns),
    ];
    found.splice(..0, shape.into_iter().filter(|(holds, _)| *holds).map(|(_, tag)| (tag, example)));
    Some(found)
}

/// Gives each column of the narrower result one of the other's, so that all rows agree.
pub fn pair_columns(gold: &Grid, pred: &Grid) -> Option<(Pairing, Vec<Evidence>)> {
    let each_sorted =
        |grid: &Grid| (0..grid.columns.len()).map(|at| grid.sorted(&[at])).collect::<Vec<_>>();
    let (gold_rows, pred_rows) = (each_sorted(gold), each_sorted(pred));
    let is_gold_narrower = gold_rows.len() <= pred_rows.len();
    let pair = |narrow, wide| if is_gold_narrower { (narrow, wide) } else { (wide, narrow) };
    let (narrow, wide) = pair(gold_rows.len(), pred_rows.len());
    let choices: Vec<Vec<usize>> = (0..narrow)
        .map(|own| {
            let fit = |other: usize| {
                let (g, p) = pair(own, other);
                let found = relate((gold, &gold_rows[g]), (pred, &pred_rows[p]), &[(g, p)]);
                // Rounding can make distinct numbers one, which only whole rows will show.
                let may_round = || {
                    [&gold.columns[g], &pred.columns[p]]
                        .iter()
                        .all(|column| column.iter().any(Cell::has_fraction))
                };
                let cost =
                    found.map(|found| found.len()).or_else(|| may_round().then_some(usize::MAX))?;
                Some((cost, other != own, other))
            };
            let best_first: BTreeSet<_> = (0..wide).filter_map(fit).collect();
            best_first.into_iter().map(|(.., other)| other).collect()
        })
        .collect();
    if choices.iter().any(Vec::is_empty) {
        return None;
    }
    let mut pending: Vec<Vec<usize>> = vec![vec![]];
    let (mut pairings, mut steps) = (0, 0);
    while let Some(chosen) =
        pending.pop().filter(|_| pairings < MAX_PAIRINGS && steps < MAX_PAIRINGS * wide)
    {
        steps += 1;
        if let Some(next) = choices.get(chosen.len()) {
            let free = next.iter().rev().filter(|other| !chosen.contains(other));
            pending.extend(free.map(|other| [chosen.as_slice(), &[*other]].concat()));
            continue;
        }
        pairings += 1;
        let pairs: Pairing =
            chosen.into_iter().enumerate().map(|(own, other)| pair(own, other)).collect();
        if let Some(found) = relate_rows(gold, pred, pairs.clone()) {
            return Some((pairs, found));
        }
    }
    None
}

/// Finds a text column of `whole` that joins neighbouring columns of `parts`, and returns both
/// results with those made alike.
fn rejoin(parts: &Grid, whole: &Grid) -> Option<(Grid, Grid)> {
    let values = |column: &[Cell]| column.iter().map(|cell| cell.key).collect::<BTreeSet<_>>();
    let texts = (0..whole.columns.len()).filter(|&at| whole.columns[at].iter().any(Cell::is_text));
    let targets: Vec<_> = texts.map(|at| (at, values(&whole.joined(at..at + 1, false)))).collect();
    let has_values = |at: usize| !parts.columns[at].iter().all(Cell::is_null);
    let lengths = (2..=MAX_JOINED_COLUMNS.min(parts.columns.len())).filter(|_| !targets.is_empty());
    let runs = lengths
        .flat_map(|length| (0..=parts.columns.len() - length).map(move |at| at..at + length));
    for run in runs.filter(|run| run.clone().all(has_values)) {
        for backwards in [false, true] {
            let column = parts.joined(run.clone(), backwards);
            let own = values(&column);
            if let Some(&(at, _)) = targets.iter().find(|(_, theirs)| *theirs == own) {
                let target = whole.joined(at..at + 1, false);
                return Some((
                    parts.with_joined(run, column),
                    whole.with_joined(at..at + 1, target),
                ));
            }
        }
    }
    None
}

/// What, once undone, makes the results the same set of rows; `None` if nothing does.
pub fn align(gold: &Grid, pred: &Grid) -> Option<Vec<Evidence>> {
    let (mut gold, mut pred) = (Cow::Borrowed(gold), Cow::Borrowed(pred));
    let mut joins = Vec::new();
    loop {
        if let Some((_, mut found)) = pair_columns(&gold, &pred) {
            let shown = gold.sorted(&[0])[0];
            let same = |row: &usize| {
                pred.columns.iter().any(|c| c[*row].key == gold.columns[0][shown].key)
            };
            let example = (0..pred.height).find(same).map(|row| (shown, row));
            joins.dedup();
            found.splice(..0, joins.into_iter().map(|tag| (tag, example)));
            return Some(found);
        }
        // Each turn makes a result narrower, so this ends.
        let concatenated = rejoin(&gold, &pred).map(|(g, p)| (Tag::ConcatenatedColumns, g, p));
        let (tag, g, p) = concatenated
            .or_else(|| rejoin(&pred, &gold).map(|(p, g)| (Tag::SplitColumns, g, p)))?;
        joins.push(tag);
        (gold, pred) = (Cow::Owned(g), Cow::Owned(p));
    }
}
