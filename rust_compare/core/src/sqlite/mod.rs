//! Runs untrusted SQL on SQLite files: read-only, in parallel, bounded in time and memory.

mod authorizer;
mod clock;
mod idle;
mod loops;
mod memory;
mod pool;
mod program;
mod schema;
mod session;
mod stamp;
mod statement;

use std::path::{Path, PathBuf};
use std::sync::Once;

use rusqlite::{Connection, OpenFlags};

pub use clock::Clock;
pub(crate) use clock::take_read as take_clock_read;
pub use idle::Sessions;
pub(crate) use memory::with_budget;
pub use pool::{Compilation, Job, Pool, Query};
pub use program::Program;
pub(crate) use schema::text;
pub use schema::{Table, inspect};
pub use session::{Reader, Session};
pub(crate) use stamp::{settle, stamp};
pub(crate) use statement::Statement;

use crate::error::InputError;

/// The version of the bundled SQLite.
pub fn version() -> &'static str {
    rusqlite::version()
}

/// The log beside a database, if it holds changes that the main file may lack.
pub fn pending_log(path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    ["-wal", "-journal"].iter().find_map(|suffix| {
        let mut log = real.clone().into_os_string();
        log.push(suffix);
        std::fs::metadata(&log).is_ok_and(|file| file.len() > 0).then(|| log.into())
    })
}

fn set_up() {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        memory::install();
        clock::install();
    });
}

/// A thread despite SQLite, which recurses over an expression up to 1,000 levels deep.
pub(crate) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name("nlsql-sqlite".into()).stack_size(16 << 20)
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn open_in_memory() -> rusqlite::Result<Connection> {
    set_up();
    Connection::open_in_memory()
}

pub(crate) fn open(path: &Path) -> rusqlite::Result<Connection> {
    set_up();
    // An immutable file is read with no locks, and gets no -wal or -shm file beside it.
    let mode = if pending_log(path).is_some() { "mode=ro" } else { "immutable=1" };
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(format!("file:{escaped}?{mode}"), flags)
}

pub(crate) fn broken(path: &Path, cause: impl std::fmt::Display) -> InputError {
    InputError::new("corrupt_database", format!("not a usable SQLite database: {cause}"))
        .in_file(path)
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
