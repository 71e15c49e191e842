//! One connection, on which no query can write or leave anything for the next.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rusqlite::limits::Limit;
use rusqlite::{Connection, InterruptHandle, ffi};

use super::program::{Listing, Program, Unlisted};
use super::statement::{SqliteError, Statement};
use super::{authorizer, broken, clock, lossy, memory, stamp};
use crate::digest::Digest;
use crate::error::Result;
use crate::execution::{ErrorKind, Execution, Limits, Recorder};
use crate::snapshot::Rows;
use crate::sql::guard::{self, Effect};
use crate::sql::tokens::Syntax;
use crate::value::RowSink;

/// Sorting happens in memory, where it is bounded and leaves no file. None of these settings
/// changes a query plan, and so none changes which of two tied rows comes first.
const SETTINGS: &str = "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY";

const PAGE_CACHE_BYTES: u64 = 64 << 20;

/// Takes a query's rows, for as long as it wants them.
pub trait Reader: RowSink {
    type Output;

    /// Asked before each row, with the number of columns.
    fn needs_more(&mut self, _width: usize) -> bool {
        true
    }

    fn finish(self, columns: &[String]) -> Self::Output;
}

impl Reader for Recorder {
    type Output = Rows<'static>;

    fn finish(self, columns: &[String]) -> Rows<'static> {
        self.finish(Some(columns))
    }
}

pub struct Session {
    connection: Connection,
    path: PathBuf,
    /// The file that is open, unless it changed just then.
    stamp: Option<Digest>,
    limits: Limits,
    /// A view depends on the machine's time zone.
    view_reads_zone: bool,
    /// What the views and the generated columns add to a query.
    unlisted: Unlisted,
    pages: u64,
}

