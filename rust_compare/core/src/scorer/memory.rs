//! What a scorer remembers between calls. Each key changes when a database does.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use super::Verdict;
use super::reading::RowsRead;
use crate::digest::Digest;
use crate::execution::Execution;

const READ_BYTES: u64 = 256 << 20;
const VERDICT_BYTES: u64 = 32 << 20;
/// About how many entries fill each cache. It sizes their record of what was evicted.
const ENTRIES: usize = 100_000;

pub type Read = Execution<Arc<RowsRead>>;

/// What is kept of a text's program.
#[derive(Clone, Copy)]
pub struct Compiled {
    /// Stands for the database and the program, or for the text if the program has no key.
    pub key: Digest,
    /// The program has a key, so it is not random.
    pub is_steady: bool,
    pub slowness: u32,
}

pub struct Memory {
    /// By database and text.
    pub programs: Cache<Digest, Compiled>,
    /// By program, and a candidate's also by its question.
    pub reads: Cache<Digest, Read, Bytes>,
    /// By question and text.
    pub verdicts: Cache<Digest, Verdict, Bytes>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            programs: Cache::new(ENTRIES),
            reads: Cache::with_weighter(ENTRIES, READ_BYTES, Bytes),
            verdicts: Cache::with_weighter(ENTRIES, VERDICT_BYTES, Bytes),
        }
    }
}

/// Weighs a cache's entry by the memory that it takes.
pub struct Bytes;

impl Weighter<Digest, Read> for Bytes {
    fn weight(&self, _: &Digest, read: &Read) -> u64 {
        let held = read.result.as_ref().map_or_else(|(_, error)| error.len(), |rows| rows.bytes());
        (size_of::<(Digest, Read, RowsRead)>() + held) as u64
    }
}

impl Weighter<Digest, Verdict> for Bytes {
    fn weight(&self, _: &Digest, (_, message): &Verdict) -> u64 {
        (size_of::<(Digest, Verdict)>() + message.as_ref().map_or(0, String::len)) as u64
    }
}
