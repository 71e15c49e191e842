//! The one error that bad input causes.

use std::fmt;
use std::io;
use std::path::Path;

use serde_json::{Map, Value};

pub type Result<T, E = InputError> = std::result::Result<T, E>;

/// What is wrong with an input, and where. It holds places and names, never a cell's content,
/// so that it is safe in a public log.
#[derive(Debug, Clone)]
pub struct InputError(Box<Fault>);

#[derive(Debug, Clone)]
struct Fault {
    reason: &'static str,
    cause: String,
    details: Map<String, Value>,
}

impl InputError {
    pub fn new(reason: &'static str, cause: impl Into<String>) -> Self {
        Self(Box::new(Fault { reason, cause: cause.into(), details: Map::new() }))
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        // A reader of our own has said what is wrong.
        if let Some(own) = error.get_ref().and_then(|cause| cause.downcast_ref::<Self>()) {
            return own.clone().in_file(path);
        }
        match error.kind() {
            io::ErrorKind::NotFound => Self::new("missing_file", "no such file"),
            io::ErrorKind::IsADirectory => Self::new("unreadable_file", "is a folder, not a file"),
            io::ErrorKind::UnexpectedEof => {
                Self::new("truncated", "the compressed file is cut short")
            }
            _ => Self::new("unreadable_file", format!("cannot be read: {error}")),
        }
        .in_file(path)
    }

    /// Adds a detail, unless a more specific caller has already set it.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.details.entry(key).or_insert_with(|| value.into());
        self
    }

    pub fn in_file(self, path: &Path) -> Self {
        self.with("file", path.to_string_lossy())
    }

    pub fn at_line(self, line: u64) -> Self {
        self.with("line", line)
    }

    pub fn reason(&self) -> &'static str {
        self.0.reason
    }

    pub fn details(&self) -> &Map<String, Value> {
        &self.0.details
    }

    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.0.details.get(key)
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for InputError {}
