//! A prepared statement, on SQLite's C interface.
//!
//! `rusqlite`'s own hides the text after the first statement, and panics on a column name that
//! is not UTF-8 or a cell that exceeds the memory budget. Predictions do all of these.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::{NonNull, null, null_mut};

use rusqlite::{Connection, ffi};

use super::lossy;
use crate::value::{RowSink, Value};

pub struct SqliteError {
    /// The primary result code.
    pub code: c_int,
    pub message: String,
}

impl SqliteError {
    fn last(connection: &Connection) -> Self {
        // SAFETY: the connection is open, and its message is copied before any other call.
        unsafe {
            let code = ffi::sqlite3_errcode(connection.handle()) & 0xff;
            Self { code, message: owned(ffi::sqlite3_errmsg(connection.handle())) }
        }
    }

    fn out_of_memory() -> Self {
        Self { code: ffi::SQLITE_NOMEM, message: String::new() }
    }
}

pub struct Statement<'c> {
    connection: &'c Connection,
    raw: NonNull<ffi::sqlite3_stmt>,
    width: c_int,
}

impl<'c> Statement<'c> {
    /// Compiles the first statement, if there is one, and returns the text after it.
    pub fn prepare<'s>(
        connection: &'c Connection,
        sql: &'s [u8],
    ) -> Result<(Option<Self>, &'s [u8]), SqliteError> {
        let length = sql.len().try_into().map_err(|_| SqliteError::out_of_memory())?;
        let (start, mut raw, mut tail) = (sql.as_ptr().cast(), null_mut(), null());
        // SAFETY: `start` has `length` bytes, and on success `tail` points into them.
        unsafe {
            let handle = connection.handle();
            if ffi::sqlite3_prepare_v2(handle, start, length, &mut raw, &mut tail) != ffi::SQLITE_OK
            {
                return Err(SqliteError::last(connection));
            }
            let width = ffi::sqlite3_column_count(raw);
            let statement = NonNull::new(raw).map(|raw| Self { connection, raw, width });
            Ok((statement, &sql[tail.offset_from_unsigned(start)..]))
        }
    }

    pub fn is_read_only(&self) -> bool {
        // SAFETY: `raw` is a live statement.
        unsafe { ffi::sqlite3_stmt_readonly(self.raw.as_ptr()) != 0 }
    }

    pub fn has_parameters(&self) -> bool {
        // SAFETY: `raw` is a live statement.
        unsafe { ffi::sqlite3_bind_parameter_count(self.raw.as_ptr()) > 0 }
    }

    pub fn width(&self) -> usize {
        self.width as usize
    }

    pub fn column_names(&self) -> Vec<String> {
        // SAFETY: `raw` is a live statement, and each name is copied at once.
        let name = |column| unsafe { owned(ffi::sqlite3_column_name(self.raw.as_ptr(), column)) };
        (0..self.width).map(name).collect()
    }

    /// Makes its rows those of `EXPLAIN`. Returns false if it was such a statement already.
    pub fn list_instead(&mut self) -> Result<bool, SqliteError> {
        let raw = self.raw.as_ptr();
        // SAFETY: `raw` is a live statement.
        unsafe {
            let was_query = ffi::sqlite3_stmt_isexplain(raw) == 0;
            if ffi::sqlite3_stmt_explain(raw, 1) != ffi::SQLITE_OK {
                return Err(SqliteError::last(self.connection));
            }
            self.width = ffi::sqlite3_column_count(raw);
            Ok(was_query)
        }
    }

    /// Feeds the next row to `sink`; false when there is none.
    pub fn step(&mut self, sink: &mut impl RowSink) -> Result<bool, SqliteError> {
        // SAFETY: `raw` is a live statement.
        match unsafe { ffi::sqlite3_step(self.raw.as_ptr()) } {
            ffi::SQLITE_ROW => {}
            ffi::SQLITE_DONE => return Ok(false),
            _ => return Err(SqliteError::last(self.connection)),
        }
        for column in 0..self.width {
            sink.cell(&self.cell(column).ok_or_else(SqliteError::out_of_memory)?);
        }
        sink.end_row();
        Ok(true)
    }

    /// Makes it ready to run again.
    pub fn reset(&mut self) {
        // SAFETY: `raw` is a live statement.
        unsafe { ffi::sqlite3_reset(self.raw.as_ptr()) };
    }

    #[inline(always)]
    fn cell(&self, column: c_int) -> Option<Value<'_>> {
        // SAFETY: the statement stands on a row with this column, only this thread uses the
        // connection, and the bytes stay valid until the next step, which needs `&mut self`.
        unsafe {
            let value = ffi::sqlite3_column_value(self.raw.as_ptr(), column);
            let bytes = |start: *const u8| {
                let length = ffi::sqlite3_value_bytes(value) as usize;
                (!start.is_null()).then(|| Cow::Borrowed(std::slice::from_raw_parts(start, length)))
            };
            match ffi::sqlite3_value_type(value) {
                ffi::SQLITE_INTEGER => Some(Value::Int(ffi::sqlite3_value_int64(value))),
                ffi::SQLITE_FLOAT => Some(Value::Float(ffi::sqlite3_value_double(value))),
                ffi::SQLITE_TEXT => bytes(ffi::sqlite3_value_text(value)).map(Value::Text),
                ffi::SQLITE_BLOB if ffi::sqlite3_value_bytes(value) == 0 => {
                    Some(Value::Blob(Cow::Borrowed(&[])))
                }
                ffi::SQLITE_BLOB => bytes(ffi::sqlite3_value_blob(value).cast()).map(Value::Blob),
                _ => Some(Value::Null),
            }
        }
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` is a live statement, and is never used again.
        unsafe { ffi::sqlite3_finalize(self.raw.as_ptr()) };
    }
}

/// # Safety
/// `text` is null or a NUL-terminated string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if text.is_null() { String::new() } else { lossy(unsafe { CStr::from_ptr(text) }.to_bytes()) }
}
