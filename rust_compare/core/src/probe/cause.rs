//! Names what makes a shrunk variant a finding, by undoing each of its traits in turn.

use fastrand::Rng;
use serde::Serialize;

use super::domain::Cell;
use super::draw::Dealer;
use super::oracle::Results;
use super::plan::Link;
use super::script::literal;
use super::shrink::Shrinker;
use super::variant::{Record, Renewal, Variant};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    Null,
    NoPartner,
    Repeated,
    Value,
    IdGap,
    RemovedRows,
    /// None of the others: ordinary rows are enough.
    OtherRows,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Cause {
    pub kind: Trait,
    pub table: Option<String>,
    pub column: Option<String>,
    pub text: String,
}

/// Queries that select nothing agree too, but that explains nothing.
fn truly_agree(results: Option<Results>) -> bool {
    results.is_some_and(|results| results.is_live && !results.is_finding)
}

impl Shrinker<'_, '_> {
    /// The most specific causes that there are.
    pub fn causes(&mut self) -> Vec<Cause> {
        let plan = self.oracle.plan;
        let mut causes = self.in_each_column(Self::null);
        causes.extend(plan.links.iter().filter_map(|link| self.no_partner(link)));
        causes.extend(self.in_each_column(|this, table, slot| this.repeat(table, slot, false)));
        let others: [fn(&mut Self) -> Vec<Cause>; 5] = [
            // Rows that pass one filter must share its value, so that is seldom the cause.
            |this| this.in_each_column(|this, table, slot| this.repeat(table, slot, true)),
            |this| this.in_each_column(Self::value),
            |this| this.in_each_column(Self::gap),
            |this| this.in_each_table(Trait::RemovedRows, |rows| rows == 0),
            |this| this.in_each_table(Trait::OtherRows, |rows| rows > 1),
        ];
        let mut found = [causes].into_iter().chain(others.iter().map(|find| find(self)));
        found.find(|causes| !causes.is_empty()).unwrap_or_else(|| {
            let text = "other values than the database has".into();
            vec![Cause { kind: Trait::OtherRows, table: None, column: None, text }]
        })
    }

    fn in_each_column(
        &mut self,
        find: impl Fn(&mut Self, usize, usize) -> Option<Cause>,
    ) -> Vec<Cause> {
        let tables = &self.oracle.plan.tables;
        let named =
            self.slots().into_iter().filter(|&(table, slot)| tables[table].slots[slot].is_named);
        named.filter_map(|(table, slot)| find(self, table, slot)).collect()
    }

    fn in_each_table(&self, kind: Trait, is_cause: fn(usize) -> bool) -> Vec<Cause> {
        let tables = self.oracle.plan.tables.iter().zip(self.variant.tables.iter().map(Vec::len));
        let found = tables.filter(|(planned, rows)| planned.is_named && is_cause(*rows));
        let causes = found.map(|(planned, rows)| {
            let (name, rows) =
                (&planned.table.name, if rows == 0 { "no".into() } else { rows.to_string() });
            Cause {
                kind,
                table: Some(name.clone()),
                column: None,
                text: format!("{name} has {rows} rows"),
            }
        });
        causes.collect()
    }

    fn cause(&self, kind: Trait, table: usize, slot: usize, what: &str) -> Cause {
        let planned = &self.oracle.plan.tables[table];
        let (table, column) = (planned.table.name.clone(), planned.slots[slot].column.name.clone());
        let text = format!("{table}.{column} {what}");
        Cause { kind, table: Some(table), column: Some(column), text }
    }

    /// Shrinking has taken out every NULL that the finding can do without, and every such gap.
    fn null(&mut self, table: usize, slot: usize) -> Option<Cause> {
        let has_null = self.variant.tables[table].iter().any(|row| row[slot] == Cell::Null);
        has_null.then(|| self.cause(Trait::Null, table, slot, "is NULL"))
    }

    fn gap(&mut self, table: usize, slot: usize) -> Option<Cause> {
        self.has_gap(table, slot).then(|| self.cause(Trait::IdGap, table, slot, "has a gap"))
    }

    fn repeat(&mut self, table: usize, slot: usize, is_pinned: bool) -> Option<Cause> {
        let plan = self.oracle.plan;
        (plan.pool(table, slot).is_pinned == is_pinned).then_some(())?;
        let repeat = self.rows(table).find(|&row| self.is_repeat(table, row, slot))?;
        let value = self.cell(table, repeat, slot);
        let first = self.rows(table).find(|&row| self.cell(table, row, slot) == value)?;
        let is_cause = [repeat, first].into_iter().any(|row| {
            let parted = self.trial(|variant| {
                let renewed = variant.renewed(plan, table, row, &[slot], Renewal::LEAST, 0);
                variant.set(plan, table, row, slot, &renewed[slot]);
            });
            // A filter wants this value, so with one such row nothing may be left to select.
            if is_pinned && self.variant.tables[table].len() == 2 {
                return parted.is_some_and(|results| !results.is_finding);
            }
            truly_agree(parted)
        });
        is_cause.then(|| self.cause(Trait::Repeated, table, slot, "repeats a value"))
    }

    fn no_partner(&mut self, link: &Link) -> Option<Cause> {
        let (plan, tables) = (self.oracle.plan, &self.variant.tables);
        let child = &plan.tables[link.child];
        (plan.tables[link.parent].is_named && child.slots[link.columns[0]].is_named)
            .then_some(())?;
        let is_lone = |parent: &&Record| {
            let mut keys = plan
                .links
                .iter()
                .filter(|key| (key.child, key.parent) == (link.child, link.parent));
            keys.all(|key| !tables[link.child].iter().any(|row| key.joins(row, parent)))
        };
        let parent = tables[link.parent].iter().find(is_lone)?.clone();
        let mut dealer = Dealer { plan, rng: Rng::with_seed(0), allows_null: false };
        let mut add_partner = |variant: &mut Variant| {
            dealer.add_fresh(variant, link.child);
            variant.tables[link.child]
                .last_mut()
                .into_iter()
                .for_each(|row| link.point(row, &parent));
        };
        // There is no trial if the partner cannot be added, for want of its other parents.
        let trials: Vec<_> = (0..8).filter_map(|_| self.trial(&mut add_partner)).collect();
        let what = format!("has no partner in {}", child.table.name);
        (trials.is_empty() || trials.iter().any(|results| !results.is_finding))
            .then(|| self.cause(Trait::NoPartner, link.parent, link.references[0], &what))
    }

    fn value(&mut self, table: usize, slot: usize) -> Option<Cause> {
        let plan = self.oracle.plan;
        let pool = plan.pool(table, slot);
        (plan.link_from(table, slot).is_none() && !pool.aimed.is_empty()).then_some(())?;
        let others = self.alternatives(table, slot);
        let row = self.rows(table).find(|&row| {
            let mut trials =
                others.iter().map(|other| self.trial(|v| v.set(plan, table, row, slot, other)));
            trials.any(truly_agree)
        })?;
        let what = format!("is {}", literal(self.cell(table, row, slot)?));
        Some(self.cause(Trait::Value, table, slot, &what))
    }
}
