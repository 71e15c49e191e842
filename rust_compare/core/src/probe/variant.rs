//! The rows of one small database, and the edits that keep its foreign keys whole.

use super::domain::Cell;
use super::plan::{Link, Plan};

/// A value for each slot of its table.
pub type Record = Vec<Cell>;

/// How far a copy follows keys to its parents, which may form a cycle.
const COPY_DEPTH: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub struct Variant {
    /// In the order of the plan's tables.
    pub tables: Vec<Vec<Record>>,
}

/// How a copy of a row differs from it, besides its unique keys.
#[derive(Clone, Copy)]
pub struct Renewal {
    /// Every column takes a new value, except those that a filter pins.
    pub spreads: bool,
    /// 1 or -1: the way in which new values move.
    pub direction: i64,
}

impl Renewal {
    pub const LEAST: Self = Self { spreads: false, direction: 1 };
}

impl Link {
    pub fn joins(&self, child: &Record, parent: &Record) -> bool {
        let mut pairs = self.columns.iter().zip(&self.references);
        pairs.all(|(&own, &theirs)| child[own] != Cell::Null && child[own] == parent[theirs])
    }

    pub fn is_unset(&self, child: &Record) -> bool {
        self.columns.iter().any(|&slot| child[slot] == Cell::Null)
    }

    pub fn point(&self, child: &mut Record, parent: &Record) {
        for (&own, &theirs) in self.columns.iter().zip(&self.references) {
            child[own] = parent[theirs].clone();
        }
    }
}

impl Variant {
    pub fn empty(plan: &Plan<'_>) -> Self {
        Self { tables: vec![Vec::new(); plan.tables.len()] }
    }

    pub fn size(&self) -> usize {
        self.tables.iter().map(Vec::len).sum()
    }

    /// Whether a table that a query names is empty, though a fact says that it never is.
    pub fn lacks_rows(&self, plan: &Plan<'_>) -> bool {
        let mut tables = plan.tables.iter().zip(&self.tables);
        tables.any(|(planned, rows)| planned.is_named && planned.table.not_empty && rows.is_empty())
    }

    /// Removes the rows whose parent is absent, and says whether there were any.
    pub fn prune(&mut self, plan: &Plan<'_>) -> bool {
        let before = self.size();
        loop {
            let size = self.size();
            for link in &plan.links {
                let has_parent = |child: &Record| {
                    link.is_unset(child)
                        || self.tables[link.parent]
                            .iter()
                            .rev()
                            .any(|parent| link.joins(child, parent))
                };
                if !self.tables[link.child].iter().all(has_parent) {
                    let mut kept = self.tables[link.child]
                        .iter()
                        .map(has_parent)
                        .collect::<Vec<_>>()
                        .into_iter();
                    self.tables[link.child].retain(|_| kept.next().unwrap_or(false));
                }
            }
            if size == self.size() {
                return size < before;
            }
        }
    }

    /// Sets a cell, and the foreign keys that refer to it.
    pub fn set(&mut self, plan: &Plan<'_>, table: usize, row: usize, slot: usize, value: &Cell) {
        if self.tables[table][row][slot] == *value {
            return;
        }
        let old = self.tables[table][row].clone();
        self.tables[table][row][slot] = value.clone();
        for link in plan.links.iter().filter(|link| link.parent == table && *value != Cell::Null) {
            let Some(at) = link.references.iter().position(|&own| own == slot) else { continue };
            for child in 0..self.tables[link.child].len() {
                if link.joins(&self.tables[link.child][child], &old) {
                    self.set(plan, link.child, child, link.columns[at], value);
                }
            }
        }
    }

    /// A value beside `from` that the column does not hold yet.
    pub fn unused(
        &self,
        plan: &Plan<'_>,
        table: usize,
        slot: usize,
        from: &Cell,
        way: i64,
    ) -> Cell {
        let (pool, rows) = (plan.pool(table, slot), &self.tables[table]);
        let from = if *from == Cell::Null { &pool.plain[0] } else { from };
        let steps = (rows.len().max(1)..=rows.len() * 2 + 1).map(|steps| steps as i64 * way);
        let mut values =
            steps.filter_map(|by| pool.domain.step(from, by)).chain(pool.plain.iter().cloned());
        values
            .find(|value| rows.iter().all(|row| row[slot] != *value))
            .unwrap_or_else(|| from.clone())
    }

    /// Adds a copy of a row with new values in the slots `renewed`, and returns its place.
    pub fn copy(
        &mut self,
        plan: &Plan<'_>,
        table: usize,
        row: usize,
        renewed: &[usize],
        how: Renewal,
    ) -> usize {
        let record = self.renewed(plan, table, row, renewed, how, 0);
        self.tables[table].push(record);
        self.tables[table].len() - 1
    }

    /// A foreign key is renewed by copying the parent.
    pub fn renewed(
        &mut self,
        plan: &Plan<'_>,
        table: usize,
        row: usize,
        slots: &[usize],
        how: Renewal,
        depth: usize,
    ) -> Record {
        let is_free = |&slot: &usize| {
            how.spreads
                && !plan.pool(table, slot).is_pinned
                && plan.link_from(table, slot).is_none()
        };
        let mut slots: Vec<_> = (0..plan.tables[table].slots.len())
            .filter(|slot| slots.contains(slot) || is_free(slot))
            .collect();
        for key in &plan.tables[table].unique_keys {
            let is_renewed = key.iter().any(|slot| slots.contains(slot));
            slots.extend(key.last().filter(|_| !is_renewed));
        }
        let mut record = self.tables[table][row].clone();
        for slot in slots {
            let link = plan.link_from(table, slot).filter(|_| depth < COPY_DEPTH);
            let parent = link.and_then(|link| {
                self.tables[link.parent].iter().position(|parent| link.joins(&record, parent))
            });
            if let Some((link, parent)) = link.zip(parent) {
                let key =
                    link.columns.iter().zip(&link.references).filter(|(own, _)| **own == slot);
                let key: Vec<_> = key.map(|(_, theirs)| *theirs).collect();
                let parent = self.renewed(plan, link.parent, parent, &key, how, depth + 1);
                link.point(&mut record, &parent);
                self.tables[link.parent].push(parent);
            } else if link.is_none() {
                record[slot] = self.unused(plan, table, slot, &record[slot], how.direction);
            }
        }
        record
    }
}