enum Failure {
    Refused(ErrorKind, &'static str),
    TooManyRows,
    Compiling(SqliteError),
    Running(SqliteError),
}

const WRITE_REFUSED: &str = "the SQL tries to write, and was refused";

impl Session {
    pub fn open(path: &Path, limits: Limits) -> Result<Self> {
        let connect = || -> rusqlite::Result<Self> {
            let before = stamp(path).ok();
            let connection = super::open(path)?;
            // Cached pages count against a query's memory, and a plain scan must not exhaust it.
            let cache_kib = PAGE_CACHE_BYTES.min(limits.max_memory / 4) >> 10;
            connection.execute_batch(&format!("{SETTINGS}; PRAGMA cache_size = -{cache_kib}"))?;
            let definitions = |condition: &str| {
                let select = "SELECT group_concat(sql, char(10) || '/**/') FROM sqlite_schema";
                connection.query_row(&format!("{select} WHERE {condition}"), [], |row| {
                    Ok(row.get_ref(0)?.as_bytes_or_null()?.map(lossy).unwrap_or_default())
                })
            };
            let view_reads_zone = reads_zone(&definitions("type = 'view'")?);
            let unlisted = Unlisted::of(&definitions("type <> 'trigger'")?);
            let pages = connection.query_row("PRAGMA page_count", [], |row| row.get(0));
            let pages = pages.map(i64::unsigned_abs)?;
            let longest_cell = (limits.max_memory / 4).try_into().unwrap_or(i32::MAX);
            connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, longest_cell)?;
            authorizer::install(&connection);
            let stamp = before.filter(|_| stamp(path).ok() == before);
            let path = path.to_owned();
            Ok(Self { connection, path, stamp, limits, view_reads_zone, unlisted, pages })
        };
        connect().map_err(|error| broken(path, error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether it reads what is at its path now, and not a file that has changed or been replaced.
    pub fn is_current(&self) -> bool {
        self.stamp.is_some() && self.stamp == stamp(&self.path).ok()
    }

    /// Stops the running query from another thread, as a timeout.
    pub fn interrupter(&self) -> InterruptHandle {
        self.connection.get_interrupt_handle()
    }

    /// Runs `sql` byte for byte. Only a fault of the database itself is an error.
    pub fn run<R: Reader>(&self, sql: &str, reader: R) -> Result<Execution<R::Output>> {
        self.attempt(sql, || self.read(sql, reader))
    }

    /// Compiles `sql` as `run` would, and runs nothing.
    pub fn compile(&self, sql: &str) -> Result<Execution<Program>> {
        let mut compiled = self.attempt(sql, || {
            let (mut statement, mut listing) = (self.prepare(sql)?, Listing::default());
            let columns = statement.column_names();
            let is_query = statement.list_instead().map_err(Failure::Compiling)?;
            while statement.step(&mut listing).map_err(Failure::Compiling)? {}
            let slowness = listing.slowness(self.pages);
            let key = listing.key(sql, &self.unlisted).filter(|_| is_query);
            Ok(Program { key, columns, slowness })
        })?;
        if let Ok(program) = &mut compiled.result {
            program.key = program.key.filter(|_| compiled.repeatable);
        }
        Ok(compiled)
    }

    fn attempt<T>(
        &self,
        sql: &str,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<Execution<T>> {
        let started = Instant::now();
        let result = memory::with_budget(self.limits.max_memory, work);
        let seconds = started.elapsed().as_secs_f64();
        let (observed, read) = (authorizer::take_observed(), clock::take_read());
        let result = match result {
            Ok(recorded) => Ok(recorded),
            Err(failure) => Err(self.explain(failure, sql, observed.was_refused)?),
        };
        if seconds > self.limits.timeout || matches!(result, Err((ErrorKind::Timeout, _))) {
            return Ok(Execution::timed_out(&self.limits, seconds));
        }
        let names_machines_zone =
            !clock::has_pinned_zone() && (self.view_reads_zone || reads_zone(sql));
        // Running out of memory depends on the machine, and on what the connection had cached.
        let repeatable = !(matches!(result, Err((ErrorKind::TooLarge, _)))
            || read.machines_clock
            || read.machines_zone
            || names_machines_zone
            || observed.is_random);
        Ok(Execution { result, repeatable, reads_pin: read.pin, seconds })
    }

    fn read<R: Reader>(&self, sql: &str, mut reader: R) -> Result<R::Output, Failure> {
        let (mut statement, mut rows) = (self.prepare(sql)?, 0);
        while reader.needs_more(statement.width())
            && statement.step(&mut reader).map_err(Failure::Running)?
        {
            rows += 1;
            if rows > self.limits.max_rows {
                return Err(Failure::TooManyRows);
            }
        }
        Ok(reader.finish(&statement.column_names()))
    }

    fn prepare(&self, sql: &str) -> Result<Statement<'_>, Failure> {
        let refuse = |message| Err(Failure::Refused(ErrorKind::Sql, message));
        if sql.contains('\0') {
            return refuse("the SQL holds a NUL character");
        }
        match Statement::prepare(&self.connection, sql.as_bytes()).map_err(Failure::Compiling)? {
            (None, _) => refuse("the text holds no query"),
            (Some(statement), _) if !statement.is_read_only() => {
                Err(Failure::Refused(ErrorKind::Write, WRITE_REFUSED))
            }
            (_, rest) if !is_only_comments(&lossy(rest)) => {
                refuse("more text follows the first statement, so nothing was run")
            }
            (Some(statement), _) if statement.has_parameters() => {
                refuse("the query has a parameter, and nothing to bind to it")
            }
            (Some(statement), _) => Ok(statement),
        }
    }

    fn explain(
        &self,
        failure: Failure,
        sql: &str,
        was_refused: bool,
    ) -> Result<(ErrorKind, String)> {
        let Limits { max_rows, max_memory, keep_rows, .. } = self.limits;
        let (error, was_running) = match failure {
            Failure::Refused(kind, message) => return Ok((kind, message.into())),
            Failure::TooManyRows => {
                return Ok((ErrorKind::TooLarge, format!("the result is over {max_rows} rows")));
            }
            Failure::Compiling(error) => (error, false),
            Failure::Running(error) => (error, true),
        };
        Ok(match (error.code, was_refused) {
            (ffi::SQLITE_INTERRUPT, _) => (ErrorKind::Timeout, error.message),
            (ffi::SQLITE_NOMEM | ffi::SQLITE_TOOBIG, _) => {
                let megabytes = max_memory >> 20;
                (
                    ErrorKind::TooLarge,
                    format!("the query is too large for {megabytes} MiB of memory"),
                )
            }
            // No query may be blamed for these.
            (
                ffi::SQLITE_CORRUPT
                | ffi::SQLITE_NOTADB
                | ffi::SQLITE_IOERR
                | ffi::SQLITE_CANTOPEN
                | ffi::SQLITE_BUSY
                | ffi::SQLITE_FULL,
                _,
            ) => return Err(broken(&self.path, error.message)),
            (ffi::SQLITE_READONLY, _) => (ErrorKind::Write, WRITE_REFUSED.into()),
            (_, true) if guard::check(sql, Syntax::Sqlite).1 == Effect::Write => {
                (ErrorKind::Write, WRITE_REFUSED.into())
            }
            (_, true) => (ErrorKind::Sql, "only a query may run, so this was refused".into()),
            // The message of a running query may quote a value.
            _ if was_running && keep_rows == 0 => {
                (ErrorKind::Sql, "the query failed while it ran".into())
            }
            _ => (ErrorKind::Sql, error.message),
        })
    }
}

fn reads_zone(sql: &str) -> bool {
    let lower = sql.to_ascii_lowercase();
    ["localtime", "'utc'", "\"utc\""].iter().any(|modifier| lower.contains(modifier))
}

/// What Python's driver lets follow a statement. Unlike `sql::is_blank`, ASCII spacing only.
fn is_only_comments(mut rest: &str) -> bool {
    loop {
        rest = rest.trim_ascii_start();
        let closer = match rest.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return rest.is_empty(),
        };
        rest = rest[2..].split_once(closer).map_or("", |(_, after)| after);
    }
}
