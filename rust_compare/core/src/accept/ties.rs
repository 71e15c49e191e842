//! Whether a result is one that the gold could have given, had its ties been broken another way.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::results::{Matcher, Order, distinct, exactly};
use crate::rule::columns::{Columns, columns_of, extended, identities};
use crate::rule::tolerance::{Cell, Table, are_close, has_perfect_matching, projected};

/// Pairs of rows, or cells, that are looked at before the answer is left open.
const MAX_WORK: usize = 4_000_000;

/// All the rows that tie with those at some positions of the gold's result, which are among them.
pub struct Pool<'t> {
    pub at: Range<usize>,
    pub rows: &'t Table,
}

pub struct Tied<'t> {
    gold: &'t Table,
    pools: Vec<Pool<'t>>,
}

impl<'t> Tied<'t> {
    /// `None` if there are no pools, or they do not fit the gold.
    pub fn new(gold: &'t Table, pools: impl Iterator<Item = Pool<'t>>) -> Option<Self> {
        let pools: Vec<_> = pools.collect();
        let fits = |pool: &Pool<'_>| {
            gold.get(pool.at.clone()).is_some()
                && pool.rows.first().is_some_and(|row| row.len() == gold[0].len())
        };
        let are_apart = pools.is_sorted_by(|a, b| a.at.end <= b.at.start);
        (!pools.is_empty() && are_apart && pools.iter().all(fits)).then_some(Self { gold, pools })
    }

    /// The rows at the positions that no tie reaches.
    fn inside(&self, table: &Table) -> Table {
        let is_inside = |at: &usize| !self.pools.iter().any(|pool| pool.at.contains(at));
        (0..table.len()).filter(is_inside).map(|at| table[at].clone()).collect()
    }

    pub fn admits(&self, pred: &Table, matcher: &Matcher<'_>) -> bool {
        self.admits_as_is(pred, matcher)
            || (matcher.duplicates && self.admits_as_is(&distinct(pred), matcher))
    }

    fn admits_as_is(&self, pred: &Table, matcher: &Matcher<'_>) -> bool {
        if pred.len() != self.gold.len() {
            return false;
        }
        let inside = self.inside(self.gold);
        let quotas = self.pools.iter().map(|pool| (pool.rows, pool.at.len()));
        if *matcher.order == Order::Nothing {
            let quotas: Vec<_> = quotas.chain([(&inside, inside.len())]).collect();
            return is_drawn_from(pred, &quotas, matcher);
        }
        let one_to_one = Matcher { duplicates: false, ..*matcher };
        one_to_one.same_rows(&inside, &self.inside(pred)) == Some(true)
            && (self.pools.iter().zip(quotas))
                .all(|(pool, quota)| is_drawn_from(&pred[pool.at.clone()], &[quota], matcher))
    }

    pub fn admits_some_columns(&self, pred: &Table, matcher: &Matcher<'_>) -> bool {
        let pooled = self.pools.iter().flat_map(|pool| pool.rows);
        let known: Table = self.gold.iter().chain(pooled).cloned().collect();
        let mut starts = vec![0; known.len()];
        let known_starts = (columns_of(&known, |cell| cell.cluster).iter())
            .map(|column| {
                starts = extended(&starts, column);
                starts.iter().copied().collect()
            })
            .collect();
        let mut search = Search {
            known_starts,
            columns: columns_of(pred, |cell| cell.cluster),
            identity: identities(&columns_of(pred, |cell| cell.exact.0 as u64)),
            cost_of_a_try: known.len() * known[0].len(),
            work: 0,
        };
        let admits = |chosen: &[usize]| self.admits(&projected(pred, chosen), matcher);
        search.from(&mut vec![], &vec![0; pred.len()], &admits)
    }
}

/// Chooses one column at a time, while each row so far is the start of a gold or a tied row.
struct Search {
    /// The hashes of those rows' first cell, of their first two, and so on.
    known_starts: Vec<HashSet<u64>>,
    columns: Columns,
    identity: Vec<u64>,
    cost_of_a_try: usize,
    work: usize,
}

impl Search {
    fn from(
        &mut self,
        chosen: &mut Vec<usize>,
        starts: &[u64],
        admits: &impl Fn(&[usize]) -> bool,
    ) -> bool {
        let depth = chosen.len();
        if depth == self.known_starts.len() {
            self.work += self.cost_of_a_try + MAX_WORK / 100;
            return admits(chosen);
        }
        let mut tried = HashSet::new();
        (0..self.columns.len()).any(|at| {
            if self.work > MAX_WORK || chosen.contains(&at) || !tried.insert(self.identity[at]) {
                return false;
            }
            self.work += starts.len();
            let starts = extended(starts, &self.columns[at]);
            chosen.push(at);
            let is_found = starts.iter().all(|start| self.known_starts[depth].contains(start))
                && self.from(chosen, &starts, admits);
            chosen.pop();
            is_found
        })
    }
}

/// Whether the rows are, one to one, so many of each table's.
fn is_drawn_from(pred: &[Vec<Cell>], quotas: &[(&Table, usize)], matcher: &Matcher<'_>) -> bool {
    let clusters = |row: &[Cell]| row.iter().map(|cell| cell.cluster).collect::<Vec<_>>();
    let mut alike = HashMap::<_, Vec<usize>>::new();
    pred.iter().enumerate().for_each(|(at, row)| alike.entry(clusters(row)).or_default().push(at));
    // Each row of a table needs a partner: one of the prediction's, or a place among those left out.
    let (mut partners, mut places, mut work) = (Vec::<Vec<usize>>::new(), pred.len(), 0);
    for &(table, quota) in quotas {
        let (first, mut copies) = (partners.len(), HashMap::<_, usize>::new());
        for row in table {
            let copies = copies.entry(exactly(row)).or_default();
            *copies += 1;
            let Some(alike) = alike.get(&clusters(row)).filter(|_| *copies <= quota) else {
                continue;
            };
            work += alike.len();
            if work > MAX_WORK {
                return false;
            }
            let is_close = |at: &usize| are_close(row, &pred[*at], matcher.cells);
            let close: Vec<_> = alike.iter().copied().filter(is_close).collect();
            partners.extend((!close.is_empty()).then_some(close));
        }
        let Some(left_out) = (partners.len() - first).checked_sub(quota) else { return false };
        work += left_out * (quota + left_out);
        if work > MAX_WORK {
            return false;
        }
        partners[first..].iter_mut().for_each(|own| own.extend(places..places + left_out));
        places += left_out;
    }
    has_perfect_matching(&partners)
}
