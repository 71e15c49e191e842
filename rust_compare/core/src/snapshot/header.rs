//! The first line of a frozen snapshot.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::Question;
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::sqlite::Table;

/// The second has suites. A snapshot that needs none of that is still written as the first.
pub const FORMAT_VERSION: u64 = 2;

/// The key that marks a header, and holds its format version.
pub const MARK: &str = "nlsql_snapshot";

/// The header's fields, and those that a verdict depends on by name.
#[derive(Debug, Clone, Deserialize)]
pub struct Header {
    #[serde(default)]
    pub questions: u64,
    pub rule: Named<u32>,
    pub engine: Named<String>,
    /// Each of several, where every question ran on the one that its `dialect` names.
    #[serde(default)]
    pub engines: Vec<Named<String>>,
    pub limits: BTreeMap<String, serde_json::Number>,
    pub extract: bool,
    /// Which block of a reply was taken, by which version. The first version was not recorded.
    pub extractor: Option<Named<u32>>,
    /// That of the session in which the queries ran.
    pub timezone: Option<String>,
    pub clock: Option<PinnedClock>,
    pub databases: BTreeMap<String, Database>,
    pub missing: Vec<Missing>,
    /// The stored checksum, less the header's own part of it.
    #[serde(skip)]
    sum_of_lines: Digest,
    /// Every field, also the tool, the inputs and the system, in their order.
    #[serde(skip)]
    pub fields: Map<String, Value>,
}

impl Serialize for Header {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Named<Version> {
    pub name: String,
    pub version: Version,
}

/// What `--as-of` and `--timezone` pinned.
#[derive(Debug, Clone, Deserialize)]
pub struct PinnedClock {
    /// In UTC.
    pub as_of: Option<String>,
    pub timezone: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Database {
    pub sha256: String,
    pub tables: Vec<Table>,
}

/// A question of the gold that the run leaves out.
#[derive(Debug, Clone, Deserialize)]
pub struct Missing {
    pub question_id: String,
}

/// Adds a line to the checksum of a snapshot. The header counts too, with zeros for the checksum.
pub fn checksum(so_far: Digest, line: &[u8]) -> Digest {
    so_far.plus(Digest::of(line.trim_ascii()))
}

fn damaged(cause: impl std::fmt::Display) -> InputError {
    InputError::new("invalid_header", format!("the header is damaged: {cause}"))
}

impl Header {
    pub fn new(fields: Map<String, Value>) -> Result<Self> {
        let named = Self::deserialize(&fields).map_err(damaged)?;
        Ok(Self { fields, ..named })
    }

    pub fn format_version(&self) -> u64 {
        self.fields.get(MARK).and_then(Value::as_u64).unwrap_or(FORMAT_VERSION)
    }

    /// The name of the engine on which a question ran.
    pub fn engine_of(&self, question: &Question<'_>) -> &str {
        let is_own = |engine: &&Named<String>| Some(&*engine.name) == question.dialect.as_deref();
        &self.engines.iter().find(is_own).unwrap_or(&self.engine).name
    }

    /// A question's key in `databases`. Two engines may each have a database of one name.
    pub fn database_key<'q>(&self, question: &'q Question<'_>) -> Cow<'q, str> {
        let db_id = question.db_id.as_deref().unwrap_or_default();
        match question.dialect.as_deref().filter(|_| !self.engines.is_empty()) {
            Some(dialect) => format!("{dialect}:{db_id}").into(),
            None => db_id.into(),
        }
    }

    /// `None` when the line is no header.
    pub(super) fn parse(line: &[u8]) -> Result<Option<Self>> {
        if memchr::memmem::find(line, MARK.as_bytes()).is_none() {
            return Ok(None);
        }
        // A line that is not JSON is reported when it is read as a question.
        let Ok(fields) = serde_json::from_slice::<Map<_, _>>(line) else { return Ok(None) };
        match fields.get(MARK).filter(|version| !version.is_null()).map(Value::as_u64) {
            None => Ok(None),
            Some(Some(1..=FORMAT_VERSION)) => {
                let stored = fields.get("checksum").unwrap_or(&Value::Null);
                let stored = Digest::deserialize(stored).map_err(damaged)?;
                let zeros = Digest::default().to_string();
                let own = String::from_utf8_lossy(line).replacen(&stored.to_string(), &zeros, 1);
                let own = checksum(Digest::default(), own.as_bytes());
                let sum_of_lines = Digest(stored.0.wrapping_sub(own.0));
                Ok(Some(Self { sum_of_lines, ..Self::new(fields)? }))
            }
            Some(Some(newer)) if newer > FORMAT_VERSION => {
                let cause = format!(
                    "the snapshot has format version {newer}, and this release reads up to \
                     {FORMAT_VERSION}; upgrade nlsql-gate"
                );
                Err(InputError::new("newer_format", cause).with("version", newer))
            }
            Some(_) => Err(InputError::new("invalid_header", "the format version is not valid")),
        }
    }

    pub(super) fn check(&self, questions: u64, checksum: Digest) -> Result<()> {
        if questions < self.questions {
            let cause = format!(
                "the snapshot is cut short: it holds {questions} of its {} questions; freeze the \
                 run again",
                self.questions
            );
            let error = InputError::new("truncated", cause);
            Err(error.with("expected", self.questions).with("found", questions))
        } else if questions != self.questions || checksum != self.sum_of_lines {
            let cause = "the snapshot was changed after it was frozen; freeze the run again";
            Err(InputError::new("modified", cause))
        } else {
            Ok(())
        }
    }
}
