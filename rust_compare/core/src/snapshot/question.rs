//! A question as a snapshot holds it, borrowed from its line.
//!
//! `nlsql/snapshot/model.py` has the same types, with the same fields.

use std::borrow::Cow;

use super::suite::{Kind, Reads};
use crate::accept::Accept;
use crate::digest::{Digest, Summary};
use crate::error::Result;
use crate::execution::ErrorKind;
use crate::sql;
use crate::structure::Dialect;
use crate::value::json::parse_rows;
use crate::value::{Row, RowCollector};

pub type Text<'a> = Option<Cow<'a, str>>;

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
    pub gold: Answer<'a>,
    /// Other golds that are as right.
    pub alternatives: Vec<Answer<'a>>,
    /// Spider 2.0's standard: the columns that count, for every gold or for each.
    pub condition_cols: Option<Vec<Vec<usize>>>,
    pub ignore_order: bool,
    /// What the reply must do. With none, an empty reply is an abstention and makes no pair.
    pub expect: Option<Kind>,
    /// The id of the question that this one follows up.
    pub after: Text<'a>,
    /// The text of each earlier turn of its conversation, from the first.
    pub earlier_questions: Vec<Cow<'a, str>>,
    /// Tables, and columns as `table.column`.
    pub must_read: Vec<Cow<'a, str>>,
    pub must_not_read: Vec<Cow<'a, str>>,
    /// The ways in which a result may differ from the gold's, and still be allowed.
    pub accept: Accept,
    /// The gold had a part in choosing the run's answers.
    pub gold_informed: bool,
    /// Ranked, best first.
    pub candidates: Vec<Answer<'a>>,
    /// The candidates are no ranking, but the replies to asking several times.
    pub is_repeated: bool,
    /// The system's attempt before it repaired its answer. No verdict depends on it.
    pub first_pass: Option<Box<Answer<'a>>>,
    pub notes: Notes<'a>,
}

/// A query and what came of it: the system's, or a gold.
#[derive(Debug, Default)]
pub struct Answer<'a> {
    pub id: Text<'a>,
    pub sql: Text<'a>,
    /// What the reply says in prose.
    pub text: Text<'a>,
    /// What the reply says that it does, or what a suite's pattern makes of its text.
    pub kind: Option<Kind>,
    /// `None` until it has run.
    pub result: Option<QueryResult<'a>>,
    /// The result came with the prediction, so no engine of ours can produce it again.
    pub is_given: bool,
    /// What ran, if that is not `sql`.
    pub executed_sql: Text<'a>,
    /// Its results on the other databases of a test suite.
    pub on_suite: Vec<Option<QueryResult<'a>>>,
    /// The gold's time over its own, if they were timed.
    pub time_ratio: Option<f64>,
    /// A probe has found data on which it differs from the gold.
    pub is_suspect: bool,
    /// `None` unless `freeze` has checked it against `must_read` and `must_not_read`.
    pub reads: Option<Box<Reads>>,
    /// Of a gold. `None` unless `freeze` has looked for ties at its LIMIT.
    pub tied_rows: Option<Box<[Tie<'a>]>>,
    pub notes: Notes<'a>,
}

/// The rows that tie with those at some positions of a gold's result, which are among them.
#[derive(Debug)]
pub struct Tie<'a> {
    /// 0 for the question's own database, and from 1 for those of `on_suite`.
    pub database: usize,
    pub start: usize,
    pub stop: usize,
    pub rows: Json<'a>,
}

/// What came of running a query.
#[derive(Debug, Clone)]
pub enum QueryResult<'a> {
    Rows(Rows<'a>),
    Failure { kind: ErrorKind, message: Cow<'a, str> },
}

#[derive(Debug, Clone)]
pub struct Rows<'a> {
    pub summary: Summary,
    /// `None` for rows that no engine of ours produced.
    pub columns: Option<Vec<String>>,
    /// The rows that were kept, as JSON: all of them, the first few, or none.
    pub kept: Option<Json<'a>>,
    pub is_whole: bool,
}

/// One JSON value that is carried along as it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Json<'a>(pub Cow<'a, [u8]>);

/// The fields of a line that no verdict depends on, in their order. They are read only for a
/// caller that will write the line again.
#[derive(Debug, Default)]
pub struct Notes<'a>(pub Vec<(String, Json<'a>)>);

