//! The first line of a frozen snapshot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::sqlite::Table;

pub const FORMAT_VERSION: u64 = 1;

/// The key that marks a header, and holds its format version.
pub const MARK: &str = "nlsql_snapshot";

#[derive(Debug, Clone, Deserialize)]
pub struct Header {
    pub questions: u64,
    checksum: Digest,
    /// The header's own share of the checksum.
    #[serde(skip)]
    share: Digest,
    pub rule: Named<u32>,
    pub engine: Named<String>,
    pub limits: BTreeMap<String, serde_json::Number>,
    pub extract: bool,
    pub databases: BTreeMap<String, Database>,
    pub missing: Vec<Missing>,
    /// The whole line, with what no verdict depends on: the tool, the inputs, the system.
    #[serde(skip)]
    line: Option<Box<RawValue>>,
}

impl Serialize for Header {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.line.serialize(serializer)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Named<Version> {
    pub name: String,
    pub version: Version,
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

impl Header {
    /// `None` when the line is no header.
    pub(super) fn parse(line: &[u8]) -> Result<Option<Self>> {
        if memchr::memmem::find(line, MARK.as_bytes()).is_none() {
            return Ok(None);
        }
        #[derive(Deserialize)]
        struct Marked {
            nlsql_snapshot: Option<Value>,
        }
        // A line that is not JSON is reported when it is read as a question.
        let Ok(Marked { nlsql_snapshot }) = serde_json::from_slice(line) else { return Ok(None) };
        match nlsql_snapshot.as_ref().map(Value::as_u64) {
            None => Ok(None),
            Some(Some(FORMAT_VERSION)) => {
                let header: Self = serde_json::from_slice(line).map_err(|error| {
                    InputError::new("invalid_header", format!("the header is damaged: {error}"))
                })?;
                let (stored, zeros) = (header.checksum.to_string(), Digest::default().to_string());
                let unsummed = String::from_utf8_lossy(line).replacen(&stored, &zeros, 1);
                let share = checksum(Digest::default(), unsummed.as_bytes());
                Ok(Some(Self { share, line: serde_json::from_slice(line).ok(), ..header }))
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
        } else if questions != self.questions || checksum.plus(self.share) != self.checksum {
            let cause = "the snapshot was changed after it was frozen; freeze the run again";
            Err(InputError::new("modified", cause))
        } else {
            Ok(())
        }
    }
}
