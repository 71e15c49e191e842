//! The outcome of one candidate against its question's gold.

use std::sync::OnceLock;

use hashbrown::HashMap;
use serde::Serialize;

use crate::error::Result;
use crate::execution::ErrorKind;
use crate::rule::{Comparison, Pair, Rule, Side};
use crate::snapshot::{Answer, Header, Question};
use crate::sql;
use crate::structure::{Catalog, Dialect};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Match,
    Mismatch,
    PredError,
    PredTimeout,
    NoAnswer,
    GoldError,
    Undecided,
}

/// Why a match is poor evidence that the SQL is right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Weakness {
    /// Both results are empty, or only NULL.
    Empty,
    /// The candidate reads no table, although the gold does.
    NoTable,
    Duplicates,
    /// The order differs, although the gold's outermost query has ORDER BY.
    Order,
}

impl Weakness {
    /// Of a match: whether its results are blank, whether they have the same duplicates and the
    /// same order, and the SQL of the gold and of the candidate.
    fn of(
        is_blank: bool,
        (same_duplicates, same_order): (bool, bool),
        (gold_sql, sql): (Option<&str>, Option<&str>),
    ) -> Option<Self> {
        if is_blank {
            Some(Self::Empty)
        } else if is_constant(sql) && gold_sql.is_some_and(sql::reads_table) {
            Some(Self::NoTable)
        } else if !same_duplicates {
            Some(Self::Duplicates)
        } else {
            (!same_order && gold_sql.is_some_and(sql::is_ordered)).then_some(Self::Order)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Judgement {
    pub outcome: Outcome,
    /// Set only on a weak match.
    pub weakness: Option<Weakness>,
    /// Set only on a match that a probe has shown to be luck.
    pub suspect: bool,
    /// Under a rule that is not graded, 1 for a match and 0 for all else.
    pub score: f64,
}

impl From<Outcome> for Judgement {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, weakness: None, suspect: false, score: 0.0 }
    }
}

/// Judges the questions of one snapshot.
pub struct Judge<'h> {
    pub rule: Rule,
    header: Option<&'h Header>,
    /// Few rules need a schema, so these are built on first use.
    catalogs: OnceLock<HashMap<String, Catalog>>,
    no_catalog: Catalog,
}

impl<'h> Judge<'h> {
    pub fn new(rule: Rule, header: Option<&'h Header>) -> Self {
        Self { rule, header, catalogs: OnceLock::new(), no_catalog: Catalog::default() }
    }

    pub fn catalog(&self, question: &Question<'_>) -> &Catalog {
        let catalogs = self.catalogs.get_or_init(|| {
            let databases = self.header.iter().flat_map(|header| &header.databases);
            databases.map(|(name, db)| (name.clone(), Catalog::new(&db.tables))).collect()
        });
        question.db_id.as_deref().and_then(|name| catalogs.get(name)).unwrap_or(&self.no_catalog)
    }

    /// Judges `candidate`, which is `None` when the question has none. With several golds, a
    /// match with any is a match; failing that, one that failed might have been the one.
    pub fn judge(
        &self,
        question: &Question<'_>,
        candidate: Option<&Answer<'_>>,
    ) -> Result<Judgement> {
        let candidate = candidate.filter(|candidate| !candidate.is_abstention());
        let rank = |judgement: &Judgement| {
            let doubt = [Outcome::Undecided, Outcome::GoldError, Outcome::Match]
                .map(|o| o == judgement.outcome);
            (doubt[2], doubt[1], doubt[0], judgement.weakness.is_none(), judgement.score)
        };
        let mut best = self.against(question, 0, &question.gold, candidate)?;
        for (gold, number) in question.alternatives.iter().zip(1..) {
            let other = self.against(question, number, gold, candidate)?;
            if rank(&other) > rank(&best) {
                best = other;
            }
        }
        Ok(best)
    }

    fn against(
        &self,
        question: &Question<'_>,
        number: usize,
        gold: &Answer<'_>,
        candidate: Option<&Answer<'_>>,
    ) -> Result<Judgement> {
        let candidate = match (gold.failure(), candidate.map(|one| (one, one.failure()))) {
            (Some(_), _) => return Ok(Outcome::GoldError.into()),
            (_, None) => return Ok(Outcome::NoAnswer.into()),
            (_, Some((_, Some((ErrorKind::Timeout, _))))) => return Ok(Outcome::PredTimeout.into()),
            (_, Some((_, Some(_)))) => return Ok(Outcome::PredError.into()),
            (_, Some((candidate, None))) => candidate,
        };
        let needs_schema = self.rule == Rule::Strict;
        let (mut same, mut is_blank) = ((true, true), true);
        let mut judgement = Judgement::from(Outcome::Match);
        if gold.on_suite.len() != candidate.on_suite.len() {
            judgement.outcome = Outcome::Undecided;
        }
        // The prediction must match on every database of a test suite.
        for results in gold.rows_on_each().zip(candidate.rows_on_each()) {
            let (Some(expected), Some(given)) = results else {
                return Ok(Outcome::Undecided.into());
            };
            is_blank &= expected.summary.blank;
            match self.rule.compare(&Pair {
                gold: Side::Stored(expected),
                pred: Side::Stored(given),
                gold_sql: gold.sql.as_deref(),
                dialect: if needs_schema { question.dialect() } else { Dialect::Generic },
                catalog: if needs_schema { self.catalog(question) } else { &self.no_catalog },
                condition_cols: question.condition_cols(number),
                ignore_order: question.ignore_order,
                time_ratio: candidate.time_ratio,
            })? {
                Comparison::Mismatch { score } => {
                    return Ok(Judgement { score, ..Outcome::Mismatch.into() });
                }
                Comparison::InvalidGold => return Ok(Outcome::GoldError.into()),
                Comparison::Undecided => judgement.outcome = Outcome::Undecided,
                Comparison::Match { same_duplicates, same_order, score } => {
                    same = (same.0 && same_duplicates, same.1 && same_order);
                    judgement.score = score;
                }
            }
        }
        if judgement.outcome == Outcome::Undecided {
            return Ok(Outcome::Undecided.into());
        }
        judgement.suspect = candidate.is_suspect;
        judgement.weakness =
            Weakness::of(is_blank, same, (gold.sql.as_deref(), candidate.sql.as_deref()));
        Ok(judgement)
    }
}

/// Whether there is SQL and it reads no table, so that its rows prove nothing.
pub fn is_constant(sql: Option<&str>) -> bool {
    sql.is_some_and(|sql| !sql::reads_table(sql))
}
