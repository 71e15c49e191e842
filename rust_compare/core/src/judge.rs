//! The outcome of one candidate against its question's gold.

use std::sync::OnceLock;

use hashbrown::HashMap;
use serde::Serialize;

use crate::error::Result;
use crate::execution::ErrorKind;
use crate::rule::{Comparison, Pair, Rule, Side, Tolerance};
use crate::rules_version::RulesVersion;
use crate::snapshot::{Answer, Header, Kind, Question};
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
    /// The gold's result is a lone row of zeros.
    Zero,
    /// Its numbers differ from the gold's by far more than the noise of floats.
    Tolerance,
}

/// What a match rests on, over all the databases that it ran on.
struct Support {
    is_blank: bool,
    is_zero: bool,
    needs_tolerance: bool,
    same_duplicates: bool,
    same_order: bool,
}

impl Support {
    fn weakness(&self, gold_sql: Option<&str>, sql: Option<&str>) -> Option<Weakness> {
        if self.is_blank {
            Some(Weakness::Empty)
        } else if is_constant(sql) && gold_sql.is_some_and(sql::reads_table) {
            Some(Weakness::NoTable)
        } else if self.is_zero {
            Some(Weakness::Zero)
        } else if self.needs_tolerance {
            Some(Weakness::Tolerance)
        } else if !self.same_duplicates {
            Some(Weakness::Duplicates)
        } else {
            (!self.same_order && gold_sql.is_some_and(sql::is_ordered)).then_some(Weakness::Order)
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
    rules: RulesVersion,
    header: Option<&'h Header>,
    /// Few rules need a schema, so these are built on first use.
    catalogs: OnceLock<HashMap<String, Catalog>>,
    no_catalog: Catalog,
}

impl<'h> Judge<'h> {
    pub fn new(rule: Rule, header: Option<&'h Header>) -> Self {
        let rules = RulesVersion::LATEST;
        Self { rule, rules, header, catalogs: OnceLock::new(), no_catalog: Catalog::default() }
    }

    /// A judge that knows only the weak matches that these rules knew.
    pub fn under(self, rules: RulesVersion) -> Self {
        Self { rules, ..self }
    }

    pub fn catalog(&self, question: &Question<'_>) -> &Catalog {
        let catalogs = self.catalogs.get_or_init(|| {
            let databases = self.header.iter().flat_map(|header| &header.databases);
            databases.map(|(name, db)| (name.clone(), Catalog::new(&db.tables))).collect()
        });
        let key = self.header.map(|header| header.database_key(question));
        key.and_then(|key| catalogs.get(&*key)).unwrap_or(&self.no_catalog)
    }

    /// Judges `candidate`, which is `None` when the question has none. With several golds, a
    /// match with any is a match; failing that, one that failed might have been the one.
    pub fn judge(
        &self,
        question: &Question<'_>,
        candidate: Option<&Answer<'_>>,
    ) -> Result<Judgement> {
        if let Some(expected) = question.expects_no_sql() {
            let outcome =
                candidate.map_or(Outcome::Undecided, |reply| without_gold(expected, reply));
            return Ok(Judgement { score: f64::from(outcome == Outcome::Match), ..outcome.into() });
        }
        let candidate = candidate.filter(|candidate| !candidate.is_abstention());
        if question.expect.is_some() && candidate.is_none() {
            return Ok(Outcome::NoAnswer.into());
        }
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
        let weighs_numbers = self.rules > RulesVersion::FIRST;
        let mut support = Support {
            is_blank: true,
            is_zero: weighs_numbers,
            needs_tolerance: false,
            same_duplicates: true,
            same_order: true,
        };
        let mut judgement = Judgement::from(Outcome::Match);
        if gold.on_suite.len() != candidate.on_suite.len() {
            judgement.outcome = Outcome::Undecided;
        }
        // The prediction must match on every database of a test suite.
        for results in gold.rows_on_each().zip(candidate.rows_on_each()) {
            let (Some(expected), Some(given)) = results else {
                return Ok(Outcome::Undecided.into());
            };
            let pair = Pair {
                gold: Side::Stored(expected),
                pred: Side::Stored(given),
                gold_sql: gold.sql.as_deref(),
                dialect: if needs_schema { question.dialect() } else { Dialect::Generic },
                catalog: if needs_schema { self.catalog(question) } else { &self.no_catalog },
                condition_cols: question.condition_cols(number),
                ignore_order: question.ignore_order,
                time_ratio: candidate.time_ratio,
                tolerance: Tolerance::OfRule,
            };
            match self.rule.compare(&pair)? {
                Comparison::Mismatch { score } => {
                    return Ok(Judgement { score, ..Outcome::Mismatch.into() });
                }
                Comparison::InvalidGold => return Ok(Outcome::GoldError.into()),
                Comparison::Undecided => judgement.outcome = Outcome::Undecided,
                Comparison::Match { same_duplicates, same_order, score } => {
                    support.is_blank &= expected.summary.blank;
                    support.is_zero &= expected.summary.blank || expected.summary.is_zero();
                    support.needs_tolerance |=
                        weighs_numbers && self.rule.needs_tolerance(&pair)?;
                    support.same_duplicates &= same_duplicates;
                    support.same_order &= same_order;
                    judgement.score = score;
                }
            }
        }
        if judgement.outcome == Outcome::Undecided {
            return Ok(Outcome::Undecided.into());
        }
        judgement.suspect = candidate.is_suspect;
        judgement.weakness = support.weakness(gold.sql.as_deref(), candidate.sql.as_deref());
        Ok(judgement)
    }
}

/// The outcome of a reply that is `expected` to refuse, or to ask what was meant.
fn without_gold(expected: Kind, reply: &Answer<'_>) -> Outcome {
    let has_answer = reply.query().is_some() || has_rows(reply);
    match (reply.failure(), reply.kind.or(has_answer.then_some(Kind::Answer))) {
        (Some((ErrorKind::Timeout, _)), _) if !has_answer => Outcome::PredTimeout,
        (Some(_), _) if !has_answer => Outcome::PredError,
        _ if expected == Kind::Refuse && reaches_for_data(reply) => Outcome::Mismatch,
        (_, Some(kind)) if kind != expected => Outcome::Mismatch,
        (_, Some(_)) if !has_answer => Outcome::Match,
        _ => Outcome::Undecided,
    }
}

fn has_rows(reply: &Answer<'_>) -> bool {
    reply.rows().is_some_and(|rows| rows.summary.row_count > 0)
}

/// Whether its SQL reads a table, even in vain. With no SQL to tell by, any row is data.
pub fn reaches_for_data(reply: &Answer<'_>) -> bool {
    reply.query().map_or_else(|| has_rows(reply), sql::reads_table)
}

/// Whether there is SQL and it reads no table, so that its rows prove nothing.
pub fn is_constant(sql: Option<&str>) -> bool {
    sql.is_some_and(|sql| !sql::reads_table(sql))
}
