//! The tables and columns that one pair of queries needs, and the values that each may take.

use std::collections::{BTreeMap, BTreeSet};

use super::Skip;
use super::aim::{Aim, ColumnAt};
use super::blueprint::{Blueprint, Column, Table};
use super::pool::Pool;
use crate::sql::tokens::{Kind, tokens};

pub struct Plan<'b> {
    /// Parents come before their children, unless the keys form a cycle.
    pub tables: Vec<Planned<'b>>,
    pub views: Vec<&'b str>,
    /// In the order of their children.
    pub links: Vec<Link>,
    pub pools: Vec<Pool>,
    pub counts: Vec<usize>,
}

pub struct Planned<'b> {
    pub table: &'b Table,
    /// A query names it. The others are there for a foreign key.
    pub is_named: bool,
    /// The columns that get a value. The rest stay NULL.
    pub slots: Vec<Slot<'b>>,
    pub unique_keys: Vec<Vec<usize>>,
}

pub struct Slot<'b> {
    pub column: &'b Column,
    pub is_named: bool,
    pub pool: usize,
}

/// A foreign key, by the places of its tables and their slots in the plan.
pub struct Link {
    pub child: usize,
    pub columns: Vec<usize>,
    pub parent: usize,
    pub references: Vec<usize>,
}

/// Every name in some SQL. It is more than the SQL reads, and never less.
#[derive(Default)]
struct Mentions {
    names: BTreeSet<String>,
    all_columns: bool,
    calls_random: bool,
}

impl Mentions {
    fn add(&mut self, sql: &str) {
        let (mut before_star, mut after_random) = (false, false);
        for token in tokens(sql) {
            self.calls_random |= after_random && token.is("(");
            after_random = matches!(&*token.name().to_ascii_lowercase(), "random" | "randomblob");
            self.all_columns |= token.is("natural") || (before_star && token.is("*"));
            before_star = token.is_any(&["select", "distinct", "all", ",", "."]);
            self.names
                .extend((token.kind != Kind::Symbol).then(|| token.name().to_ascii_lowercase()));
        }
    }

    fn has(&self, name: &str) -> bool {
        self.names.contains(&name.to_ascii_lowercase())
    }
}

impl<'b> Plan<'b> {
    pub fn new(blueprint: &'b Blueprint, queries: &[&str]) -> Result<Self, Skip> {
        let (mut mentions, mut views) = (Mentions::default(), Vec::new());
        queries.iter().for_each(|sql| mentions.add(sql));
        while let Some((_, definition)) = blueprint
            .views
            .iter()
            .find(|(name, sql)| mentions.has(name) && !views.contains(&&**sql))
        {
            mentions.add(definition);
            views.push(definition.as_str());
        }
        refuse_what_cannot_vary(blueprint, &mentions)?;
        let tables = 0..blueprint.tables.len();
        let named: Vec<_> = tables.filter(|&at| mentions.has(&blueprint.tables[at].name)).collect();
        let is_named = |(table, column): ColumnAt| {
            named.contains(&table)
                && (mentions.all_columns
                    || mentions.has(&blueprint.tables[table].columns[column].name))
        };
        let mut needs =
            Needs { blueprint, is_named: &is_named, columns: BTreeMap::new(), order: vec![] };
        named.iter().for_each(|&table| needs.add(table, &[]));

        let mut aim = Aim::default();
        queries.iter().chain(&views).for_each(|sql| aim.add(sql, blueprint, &named));
        for &at in &needs.order {
            let table = &blueprint.tables[at];
            // We cannot point a key that is computed at its parent.
            let mut keys = table.foreign_keys.iter().flat_map(|key| &key.columns);
            if keys.any(|&column| table.columns[column].is_generated) {
                return Err(Skip::Fails);
            }
            if !read_by_expressions(table).names.is_empty() {
                aim.add(&table.definitions[0], blueprint, &[at]);
            }
        }
        let mut plan = needs.into_plan(&named);
        plan.views = views;
        plan.fill_pools(blueprint, aim);
        Ok(plan)
    }

    pub fn pool(&self, table: usize, slot: usize) -> &Pool {
        &self.pools[self.tables[table].slots[slot].pool]
    }

    /// The foreign key that this slot is a part of.
    pub fn link_from(&self, table: usize, slot: usize) -> Option<&Link> {
        self.links.iter().find(|link| link.child == table && link.columns.contains(&slot))
    }

