//! Finds which predicted column stands for each of the gold's.
//!
//! Trying every permutation takes factorial time. This chooses one column at a time, and goes on
//! only while the columns chosen so far already make the rows agree.

use xxhash_rust::xxh3::xxh3_64;

/// Cells that may be hashed before the search gives up. No real result comes near it.
const MAX_WORK: usize = 200_000_000;

/// Each column's cells, as keys that are equal for cells that may be.
pub type Columns = Vec<Vec<u64>>;

/// What it means for two lists of rows to agree.
#[derive(Clone, Copy, PartialEq)]
pub enum Agreement {
    List,
    Bag,
    Set,
}

fn mix(a: u64, b: u64) -> u64 {
    xxh3_64([a.to_le_bytes(), b.to_le_bytes()].as_flattened())
}

/// The hash of each row, with one more cell.
pub fn extended(rows: &[u64], column: &[u64]) -> Vec<u64> {
    rows.iter().zip(column).map(|(row, cell)| mix(*row, *cell)).collect()
}

impl Agreement {
    fn fingerprint(self, rows: &[u64]) -> u64 {
        let sum = |rows: &[u64]| rows.iter().fold(0_u64, |sum, row| sum.wrapping_add(*row));
        match self {
            Self::List => rows.iter().fold(0, |so_far, row| mix(so_far, *row)),
            Self::Bag => sum(rows),
            Self::Set => {
                let mut distinct = rows.to_vec();
                distinct.sort_unstable();
                distinct.dedup();
                sum(&distinct)
            }
        }
    }

    /// A mark for each row that no reordering of the columns changes. It tells columns apart
    /// that hold the same values, by the rows in which they hold them.
    fn row_marks(self, columns: &Columns) -> Vec<u64> {
        const ROUNDS: usize = 3;
        let mut marks = vec![0; columns[0].len()];
        for _ in 0..ROUNDS {
            let mut next = marks.clone();
            for column in columns {
                let own = self.fingerprint(&extended(&marks, column));
                for (mark, cell) in next.iter_mut().zip(column) {
                    *mark = mark.wrapping_add(mix(own, *cell));
                }
            }
            marks = next;
        }
        marks
    }
}

/// Whether `accept` takes some choice of a different predicted column for each gold column, among
/// those under which the keys agree; `None` if that could not be settled. Both have rows.
///
/// `identity` is equal for predicted columns that are interchangeable.
pub fn find(
    (gold, pred): (&Columns, &Columns),
    identity: &[u64],
    agreement: Agreement,
    mut accept: impl FnMut(&[usize]) -> Option<bool>,
) -> Option<bool> {
    if gold.is_empty() || gold.len() > pred.len() {
        return Some(false);
    }
    let start = |columns: &Columns| {
        if gold.len() == pred.len() {
            agreement.row_marks(columns)
        } else {
            vec![0; columns[0].len()]
        }
    };
    let (gold_start, pred_start) = (start(gold), start(pred));
    let alone = |start: &[u64], column: &Vec<u64>| agreement.fingerprint(&extended(start, column));
    let offered: Vec<_> = pred.iter().map(|column| alone(&pred_start, column)).collect();
    let mut choices: Vec<(usize, Vec<usize>)> = (gold.iter().enumerate())
        .map(|(own, column)| {
            let wanted = alone(&gold_start, column);
            let mut fitting: Vec<_> = (0..pred.len()).filter(|at| offered[*at] == wanted).collect();
            fitting.sort_by_key(|at| *at != own);
            (own, fitting)
        })
        .collect();
    // The most constrained column goes first, so a hopeless one ends the search at once.
    choices.sort_by_key(|(_, fitting)| fitting.len());
    let is_short = |fitting: &Vec<usize>| {
        let rivals = choices
            .iter()
            .filter(|(_, other)| other.first().is_some_and(|at| fitting.contains(at)));
        fitting.len() < rivals.count().max(1)
    };
    if choices.iter().any(|(_, fitting)| is_short(fitting)) {
        return Some(false);
    }
    let mut rows = gold_start;
    let mut wanted = Vec::new();
    for (own, _) in &choices {
        rows = extended(&rows, &gold[*own]);
        wanted.push(agreement.fingerprint(&rows));
    }
    let chosen = vec![usize::MAX; gold.len()];
    let mut search =
        Search { pred, identity, agreement, choices: &choices, wanted, chosen, work: 0 };
    search.from(0, &pred_start, &mut accept)
}

struct Search<'s> {
    pred: &'s Columns,
    identity: &'s [u64],
    agreement: Agreement,
    choices: &'s [(usize, Vec<usize>)],
    /// The fingerprint of the gold's rows in its first columns, in the order of `choices`.
    wanted: Vec<u64>,
    chosen: Vec<usize>,
    work: usize,
}

impl Search<'_> {
    fn from(
        &mut self,
        depth: usize,
        rows: &[u64],
        accept: &mut impl FnMut(&[usize]) -> Option<bool>,
    ) -> Option<bool> {
        let Some((own, fitting)) = self.choices.get(depth) else {
            self.work += 100 * (rows.len() + 10) * self.chosen.len();
            return accept(&self.chosen);
        };
        let mut tried = Vec::new();
        for &at in fitting {
            if self.chosen.contains(&at) || tried.contains(&self.identity[at]) {
                continue;
            }
            tried.push(self.identity[at]);
            self.work += rows.len() + 50;
            if self.work > MAX_WORK {
                return None;
            }
            let rows = extended(rows, &self.pred[at]);
            if self.agreement.fingerprint(&rows) == self.wanted[depth] {
                self.chosen[*own] = at;
                if self.from(depth + 1, &rows, accept)? {
                    return Some(true);
                }
                self.chosen[*own] = usize::MAX;
            }
        }
        Some(false)
    }
}

pub fn identities(columns: &Columns) -> Vec<u64> {
    columns.iter().map(|column| Agreement::List.fingerprint(column)).collect()
}

/// Each column of `rows`, through `key`.
pub fn columns_of<T>(rows: &[Vec<T>], key: impl Fn(&T) -> u64) -> Columns {
    let width = rows.first().map_or(0, Vec::len);
    (0..width).map(|at| rows.iter().map(|row| key(&row[at])).collect()).collect()
}
