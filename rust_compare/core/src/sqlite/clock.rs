//! Notices when a query reads the clock.
//!
//! The text cannot tell: `'now'` may come from a view, a column or a concatenation. So the
//! default VFS is replaced by a copy whose clock leaves a mark.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::ffi;

/// The Unix epoch as a Julian day, in milliseconds.
const UNIX_EPOCH_MS: i64 = 210_866_760_000_000;

thread_local!(static WAS_READ: Cell<bool> = const { Cell::new(false) });

/// Whether this thread has read the clock since the last call.
pub fn take_was_read() -> bool {
    WAS_READ.take()
}

pub fn install() {
    // SAFETY: SQLite always has a default VFS, and the copy is leaked so that it outlives
    // every connection.
    let status = unsafe {
        let mut vfs = *ffi::sqlite3_vfs_find(std::ptr::null());
        vfs.zName = c"nlsql".as_ptr();
        vfs.xCurrentTimeInt64 = Some(now);
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1)
    };
    assert_eq!(status, ffi::SQLITE_OK, "SQLite refused the VFS");
}

unsafe extern "C" fn now(_: *mut ffi::sqlite3_vfs, out: *mut ffi::sqlite3_int64) -> c_int {
    WAS_READ.set(true);
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // SAFETY: SQLite passes the address of its own variable.
    unsafe { *out = UNIX_EPOCH_MS + elapsed.as_millis() as i64 };
    ffi::SQLITE_OK
}
