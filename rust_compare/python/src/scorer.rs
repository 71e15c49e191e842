//! The batch scorer.

use std::path::PathBuf;

use nlsql_core::rule::Rule;
use nlsql_core::scorer::{Scorer, Task};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::{Result, from_json, interruptible, to_json};

#[pyclass(frozen)]
pub struct BatchScorer(Scorer);

#[pymethods]
impl BatchScorer {
    #[new]
    fn new(rule: &str, limits: &str, jobs: Option<usize>) -> Result<Self> {
        let threads = jobs.unwrap_or_else(nlsql_core::cores);
        Ok(Self(Scorer::new(Rule::named(rule)?, from_json(limits)?, threads)?))
    }

    /// Each task is a database, a gold and a candidate.
    fn score(
        &self,
        py: Python<'_>,
        tasks: Vec<(PathBuf, PyBackedStr, PyBackedStr)>,
    ) -> Result<String> {
        let tasks: Vec<_> =
            tasks.iter().map(|(database, gold, sql)| Task { database, gold, sql }).collect();
        let verdicts = interruptible(py, |check| self.0.score(&tasks, &mut || check(&|_| Ok(()))))?;
        Ok(to_json(&verdicts))
    }
}
