//! Explains each question of a snapshot: both diffs, and for a loss its main cause.

mod cause;
mod exhibit;

use serde::Serialize;

use self::exhibit::Exhibit;
pub use self::exhibit::Extent;
use crate::digest::Digest;
use crate::error::Result;
use crate::judge::{Judge, Judgement, Outcome};
use crate::repeats::Deciding;
use crate::result_diff::{self, Finding, diff_results};
use crate::snapshot::{Kind, Question, Reader, Reading, Reads, Source};
use crate::structure::tags::{DIFFERENCES, PATTERNS};
use crate::structure::{Clause, Line, OTHER_TAGS, diff_sql};

#[derive(Debug, Default)]
pub struct Options {
    pub rule: Option<String>,
    /// Explain only this question, in full, and with each of its repeats.
    pub question: Option<String>,
    pub reading: Reading,
    /// Explain every candidate, each with its exhibit.
    pub exhibits: Option<Extent>,
}

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub question_id: String,
    /// From 1.
    pub rank: usize,
    /// The outcome of each of its question's repeats, if it has any.
    pub repeats: Vec<Outcome>,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub cause: Option<&'static str>,
    pub findings: Vec<Finding>,
    /// How the SQL differs. This and the next fields are empty when the gold has no SQL.
    pub differences: Vec<&'static str>,
    pub patterns: Vec<&'static str>,
    pub component_f1: Option<f64>,
    pub gold_patterns: Vec<&'static str>,
    pub gold_clauses: Vec<Clause>,
    pub gold_tables: Option<Vec<String>>,
    pub gold_lines: Vec<Line>,
    pub pred_lines: Vec<Line>,
    pub gold_digest: Digest,
    pub gold_informed: bool,
    pub gold_row_count: Option<u64>,
    pub pred_row_count: Option<u64>,
    /// The prediction's error, or the gold's if that failed.
    pub error: Option<String>,
    pub question: Option<String>,
    pub evidence: Option<String>,
    pub earlier_questions: Vec<String>,
    pub expect: Option<Kind>,
    pub kind: Option<Kind>,
    pub text: Option<String>,
    pub reads: Option<Reads>,
    pub exhibit: Option<Exhibit>,
}

#[derive(Debug, Serialize)]
pub struct TagEntry {
    pub name: &'static str,
    pub kind: &'static str,
    pub meaning: &'static str,
    pub clause: Option<Clause>,
}

/// Every tag and cause.
pub fn glossary() -> Vec<TagEntry> {
    let entry = |kind, name, meaning, clause| TagEntry { name, kind, meaning, clause };
    (result_diff::TAGS.iter().map(|tag| entry("result", tag.1, tag.2, None)))
        .chain(PATTERNS.iter().map(|tag| entry("pattern", tag.name, tag.meaning, None)))
        .chain(
            DIFFERENCES
                .iter()
                .map(|tag| entry("structure", tag.name, tag.meaning, Some(tag.clause))),
        )
        .chain(OTHER_TAGS.iter().map(|tag| entry("structure", tag.0, tag.1, None)))
        .chain(cause::CAUSES.iter().map(|tag| entry("failure", tag.0, tag.1, None)))
        .collect()
}

/// A question's first explanation is of the reply that decides its outcome.
pub fn explain(source: Source<'_>, options: &Options) -> Result<Vec<Explanation>> {
    let snapshot = Reader::open(source)?;
    let rule = snapshot.rule(options.rule.as_deref())?;
    let header = snapshot.header.clone();
    let judge = Judge::new(rule, header.as_ref());
    let blocks = snapshot.fold(&options.reading, |explained: &mut Vec<_>, question| {
        if options.question.as_ref().is_some_and(|id| *id != question.id) {
            return Ok(());
        }
        let deciding = Deciding::of(question, &judge)?;
        let most = match options.exhibits {
            Some(extent) => extent.candidates.filter(|_| !question.is_repeated),
            None if question.is_repeated && options.question.is_some() => None,
            None => Some(0),
        };
        let others = (question.candidates.iter().zip(1..).take(most.unwrap_or(usize::MAX)))
            .filter(|(one, _)| question.is_repeated || question.makes_pair(one))
            .map(|(_, rank)| rank)
            .filter(|rank| *rank != deciding.rank);
        for rank in [deciding.rank].into_iter().chain(others) {
            explained.push(explain_one(question, rank, &deciding, &judge, options)?);
        }
        Ok(())
    })?;
    Ok(blocks.into_iter().flatten().collect())
}

