//! What a query may do. A read-only open alone would allow ATTACH, VACUUM INTO, temporary
//! tables and pragmas that change later queries.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};

use rusqlite::{Connection, ffi};

use crate::sql::guard::DESCRIBING_PRAGMAS;

/// Pragmas that only report when they have no argument. Full-text search uses the first two.
const REPORTING_PRAGMAS: [&str; 7] = [
    "data_version",
    "page_size",
    "page_count",
    "encoding",
    "user_version",
    "schema_version",
    "application_id",
];

const RANDOM_FUNCTIONS: [&str; 2] = ["random", "randomblob"];
const FORBIDDEN_FUNCTIONS: [&str; 2] = ["load_extension", "fts3_tokenizer"];

/// What the authorizer saw while this thread compiled and ran a query.
#[derive(Clone, Copy, Default)]
pub struct Observed {
    pub is_random: bool,
    pub was_refused: bool,
}

thread_local!(static OBSERVED: Cell<Observed> = Cell::default());

pub fn take_observed() -> Observed {
    OBSERVED.take()
}

pub fn install(connection: &Connection) {
    // SAFETY: the connection is open, and the callback uses no data of its own.
    unsafe {
        ffi::sqlite3_set_authorizer(connection.handle(), Some(callback), std::ptr::null_mut())
    };
}

unsafe extern "C" fn callback(
    _: *mut c_void,
    action: c_int,
    first: *const c_char,
    second: *const c_char,
    _database: *const c_char,
    _view: *const c_char,
) -> c_int {
    // SAFETY: SQLite passes null or NUL-terminated strings that outlive this call.
    let text = |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    let mut observed = OBSERVED.get();
    let is_allowed = match action {
        ffi::SQLITE_SELECT | ffi::SQLITE_READ | ffi::SQLITE_RECURSIVE => true,
        ffi::SQLITE_FUNCTION => {
            observed.is_random |= is_among(text(second), &RANDOM_FUNCTIONS);
            !is_among(text(second), &FORBIDDEN_FUNCTIONS)
        }
        // Virtual tables prepare their own writes when they are opened, and never run them.
        // A query's write is refused just after this, because its statement is not read-only.
        ffi::SQLITE_INSERT | ffi::SQLITE_UPDATE | ffi::SQLITE_DELETE => true,
        ffi::SQLITE_PRAGMA => {
            is_among(text(first), &DESCRIBING_PRAGMAS)
                || (second.is_null() && is_among(text(first), &REPORTING_PRAGMAS))
        }
        _ => false,
    };
    observed.was_refused |= !is_allowed;
    OBSERVED.set(observed);
    if is_allowed { ffi::SQLITE_OK } else { ffi::SQLITE_DENY }
}

fn is_among(name: Option<&CStr>, names: &[&str]) -> bool {
    name.is_some_and(|name| {
        names.iter().any(|n| n.as_bytes().eq_ignore_ascii_case(name.to_bytes()))
    })
}
