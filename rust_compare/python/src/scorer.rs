//! The batch scorer.

use std::path::PathBuf;

use nlsql_core::rule::Rule;
use nlsql_core::scorer::{Group, Scorer};
use pyo3::prelude::*;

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

    /// Each group is its databases, its golds and its candidates.
    fn score(
        &self,
        py: Python<'_>,
        groups: Vec<(Vec<PathBuf>, Vec<String>, Vec<String>)>,
    ) -> Result<String> {
        let group = |(databases, golds, candidates)| Group { databases, golds, candidates };
        let groups: Vec<_> = groups.into_iter().map(group).collect();
        let verdicts =
            interruptible(py, |check| self.0.score(&groups, &mut || check(&|_| Ok(()))))?;
        Ok(to_json(&verdicts))
    }
}
