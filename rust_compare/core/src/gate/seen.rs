//! What a reviewer saw when they gave a label.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::digest::Digest;
use crate::snapshot::{Answer, Header, Question};
use crate::sql;

/// Three short digests, written `q…-d…-r…`. The letters keep a spreadsheet from taking the cell
/// for a number. Stored labels hold them, so what goes into each never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    /// The question's wording and its gold.
    pub question: NonZeroU64,
    /// The database's content, or only its name if the snapshot is plain.
    pub database: NonZeroU64,
    /// The candidate's rows, if it has any result. Order counts if the gold has ORDER BY.
    pub result: Option<NonZeroU64>,
}

fn short(digest: Digest) -> NonZeroU64 {
    NonZeroU64::new((digest.0 >> 80) as u64).unwrap_or(NonZeroU64::MIN)
}

impl Seen {
    pub fn now(header: Option<&Header>, question: &Question<'_>, candidate: &Answer<'_>) -> Self {
        let db_id = question.db_id.as_deref().unwrap_or_default();
        let content = header.and_then(|header| header.databases.get(db_id));
        let result = candidate.rows().map(|rows| {
            let is_ordered = question.gold.sql.as_deref().is_some_and(sql::is_ordered);
            if is_ordered { rows.summary.digests.ordered } else { rows.summary.digests.bag }
        });
        Self {
            question: short(question.wording_digest().then(question.gold_digest())),
            database: short(Digest::of(content.map_or(db_id, |db| &db.sha256).as_bytes())),
            result: result.map(short),
        }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "q{:012x}-d{:012x}", self.question, self.database)?;
        self.result.map_or(Ok(()), |result| write!(f, "-r{result:012x}"))
    }
}

impl FromStr for Seen {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let read = |part: &str, letter: char| {
            let digits = part.strip_prefix([letter, letter.to_ascii_uppercase()]);
            let digits = digits.filter(|digits| digits.len() == 12).ok_or(())?;
            u64::from_str_radix(digits, 16).ok().and_then(NonZeroU64::new).ok_or(())
        };
        let mut parts = text.splitn(3, '-');
        Ok(Self {
            question: read(parts.next().ok_or(())?, 'q')?,
            database: read(parts.next().ok_or(())?, 'd')?,
            result: parts.next().map(|part| read(part, 'r')).transpose()?,
        })
    }
}
