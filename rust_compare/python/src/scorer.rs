//! The batch scorer.

use std::path::PathBuf;

use nlsql_core::execution::Limits;
use nlsql_core::rule::Rule;
use nlsql_core::scorer::{Group, Scorer, Verdict};
use pyo3::prelude::*;

use crate::convert::{Object, Typed};
use crate::runner::GivenClock;
use crate::{Result, interruptible};

#[pyclass(frozen)]
pub struct BatchScorer(Scorer);

#[pymethods]
impl BatchScorer {
    #[new]
    fn new(
        rule: &str,
        limits: Typed<Limits>,
        jobs: Option<usize>,
        clock: GivenClock,
    ) -> Result<Self> {
        let threads = jobs.unwrap_or_else(nlsql_core::cores);
        Ok(Self(Scorer::new(Rule::named(rule)?, limits.0, clock.into(), threads)?))
    }

    /// Each group is its databases, its golds and its candidates. Each verdict has the fields of
    /// a `Reward`.
    fn score<'py>(
        &self,
        py: Python<'py>,
        groups: Vec<(Vec<PathBuf>, Vec<String>, Vec<String>)>,
    ) -> Result<Object<'py>> {
        let group = |(databases, golds, candidates)| Group { databases, golds, candidates };
        let groups: Vec<_> = groups.into_iter().map(group).collect();
        let verdicts =
            interruptible(py, |check| self.0.score(&groups, &mut || check(&|_| Ok(()))))?;
        let reward =
            |(judged, error): Verdict| (judged.outcome, judged.score, judged.weakness, error);
        let rewards =
            verdicts.into_iter().flatten().map(|own| own.into_iter().map(reward).collect());
        Ok(pythonize::pythonize(py, &rewards.collect::<Vec<Vec<_>>>()).map_err(PyErr::from)?)
    }
}