impl<'a> Question<'a> {
    pub fn golds(&self) -> impl Iterator<Item = &Answer<'a>> {
        [&self.gold].into_iter().chain(&self.alternatives)
    }

    /// The kind of reply that it expects, if that is a refusal or a question back.
    pub fn expects_no_sql(&self) -> Option<Kind> {
        self.expect.filter(|kind| *kind != Kind::Answer)
    }

    /// Whether the gate gives this candidate a verdict.
    pub fn makes_pair(&self, candidate: &Answer<'_>) -> bool {
        self.expect.is_some() || !candidate.is_abstention()
    }

    /// Whether a reader of the format's first version would miss something that counts.
    pub fn needs_second_format(&self) -> bool {
        let is_reply = |answer: &Answer<'_>| answer.text.is_some() || answer.kind.is_some();
        self.expect.is_some()
            || self.after.is_some()
            || self.is_repeated
            || !self.accept.is_nothing()
            || !(self.must_read.is_empty() && self.must_not_read.is_empty())
            || self.candidates.iter().chain(self.first_pass.as_deref()).any(is_reply)
    }

    /// What an answer is judged against: the gold's tokens, or its rows if it has no SQL.
    pub fn gold_digest(&self) -> Digest {
        if let Some(kind) = self.expects_no_sql() {
            return Digest::of_parts(&[b"expect", kind.name().as_bytes()]);
        }
        let own = |gold: &Answer<'_>| match (&gold.sql, gold.rows()) {
            (Some(text), _) => sql::fingerprint(text),
            (None, rows) => rows.map(|rows| rows.summary.digests.bag).unwrap_or_default(),
        };
        let golds = self.alternatives.iter().map(own).fold(own(&self.gold), Digest::then);
        let columns = self.condition_cols.as_deref().unwrap_or_default();
        if columns.is_empty() && !self.ignore_order {
            return golds;
        }
        let standard = serde_json::json!([columns, self.ignore_order]);
        golds.then(Digest::of(standard.to_string().as_bytes()))
    }

    /// The columns that count in the gold of this number; all, if there are none.
    pub fn condition_cols(&self, gold: usize) -> &[usize] {
        match self.condition_cols.as_deref().unwrap_or_default() {
            [for_all] => for_all,
            for_each => for_each.get(gold).map_or(&[], Vec::as_slice),
        }
    }

    pub fn dialect(&self) -> Dialect {
        let named = |name| Dialect::named(name).unwrap_or(Dialect::Generic);
        self.dialect.as_deref().map_or(Dialect::Sqlite, named)
    }

    /// What was asked, of which database, and after which questions. Spacing does not count.
    pub fn wording_digest(&self) -> Digest {
        let own = [&self.db_id, &self.text, &self.evidence].map(Option::as_deref);
        let earlier = self.earlier_questions.iter().map(|text| &**text);
        let parts = own.into_iter().map(Option::unwrap_or_default).chain(earlier);
        parts.map(prose_digest).fold(Digest::default(), Digest::then)
    }
}

/// Equal for two texts that differ only in spacing.
pub fn prose_digest(text: &str) -> Digest {
    Digest::of(text.split_whitespace().collect::<Vec<_>>().join(" ").as_bytes())
}

impl<'a> Answer<'a> {
    pub fn rows(&self) -> Option<&Rows<'a>> {
        self.result.as_ref()?.rows()
    }

    /// The kind and the message of its first failure, on any database.
    pub fn failure(&self) -> Option<(ErrorKind, &str)> {
        self.result.iter().chain(self.on_suite.iter().flatten()).find_map(|result| match result {
            QueryResult::Failure { kind, message } => Some((*kind, &**message)),
            QueryResult::Rows(_) => None,
        })
    }

    /// Its rows on each database, or `None` where it has none.
    pub fn rows_on_each(&self) -> impl Iterator<Item = Option<&Rows<'a>>> {
        [&self.result].into_iter().chain(&self.on_suite).map(|result| result.as_ref()?.rows())
    }

    /// Its SQL, unless that is blank.
    pub fn query(&self) -> Option<&str> {
        self.sql.as_deref().filter(|text| !sql::is_blank(text))
    }

    /// An empty prediction that no accident caused, and that showed the user no rows.
    pub fn is_abstention(&self) -> bool {
        let is_silent = match &self.result {
            None => true,
            Some(QueryResult::Failure { .. }) => false,
            Some(QueryResult::Rows(rows)) => rows.summary.row_count == 0,
        };
        is_silent && self.sql.as_deref().is_some_and(sql::is_blank)
    }
}

impl<'a> QueryResult<'a> {
    pub fn rows(&self) -> Option<&Rows<'a>> {
        if let Self::Rows(rows) = self { Some(rows) } else { None }
    }
}

impl Rows<'_> {
    /// The rows that were kept, which may be fewer than `summary.row_count`.
    pub fn values(&self) -> Result<Vec<Row>> {
        let mut collector = RowCollector::default();
        self.kept.as_ref().map_or(Ok(()), |json| parse_rows(&json.0, &mut collector))?;
        Ok(collector.rows)
    }
}

impl<'a> From<&'a [u8]> for Json<'a> {
    fn from(text: &'a [u8]) -> Self {
        Self(text.into())
    }
}

impl Notes<'_> {
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| &*value.0)
    }
}