fn explain_one(
    question: &Question<'_>,
    rank: usize,
    deciding: &Deciding,
    judge: &Judge<'_>,
    options: &Options,
) -> Result<Explanation> {
    let reply = question.candidates.get(rank - 1);
    let candidate = reply.filter(|reply| question.makes_pair(reply));
    let judgement = match deciding.repeats.get(rank - 1) {
        Some(repeat) => *repeat,
        None if rank == deciding.rank => deciding.judgement,
        None => judge.judge(question, candidate)?,
    };
    let (catalog, has_gold) = (judge.catalog(question), question.expects_no_sql().is_none());
    let answer = candidate.filter(|candidate| !candidate.is_abstention());
    let in_full = options.question.is_some();
    let (gold, pred) =
        (question.gold.rows().filter(|_| has_gold), answer.and_then(|one| one.rows()));
    let mut findings = match gold.zip(pred) {
        Some((gold, pred)) if in_full || judgement.outcome == Outcome::Mismatch => {
            diff_results(gold, pred)?
        }
        _ => vec![],
    };
    if !in_full {
        for finding in &mut findings {
            (finding.gold_rows, finding.pred_rows) = (vec![], vec![]);
        }
    }
    let dialect = question.dialect();
    let pred_sql = answer.and_then(|answer| answer.sql.as_deref());
    let with_lines = in_full || options.exhibits.is_some();
    let structure = question.gold.sql.as_deref().filter(|_| has_gold).map(|gold_sql| {
        let mut diff =
            diff_sql(gold_sql, pred_sql.unwrap_or_default(), dialect, catalog, with_lines);
        diff.tags.retain(|tag| pred_sql.is_some() || *tag != "unparsed");
        diff
    });
    let structure = structure.unwrap_or_default();
    let mut lines = match pred_sql {
        Some(sql) if in_full && !has_gold => diff_sql("", sql, dialect, catalog, true).lines,
        _ => structure.lines,
    };
    let [gold_lines, pred_lines] = lines.take_if(|_| in_full).unwrap_or_default();
    let (gold_patterns, gold_clauses, gold_tables) = match structure.gold {
        Some(gold) => (gold.patterns, gold.clauses, Some(gold.tables)),
        None => Default::default(),
    };
    let mut queries = question.golds().filter(|_| has_gold).chain(candidate);
    let is_invalid = judgement.outcome == Outcome::GoldError
        && question.golds().all(|gold| gold.failure().is_none());
    let error = (is_invalid.then_some("condition_cols names a column that the gold does not have"))
        .or_else(|| queries.find_map(|query| query.failure()).map(|(_, message)| message));
    let exhibit = (options.exhibits)
        .map(|extent| Exhibit::new(question, rank, candidate, judgement, catalog, extent, lines))
        .transpose()?;
    let has_wording = in_full || exhibit.is_some();
    Ok(Explanation {
        question_id: question.id.to_string(),
        rank,
        repeats: deciding.outcomes(),
        judgement,
        cause: cause::cause(
            judgement.outcome,
            question.expect,
            candidate,
            &findings,
            &structure.tags,
        ),
        findings,
        differences: structure.tags,
        patterns: structure.pred.map(|pred| pred.patterns).unwrap_or_default(),
        component_f1: structure.f1,
        gold_patterns,
        gold_clauses,
        gold_tables,
        gold_lines,
        pred_lines,
        gold_digest: question.gold_digest(),
        gold_informed: question.gold_informed,
        gold_row_count: gold.map(|rows| rows.summary.row_count),
        pred_row_count: pred.map(|rows| rows.summary.row_count),
        error: error.map(ToString::to_string),
        question: question.text.as_deref().filter(|_| has_wording).map(Into::into),
        evidence: question.evidence.as_deref().filter(|_| has_wording).map(Into::into),
        earlier_questions: (question.earlier_questions.iter().filter(|_| has_wording))
            .map(ToString::to_string)
            .collect(),
        expect: question.expect,
        kind: reply.and_then(|reply| reply.kind),
        text: reply.and_then(|reply| reply.text.as_deref()).filter(|_| has_wording).map(Into::into),
        reads: reply.and_then(|reply| reply.reads.as_deref()).cloned(),
        exhibit,
    })
}
