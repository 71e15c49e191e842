//! The `nlsql._compare` extension: conversions and the release of the GIL, and no logic.
//!
//! Options come in, and reports go out, as JSON, which the core's types already describe.

mod rows;
mod runner;
mod scorer;
mod sql;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Raises `nlsql.errors.InputError`.
struct Error(PyErr);

impl From<nlsql_core::error::InputError> for Error {
    fn from(error: nlsql_core::error::InputError) -> Self {
        Python::attach(|py| {
            let class = py.import("nlsql.errors").and_then(|module| module.getattr("InputError"));
            let built = class.and_then(|class| class.call_method1("from_json", (to_json(&error),)));
            Self(built.map_or_else(|failure| failure, PyErr::from_value))
        })
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

type Result<T> = std::result::Result<T, Error>;

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the core's reports are plain data")
}

fn from_json<'a, T: serde::Deserialize<'a>>(text: &'a str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|e| pyo3::exceptions::PyValueError::new_err(e.to_string()))
}

/// Looks for Ctrl-C, and then runs the given code under the GIL. False if either raised.
type Check<'a> = &'a mut dyn FnMut(&dyn Fn(Python<'_>) -> PyResult<()>) -> bool;

/// Runs long work without the GIL, and raises what made one of its checks fail.
fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(Check<'_>) -> nlsql_core::error::Result<T> + Send,
) -> Result<T> {
    let mut raised = None;
    let result = py.detach(|| {
        work(&mut |code| {
            raised = Python::attach(|py| py.check_signals().and_then(|()| code(py))).err();
            raised.is_none()
        })
    });
    raised.map_or(Ok(result?), |error| Err(error.into()))
}

#[pymodule]
mod _compare {
    use std::path::PathBuf;

    use nlsql_core::digest::Digest;
    use nlsql_core::files::table::Table;
    use nlsql_core::rule::Rule;
    use nlsql_core::structure::{self, Catalog, Dialect};
    use nlsql_core::{files, gate, snapshot, sql, sqlite};
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::rows::compare_results;
    #[pymodule_export]
    use super::runner::{RowRecorder, SqlitePool, record_rows};
    #[pymodule_export]
    use super::scorer::BatchScorer;
    #[pymodule_export]
    use super::sql::{
        attempts_write, check_sql, extract_sql, fingerprint, is_blank, is_fenced, slowness,
    };
    use super::{Result, from_json, interruptible, to_json};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const FORMAT_VERSION: u64 = snapshot::FORMAT_VERSION;
    #[pymodule_export]
    const EXTRACTOR_VERSION: u32 = sql::EXTRACTOR_VERSION;
    #[pymodule_export]
    const MAX_LINE_BYTES: usize = files::MAX_LINE_BYTES;

    #[pyfunction]
    fn rule_names() -> Vec<&'static str> {
        Rule::names()
    }

    #[pyfunction]
    fn rule_version(name: &str) -> Result<u32> {
        Ok(Rule::named(name)?.version())
    }

    /// Whether the rule changes the SQL before it runs, and runs a whole test suite.
    #[pyfunction]
    fn is_spider(rule: &str) -> Result<bool> {
        Ok(Rule::named(rule)?.is_spider())
    }

    #[pyfunction]
    fn prepare_sql(rule: &str, text: &str, is_gold: bool) -> Result<String> {
        Ok(Rule::named(rule)?.prepare(text, is_gold).into_owned())
    }

    #[pyfunction]
    fn spider_damages_names(text: &str) -> bool {
        nlsql_core::rule::damages_names(text)
    }

    #[pyfunction]
    fn score(py: Python<'_>, path: PathBuf, options: &str) -> Result<String> {
        let options = from_json(options)?;
        Ok(py.detach(|| nlsql_core::score::score(&path, &options).map(|score| to_json(&score)))?)
    }

    #[pyfunction]
    fn tally(py: Python<'_>, path: PathBuf, labels: Vec<PathBuf>, options: &str) -> Result<String> {
        let options = from_json(options)?;
        Ok(py.detach(|| gate::tally(&path, &labels, &options).map(|tally| to_json(&tally)))?)
    }

    #[pyfunction]
    fn explain(py: Python<'_>, path: PathBuf, options: &str) -> Result<String> {
        let options = from_json(options)?;
        Ok(py.detach(|| nlsql_core::explain::explain(&path, &options).map(|all| to_json(&all)))?)
    }

    /// `progress` is called several times a second, and what it raises stops the work.
    #[pyfunction]
    fn probe(py: Python<'_>, path: PathBuf, options: &str, progress: Py<PyAny>) -> Result<String> {
        let options = from_json(options)?;
        let probed = interruptible(py, |check| {
            nlsql_core::probe::probe(&path, &options, |done, total| {
                check(&|py| progress.call1(py, (done, total)).map(drop))
            })
        })?;
        Ok(to_json(&probed))
    }

    #[pyfunction]
    fn glossary() -> String {
        to_json(&nlsql_core::explain::glossary())
    }

    /// Returns the tags, the F1, and that of each component as JSON.
    #[pyfunction]
    fn diff_sql(
        py: Python<'_>,
        gold: &str,
        pred: &str,
        dialect: &str,
        tables: &str,
    ) -> Result<(Vec<&'static str>, Option<f64>, String)> {
        let (dialect, tables) = (Dialect::named(dialect)?, from_json::<Vec<_>>(tables)?);
        Ok(py.detach(|| {
            let diff = structure::diff_sql(gold, pred, dialect, &Catalog::new(&tables), false);
            (diff.tags, diff.f1, to_json(&diff.components))
        }))
    }

    #[pyfunction]
    fn check_labels(paths: Vec<PathBuf>, vocabulary: &str) -> Result<()> {
        Ok(gate::Labels::read(&paths, &from_json(vocabulary)?, false).map(drop)?)
    }

    #[pyfunction]
    fn read_label_cells(path: PathBuf, vocabulary: &str) -> Result<String> {
        Ok(to_json(&gate::read_cells(&path, &from_json(vocabulary)?)?))
    }

    #[pyfunction]
    fn read_text(path: PathBuf) -> Result<(String, Option<&'static str>)> {
        let read = files::read_text(&path, None)?;
        Ok((read.text, read.guessed_encoding))
    }

    #[pyfunction]
    fn read_table(path: PathBuf, known: Vec<String>) -> Result<String> {
        let table = Table::open(&path, None, |key| known.iter().any(|name| name == key))?;
        let rows = table
            .rows(|line, cells| Ok((line, cells.iter().map(String::from).collect::<Vec<_>>())))?;
        Ok(to_json(&(&table.columns, rows, table.guessed_encoding)))
    }

    /// The most that a compressed file of this size may hold, and the error for more, as JSON.
    #[pyfunction]
    fn expansion_limit(size: u64) -> (u64, String) {
        (files::max_expanded(size), to_json(&files::expands_too_far()))
    }

    #[pyfunction]
    fn column_key(name: &str) -> String {
        files::table::column_key(name)
    }

    #[pyfunction]
    fn add_to_checksum(so_far: u128, line: &[u8]) -> u128 {
        snapshot::checksum(Digest(so_far), line).0
    }

    #[pyfunction]
    fn digest(parts: Vec<pyo3::pybacked::PyBackedBytes>) -> [u8; 16] {
        Digest::of_parts(&parts.iter().map(|part| &**part).collect::<Vec<_>>()).0.to_le_bytes()
    }

    #[pyfunction]
    fn sqlite_version() -> &'static str {
        sqlite::version()
    }

    #[pyfunction]
    fn sqlite_pending_log(path: PathBuf) -> Option<PathBuf> {
        sqlite::pending_log(&path)
    }

    #[pyfunction]
    fn sqlite_inspect(py: Python<'_>, path: PathBuf) -> Result<String> {
        Ok(to_json(&py.detach(|| sqlite::inspect(&path))?))
    }
}
