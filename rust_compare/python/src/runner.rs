//! The SQLite pool, and executions as tuples.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nlsql_core::execution::{Execution, Recorder};
use nlsql_core::sqlite::{Pool, Query};
use pyo3::prelude::*;

use crate::{Result, from_json};

/// The fields of `nlsql.engines.execution.Execution`.
type Fields = (Option<Vec<u8>>, Option<Vec<u8>>, Option<String>, Option<&'static str>, bool, f64);

fn fields(Execution { result, repeatable, seconds }: Execution) -> Fields {
    match result {
        Ok(recorded) => (Some(recorded.frozen), recorded.rows, None, None, repeatable, seconds),
        Err((kind, message)) => (None, None, Some(message), Some(kind.name()), repeatable, seconds),
    }
}

#[pyfunction]
pub fn record_rows(rows: &[u8], limits: &str) -> Result<Fields> {
    let result = Ok(Recorder::given(rows, from_json(limits)?)?);
    Ok(fields(Execution { result, repeatable: false, seconds: 0.0 }))
}

/// Records the rows that a Python driver fetches, a batch at a time.
#[pyclass]
pub struct RowRecorder(Option<Recorder>);

#[pymethods]
impl RowRecorder {
    #[new]
    fn new(limits: &str) -> PyResult<Self> {
        Ok(Self(Some(Recorder::new(from_json(limits)?))))
    }

    /// Returns the number of rows so far.
    fn add(&mut self, rows: &Bound<'_, PyAny>) -> Result<u64> {
        let recorder = self.0.as_mut().ok_or_else(finished)?;
        rows.try_iter()?.try_for_each(|row| crate::rows::feed_row(&row?, recorder))?;
        Ok(recorder.row_count())
    }

    fn finish(
        &mut self,
        py: Python<'_>,
        columns: Vec<String>,
    ) -> PyResult<(Vec<u8>, Option<Vec<u8>>)> {
        let recorder = self.0.take().ok_or_else(finished)?;
        let recorded = py.detach(|| recorder.finish(Some(&columns)));
        Ok((recorded.frozen, recorded.rows))
    }
}

fn finished() -> PyErr {
    pyo3::exceptions::PyValueError::new_err("the recorder has finished")
}

#[pyclass(frozen)]
pub struct SqlitePool(Mutex<Option<Pool>>);

#[pymethods]
impl SqlitePool {
    #[new]
    fn new(queries: Vec<(PathBuf, String)>, limits: &str, jobs: Option<usize>) -> PyResult<Self> {
        let queries = queries.into_iter().map(|(database, sql)| Query { database, sql }).collect();
        let pool = Pool::start(queries, from_json(limits)?, jobs.unwrap_or_else(nlsql_core::cores));
        Ok(Self(Mutex::new(Some(pool))))
    }

    fn poll(&self, py: Python<'_>, seconds: f64) -> Result<Option<Vec<(usize, Fields)>>> {
        let ended = py.detach(|| {
            let mut pool = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let running = pool.as_mut().filter(|pool| !pool.is_done());
            running.map(|pool| pool.poll(Duration::from_secs_f64(seconds))).transpose()
        })?;
        Ok(ended.map(|ended| ended.into_iter().map(|(at, one)| (at, fields(one))).collect()))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}
