//! The outcome of one candidate against its question's gold.

use serde::Serialize;

use crate::digest::Summary;
use crate::execution::ErrorKind;
use crate::rule::Rule;
use crate::snapshot::{Answer, Candidate, Question};
use crate::sql;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Judgement {
    pub outcome: Outcome,
    /// Set only on a weak match.
    pub weakness: Option<Weakness>,
}

/// Judges `candidate`, which is `None` when the question has none.
pub fn judge(rule: Rule, question: &Question<'_>, candidate: Option<&Candidate<'_>>) -> Judgement {
    let answered = candidate.filter(|candidate| !candidate.is_abstention());
    let mut weakness = None;
    let outcome = match (&question.gold, answered.map(|candidate| (candidate, &candidate.answer))) {
        (Answer::Failed(..), _) => Outcome::GoldError,
        (_, None) => Outcome::NoAnswer,
        (_, Some((_, Answer::Failed(ErrorKind::Timeout, _)))) => Outcome::PredTimeout,
        (_, Some((_, Answer::Failed(..)))) => Outcome::PredError,
        (Answer::NotRun, _) | (_, Some((_, Answer::NotRun))) => Outcome::Undecided,
        (Answer::Rows(gold), Some((candidate, Answer::Rows(pred)))) => {
            if rule.matches(&gold.summary, &pred.summary) {
                weakness = weakness_of(question, &gold.summary, candidate, &pred.summary);
                Outcome::Match
            } else {
                Outcome::Mismatch
            }
        }
    };
    Judgement { outcome, weakness }
}

fn weakness_of(
    question: &Question<'_>,
    gold: &Summary,
    candidate: &Candidate<'_>,
    pred: &Summary,
) -> Option<Weakness> {
    let gold_sql = question.gold_sql.as_deref();
    if gold.blank && pred.blank {
        Some(Weakness::Empty)
    } else if is_constant(candidate) && gold_sql.is_some_and(sql::reads_table) {
        Some(Weakness::NoTable)
    } else if gold.digests.bag != pred.digests.bag {
        Some(Weakness::Duplicates)
    } else if gold.digests.ordered != pred.digests.ordered && gold_sql.is_some_and(sql::is_ordered)
    {
        Some(Weakness::Order)
    } else {
        None
    }
}

/// Whether the candidate has SQL that reads no table, so that its rows prove nothing.
pub fn is_constant(candidate: &Candidate<'_>) -> bool {
    candidate.sql.as_deref().is_some_and(|sql| !sql::reads_table(sql))
}
