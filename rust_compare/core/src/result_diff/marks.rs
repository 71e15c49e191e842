//! Two results side by side, with the rows, columns and cells that tell them apart.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use serde::Serialize;

use super::align::{Pairing, pair_columns};
use super::grid::Grid;
use crate::digest::Digest;
use crate::error::Result;
use crate::snapshot::Rows;
use crate::value::{Row, Value};

const CELL_CHARACTERS: usize = 200;
/// The first rows are shown even if there are enough marked ones to fill the excerpt.
const LEADING_ROWS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// The other result has no such row or column.
    Absent,
    /// The other result has this row fewer times.
    Repeated,
    /// The other result has this row or column in another place.
    Moved,
    /// This column has values that its counterpart lacks.
    Changed,
}

/// Part of a result. Nothing is marked on the strength of rows that were not kept.
#[derive(Debug, Serialize)]
pub struct Excerpt {
    pub row_count: u64,
    pub kept: usize,
    /// How many of the kept rows are marked; `None` if there is no whole result to compare with.
    pub marked: Option<usize>,
    pub columns: Vec<Option<Mark>>,
    pub rows: Vec<ShownRow>,
}

#[derive(Debug, Serialize)]
pub struct ShownRow {
    /// From 1.
    pub number: usize,
    pub cells: Vec<String>,
    pub mark: Option<Mark>,
    /// The columns whose value is nowhere in the other result's column.
    pub changed: Vec<usize>,
}

struct Side {
    row_count: u64,
    set_digest: Digest,
    values: Vec<Row>,
    /// Each value's key, column by column.
    keys: Vec<Vec<Digest>>,
}

impl Side {
    fn new(rows: &Rows<'_>) -> Result<Self> {
        let values = rows.values()?;
        let mut scratch = Vec::new();
        let column = |at: usize| values.iter().map(|row| row[at].key_in(&mut scratch)).collect();
        let keys = (0..values.first().map_or(0, Vec::len)).map(column).collect();
        let (row_count, set_digest) = (rows.summary.row_count, rows.summary.digests.set);
        Ok(Self { row_count, set_digest, values, keys })
    }

    fn is_whole(&self) -> bool {
        self.values.len() as u64 == self.row_count
    }

    fn width(&self) -> usize {
        self.keys.len()
    }

    fn distinct(&self, column: usize) -> HashSet<Digest> {
        self.keys[column].iter().copied().collect()
    }

    fn row_keys(&self, columns: impl Iterator<Item = usize> + Clone) -> Vec<Digest> {
        let key = |row: usize| {
            let cells = columns.clone().map(|column| self.keys[column][row]);
            cells.fold(Digest::default(), Digest::then)
        };
        (0..self.values.len()).map(key).collect()
    }
}

