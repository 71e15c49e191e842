//! Makes a finding as small and as ordinary as it can be, so that what is left is its cause.

use fastrand::Rng;

use super::domain::{Cell, Domain};
use super::draw::Dealer;
use super::oracle::{Oracle, Results};
use super::variant::Variant;

/// The rows of a table in which cells are changed one by one.
const ROWS_TRIED: usize = 6;

pub struct Shrinker<'o, 's> {
    pub oracle: &'o mut Oracle<'s>,
    pub variant: Variant,
    /// A finding in which a row is selected says more than one on empty tables, so it stays so.
    is_live: bool,
}

impl<'o, 's> Shrinker<'o, 's> {
    pub fn new(oracle: &'o mut Oracle<'s>, variant: Variant, results: &Results) -> Self {
        let mut this = Self { oracle, variant, is_live: results.is_live };
        this.remove_rows();
        for (table, slot) in this.slots() {
            this.make_plain(table, slot);
            this.give_parents(table, slot);
            this.part_repeats(table, slot);
        }
        this.remove_rows();
        this.slots().into_iter().for_each(|(table, slot)| this.close_gaps(table, slot));
        this
    }

    /// Takes the change if the queries still differ after it.
    fn attempt(&mut self, change: impl FnOnce(&mut Variant)) -> bool {
        let mut variant = self.variant.clone();
        change(&mut variant);
        let results = self.oracle.examine(&mut variant);
        let holds = results.is_some_and(|r| r.is_finding && (r.is_live || !self.is_live));
        let is_taken = holds && variant != self.variant;
        if is_taken {
            self.variant = variant;
        }
        is_taken
    }

    /// What comes of the change, if it breaks no constraint. It is not kept.
    pub fn trial(&mut self, change: impl FnOnce(&mut Variant)) -> Option<Results> {
        let mut variant = self.variant.clone();
        change(&mut variant);
        let size = variant.size();
        self.oracle.examine(&mut variant).filter(|_| variant.size() == size)
    }

    pub fn slots(&self) -> Vec<(usize, usize)> {
        let tables = self.oracle.plan.tables.iter().enumerate();
        tables.flat_map(|(at, table)| (0..table.slots.len()).map(move |slot| (at, slot))).collect()
    }

    pub fn rows(&self, table: usize) -> std::ops::Range<usize> {
        0..self.variant.tables[table].len().min(ROWS_TRIED)
    }

    pub fn cell(&self, table: usize, row: usize, slot: usize) -> Option<&Cell> {
        self.variant.tables[table].get(row).map(|record| &record[slot])
    }

    pub fn is_repeat(&self, table: usize, row: usize, slot: usize) -> bool {
        let value = self.cell(table, row, slot).filter(|value| **value != Cell::Null);
        value.is_some() && (0..row).any(|earlier| self.cell(table, earlier, slot) == value)
    }

    fn remove_rows(&mut self) {
        let mut size = usize::MAX;
        while self.variant.size() < size {
            size = self.variant.size();
            for table in (0..self.variant.tables.len()).rev() {
                let mut chunk = self.variant.tables[table].len();
                while chunk > 0 {
                    let mut start = 0;
                    while start + chunk <= self.variant.tables[table].len() {
                        let removal =
                            |v: &mut Variant| drop(v.tables[table].drain(start..start + chunk));
                        start += if self.attempt(removal) { 0 } else { chunk };
                    }
                    chunk /= 2;
                }
            }
        }
    }

    /// The values that a cell could have: its parents' keys, or some from its pool.
    pub fn alternatives(&self, table: usize, slot: usize) -> Vec<Cell> {
        let plan = self.oracle.plan;
        if let Some(link) = plan.link_from(table, slot) {
            let at = link.columns.iter().position(|&own| own == slot).unwrap_or(0);
            let parents = self.variant.tables[link.parent].iter().take(ROWS_TRIED);
            return parents.map(|parent| parent[link.references[at]].clone()).collect();
        }
        let pool = plan.pool(table, slot);
        pool.plain.iter().take(4).chain(pool.aimed.iter().take(12)).cloned().collect()
    }

    /// Replaces NULLs, and values that only just fail a filter.
    fn make_plain(&mut self, table: usize, slot: usize) {
        let (plan, others) = (self.oracle.plan, self.alternatives(table, slot));
        let near = &plan.pool(table, slot).near;
        for row in 0..self.variant.tables[table].len() {
            let is_odd =
                |cell: &Cell| *cell == Cell::Null || (row < ROWS_TRIED && near.contains(cell));
            if self.cell(table, row, slot).is_some_and(is_odd) {
                others.iter().any(|other| self.attempt(|v| v.set(plan, table, row, slot, other)));
            }
        }
    }

    /// Gives a key that is NULL a new parent to point to.
    fn give_parents(&mut self, table: usize, slot: usize) {
        let plan = self.oracle.plan;
        for row in self.rows(table) {
            if let Some(link) = plan.link_from(table, slot)
                && self.cell(table, row, slot) == Some(&Cell::Null)
            {
                self.attempt(|variant| {
                    let mut dealer = Dealer { plan, rng: Rng::with_seed(0), allows_null: false };
                    dealer.add_fresh(variant, link.parent);
                    let parent = variant.tables[link.parent].last().cloned().unwrap_or_default();
                    link.point(&mut variant.tables[table][row], &parent);
                });
            }
        }
    }

    fn part_repeats(&mut self, table: usize, slot: usize) {
        let plan = self.oracle.plan;
        for row in self.rows(table).filter(|_| plan.link_from(table, slot).is_none()) {
            if self.is_repeat(table, row, slot) {
                self.attempt(|variant| {
                    let value =
                        variant.unused(plan, table, slot, &variant.tables[table][row][slot], 1);
                    variant.set(plan, table, row, slot, &value);
                });
            }
        }
    }

    /// Whether the slot is an id that no query looks for, and the ids do not run from 1.
    pub fn has_gap(&self, table: usize, slot: usize) -> bool {
        let (plan, rows) = (self.oracle.plan, &self.variant.tables[table]);
        let has = |id: usize| rows.iter().any(|row| row[slot] == Cell::Integer(id as i64));
        plan.pool(table, slot).domain == Domain::Integer
            && plan.pool(table, slot).aimed.is_empty()
            && plan.link_from(table, slot).is_none()
            && plan.tables[table].unique_keys.contains(&vec![slot])
            && !(1..=rows.len()).all(has)
    }

    fn close_gaps(&mut self, table: usize, slot: usize) {
        let plan = self.oracle.plan;
        let renumber = |variant: &mut Variant| {
            // By way of unused ids, so that no two rows ever share one.
            for first in [i64::MIN, 1] {
                for row in 0..variant.tables[table].len() {
                    variant.set(plan, table, row, slot, &Cell::Integer(first + row as i64));
                }
            }
        };
        if self.has_gap(table, slot) {
            self.attempt(renumber);
        }
    }
}
