//! A question as a snapshot holds it, borrowed from its line.

use std::borrow::Cow;

use crate::digest::{Digest, Summary};
use crate::error::Result;
use crate::execution::ErrorKind;
use crate::sql;
use crate::value::json::parse_rows;
use crate::value::{Row, RowCollector};

type Text<'a> = Option<Cow<'a, str>>;

#[derive(Debug, Default)]
pub struct Question<'a> {
    pub id: Cow<'a, str>,
    /// From 0, in the file's order.
    pub position: u64,
    pub db_id: Text<'a>,
    pub text: Text<'a>,
    pub evidence: Text<'a>,
    pub difficulty: Text<'a>,
    pub dialect: Text<'a>,
    pub tags: Vec<Cow<'a, str>>,
    pub gold_sql: Text<'a>,
    pub gold: Answer<'a>,
    /// Ranked, best first.
    pub candidates: Vec<Candidate<'a>>,
}

#[derive(Debug, Default)]
pub struct Candidate<'a> {
    pub id: Text<'a>,
    pub sql: Text<'a>,
    pub answer: Answer<'a>,
}

/// What came of running a query.
#[derive(Debug, Default)]
pub enum Answer<'a> {
    #[default]
    NotRun,
    Failed(ErrorKind, Cow<'a, str>),
    Rows(Rows<'a>),
}

#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    pub summary: Summary,
    /// The rows that were kept, as JSON: all of them, the first few, or none.
    pub kept: Option<&'a [u8]>,
}

impl Question<'_> {
    /// What an answer is judged against: the gold's tokens, or its rows if it has no SQL.
    pub fn gold_digest(&self) -> Digest {
        match (&self.gold_sql, &self.gold) {
            (Some(gold), _) => sql::fingerprint(gold),
            (None, Answer::Rows(rows)) => rows.summary.digests.bag,
            (None, _) => Digest::default(),
        }
    }

    /// What was asked, and of which database. Spacing does not count.
    pub fn wording_digest(&self) -> Digest {
        let parts = [&self.db_id, &self.text, &self.evidence].map(|part| {
            part.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
        });
        Digest::of_parts(&parts.each_ref().map(String::as_bytes))
    }
}

impl Candidate<'_> {
    /// An empty prediction that no accident caused, and that showed the user no rows.
    pub fn is_abstention(&self) -> bool {
        let is_silent = match &self.answer {
            Answer::NotRun => true,
            Answer::Failed(..) => false,
            Answer::Rows(rows) => rows.summary.row_count == 0,
        };
        is_silent && self.sql.as_deref().is_some_and(sql::is_blank)
    }
}

impl<'a> Answer<'a> {
    pub fn rows(&self) -> Option<&Rows<'a>> {
        if let Self::Rows(rows) = self { Some(rows) } else { None }
    }
}

impl Rows<'_> {
    /// The rows that were kept, which may be fewer than `summary.row_count`.
    pub fn values(&self) -> Result<Vec<Row>> {
        let mut collector = RowCollector::default();
        self.kept.map_or(Ok(()), |json| parse_rows(json, &mut collector))?;
        Ok(collector.rows)
    }
}