/// Up to `limit` rows of the gold and of the prediction, those that differ before others.
pub fn excerpts(
    results: [Option<&Rows<'_>>; 2],
    order_counts: bool,
    limit: usize,
) -> Result<[Option<Excerpt>; 2]> {
    let [gold, pred] = results.map(|rows| rows.map(Side::new).transpose());
    let (gold, pred) = (gold?, pred?);
    let pairs = gold.as_ref().zip(pred.as_ref()).map(counterparts).unwrap_or_default();
    let reversed: Pairing = pairs.iter().map(|&(gold, pred)| (pred, gold)).collect();
    Ok([(&gold, &pred, pairs), (&pred, &gold, reversed)].map(|(own, other, pairs)| {
        let other = other.as_ref().filter(|other| other.is_whole());
        own.as_ref().map(|own| excerpt(own, other, &pairs, order_counts, limit))
    }))
}

/// Pairs the columns as the diagnosis does; failing that by position, or by shared values.
fn counterparts((gold, pred): (&Side, &Side)) -> Pairing {
    let can_align = gold.set_digest != pred.set_digest
        && [gold, pred].iter().all(|side| side.is_whole() && side.width() > 0);
    if can_align
        && let Some((pairs, _)) = pair_columns(&Grid::new(&gold.values), &Grid::new(&pred.values))
    {
        return pairs;
    }
    if gold.width() == pred.width() {
        return (0..gold.width()).map(|at| (at, at)).collect();
    }
    let theirs: Vec<_> = (0..pred.width()).map(|at| pred.distinct(at)).collect();
    let mut offers = Vec::new();
    for at in 0..gold.width() {
        let ours = gold.distinct(at);
        let shared = theirs.iter().map(|values| ours.intersection(values).count());
        let sharing = shared.enumerate().filter(|(_, shared)| *shared > 0);
        offers.extend(sharing.map(|(other, shared)| (Reverse(shared), at, other)));
    }
    offers.sort_unstable();
    let mut pairs = Pairing::new();
    for (_, at, other) in offers {
        if pairs.iter().all(|pair| pair.0 != at && pair.1 != other) {
            pairs.push((at, other));
        }
    }
    pairs
}

fn excerpt(
    own: &Side,
    other: Option<&Side>,
    pairs: &Pairing,
    order_counts: bool,
    limit: usize,
) -> Excerpt {
    let unmarked = || vec![None; own.values.len()];
    let marks = other.map_or_else(unmarked, |other| row_marks(own, other, pairs, order_counts));
    let other_values: HashMap<usize, HashSet<Digest>> = (other.iter())
        .flat_map(|other| pairs.iter().map(|&(ours, theirs)| (ours, other.distinct(theirs))))
        .collect();
    let is_changed = |column: usize, row: usize| {
        let key = &own.keys[column][row];
        other_values.get(&column).is_some_and(|values| !values.contains(key))
    };
    let column_mark = |column: usize| {
        other.filter(|other| other.row_count > 0)?;
        let Some(pair) = pairs.iter().find(|pair| pair.0 == column) else {
            return Some(Mark::Absent);
        };
        if (0..own.values.len()).any(|row| is_changed(column, row)) {
            return Some(Mark::Changed);
        }
        let crosses = |other: &(usize, usize)| (other.0 < pair.0) != (other.1 < pair.1);
        pairs.iter().any(crosses).then_some(Mark::Moved)
    };
    let mut chosen: Vec<_> = (0..own.values.len()).collect();
    chosen.sort_by_key(|&row| row >= LEADING_ROWS && marks[row].is_none());
    chosen.truncate(limit);
    chosen.sort_unstable();
    let shown = |row: usize| ShownRow {
        number: row + 1,
        cells: own.values[row].iter().map(shortened).collect(),
        mark: marks[row],
        changed: (0..own.width()).filter(|&column| is_changed(column, row)).collect(),
    };
    Excerpt {
        row_count: own.row_count,
        kept: own.values.len(),
        marked: other.map(|_| marks.iter().flatten().count()),
        columns: (0..own.width()).map(column_mark).collect(),
        rows: chosen.into_iter().map(shown).collect(),
    }
}

/// Rows are compared on the columns that both results have.
fn row_marks(own: &Side, other: &Side, pairs: &Pairing, order_counts: bool) -> Vec<Option<Mark>> {
    if pairs.is_empty() {
        return vec![Some(Mark::Absent); own.values.len()];
    }
    let ours = own.row_keys(pairs.iter().map(|pair| pair.0));
    let theirs = other.row_keys(pairs.iter().map(|pair| pair.1));
    let mut unclaimed: HashMap<Digest, isize> = HashMap::new();
    theirs.iter().for_each(|key| *unclaimed.entry(*key).or_default() += 1);
    let mut claim = |key: &Digest| {
        let Some(left) = unclaimed.get_mut(key) else { return Some(Mark::Absent) };
        *left -= 1;
        (*left < 0).then_some(Mark::Repeated)
    };
    let marks: Vec<_> = ours.iter().map(&mut claim).collect();
    if order_counts && own.row_count == other.row_count && marks.iter().all(Option::is_none) {
        return ours.iter().zip(&theirs).map(|(a, b)| (a != b).then_some(Mark::Moved)).collect();
    }
    marks
}

fn shortened(value: &Value<'_>) -> String {
    let text = value.to_string();
    match text.char_indices().nth(CELL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
