//! A question as a snapshot holds it, borrowed from its line.

use std::borrow::Cow;

use crate::digest::{Digest, Summary};
use crate::error::Result;
use crate::execution::ErrorKind;
use crate::sql;
use crate::structure::Dialect;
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
    pub gold: Candidate<'a>,
    /// Other golds that are as right.
    pub alternatives: Vec<Candidate<'a>>,
    /// Spider 2.0's standard: the columns that count, for every gold or for each.
    pub condition_cols: Vec<Vec<usize>>,
    pub ignore_order: bool,
    /// The gold had a part in choosing the run's answers.
    pub gold_informed: bool,
    /// Ranked, best first.
    pub candidates: Vec<Candidate<'a>>,
}

/// A query and what came of it: the system's, or a gold.
#[derive(Debug, Default)]
pub struct Candidate<'a> {
    pub id: Text<'a>,
    pub sql: Text<'a>,
    pub answer: Answer<'a>,
    /// Its answers on the other databases of a test suite.
    pub suite: Vec<Answer<'a>>,
    /// The gold's time over its own, if they were timed.
    pub time_ratio: Option<f64>,
    /// A probe has found data on which it differs from the gold.
    pub is_suspect: bool,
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
    pub is_whole: bool,
}

impl Question<'_> {
    /// What an answer is judged against: the gold's tokens, or its rows if it has no SQL.
    pub fn gold_digest(&self) -> Digest {
        let own = |gold: &Candidate<'_>| match (&gold.sql, gold.answer.rows()) {
            (Some(text), _) => sql::fingerprint(text),
            (None, rows) => rows.map(|rows| rows.summary.digests.bag).unwrap_or_default(),
        };
        let golds = self.alternatives.iter().map(own).fold(own(&self.gold), Digest::then);
        if self.condition_cols.is_empty() && !self.ignore_order {
            return golds;
        }
        let standard = serde_json::json!([self.condition_cols, self.ignore_order]);
        golds.then(Digest::of(standard.to_string().as_bytes()))
    }

    /// The columns that count in the gold of this number; all, if there are none.
    pub fn condition_cols(&self, gold: usize) -> &[usize] {
        match self.condition_cols.as_slice() {
            [for_all] => for_all,
            for_each => for_each.get(gold).map_or(&[], Vec::as_slice),
        }
    }

    pub fn dialect(&self) -> Dialect {
        let named = |name| Dialect::named(name).unwrap_or(Dialect::Generic);
        self.dialect.as_deref().map_or(Dialect::Sqlite, named)
    }

    /// What was asked, and of which database. Spacing does not count.
    pub fn wording_digest(&self) -> Digest {
        let parts = [&self.db_id, &self.text, &self.evidence].map(|part| {
            part.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
        });
        Digest::of_parts(&parts.each_ref().map(String::as_bytes))
    }
}

impl<'a> Candidate<'a> {
    pub fn answers(&self) -> impl Iterator<Item = &Answer<'a>> {
        [&self.answer].into_iter().chain(&self.suite)
    }

    /// The kind and the message of its first failure, on any database.
    pub fn failure(&self) -> Option<(ErrorKind, &str)> {
        self.answers().find_map(|answer| match answer {
            Answer::Failed(kind, message) => Some((*kind, &**message)),
            _ => None,
        })
    }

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
