//! The `nlsql._compare` extension: conversions and the release of the GIL, and no logic.

mod arrow;
mod convert;
mod judging;
mod model;
mod rows;
mod runner;
mod scorer;
mod snapshot;
mod sql;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Raises `nlsql.errors.InputError`.
pub struct Error(PyErr);

impl From<nlsql_core::error::InputError> for Error {
    fn from(error: nlsql_core::error::InputError) -> Self {
        let built = Python::attach(|py| {
            let details = pythonize::pythonize(py, error.details())?;
            let arguments = (error.reason(), error.to_string());
            convert::INPUT_ERROR
                .get(py)?
                .call(arguments, Some(details.cast()?))
                .map(PyErr::from_value)
        });
        Self(built.unwrap_or_else(|failure| failure))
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
    use nlsql_core::{files, snapshot, sql, sqlite};
    use pyo3::prelude::*;
    use pythonize::pythonize;

    use super::Result;
    #[pymodule_export]
    use super::arrow::{ArrowBatch, ArrowBatches};
    use super::convert::{Object, TABLE, Typed};
    #[pymodule_export]
    use super::judging::{LabelFiles, new_failures};
    #[pymodule_export]
    use super::judging::{
        check_labels, explain, glossary, probe, read_label_cells, result_class, result_comment,
        results_differ, score, tally,
    };
    #[pymodule_export]
    use super::rows::compare_results;
    #[pymodule_export]
    use super::runner::{RowRecorder, SqlitePool, record_rows, sqlite_programs};
    #[pymodule_export]
    use super::scorer::BatchScorer;
    #[pymodule_export]
    use super::snapshot::{
        SnapshotWriter, Turns, find_key, follow, is_error_key, read_record, read_snapshot,
        reported_error,
    };
    #[pymodule_export]
    use super::sql::{
        attempts_write, check_sql, extract_sql, fingerprint, is_blank, is_fenced, slowness, tokens,
    };

    #[pymodule_export]
    const NO_SQL: &str = sql::NoAnswer::NoSql.message();
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const FORMAT_VERSION: u64 = snapshot::FORMAT_VERSION;
    #[pymodule_export]
    const RULES_VERSION: u32 = nlsql_core::rules_version::RulesVersion::LATEST.0;
    #[pymodule_export]
    const EXTRACTOR_VERSION: u32 = sql::EXTRACTOR_VERSION;

    #[pyfunction]
    fn rule_names() -> Vec<&'static str> {
        Rule::names()
    }

    #[pyfunction]
    fn rule_version(name: &str) -> Result<u32> {
        Ok(Rule::named(name)?.version())
    }

    /// The words of `accept` in these texts, each once and in its usual form.
    #[pyfunction]
    fn accept_words(texts: Vec<String>) -> Result<Vec<String>> {
        Ok(nlsql_core::accept::Accept::parse(&texts)?.into())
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

    /// Returns the tags, the F1, and that of each component.
    #[pyfunction]
    fn diff_sql<'py>(
        py: Python<'py>,
        gold: &str,
        pred: &str,
        dialect: &str,
        tables: Option<Typed<Vec<sqlite::Table>>>,
    ) -> Result<Object<'py>> {
        let (dialect, tables) =
            (Dialect::named(dialect)?, tables.map_or(vec![], |tables| tables.0));
        let diff =
            py.detach(|| structure::diff_sql(gold, pred, dialect, &Catalog::new(&tables), false));
        Ok(pythonize(py, &(diff.tags, diff.f1, diff.components)).map_err(PyErr::from)?)
    }

    /// For each query: its sketch, and what it shares with the same query in other words.
    #[pyfunction]
    fn rewording_keys(
        queries: Vec<String>,
        dialect: &str,
        tables: Typed<Vec<sqlite::Table>>,
    ) -> Result<Vec<(u64, Option<u128>)>> {
        let (dialect, catalog) = (Dialect::named(dialect)?, Catalog::new(&tables.0));
        let key = |sql| sql::rewording::key(sql, dialect, &catalog).map(|key| key.0);
        Ok(queries.iter().map(|sql| (sql::rewording::sketch(sql), key(sql))).collect())
    }

    #[pyfunction]
    fn read_text(path: PathBuf) -> Result<(String, Option<&'static str>)> {
        let read = files::read_text(&path, None)?;
        Ok((read.text, read.guessed_encoding))
    }

    /// The columns, each row after its line's number, and the encoding if it was guessed.
    #[pyfunction]
    fn read_table(py: Python<'_>, path: PathBuf, known: Vec<String>) -> Result<Object<'_>> {
        let table = Table::open(&path, None, |key| known.iter().any(|name| name == key))?;
        let rows = table
            .rows(|line, cells| Ok((line, cells.iter().map(String::from).collect::<Vec<_>>())))?;
        Ok((&table.columns, rows, table.guessed_encoding).into_pyobject(py)?.into_any())
    }

    /// The most that a compressed file of this size may hold, and the error for more.
    #[pyfunction]
    fn expansion_limit(size: u64) -> (u64, PyErr) {
        (files::max_expanded(size), super::Error::from(files::expands_too_far()).into())
    }

    #[pyfunction]
    fn column_key(name: &str) -> String {
        files::table::column_key(name)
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
    fn sqlite_inspect(py: Python<'_>, path: PathBuf) -> Result<Object<'_>> {
        Ok(TABLE.list_of(py, &py.detach(|| sqlite::inspect(&path))?)?)
    }
}
