//! A candidate beside its gold, with what differs marked, for a person to look at.

use serde::Serialize;

use crate::error::Result;
use crate::gate::label_id;
use crate::judge::{Judgement, Outcome, Weakness};
use crate::result_diff::{Excerpt, diff_results, excerpts};
use crate::snapshot::{Answer, Question};
use crate::structure::{Catalog, Line, diff_sql};

/// How much is shown.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    /// Of each result.
    pub rows: usize,
    /// Of each question; `None` for all. Repeats are always all shown.
    pub candidates: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Exhibit {
    /// From 1.
    pub rank: usize,
    pub candidate_id: Option<String>,
    /// The id that a label names it by.
    pub label_id: Option<String>,
    /// Whether the gate gives it a verdict.
    pub is_pair: bool,
    /// Which gold is shown, from 0.
    pub gold_number: usize,
    /// The SQL of each gold.
    pub golds: Vec<Option<String>>,
    pub gold: Shown,
    pub pred: Shown,
}

#[derive(Debug, Serialize)]
pub struct Shown {
    pub sql: Option<String>,
    pub lines: Vec<Line>,
    pub error: Option<String>,
    pub result: Option<Excerpt>,
}

impl Exhibit {
    /// `first_lines` are those of the candidate beside the first gold, if they are at hand.
    pub fn new(
        question: &Question<'_>,
        rank: usize,
        candidate: Option<&Answer<'_>>,
        judgement: Judgement,
        catalog: &Catalog,
        extent: Extent,
        first_lines: Option<[Vec<Line>; 2]>,
    ) -> Result<Self> {
        let has_gold = question.expects_no_sql().is_none();
        let golds: Vec<_> = question.golds().filter(|_| has_gold).collect();
        let gold_number = deciding_gold(&golds, candidate, judgement.outcome)?;
        let sides = [golds.get(gold_number).copied(), candidate.filter(|one| !one.is_abstention())];
        let [gold_sql, pred_sql] =
            sides.map(|side| side.and_then(|side| side.sql.as_deref()).unwrap_or_default());
        let [gold_lines, pred_lines] = (first_lines.filter(|_| gold_number == 0))
            .or_else(|| diff_sql(gold_sql, pred_sql, question.dialect(), catalog, true).lines)
            .unwrap_or_default();
        let order_counts =
            judgement.outcome == Outcome::Mismatch || judgement.weakness == Some(Weakness::Order);
        let [gold_rows, pred_rows] =
            excerpts(sides.map(|side| side?.rows()), order_counts, extent.rows)?;
        let shown = |side: Option<&Answer<'_>>, lines, result| Shown {
            sql: side.and_then(|side| side.sql.as_deref()).map(Into::into),
            lines,
            error: side.and_then(Answer::failure).map(|(_, message)| message.into()),
            result,
        };
        Ok(Self {
            rank,
            candidate_id: candidate.and_then(|candidate| candidate.id.as_deref()).map(Into::into),
            label_id: candidate.and_then(label_id).map(Into::into),
            is_pair: candidate.is_some(),
            gold_number,
            golds: golds.iter().map(|gold| gold.sql.as_deref().map(Into::into)).collect(),
            gold: shown(sides[0], gold_lines, gold_rows),
            pred: shown(sides[1], pred_lines, pred_rows),
        })
    }
}

/// The gold that failed, or the one nearest to a match. A loss is explained against the first.
fn deciding_gold(
    golds: &[&Answer<'_>],
    candidate: Option<&Answer<'_>>,
    outcome: Outcome,
) -> Result<usize> {
    match (outcome, candidate.and_then(|candidate| candidate.rows())) {
        (Outcome::GoldError, _) => {
            Ok(golds.iter().position(|gold| gold.failure().is_some()).unwrap_or(0))
        }
        (Outcome::Match, Some(pred)) if golds.len() > 1 => {
            let mut distances = Vec::new();
            for (number, gold) in golds.iter().enumerate() {
                let Some(gold) = gold.rows() else { continue };
                let findings = diff_results(gold, pred)?;
                let is_far = findings.iter().any(|finding| !finding.tag.explains_all());
                let has_other_rows = gold.summary.digests.set != pred.summary.digests.set;
                distances.push((has_other_rows, is_far, findings.len(), number));
            }
            Ok(distances.into_iter().min().map_or(0, |(.., number)| number))
        }
        _ => Ok(0),
    }
}
