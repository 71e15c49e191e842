//! An in-memory database into which variants are loaded, one after another.

use std::cell::Cell as Shared;

use rusqlite::functions::FunctionFlags;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::domain::Cell;
use super::plan::{Plan, Planned, Slot};
use super::rewrite::{STEADY, TIE, simplest_fraction};
use super::variant::Variant;
use crate::sqlite::{self, Statement, quoted};
use crate::value::{Row, RowCollector};

/// Work is counted in SQLite's own steps and not in time, so that a seed gives the same findings
/// on any machine.
const STEPS_A_TICK: i32 = 1000;
/// What one query may take: so many, and so many more for each row of the variant.
const TICKS_A_QUERY: u64 = 50;
const TICKS_A_ROW: u64 = 5;
const MOST_ROWS: usize = 20_000;
const MOST_BYTES: u64 = 64 << 20;
const LONGEST_CELL: i32 = 100_000;

thread_local! {
    static TICKS: Shared<u64> = const { Shared::new(0) };
    static DEADLINE: Shared<u64> = const { Shared::new(u64::MAX) };
    static ROWS: Shared<u64> = const { Shared::new(0) };
    static TIED: Shared<bool> = const { Shared::new(false) };
}

/// The work that this thread has done so far.
pub fn ticks() -> u64 {
    TICKS.get()
}

/// Whether the collation [`TIE`] was consulted since the last call.
pub fn take_tied() -> bool {
    TIED.take()
}

pub fn connect<'s>(definitions: impl IntoIterator<Item = &'s str>) -> rusqlite::Result<Connection> {
    let mut connection = sqlite::open_in_memory()?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_CELL)?;
    connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA temp_store = MEMORY")?;
    connection.progress_handler(
        STEPS_A_TICK,
        Some(|| {
            TICKS.set(TICKS.get() + 1);
            TICKS.get() > DEADLINE.get()
        }),
    )?;
    connection.create_collation(TIE, |a, b| {
        TIED.set(true);
        a.cmp(b)
    })?;
    connection.create_scalar_function(STEADY, 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
        Ok(match call.get_raw(0) {
            ValueRef::Real(number) => Cell::Real(simplest_fraction(number)),
            _ => call.get(0)?,
        })
    })?;
    definitions.into_iter().try_for_each(|sql| connection.execute(sql, []).map(drop))?;
    Ok(connection)
}

/// The statements that make the plan's tables and views, as the database has them.
pub fn definitions<'b>(plan: &Plan<'b>) -> Vec<&'b str> {
    let tables = plan.tables.iter().flat_map(|planned| &planned.table.definitions);
    tables.map(String::as_str).chain(plan.views.iter().copied()).collect()
}

/// `None` unless the text is one query that compiles.
pub fn compile<'c>(connection: &'c Connection, sql: &str) -> Option<Statement<'c>> {
    let (statement, _) = Statement::prepare(connection, sql.as_bytes()).ok()?;
    statement.filter(Statement::is_read_only)
}

/// `None` if the query fails or takes too much, which shows nothing about it.
pub fn run(statement: &mut Statement<'_>) -> Option<Vec<Row>> {
    let mut collector = RowCollector::default();
    DEADLINE.set(ticks() + TICKS_A_QUERY + TICKS_A_ROW * ROWS.get());
    let is_whole = sqlite::with_budget(MOST_BYTES, || {
        while collector.rows.len() <= MOST_ROWS {
            match statement.step(&mut collector) {
                Ok(true) => {}
                ended => return ended.is_ok(),
            }
        }
        false
    });
    DEADLINE.set(u64::MAX);
    statement.reset();
    is_whole.then_some(collector.rows)
}

pub fn insert_into(planned: &Planned<'_>) -> String {
    let names: Vec<_> = planned.slots.iter().map(|slot| quoted(&slot.column.name)).collect();
    format!("INTO {} ({})", quoted(&planned.table.name), names.join(", "))
}

/// Fills the tables of a connection.
pub struct Loader<'c> {
    connection: &'c Connection,
    inserts: Vec<rusqlite::Statement<'c>>,
}

impl<'c> Loader<'c> {
    /// `targets` has, for each table, what follows INSERT and its number of columns.
    pub fn new(
        connection: &'c Connection,
        targets: impl Iterator<Item = (String, usize)>,
    ) -> rusqlite::Result<Self> {
        let inserts = targets.map(|(target, width)| {
            connection.prepare(&format!(
                "INSERT OR IGNORE {target} VALUES ({})",
                vec!["?"; width].join(",")
            ))
        });
        Ok(Self { connection, inserts: inserts.collect::<Result<_, _>>()? })
    }

    /// Replaces the tables' rows. Those that a constraint refuses are taken out of `variant`.
    pub fn fill(&mut self, variant: &mut Variant) -> Option<()> {
        let control = |sql| self.connection.prepare_cached(sql).ok()?.execute([]).ok();
        if !self.connection.is_autocommit() {
            control("ROLLBACK")?;
        }
        control("BEGIN")?;
        for (insert, rows) in self.inserts.iter_mut().zip(&mut variant.tables) {
            rows.retain(|row| insert.execute(params_from_iter(row)).is_ok_and(|added| added == 1));
        }
        ROWS.set(variant.size() as u64);
        TICKS.set(ticks() + ROWS.get() / 16);
        Some(())
    }

    /// As [`Self::fill`], and also takes out the rows that are left with no parent.
    pub fn load(&mut self, plan: &Plan<'_>, variant: &mut Variant) -> Option<()> {
        for (planned, rows) in plan.tables.iter().zip(&mut variant.tables) {
            // The engine knows no declared fact, and would number a row whose id is NULL.
            let is_allowed =
                |(slot, cell): (&Slot<'_>, &Cell)| !slot.column.not_null || *cell != Cell::Null;
            rows.retain(|row| planned.slots.iter().zip(row).all(is_allowed));
        }
        variant.prune(plan);
        loop {
            let size = variant.size();
            self.fill(variant)?;
            if variant.size() == size || !variant.prune(plan) {
                return Some(());
            }
        }
    }
}
