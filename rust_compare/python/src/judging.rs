//! Scores, verdicts and explanations of a snapshot, which is a file or is in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nlsql_core::digest::Digests;
use nlsql_core::gate::{self, Attempt, Baseline, LabelReading, Listing, Policy, Vocabulary};
use nlsql_core::rule::Rule;
use nlsql_core::snapshot::{Fields, Header, Reading};
use pyo3::prelude::*;
use pythonize::pythonize;
use serde::Serialize;

use crate::convert::{
    EXPLANATION, Judged, OUTCOME_COUNTS, Object, PAIR, PROBED, QUESTION_OUTCOME, TAG, TALLY, Typed,
};
use crate::snapshot::typed_header;
use crate::{Result, interruptible};

type Names = Vec<(String, String)>;

fn reading(fields: Names) -> Reading {
    Reading { fields: Fields(fields), ..Reading::default() }
}

fn with_header<'py>(
    py: Python<'py>,
    report: &impl Serialize,
    header: Option<&Header>,
    snapshot: &Judged,
) -> Result<Object<'py>> {
    let plain = pythonize(py, report).map_err(PyErr::from)?;
    plain.set_item("header", typed_header(py, header, snapshot.path())?)?;
    Ok(plain)
}

#[pyfunction]
#[pyo3(signature = (snapshot, *, rule, per_question, fields))]
pub fn score(
    py: Python<'_>,
    snapshot: Judged,
    rule: Option<String>,
    per_question: bool,
    fields: Names,
) -> Result<Object<'_>> {
    let options = nlsql_core::score::Options { rule, per_question, reading: reading(fields) };
    let score = py.detach(|| nlsql_core::score::score(snapshot.source(), &options))?;
    let plain = with_header(py, &score, score.header.as_ref(), &snapshot)?;
    QUESTION_OUTCOME.name_tuples(&plain, "questions")?;
    Ok(OUTCOME_COUNTS.checked(plain)?)
}

#[pyclass(frozen)]
pub struct LabelFiles(gate::LabelFiles);

#[pymethods]
impl LabelFiles {
    #[new]
    fn new(paths: Vec<PathBuf>, reading: Typed<LabelReading>) -> Self {
        Self(gate::LabelFiles::new(paths, reading.0))
    }
}

#[pyfunction]
#[pyo3(signature = (snapshot, labels, *, rule, policy, fields, listing))]
pub fn tally<'py>(
    py: Python<'py>,
    snapshot: Judged,
    labels: &LabelFiles,
    rule: Option<String>,
    policy: Typed<Policy>,
    fields: Names,
    listing: Typed<Listing>,
) -> Result<Object<'py>> {
    let (policy, listing, fields) = (policy.0, listing.0, Fields(fields));
    let options = gate::Options { rule, policy, fields, listing };
    let tally = py.detach(|| gate::tally(snapshot.source(), &labels.0, &options))?;
    let plain = with_header(py, &tally, tally.header.as_ref(), &snapshot)?;
    PAIR.name_tuples(&plain, "listed")?;
    PAIR.name_tuples(&plain, "unlabelled")?;
    Ok(TALLY.checked(plain)?)
}

/// The ids, in their order, of those among the run's questions that have a new failure.
#[pyfunction]
pub fn new_failures(
    baseline: Typed<Baseline>,
    run: Typed<Vec<(String, Vec<Attempt>)>>,
) -> Vec<String> {
    let failed = run.0.into_iter().filter(|(id, own)| baseline.0.has_new_failure(id, own));
    failed.map(|(id, _)| id).collect()
}

/// With `rows`, each of a question's first `candidates` gets an exhibit of that many rows.
#[pyfunction]
#[pyo3(signature = (snapshot, *, rule, question=None, fields=vec![], rows=None, candidates=None))]
pub fn explain(
    py: Python<'_>,
    snapshot: Judged,
    rule: Option<String>,
    question: Option<String>,
    fields: Names,
    rows: Option<usize>,
    candidates: Option<usize>,
) -> Result<Object<'_>> {
    use nlsql_core::explain::{Extent, Options, explain};
    let exhibits = rows.map(|rows| Extent { rows, candidates });
    let options = Options { rule, question, reading: reading(fields), exhibits };
    let json = py.detach(|| {
        let explained = explain(snapshot.source(), &options);
        explained.map(|explained| serde_json::to_vec(&explained).expect("plain data"))
    })?;
    Ok(EXPLANATION.list_in(py, &json)?)
}

/// A digest that results share exactly when they vote together under the rule.
#[pyfunction]
pub fn result_class(rule: &str, digests: Typed<Digests>) -> Result<String> {
    Ok(Rule::named(rule)?.class_of(&digests.0).to_string())
}

#[pyfunction]
pub fn glossary(py: Python<'_>) -> PyResult<Object<'_>> {
    TAG.list_of(py, &nlsql_core::explain::glossary())
}

/// `progress` is called several times a second, and what it raises stops the work.
#[pyfunction]
#[pyo3(signature = (snapshot, *, databases, variants, seed, jobs, clock, progress))]
#[allow(clippy::too_many_arguments)] // They are keywords in Python.
pub fn probe(
    py: Python<'_>,
    snapshot: Judged,
    databases: BTreeMap<String, (PathBuf, Typed<Vec<nlsql_core::probe::Fact>>)>,
    variants: u64,
    seed: u64,
    jobs: Option<usize>,
    clock: crate::runner::GivenClock,
    progress: Py<PyAny>,
) -> Result<Object<'_>> {
    use nlsql_core::probe::{Database, Options, probe};
    let database = |(name, (path, Typed(facts)))| (name, Database { path, facts });
    let databases = databases.into_iter().map(database).collect();
    let options = Options { databases, variants, seed, jobs, clock: clock.into() };
    let probed = interruptible(py, |check| {
        probe(snapshot.source(), &options, |done, total| {
            check(&|py| progress.call1(py, (done, total)).map(drop))
        })
    })?;
    Ok(PROBED.list_of(py, &probed)?)
}

#[pyfunction]
pub fn results_differ(rule: &str, columns: Vec<usize>, gold: &[u8], pred: &[u8]) -> Result<bool> {
    Ok(nlsql_core::probe::results_differ(Rule::named(rule)?, &columns, gold, pred)?)
}

#[pyfunction]
pub fn result_comment(side: &str, result: &[u8]) -> Result<String> {
    Ok(nlsql_core::probe::result_comment(side, result)?)
}

#[pyfunction]
pub fn check_labels(paths: Vec<PathBuf>, vocabulary: Typed<Vocabulary>) -> Result<()> {
    Ok(gate::Labels::read(&paths, &vocabulary.0.into()).map(drop)?)
}

/// The names of the columns, and each row's cells.
#[pyfunction]
pub fn read_label_cells(
    py: Python<'_>,
    path: PathBuf,
    vocabulary: Typed<Vocabulary>,
) -> Result<Object<'_>> {
    let cells = gate::read_cells(&path, &vocabulary.0.into())?;
    Ok(pythonize(py, &(cells.columns, cells.rows)).map_err(PyErr::from)?)
}
