//! The SQLite pool, and the recording of rows that come from elsewhere.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nlsql_core::execution::{Execution, Limits, Recorder};
use nlsql_core::frame;
use nlsql_core::snapshot::QueryResult;
use nlsql_core::sqlite::{Clock, Compilation, Pool, Program, Query};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::arrow::ArrowBatch;
use crate::convert::{EXECUTION, Object, Typed};
use crate::model::Model;
use crate::{Result, interruptible};

fn typed(py: Python<'_>, execution: Execution) -> PyResult<Object<'_>> {
    let Execution { result, repeatable, reads_pin, seconds } = execution;
    let failure =
        |(kind, message): (_, String)| QueryResult::Failure { kind, message: message.into() };
    let result = result.map_or_else(failure, QueryResult::Rows);
    EXECUTION.get(py)?.call1((result.to_python(py)?, repeatable, seconds, reads_pin))
}

/// The attributes of `nlsql.engines.clock.Clock` that SQLite needs.
#[derive(FromPyObject, Default)]
pub struct GivenClock {
    milliseconds: Option<i64>,
    offsets: Vec<(i64, i32)>,
}

impl From<GivenClock> for Clock {
    fn from(given: GivenClock) -> Self {
        Self { milliseconds: given.milliseconds, offsets: given.offsets.into() }
    }
}

/// Rows that were given as JSON, with only as many kept as the limits allow.
#[pyfunction]
pub fn record_rows<'py>(
    py: Python<'py>,
    rows: &[u8],
    limits: Typed<Limits>,
) -> Result<Object<'py>> {
    Ok(QueryResult::Rows(Recorder::given(rows, limits.0)?).to_python(py)?)
}

/// Records the rows that a Python driver fetches, a batch at a time.
#[pyclass]
pub struct RowRecorder(Option<Recorder>);

#[pymethods]
impl RowRecorder {
    #[new]
    fn new(limits: Typed<Limits>) -> Self {
        Self(Some(Recorder::new(limits.0)))
    }

    /// Takes rows, and batches of them, until there are `up_to` in all. Returns how many there are.
    fn add(&mut self, mut rows: Bound<'_, PyIterator>, up_to: u64) -> Result<u64> {
        let recorder = self.0.as_mut().ok_or_else(finished)?;
        while recorder.row_count() < up_to
            && let Some(item) = rows.next().transpose()?
        {
            match item.cast_exact::<ArrowBatch>().map(Bound::get) {
                Ok(batch) => {
                    item.py().detach(|| frame::record(&batch.rows, batch.producer, recorder))?
                }
                Err(_) => crate::rows::feed_row(&item, recorder)?,
            }
        }
        Ok(recorder.row_count())
    }

    fn finish<'py>(&mut self, py: Python<'py>, columns: Vec<String>) -> PyResult<Object<'py>> {
        let recorder = self.0.take().ok_or_else(finished)?;
        QueryResult::Rows(py.detach(|| recorder.finish(Some(&columns)))).to_python(py)
    }
}

fn finished() -> PyErr {
    pyo3::exceptions::PyValueError::new_err("the recorder has finished")
}

/// Those of `nlsql.engines.execution.Program`.
type ProgramFields = (u32, Option<[u8; 16]>, Vec<String>);

/// A query that does not compile has no key.
#[pyfunction]
pub fn sqlite_programs(
    py: Python<'_>,
    queries: Vec<(PathBuf, String)>,
    limits: Typed<Limits>,
    jobs: Option<usize>,
    clock: GivenClock,
) -> Result<Vec<ProgramFields>> {
    let job = |(database, sql)| Compilation(Query { database, sql });
    let (queries, threads) = (queries.into_iter().map(job), jobs.unwrap_or_else(nlsql_core::cores));
    let ended = interruptible(py, |check| {
        Pool::start(queries.collect(), limits.0, clock.into(), threads)
            .finish(|| Ok(check(&|_| Ok(()))))
    })?;
    let fields = |ended: Execution<Program>| {
        let Program { key, columns, slowness } = ended.result.unwrap_or_default();
        (slowness, key.map(|key| key.0.to_le_bytes()), columns)
    };
    Ok(ended.into_iter().flatten().map(fields).collect())
}

#[pyclass(frozen)]
pub struct SqlitePool(Mutex<Option<Pool>>);

#[pymethods]
impl SqlitePool {
    #[new]
    #[pyo3(signature = (queries, limits, jobs, clock=None))]
    fn new(
        queries: Vec<(PathBuf, String)>,
        limits: Typed<Limits>,
        jobs: Option<usize>,
        clock: Option<GivenClock>,
    ) -> Self {
        let queries = queries.into_iter().map(|(database, sql)| Query { database, sql }).collect();
        let clock = clock.unwrap_or_default().into();
        let pool = Pool::start(queries, limits.0, clock, jobs.unwrap_or_else(nlsql_core::cores));
        Self(Mutex::new(Some(pool)))
    }

    fn poll<'py>(
        &self,
        py: Python<'py>,
        seconds: f64,
    ) -> Result<Option<Vec<(usize, Object<'py>)>>> {
        let ended = py.detach(|| {
            let mut pool = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let running = pool.as_mut().filter(|pool| !pool.is_done());
            running.map(|pool| pool.poll(Duration::from_secs_f64(seconds))).transpose()
        })?;
        let each = |(at, one)| Ok((at, typed(py, one)?));
        ended.map(|ended| ended.into_iter().map(each).collect()).transpose()
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}
