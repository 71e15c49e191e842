//! Makes variants: fresh ones, and small changes to those on which the filters selected something.

use fastrand::Rng;

use super::domain::Cell;
use super::plan::Plan;
use super::variant::{Record, Renewal, Variant};

pub struct Dealer<'p> {
    pub plan: &'p Plan<'p>,
    pub rng: Rng,
    pub allows_null: bool,
}

impl Dealer<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Each variant has its own few values for each column, so that they repeat and meet. One
    /// even spread of values would seldom pass three filters, or give two rows one name.
    pub fn fresh(&mut self) -> Variant {
        let plan = self.plan;
        let focus = self.pick(&[1.0, 1.0, 0.9, 0.7, 0.5]);
        let nulls = if self.allows_null { self.pick(&[0.0, 0.05, 0.15, 0.35]) } else { 0.0 };
        let most_rows = self.pick(&[1, 2, 2, 3, 3, 4, 6]);
        let palettes: Vec<Vec<&Cell>> = (plan.pools.iter())
            .map(|pool| {
                let size = self.pick(&[1, 2, 2, 3, 4, 8]);
                (0..size).map(|_| pool.draw(focus, &mut self.rng)).collect()
            })
            .collect();
        let mut variant = Variant::empty(plan);
        for (at, table) in plan.tables.iter().enumerate() {
            let is_empty = self.allows_null && self.rng.f32() < 0.03;
            for _ in 0..if is_empty { 0 } else { self.rng.usize(1..=most_rows) } {
                let cells = table.slots.iter().map(|slot| {
                    let is_null = !slot.column.not_null && self.rng.f32() < nulls;
                    if is_null { Cell::Null } else { self.pick(&palettes[slot.pool]).clone() }
                });
                let record = cells.collect();
                self.add(&mut variant, at, record);
            }
        }
        for link in &plan.links {
            let parents = variant.tables[link.parent].clone();
            // Children crowd on the first few parents, which leaves the others with none.
            let reach =
                if self.rng.bool() { parents.len() } else { self.rng.usize(..=parents.len()) };
            for child in variant.tables[link.child].iter_mut().filter(|_| !parents.is_empty()) {
                if !link.is_unset(child) {
                    link.point(child, &parents[self.rng.usize(..reach.max(1))]);
                }
            }
        }
        if self.rng.f32() < 0.5 {
            self.multiply(&mut variant);
        }
        variant
    }

    pub fn changed(&mut self, variant: &Variant) -> Variant {
        let mut variant = variant.clone();
        for _ in 0..self.pick(&[1, 1, 2, 2, 3, 4]) {
            let Some((table, row)) = self.any_row(&variant) else { break };
            match self.rng.u8(..20) {
                0..7 => self.change_cell(&mut variant, table, row),
                7..9 => drop(self.copy(&mut variant, table, row)),
                9..12 => {
                    let copy = self.copy(&mut variant, table, row);
                    self.change_cell(&mut variant, table, copy);
                }
                12..16 => self.copy_family(&mut variant, table, row, 2),
                16..18 => drop(variant.tables[table].remove(row)),
                18 => self.add_fresh(&mut variant, table),
                _ => self.multiply(&mut variant),
            }
        }
        variant
    }

    fn any_row(&mut self, variant: &Variant) -> Option<(usize, usize)> {
        let filled: Vec<_> = (0..variant.tables.len())
            .filter(|&at| self.plan.tables[at].is_named && !variant.tables[at].is_empty())
            .collect();
        let table = self.rng.choice(filled)?;
        Some((table, self.rng.usize(..variant.tables[table].len())))
    }

    /// Adds a row, moving its value where a unique column holds that already.
    fn add(&mut self, variant: &mut Variant, table: usize, mut record: Record) {
        for key in &self.plan.tables[table].unique_keys {
            let is_same = |row: &Record| key.iter().all(|&slot| row[slot] == record[slot]);
            if variant.tables[table].iter().any(is_same) {
                let slot = self.pick(key);
                let drawn = self.plan.pool(table, slot).draw(0.5, &mut self.rng);
                let is_taken = variant.tables[table].iter().any(|row| row[slot] == *drawn);
                record[slot] = if is_taken {
                    variant.unused(self.plan, table, slot, drawn, 1)
                } else {
                    drawn.clone()
                };
            }
        }
        variant.tables[table].push(record);
    }

    pub fn add_fresh(&mut self, variant: &mut Variant, table: usize) {
        let plan = self.plan;
        let slots = 0..plan.tables[table].slots.len();
        let mut record: Record =
            slots.map(|slot| plan.pool(table, slot).draw(0.7, &mut self.rng).clone()).collect();
        for link in plan.links.iter().filter(|link| link.child == table) {
            if let Some(parent) = self.rng.choice(&variant.tables[link.parent]) {
                link.point(&mut record, parent);
            }
        }
        self.add(variant, table, record);
    }

    fn change_cell(&mut self, variant: &mut Variant, table: usize, row: usize) {
        let (plan, slots) = (self.plan, &self.plan.tables[table].slots);
        let named: Vec<_> = (0..slots.len()).filter(|&at| slots[at].is_named).collect();
        let Some(slot) = self.rng.choice(named) else { return };
        let value = if self.allows_null && !slots[slot].column.not_null && self.rng.f32() < 0.3 {
            Cell::Null
        } else if let Some(link) = plan.link_from(table, slot) {
            if let Some(parent) = self.rng.choice(&variant.tables[link.parent]).cloned() {
                link.point(&mut variant.tables[table][row], &parent);
            }
            return;
        } else if self.rng.f32() < 0.15 {
            variant.tables[table][self.rng.usize(..variant.tables[table].len())][slot].clone()
        } else {
            plan.pool(table, slot).draw(0.5, &mut self.rng).clone()
        };
        variant.set(plan, table, row, slot, &value);
    }

    /// One column of each unique key, and now and then another, or every foreign key.
    fn slots_to_renew(&mut self, table: usize) -> Vec<usize> {
        let planned = &self.plan.tables[table];
        let mut slots: Vec<_> = planned.unique_keys.iter().map(|key| self.pick(key)).collect();
        slots.extend(self.rng.choice(0..planned.slots.len()).filter(|_| self.rng.f32() < 0.4));
        if self.rng.f32() < 0.2 {
            let links = self.plan.links.iter().filter(|link| link.child == table);
            let is_free = |slot: &usize| !self.plan.pool(table, *slot).is_pinned;
            slots.extend(links.map(|link| link.columns[0]).filter(is_free));
        }
        slots
    }

    fn renewal(&mut self) -> Renewal {
        Renewal { spreads: self.rng.bool(), direction: self.pick(&[1, 1, -1]) }
    }

    fn copy(&mut self, variant: &mut Variant, table: usize, row: usize) -> usize {
        let (slots, how) = (self.slots_to_renew(table), self.renewal());
        variant.copy(self.plan, table, row, &slots, how)
    }

    /// Copies a row with its descendants, so that the copy passes the joins that the row does.
    fn copy_family(&mut self, variant: &mut Variant, table: usize, row: usize, depth: u8) {
        let copy = self.copy(variant, table, row);
        self.adopt(variant, table, [row, copy], depth);
        if self.rng.bool() {
            self.change_cell(variant, table, copy);
        }
    }

    fn adopt(&mut self, variant: &mut Variant, table: usize, [row, copy]: [usize; 2], depth: u8) {
        let plan = self.plan;
        let [old, new] = [row, copy].map(|at| variant.tables[table][at].clone());
        for link in plan.links.iter().filter(|link| link.parent == table && depth > 0) {
            for child in 0..variant.tables[link.child].len().min(8) {
                let mut record = variant.tables[link.child][child].clone();
                if link.joins(&record, &old) && self.rng.f32() < 0.85 {
                    link.point(&mut record, &new);
                    self.add(variant, link.child, record);
                    let added = variant.tables[link.child].len() - 1;
                    self.adopt(variant, link.child, [child, added], depth - 1);
                    if self.rng.f32() < 0.3 {
                        self.change_cell(variant, link.child, added);
                    }
                }
            }
        }
    }

    /// Copies a row until there are about as many as a COUNT or a LIMIT looks for.
    fn multiply(&mut self, variant: &mut Variant) {
        let Some(&count) = self.rng.choice(&self.plan.counts) else { return };
        let Some((table, row)) = self.any_row(variant) else { return };
        let (slots, how) = (self.slots_to_renew(table), self.renewal());
        let with_family = self.rng.f32() < 0.3;
        for _ in 2..count + self.rng.usize(..4) {
            let copy = variant.copy(self.plan, table, row, &slots, how);
            self.adopt(variant, table, [row, copy], with_family.into());
        }
    }
}
