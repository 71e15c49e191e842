//! Whether one result differs from one gold's only in accepted ways.

use hashbrown::HashSet;

use super::cells::{Cells, Leeway};
use super::ties::{Pool, Tied};
use super::words::{Accept, Word};
use crate::digest::Summary;
use crate::error::Result;
use crate::rule::columns::{self, Agreement, columns_of, identities};
use crate::rule::tolerance::{Cell, Table, in_same_order, projected, same_bag, same_set};
use crate::snapshot::{Rows, Tie};
use crate::value::{Row, RowCollector, json};

/// What the order of the rows must agree in.
#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    Nothing,
    Rows,
    /// Only in these columns, so that rows which tie on them may change places.
    Keys(Vec<usize>),
}

/// The gold's result and a prediction's, on one database.
pub struct Results {
    pub gold: Summary,
    pub pred: Summary,
    /// `None` unless all of them were kept.
    rows: Option<[Vec<Row>; 2]>,
    /// The rows that may stand at some positions of the gold's.
    ties: Vec<(std::ops::Range<usize>, Vec<Row>)>,
}

/// Whether it is empty, only NULL, or a lone row of zeros.
pub fn is_void(summary: &Summary) -> bool {
    summary.blank || summary.is_zero()
}

impl Results {
    /// Only the gold's `columns` count, if there are any.
    pub fn new<'t>(
        gold: &Rows<'_>,
        pred: &Rows<'_>,
        ties: impl Iterator<Item = &'t Tie<'t>>,
        columns: &[usize],
    ) -> Result<Self> {
        let counting = |mut rows: Vec<Row>| {
            for row in rows.iter_mut().filter(|_| !columns.is_empty()) {
                *row = columns.iter().filter_map(|at| row.get(*at).cloned()).collect();
            }
            rows
        };
        let mut results = Self { gold: gold.summary, pred: pred.summary, rows: None, ties: vec![] };
        if gold.is_whole && pred.is_whole {
            results.rows = Some([counting(gold.values()?), pred.values()?]);
            for tie in ties {
                let mut tied = RowCollector::default();
                json::parse_rows(&tie.rows.0, &mut tied)?;
                results.ties.push((tie.start..tie.stop, counting(tied.rows)));
            }
        }
        Ok(results)
    }

    /// The number of columns of the gold and of the prediction, if their rows tell.
    pub fn widths(&self) -> Option<[usize; 2]> {
        let [gold, pred] = self.rows.as_ref()?;
        Some([gold.first()?.len(), pred.first()?.len()])
    }

    /// False too where it cannot be settled.
    pub fn agree(&self, leeway: Leeway, order: &Order) -> bool {
        let accept = leeway.accept;
        let order = if accept.has(Word::RowOrder) { &Order::Nothing } else { order };
        if self.agree_by_digests(accept, order) || (accept.has(Word::Empty) && self.are_void()) {
            return true;
        }
        let (Some([gold, pred]), Some([wanted, given])) = (&self.rows, self.widths()) else {
            return false;
        };
        if given < wanted || (given > wanted && !accept.has(Word::ExtraColumns)) {
            return false;
        }
        let ties = if accept.has(Word::Ties) { &self.ties[..] } else { &[] };
        let pools = ties.iter().map(|(_, rows)| &rows[..]);
        let all: Vec<_> = [&gold[..], pred].into_iter().chain(pools).collect();
        let (cells, tables) = Cells::of(&all, leeway);
        let (gold, pred) = (&tables[0], &tables[1]);
        let duplicates = accept.has(Word::Duplicates);
        let matcher = Matcher { cells: &cells, order, duplicates };
        let pools = ties.iter().zip(&tables[2..]);
        let tied = Tied::new(gold, pools.map(|((at, _), rows)| Pool { at: at.clone(), rows }));
        if !accept.has(Word::ExtraColumns) && !accept.has(Word::ColumnOrder) {
            return matcher.same_rows(gold, pred) == Some(true)
                || tied.is_some_and(|tied| tied.admits(pred, &matcher));
        }
        matcher.in_some_columns(gold, pred) == Some(true)
            || tied.is_some_and(|tied| tied.admits_some_columns(pred, &matcher))
    }

    fn agree_by_digests(&self, accept: Accept, order: &Order) -> bool {
        let (gold, pred) = (self.gold.digests, self.pred.digests);
        let same_set = accept.has(Word::Duplicates) && gold.set == pred.set;
        gold.ordered == pred.ordered
            || (*order == Order::Nothing && (gold.bag == pred.bag || same_set))
    }

    /// No row, a row of NULLs and a row of zeros all say that there is nothing.
    fn are_void(&self) -> bool {
        let counts = [self.gold.row_count, self.pred.row_count];
        let is_one_shape = counts == [1, 1] && self.widths().is_some_and(|[a, b]| a == b);
        is_void(&self.gold) && is_void(&self.pred) && (counts.contains(&0) || is_one_shape)
    }
}

/// Compares whole rows.
pub struct Matcher<'m> {
    pub cells: &'m Cells<'m>,
    pub order: &'m Order,
    pub duplicates: bool,
}

impl Matcher<'_> {
    /// Whether one choice of the prediction's columns makes all the rows agree.
    fn in_some_columns(&self, gold: &Table, pred: &Table) -> Option<bool> {
        let agreement = match self.order {
            _ if self.duplicates => Agreement::Set,
            _ if gold.len() != pred.len() => return Some(false),
            Order::Rows => Agreement::List,
            _ => Agreement::Bag,
        };
        let clusters = |table: &Table| columns_of(table, |cell| cell.cluster);
        let identity = identities(&columns_of(pred, |cell| cell.exact.0 as u64));
        columns::find((&clusters(gold), &clusters(pred)), &identity, agreement, |chosen| {
            let is_same = self.same_rows(gold, &projected(pred, chosen)) == Some(true);
            (is_same || !self.cells.is_spent()).then_some(is_same)
        })
    }

    pub fn same_rows(&self, gold: &Table, pred: &Table) -> Option<bool> {
        if in_same_order(gold, pred, self.cells) {
            return Some(true);
        }
        let is_in_order = |gold: &Table, pred: &Table| match self.order {
            Order::Nothing => true,
            Order::Rows => in_same_order(gold, pred, self.cells),
            Order::Keys(keys) => {
                in_same_order(&projected(gold, keys), &projected(pred, keys), self.cells)
            }
        };
        if !self.duplicates {
            let may_be_same = gold.len() == pred.len() && is_in_order(gold, pred);
            return if may_be_same { same_bag(gold, pred, self.cells) } else { Some(false) };
        }
        let may_be_same = is_in_order(gold, pred) || is_in_order(&distinct(gold), &distinct(pred));
        if may_be_same { same_set(gold, pred, self.cells) } else { Some(false) }
    }
}

pub fn exactly(row: &[Cell]) -> Vec<u128> {
    row.iter().map(|cell| cell.exact.0).collect()
}

/// Each row where it first appears.
pub fn distinct(table: &Table) -> Table {
    let mut seen = HashSet::new();
    table.iter().filter(|row| seen.insert(exactly(row))).cloned().collect()
}
