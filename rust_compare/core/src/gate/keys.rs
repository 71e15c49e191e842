//! The keys by which a label and a candidate find each other.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Deref;

use super::labels::{Author, Label};
use crate::digest::Digest;
use crate::files::table::trimmed;
use crate::snapshot::{Answer, Kind, prose_digest};
use crate::sql;

/// A digest in halves, whose alignment keeps a million labels small.
pub type Key = [u64; 2];

#[inline]
fn key(digest: Digest) -> Key {
    [digest.0 as u64, (digest.0 >> 64) as u64]
}

#[inline]
pub fn id_key(id: &str) -> Key {
    key(Digest::of(trimmed(id).as_bytes()).plus(Digest(1)))
}

pub fn sql_key(text: &str) -> Key {
    key(sql::fingerprint(text))
}

/// The keys under which a candidate's labels stand.
#[derive(Clone, Copy)]
pub struct Keys {
    pub sql: Option<Key>,
    pub id: Option<Key>,
}

impl Keys {
    pub fn by(self, author: Author) -> Self {
        Self { sql: self.sql.map(|key| author.own(key)), id: self.id.map(|key| author.own(key)) }
    }

    /// The one that decides.
    pub fn first(self) -> Option<Key> {
        self.sql.or(self.id)
    }

    /// Those among one question's `labels` that belong to the candidate. SQL decides where both
    /// have it, because an id such as `c1` may name other SQL in the next run.
    #[inline]
    pub fn find(self, labels: &[Label]) -> impl Iterator<Item = &Label> + Clone {
        let (by_sql, by_id) = (under(labels, self.sql), under(labels, self.id));
        let has_sql = self.sql.is_some();
        by_sql.iter().chain(by_id.iter().filter(move |label| !has_sql || label.is_first_entry()))
    }
}

#[inline]
fn under(labels: &[Label], key: Option<Key>) -> &[Label] {
    let Some(key) = key else { return &[] };
    // One comparison of whole numbers needs no branch, which here could not be predicted.
    let whole = |[first, second]: Key| (u128::from(first) << 64) | u128::from(second);
    let from = &labels[labels.partition_point(|label| whole(label.key) < whole(key))..];
    &from[..from.iter().take_while(|label| label.key == key).count()]
}

/// An answer with its keys. They are worked out at most once, since that reads all its SQL.
pub struct Candidate<'a> {
    answer: &'a Answer<'a>,
    keys: OnceCell<Keys>,
}

impl<'a> Candidate<'a> {
    pub fn new(answer: &'a Answer<'a>) -> Self {
        Self { answer, keys: OnceCell::new() }
    }

    #[inline]
    pub fn keys(&self) -> Keys {
        *self.keys.get_or_init(|| Keys {
            sql: self.query().map(sql_key),
            id: label_id(self).as_deref().map(id_key),
        })
    }

    pub fn has_label_in(&self, labels: &[Label]) -> bool {
        self.keys().find(labels).next().is_some()
    }

    /// Equal for the same answer in another run: the same SQL, or with none the same id and rows.
    pub fn answer_key(&self) -> u64 {
        let keys = self.keys();
        let rows = self.rows().filter(|_| keys.sql.is_none());
        let rows = rows.map_or(0, |rows| rows.summary.digests.ordered.0 as u64);
        (keys.first().unwrap_or_default()[0] ^ rows.rotate_left(1)) >> 1
    }
}

impl<'a> Deref for Candidate<'a> {
    type Target = Answer<'a>;

    fn deref(&self) -> &Answer<'a> {
        self.answer
    }
}

/// The id to label a candidate by. One with neither an id nor SQL is named after its answer.
pub fn label_id<'c>(candidate: &'c Answer<'_>) -> Option<Cow<'c, str>> {
    // A reply in prose goes by its words, since an id such as `c1` outlives them.
    if let Some(text) = candidate.text.as_deref().filter(|_| candidate.is_abstention()) {
        return Some(format!("text-{}", prose_digest(text)).into());
    }
    match (&candidate.id, candidate.rows()) {
        (Some(id), _) => Some(Cow::Borrowed(id)),
        _ if candidate.query().is_some() => None,
        (None, Some(rows)) => Some(format!("rows-{}", rows.summary.digests.ordered).into()),
        (None, None) => Some(candidate.kind.map_or("no-sql", Kind::name).into()),
    }
}
