//! SQLite's allocator: mimalloc, with a budget for each thread.
//!
//! SQLite's own heap limit is one counter behind one lock for the whole process. A query runs on
//! one thread, so a thread-local budget bounds it with no lock, and one query's greed cannot fail
//! another.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libmimalloc_sys::{mi_free, mi_good_size, mi_malloc, mi_realloc, mi_usable_size};
use rusqlite::ffi;

const UNLIMITED: i64 = i64::MAX / 2;

thread_local!(static BUDGET: Cell<i64> = const { Cell::new(UNLIMITED) });

/// Runs `work`, during which SQLite may grow by at most `bytes` on this thread.
pub fn with_budget<T>(bytes: u64, work: impl FnOnce() -> T) -> T {
    BUDGET.set(bytes.min(UNLIMITED.cast_unsigned()).cast_signed());
    let result = work();
    BUDGET.set(UNLIMITED);
    result
}

/// Must run before any other use of SQLite.
pub fn install() {
    let methods = ffi::sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(reallocate),
        xSize: Some(size),
        xRoundup: Some(round_up),
        xInit: Some(start),
        xShutdown: Some(stop),
        pAppData: null_mut(),
    };
    // SAFETY: this option takes one pointer to the methods, which SQLite copies.
    let status = unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const methods) };
    assert_eq!(status, ffi::SQLITE_OK, "SQLite was in use before its allocator was set");
}

unsafe extern "C" fn allocate(bytes: c_int) -> *mut c_void {
    BUDGET.with(|budget| {
        if i64::from(bytes) > budget.get() {
            return null_mut();
        }
        // SAFETY: any size may be asked for, and `size` takes the block or null.
        let (block, taken) = unsafe {
            let block = mi_malloc(bytes as usize);
            (block, size(block))
        };
        budget.set(budget.get() - i64::from(taken));
        block
    })
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: SQLite frees only live blocks from this allocator.
    unsafe {
        let freed = i64::from(size(block));
        BUDGET.with(|budget| budget.set(budget.get() + freed));
        mi_free(block);
    }
}

unsafe extern "C" fn reallocate(block: *mut c_void, bytes: c_int) -> *mut c_void {
    // SAFETY: SQLite resizes only live blocks from this allocator.
    unsafe {
        let available = BUDGET.get() + i64::from(size(block));
        if i64::from(bytes) > available {
            return null_mut();
        }
        let moved = mi_realloc(block, bytes as usize);
        if !moved.is_null() {
            BUDGET.set(available - i64::from(size(moved)));
        }
        moved
    }
}

unsafe extern "C" fn size(block: *mut c_void) -> c_int {
    // SAFETY: the block is null or live.
    unsafe { mi_usable_size(block) }.try_into().unwrap_or(c_int::MAX)
}

unsafe extern "C" fn round_up(bytes: c_int) -> c_int {
    // SAFETY: this only does arithmetic.
    unsafe { mi_good_size(bytes as usize) }.try_into().unwrap_or(bytes)
}

unsafe extern "C" fn start(_: *mut c_void) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn stop(_: *mut c_void) {}
