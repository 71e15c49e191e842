//! What running one query leaves behind, whichever engine ran it.

use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Digester, Summary};
use crate::error::Result;
use crate::snapshot::{Json, Rows};
use crate::value::json::{parse_rows, write_value};
use crate::value::{RowSink, Value};

#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Limits {
    /// Seconds that one query may run.
    pub timeout: f64,
    /// Rows after which a query is stopped.
    pub max_rows: u64,
    /// Bytes that the engine may use for one query.
    pub max_memory: u64,
    /// Rows of one result that are kept; with none, no value leaves the engine.
    pub keep_rows: u64,
    /// Bytes of JSON that the kept rows of one result may take.
    pub keep_bytes: usize,
}

/// Why a query gave no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The engine refused the SQL, or failed while running it.
    Sql,
    Write,
    Timeout,
    TooLarge,
    /// The prediction is not SQL text at all.
    NotSql,
}

impl ErrorKind {
    const NAMES: [(&'static str, Self); 5] = [
        ("sql", Self::Sql),
        ("write", Self::Write),
        ("timeout", Self::Timeout),
        ("too_large", Self::TooLarge),
        ("not_sql", Self::NotSql),
    ];

    /// Another system's own kinds count as plain SQL errors.
    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|entry| entry.0 == name).map_or(Self::Sql, |entry| entry.1)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Debug, Clone)]
pub struct Execution<T = Rows<'static>> {
    pub result: Result<T, (ErrorKind, String)>,
    /// Another run on the same data would end the same way, so this one may be cached.
    pub repeatable: bool,
    /// It read the pinned moment or zone, so it is repeatable only under the same pin.
    pub reads_pin: bool,
    pub seconds: f64,
}

impl<T> Execution<T> {
    pub fn timed_out(limits: &Limits, seconds: f64) -> Self {
        let message = format!("stopped at the time limit of {} s", limits.timeout);
        let result = Err((ErrorKind::Timeout, message));
        Self { result, repeatable: false, reads_pin: false, seconds }
    }
}

/// Digests every row, and keeps the first ones as JSON.
pub struct Recorder {
    digester: Digester,
    limits: Limits,
    json: Vec<u8>,
    /// The length of `json` up to the last whole row.
    kept: usize,
    overflowed: bool,
}

impl RowSink for Recorder {
    #[inline]
    fn cell(&mut self, value: &Value<'_>) {
        self.digester.cell(value);
        if !self.overflowed {
            self.keep(value);
        }
    }

    #[inline]
    fn end_row(&mut self) {
        self.digester.end_row();
        if self.overflowed {
            return;
        }
        self.open_row();
        self.json.push(b']');
        self.overflowed = self.digester.row_count() > self.limits.keep_rows
            || self.json.len() > self.limits.keep_bytes;
        if !self.overflowed {
            self.kept = self.json.len();
        }
    }
}

impl Recorder {
    pub fn new(limits: Limits) -> Self {
        let (json, overflowed) = (vec![b'['], limits.keep_rows == 0);
        Self { digester: Digester::default(), limits, json, kept: 1, overflowed }
    }

    /// Records rows that were executed elsewhere and given as JSON.
    pub fn given(rows: &[u8], limits: Limits) -> Result<Rows<'static>> {
        let mut recorder = Self::new(limits);
        parse_rows(rows, &mut recorder)?;
        Ok(recorder.finish(None))
    }

    pub fn row_count(&self) -> u64 {
        self.digester.row_count()
    }

    pub fn last_row(&mut self) -> Digest {
        self.digester.last_row()
    }

    /// Once no more rows are kept, the digester can take them directly.
    pub(crate) fn only_digester(&mut self) -> Option<&mut Digester> {
        self.digester.hash_batch();
        self.overflowed.then_some(&mut self.digester)
    }

    /// The summary, and every row as JSON if all were kept.
    pub fn into_parts(mut self) -> (Summary, Option<Vec<u8>>) {
        self.json.push(b']');
        (self.digester.finish(), (!self.overflowed).then_some(self.json))
    }

    /// Starts the row unless a cell already has; returns whether it did.
    fn open_row(&mut self) -> bool {
        let is_new = self.json.len() == self.kept;
        if is_new {
            self.json.extend_from_slice(if self.kept > 1 { b",[" } else { b"[" });
        }
        is_new
    }

    fn keep(&mut self, value: &Value<'_>) {
        let size =
            if let Value::Text(bytes) | Value::Blob(bytes) = value { bytes.len() } else { 0 };
        if self.json.len() + size > self.limits.keep_bytes {
            self.overflowed = true;
            return;
        }
        if !self.open_row() {
            self.json.push(b',');
        }
        write_value(&mut self.json, value);
    }

    /// `columns` is `None` for rows that no engine of ours produced.
    pub fn finish(mut self, columns: Option<&[String]>) -> Rows<'static> {
        let is_whole = !self.overflowed;
        self.json.truncate(self.kept);
        self.json.push(b']');
        Rows {
            summary: self.digester.finish(),
            columns: columns.map(<[_]>::to_vec),
            kept: (is_whole || self.kept > 1).then(|| Json(self.json.into())),
            is_whole,
        }
    }
}
