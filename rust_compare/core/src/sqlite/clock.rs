//! The clock and the time zone that SQLite reads: they can be pinned, and reading leaves a mark.
//!
//! A query's text cannot tell: `'now'` may come from a view, a column or a concatenation. So the
//! default VFS is replaced by a copy with our clock, and `localtime` by our own.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Datelike, Timelike};
use rusqlite::ffi;

/// The Unix epoch as a Julian day, in milliseconds.
const UNIX_EPOCH_MS: i64 = 210_866_760_000_000;

/// What queries see in the place of the machine's own time and zone. The default pins neither.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    /// Since the Unix epoch.
    pub milliseconds: Option<i64>,
    /// Each Unix time from which the zone has a new offset, and that offset in seconds, in order.
    /// The first offset also holds for earlier times.
    pub offsets: Arc<[(i64, i32)]>,
}

/// What a thread's queries have read.
#[derive(Clone, Copy, Default)]
pub struct Read {
    pub machines_clock: bool,
    pub machines_zone: bool,
    /// The pinned moment, or the pinned zone.
    pub pin: bool,
}

thread_local! {
    static PINNED: RefCell<Clock> = RefCell::default();
    static READ: Cell<Read> = Cell::default();
}

impl Clock {
    /// From now on, the queries of this thread read this clock.
    pub fn pin(&self) {
        PINNED.set(self.clone());
    }

    fn offset_at(&self, seconds: i64) -> Option<i32> {
        let later = self.offsets.partition_point(|(start, _)| *start <= seconds);
        self.offsets.get(later.saturating_sub(1)).map(|(_, offset)| *offset)
    }
}

pub fn has_pinned_zone() -> bool {
    PINNED.with_borrow(|clock| !clock.offsets.is_empty())
}

/// What this thread has read since the last call.
pub fn take_read() -> Read {
    READ.take()
}

pub fn install() {
    const WITH_OUR_FUNCTION: c_int = 2;
    // SAFETY: SQLite always has a default VFS, and the copy is leaked so that it outlives
    // every connection. The control takes a mode, and a function of this signature.
    let status = unsafe {
        ffi::sqlite3_test_control(
            ffi::SQLITE_TESTCTRL_LOCALTIME_FAULT,
            WITH_OUR_FUNCTION,
            local_time as unsafe extern "C" fn(*const i64, *mut Tm) -> c_int,
        );
        let mut vfs = *ffi::sqlite3_vfs_find(std::ptr::null());
        vfs.zName = c"nlsql".as_ptr();
        vfs.xCurrentTimeInt64 = Some(now);
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1)
    };
    assert_eq!(status, ffi::SQLITE_OK, "SQLite refused the VFS");
}

unsafe extern "C" fn now(_: *mut ffi::sqlite3_vfs, out: *mut ffi::sqlite3_int64) -> c_int {
    let milliseconds = if let Some(pinned) = PINNED.with_borrow(|clock| clock.milliseconds) {
        READ.set(Read { pin: true, ..READ.get() });
        pinned
    } else {
        READ.set(Read { machines_clock: true, ..READ.get() });
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    };
    // SAFETY: SQLite passes the address of its own variable.
    unsafe { *out = UNIX_EPOCH_MS + milliseconds };
    ffi::SQLITE_OK
}

/// How C's `struct tm` starts on every platform, which is all that SQLite reads of it.
#[repr(C)]
struct Tm {
    second: c_int,
    minute: c_int,
    hour: c_int,
    day: c_int,
    month_from_0: c_int,
    years_since_1900: c_int,
}

const _: () = assert!(cfg!(target_pointer_width = "64"), "`time_t` is taken to have 64 bits");

/// Returns 0 on success.
unsafe extern "C" fn local_time(time: *const i64, out: *mut Tm) -> c_int {
    // SAFETY: SQLite passes the addresses of its own `time_t` and `struct tm`.
    let seconds = unsafe { *time };
    let Some(offset) = PINNED.with_borrow(|clock| clock.offset_at(seconds)) else {
        READ.set(Read { machines_zone: true, ..READ.get() });
        // SAFETY: as above.
        return unsafe { machines_local_time(time, out) };
    };
    READ.set(Read { pin: true, ..READ.get() });
    let Some(local) = DateTime::from_timestamp(seconds + i64::from(offset), 0) else { return 1 };
    let fields = Tm {
        second: local.second() as c_int,
        minute: local.minute() as c_int,
        hour: local.hour() as c_int,
        day: local.day() as c_int,
        month_from_0: local.month0() as c_int,
        years_since_1900: local.year() - 1900,
    };
    // SAFETY: as above.
    unsafe { out.write(fields) };
    0
}

/// What SQLite would call by itself. `out` must be a whole `struct tm`.
#[cfg(not(windows))]
unsafe fn machines_local_time(time: *const i64, out: *mut Tm) -> c_int {
    unsafe extern "C" {
        fn localtime_r(time: *const i64, out: *mut Tm) -> *mut Tm;
    }
    // SAFETY: as the caller promises.
    unsafe { localtime_r(time, out) }.is_null().into()
}

#[cfg(windows)]
unsafe fn machines_local_time(time: *const i64, out: *mut Tm) -> c_int {
    unsafe extern "C" {
        fn _localtime64_s(out: *mut Tm, time: *const i64) -> c_int;
    }
    // SAFETY: as the caller promises.
    unsafe { _localtime64_s(out, time) }
}
