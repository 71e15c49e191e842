//! A pair as it is shown to a reviewer.

use serde::Serialize;

use super::decide::{Case, Decision, Reason};
use super::labels::label_id;
use crate::error::Result;
use crate::snapshot::{Answer, Kind, QueryResult, Reads};
use crate::value::show_row;

const PREVIEW_ROWS: usize = 5;

#[derive(Debug, Serialize)]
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
}

impl Pair {
    pub fn new(
        case: &Case<'_>,
        rank: usize,
        candidate: &Answer<'_>,
        decision: Decision,
    ) -> Result<Self> {
        let question = case.question;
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
            result: preview(candidate)?,
            gold_result: preview(&question.gold)?,
            seen: case.seen(candidate).to_string(),
            expect: question.expect,
            earlier_questions: question.earlier_questions.iter().map(|q| q.to_string()).collect(),
            is_repeat: question.is_repeated,
            kind: candidate.kind,
            text: candidate.text.as_deref().map(Into::into),
            detail: detail(decision.reason, candidate.reads.as_deref()),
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
fn preview(answer: &Answer<'_>) -> Result<String> {
    let rows = match &answer.result {
        None => return Ok(String::new()),
        Some(QueryResult::Failure { message, .. }) => return Ok(format!("failed: {message}")),
        Some(QueryResult::Rows(rows)) => rows,
    };
    let (count, values) = (rows.summary.row_count, rows.values()?);
    let shown = &values[..values.len().min(PREVIEW_ROWS)];
    let note = match shown.len() {
        all if all as u64 == count => String::new(),
        0 => " (values not kept)".into(),
        first => format!(" (first {first})"),
    };
    let heading = format!("{count} {}{note}", if count == 1 { "row" } else { "rows" });
    Ok([heading]
        .into_iter()
        .chain(shown.iter().map(|row| show_row(row)))
        .collect::<Vec<_>>()
        .join("\n"))
}