    /// Columns that are joined or compared share a pool, so that their values meet.
    fn fill_pools(&mut self, blueprint: &Blueprint, aim: Aim) {
        let columns: Vec<&Column> =
            self.tables.iter().flat_map(|table| &table.slots).map(|slot| slot.column).collect();
        let place = |column: &Column| columns.iter().position(|own| std::ptr::eq(*own, column));
        let find = |(table, column): ColumnAt| place(&blueprint.tables[table].columns[column]);
        let keys = self.links.iter().flat_map(|link| {
            let side = |table: usize, slot: usize| place(self.tables[table].slots[slot].column);
            let pairs = link.columns.iter().zip(&link.references);
            pairs.filter_map(move |(&a, &b)| side(link.child, a).zip(side(link.parent, b)))
        });
        let is_alike = |(a, b): &(usize, usize)| {
            let (a, b) = (&columns[*a].domain, &columns[*b].domain);
            a.width() == b.width() || (a.is_numeric() && b.is_numeric())
        };
        let compared = aim.partners.iter().filter_map(|(a, b)| find(*a).zip(find(*b)));
        let mut groups: Vec<usize> = (0..columns.len()).collect();
        for (a, b) in keys.chain(compared.filter(is_alike)) {
            let (kept, merged) = (groups[a], groups[b]);
            groups.iter_mut().filter(|group| **group == merged).for_each(|group| *group = kept);
        }
        let distinct: Vec<_> = BTreeSet::from_iter(groups.iter().copied()).into_iter().collect();
        let pool_of = |column: usize| distinct.partition_point(|group| *group < groups[column]);
        for pool in 0..distinct.len() {
            let members =
                || (0..columns.len()).filter(|&at| pool_of(at) == pool).map(|at| columns[at]);
            let narrowest = members().map(|column| &column.domain).min_by_key(|own| own.width());
            let samples = members().flat_map(|column| &column.samples);
            self.pools.extend(narrowest.map(|domain| Pool::new(domain.clone(), samples)));
        }
        for hint in &aim.hints {
            find(hint.column).into_iter().for_each(|column| self.pools[pool_of(column)].aim(hint));
        }
        let slots = self.tables.iter_mut().flat_map(|table| &mut table.slots);
        slots.enumerate().for_each(|(column, slot)| slot.pool = pool_of(column));
        self.counts = aim.counts;
    }
}

fn refuse_what_cannot_vary(blueprint: &Blueprint, mentions: &Mentions) -> Result<(), Skip> {
    let is_internal = |name: &String| name.starts_with("sqlite_") || name.starts_with("pragma_");
    if mentions.calls_random {
        Err(Skip::Random)
    } else if blueprint.virtual_tables.iter().any(|name| mentions.has(name))
        || mentions.names.iter().any(is_internal)
    {
        Err(Skip::VirtualTable)
    } else {
        Ok(())
    }
}

/// The names in a table's checks and generated columns.
fn read_by_expressions(table: &Table) -> Mentions {
    let (mut mentions, mut depth) = (Mentions::default(), None);
    for token in tokens(&table.definitions[0]) {
        depth = match depth {
            None => token.is_any(&["check", "as"]).then_some(0),
            Some(open) if token.is(")") => (open > 1).then(|| open - 1),
            Some(open) => {
                mentions.add(token.text);
                Some(open + usize::from(token.is("(")))
            }
        };
    }
    mentions
}

/// Finds the columns that must have values, and through their keys the other tables that must.
struct Needs<'b, 'n> {
    blueprint: &'b Blueprint,
    is_named: &'n dyn Fn(ColumnAt) -> bool,
    columns: BTreeMap<usize, BTreeSet<usize>>,
    order: Vec<usize>,
}

impl<'b> Needs<'b, '_> {
    fn add(&mut self, at: usize, wanted: &[usize]) {
        let table = &self.blueprint.tables[at];
        let known = self.columns.get(&at);
        if known.is_some_and(|known| wanted.iter().all(|column| known.contains(column))) {
            return;
        }
        let is_new = known.is_none();
        let read = read_by_expressions(table);
        let own = table.columns.iter().enumerate().filter(|(column, own)| {
            read.has(&own.name) || own.not_null || own.has_default || (self.is_named)((at, *column))
        });
        let columns = self.columns.entry(at).or_default();
        columns.extend(own.map(|(column, _)| column).chain(wanted.iter().copied()));
        // A row needs one column to be inserted by.
        columns.extend(columns.is_empty().then_some(0));
        for key in &table.foreign_keys {
            if key.columns.iter().any(|column| self.columns[&at].contains(column)) {
                self.add(key.parent, &key.references);
                self.add(at, &key.columns);
            }
        }
        self.order.extend(is_new.then_some(at));
    }

    fn into_plan(mut self, named: &[usize]) -> Plan<'b> {
        let blueprint = self.blueprint;
        for (&table, columns) in &mut self.columns {
            columns.retain(|&column| !blueprint.tables[table].columns[column].is_generated);
        }
        let slots_of = |table: usize, columns: &[usize]| -> Option<Vec<usize>> {
            let needed = self.columns.get(&table)?;
            columns.iter().map(|column| needed.iter().position(|own| own == column)).collect()
        };
        let (mut tables, mut links) = (Vec::new(), Vec::new());
        for (child, &at) in self.order.iter().enumerate() {
            let table = &blueprint.tables[at];
            let slot = |&column: &usize| Slot {
                column: &table.columns[column],
                is_named: (self.is_named)((at, column)),
                pool: 0,
            };
            tables.push(Planned {
                table,
                is_named: named.contains(&at),
                slots: self.columns[&at].iter().map(slot).collect(),
                unique_keys: table.unique_keys.iter().filter_map(|key| slots_of(at, key)).collect(),
            });
            links.extend(table.foreign_keys.iter().filter_map(|key| {
                Some(Link {
                    child,
                    columns: slots_of(at, &key.columns)?,
                    parent: self.order.iter().position(|&table| table == key.parent)?,
                    references: slots_of(key.parent, &key.references)?,
                })
            }));
        }
        Plan { tables, links, views: Vec::new(), pools: Vec::new(), counts: Vec::new() }
    }
}
