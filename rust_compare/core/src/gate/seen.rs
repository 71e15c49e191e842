//! What a reviewer saw when they gave a label.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::digest::Digest;
use crate::snapshot::{Answer, Header, Question};
use crate::sql;

/// Short digests, written `q…-d…-r…-g…`. The letters keep a spreadsheet from taking the cell
/// for a number. Stored labels hold them, so what goes into each never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seen {
    /// The question's wording and its gold.
    pub question: NonZeroU64,
    /// The database's content, or only its name if the snapshot is plain.
    pub database: NonZeroU64,
    /// The candidate's rows, if it has any result. Order counts if the gold has ORDER BY.
    pub result: Option<NonZeroU64>,
    /// The same of the golds. The first release did not record it.
    pub gold_result: Option<NonZeroU64>,
}

fn short(digest: Digest) -> NonZeroU64 {
    NonZeroU64::new((digest.0 >> 80) as u64).unwrap_or(NonZeroU64::MIN)
}

/// What a reviewer would see of one question, whichever candidate stands beside it.
pub struct Scene {
    seen: Seen,
    is_ordered: bool,
}

impl Scene {
    pub fn new(header: Option<&Header>, question: &Question<'_>) -> Self {
        let db_id = question.db_id.as_deref().unwrap_or_default();
        let content =
            header.and_then(|header| header.databases.get(&*header.database_key(question)));
        let is_ordered = question.gold.sql.as_deref().is_some_and(sql::is_ordered);
        let golds = question.golds().filter_map(|gold| result(gold, is_ordered));
        let seen = Seen {
            question: short(question.wording_digest().then(question.gold_digest())),
            database: short(Digest::of(content.map_or(db_id, |db| &db.sha256).as_bytes())),
            result: None,
            gold_result: golds.reduce(Digest::then).map(short),
        };
        Self { seen, is_ordered }
    }

    pub fn with(&self, candidate: &Answer<'_>) -> Seen {
        Seen { result: result(candidate, self.is_ordered).map(short), ..self.seen }
    }
}

fn result(answer: &Answer<'_>, is_ordered: bool) -> Option<Digest> {
    let digests = answer.rows()?.summary.digests;
    Some(if is_ordered { digests.ordered } else { digests.bag })
}

impl Seen {
    /// Other rows on the same data prove that the reviewer saw another query.
    pub fn was_other_query(&self, now: &Self) -> bool {
        self.database == now.database
            && self.gold_result == now.gold_result
            && self.result != now.result
    }

    /// Whether the candidate or the gold gives other rows `now` than the reviewer saw.
    pub fn result_has_changed(&self, now: &Self) -> bool {
        self.result != now.result
            || self.gold_result.is_some_and(|own| Some(own) != now.gold_result)
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "q{:012x}-d{:012x}", self.question, self.database)?;
        self.result.map_or(Ok(()), |result| write!(f, "-r{result:012x}"))?;
        self.gold_result.map_or(Ok(()), |result| write!(f, "-g{result:012x}"))
    }
}

impl FromStr for Seen {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut parts = text.split('-').peekable();
        let mut read = |letter: char| {
            let part =
                parts.next_if(|part| part.starts_with([letter, letter.to_ascii_uppercase()]));
            let digest = |digits: &str| {
                let number = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 12);
                number.and_then(NonZeroU64::new).ok_or(())
            };
            part.map(|part| digest(&part[1..])).transpose()
        };
        let seen = Self {
            question: read('q')?.ok_or(())?,
            database: read('d')?.ok_or(())?,
            result: read('r')?,
            gold_result: read('g')?,
        };
        parts.next().map_or(Ok(seen), |_| Err(()))
    }
}
