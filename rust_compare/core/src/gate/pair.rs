//! A pair as it is shown to a reviewer.

use serde::Serialize;

use super::block::Listing;
use super::decide::Case;
use super::decision::{Decided, Decision, Reason};
use super::difference::{counted, difference};
use super::keys::label_id;
use super::labels::Label;
use crate::error::Result;
use crate::snapshot::{Answer, Kind, QueryResult, Reads};
use crate::value::show_row;

const PREVIEW_ROWS: usize = 5;

#[derive(Debug, Clone, Serialize)]
pub struct Pair {
    pub question_id: String,
    /// From 1.
    pub rank: usize,
    pub candidate_id: Option<String>,
    pub sql: Option<String>,
    #[serde(flatten)]
    pub decision: Decision,
    pub db_id: Option<String>,
    pub question: Option<String>,
    pub evidence: Option<String>,
    pub gold_sql: Option<String>,
    pub result: String,
    pub gold_result: String,
    pub seen: String,
    pub expect: Option<Kind>,
    pub earlier_questions: Vec<String>,
    pub is_repeat: bool,
    pub kind: Option<Kind>,
    pub text: Option<String>,
    /// What it reads that it must not, what it fails to read, or why that is not known.
    pub detail: Option<String>,
    /// The baseline had nothing against its question, and did not give this unlabelled answer.
    pub is_new: bool,
    /// Its rows and its prose may hold what the suite forbids.
    pub is_private: bool,
    /// Its rows are evidence enough, so a verdict on the same rows can stand for it.
    pub goes_by_result: bool,
    /// How its result differs from the gold's.
    pub difference: Option<String>,
    pub note: Option<String>,
    pub labelled_by: Option<String>,
    /// The fewest and tightest further words of `accept` that would allow it.
    pub would_accept: Vec<String>,
}

impl Pair {
    pub fn new(
        case: &Case<'_>,
        rank: usize,
        candidate: &Answer<'_>,
        Decided { decision, label }: Decided<'_>,
        listing: &Listing,
    ) -> Result<Self> {
        let (question, no_rows) = (case.question, listing.no_rows);
        let results = question.gold.rows().zip(candidate.rows()).filter(|_| listing.explains);
        let difference = results.map(|(gold, pred)| difference(gold, pred, no_rows)).transpose()?;
        let may_read_forbidden =
            candidate.reads.as_deref().map_or(candidate.query().is_some(), |reads| {
                !reads.forbidden.is_empty() || reads.doubt.is_some()
            });
        let remark = label.and_then(Label::remark);
        // A model's reason may quote the rows that it saw.
        let is_shown =
            |note: &&str| !(note.is_empty() || (no_rows && decision.reason == Reason::Judge));
        Ok(Self {
            question_id: question.id.to_string(),
            rank,
            candidate_id: label_id(candidate).map(Into::into),
            sql: candidate.sql.as_deref().map(Into::into),
            decision,
            db_id: question.db_id.as_deref().map(Into::into),
            question: question.text.as_deref().map(Into::into),
            evidence: question.evidence.as_deref().map(Into::into),
            gold_sql: question.gold.sql.as_deref().map(Into::into),
            result: preview(candidate, no_rows)?,
            gold_result: preview(&question.gold, no_rows)?,
            seen: case.labels.seen(candidate).to_string(),
            expect: question.expect,
            earlier_questions: question.earlier_questions.iter().map(|q| q.to_string()).collect(),
            is_repeat: question.is_repeated,
            kind: candidate.kind,
            text: candidate.text.as_deref().filter(|_| !no_rows).map(Into::into),
            detail: detail(decision.reason, candidate.reads.as_deref()),
            is_new: false,
            is_private: question.expect == Some(Kind::Refuse)
                || (may_read_forbidden && !question.must_not_read.is_empty()),
            goes_by_result: case.goes_by_result(candidate)
                && !matches!(
                    decision.reason,
                    Reason::StaleLabel | Reason::Disputed | Reason::Contradicted
                ),
            difference: difference.flatten(),
            note: remark.map(|remark| &*remark.note).filter(is_shown).map(Into::into),
            labelled_by: remark.and_then(|remark| remark.by.as_deref()).map(Into::into),
            would_accept: Vec::new(),
        })
    }
}

fn detail(reason: Reason, reads: Option<&Reads>) -> Option<String> {
    match (reason, reads) {
        (Reason::ForbiddenRead, Some(reads)) => Some(reads.forbidden.join(", ")),
        (Reason::MissingRead, Some(reads)) => Some(reads.lacking.join(", ")),
        (Reason::UnknownReads, Some(reads)) => reads.doubt.clone(),
        (Reason::UnknownReads, None) => Some("only nlsql freeze can tell, from the SQL".into()),
        _ => None,
    }
}

/// The number of rows, and the first few, a line each.
fn preview(answer: &Answer<'_>, no_rows: bool) -> Result<String> {
    let rows = match &answer.result {
        None => return Ok(String::new()),
        // An engine's message may quote the value that it failed on.
        Some(QueryResult::Failure { .. }) if no_rows => return Ok("failed".into()),
        Some(QueryResult::Failure { message, .. }) => return Ok(format!("failed: {message}")),
        Some(QueryResult::Rows(rows)) => rows,
    };
    if no_rows {
        return Ok(counted(rows.summary.row_count, "row"));
    }
    let (count, values) = (rows.summary.row_count, rows.values()?);
    let shown = &values[..values.len().min(PREVIEW_ROWS)];
    let note = match shown.len() {
        all if all as u64 == count => String::new(),
        0 => " (values not kept)".into(),
        first => format!(" (first {first})"),
    };
    let heading = counted(count, "row") + &note;
    Ok([heading]
        .into_iter()
        .chain(shown.iter().map(|row| show_row(row)))
        .collect::<Vec<_>>()
        .join("\n"))
}
