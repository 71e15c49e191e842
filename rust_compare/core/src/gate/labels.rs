//! All the labels, indexed by question and candidate.

use std::borrow::Cow;
use std::path::PathBuf;

use hashbrown::HashMap;

use super::approvals::Approvals;
use super::damage;
use super::label_file::{self, AuditRow, LabelReading, LabelRow};
use super::seen::Seen;
use super::vocabulary::{Severity, Verdict};
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::files::table::trimmed;
use crate::snapshot::{Answer, Kind, prose_digest};
use crate::sql;

/// A label under one of its keys. One that has both an id and SQL is entered twice.
#[derive(Debug)]
pub struct Label {
    pub question: u32,
    pub key: Key,
    /// The key is the id, and the label has SQL too.
    is_second_entry: bool,
    pub author: Author,
    pub verdict: Verdict,
    pub severity: Option<Severity>,
    /// Boxed, since large files seldom have any.
    details: Option<Box<Details>>,
    file: u16,
    line: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Person,
    Model,
}

impl Author {
    /// A model's labels stand under keys of their own, and so never meet a person's.
    fn own(self, [low, high]: Key) -> Key {
        [low, high ^ self as u64]
    }
}

#[derive(Debug)]
struct Details {
    seen: Option<Seen>,
    /// Kept under the key that was made from it, to be known again in other words.
    sql: Option<Box<str>>,
    /// Kept where the label objects to its pair, and may have been damaged.
    written: Option<Written>,
    remark: Option<Remark>,
}

/// What a reviewer wrote beside a verdict.
#[derive(Debug)]
pub struct Remark {
    pub note: Box<str>,
    pub by: Option<Box<str>>,
}

/// The cell from which a label's key was made.
#[derive(Debug)]
pub enum Written {
    Sql { text: Box<str>, may_be_cut: bool },
    Id(Box<str>),
}

/// A digest in halves, whose alignment keeps a million labels small.
pub type Key = [u64; 2];

fn key(digest: Digest) -> Key {
    [digest.0 as u64, (digest.0 >> 64) as u64]
}

fn id_key(id: &str) -> Key {
    key(Digest::of(trimmed(id).as_bytes()).plus(Digest(1)))
}

/// The keys under which a candidate's labels stand.
pub struct Keys {
    sql: Option<Key>,
    id: Option<Key>,
}

impl Keys {
    pub fn of(candidate: &Answer<'_>) -> Self {
        let sql = candidate.query().map(|sql| key(sql::fingerprint(sql)));
        Self { sql, id: label_id(candidate).as_deref().map(id_key) }
    }

    pub fn by(&self, author: Author) -> Self {
        Self { sql: self.sql.map(|key| author.own(key)), id: self.id.map(|key| author.own(key)) }
    }

    /// The one that decides.
    pub fn first(&self) -> Option<Key> {
        self.sql.or(self.id)
    }
}

/// Equal for the same answer in another run: the same SQL, or with none the same id and rows.
pub fn answer_key(candidate: &Answer<'_>) -> u64 {
    let keys = Keys::of(candidate);
    let rows = candidate.rows().filter(|_| keys.sql.is_none());
    let rows = rows.map_or(0, |rows| rows.summary.digests.ordered.0 as u64);
    (keys.first().unwrap_or_default()[0] ^ rows.rotate_left(1)) >> 1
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

/// Labels in the order that they were read, with their questions numbered in that order.
#[derive(Default)]
struct Batch {
    labels: Vec<Label>,
    ids: Vec<String>,
    /// By the id's digest, which unlike a string is found with one read of memory.
    questions: HashMap<Key, u32>,
    by_models: u64,
    approvals: Approvals,
}

impl Batch {
    fn number(&mut self, id: Cow<'_, str>) -> u32 {
        *self.questions.entry(id_key(&id)).or_insert_with(|| {
            self.ids.push(id.into_owned());
            self.ids.len() as u32 - 1
        })
    }

    fn add(&mut self, file: u16, row: &LabelRow<'_>) {
        let question = self.number(row.question_id.into());
        let remark =
            || row.note.map(|note| Remark { note: note.into(), by: row.by.map(Into::into) });
        let label = |key, sql: Option<&str>, written: Option<Written>| Label {
            question,
            key: row.author.own(key),
            is_second_entry: sql.is_none() && row.sql.is_some(),
            author: row.author,
            verdict: row.verdict,
            severity: row.severity,
            details: (row.seen.is_some() || sql.or(row.note).is_some() || written.is_some()).then(
                || {
                    let sql = sql.map(Into::into);
                    Box::new(Details { seen: row.seen, sql, written, remark: remark() })
                },
            ),
            file,
            line: row.line as u32,
        };
        let objects = row.verdict != Verdict::Allowed && row.author == Author::Person;
        if let Some(text) = row.sql {
            let is_kept = objects && (row.may_be_cut || damage::may_be_damaged_sql(text));
            let written =
                is_kept.then(|| Written::Sql { text: text.into(), may_be_cut: row.may_be_cut });
            self.labels.push(label(key(sql::fingerprint(text)), Some(text), written));
        }
        if let Some(id) = row.candidate_id {
            let is_kept = objects && row.sql.is_none() && damage::may_be_damaged_id(id);
            let written = is_kept.then(|| Written::Id(id.into()));
            self.labels.push(label(id_key(id), None, written));
        }
        self.approvals.add(file, row);
        self.by_models += u64::from(row.author == Author::Model);
    }

    fn plus(mut self, later: Self) -> Self {
        let numbers: Vec<_> = later.ids.into_iter().map(|id| self.number(id.into())).collect();
        let renumbered =
            |label: Label| Label { question: numbers[label.question as usize], ..label };
        self.labels.extend(later.labels.into_iter().map(renumbered));
        self.by_models += later.by_models;
        self.approvals.absorb(later.approvals);
        self
    }
}

/// Sorts by question and key, and then by place.
fn sort(labels: &mut [Label], threads: usize) {
    let order = |label: &Label| (label.question, label.key, label.file, label.line);
    if threads == 1 || labels.len() as u64 <= crate::WORTH_A_THREAD {
        return labels.sort_unstable_by_key(order);
    }
    let (low, _, high) = labels.select_nth_unstable_by_key(labels.len() / 2, order);
    crate::both(true, || sort(low, threads / 2), || sort(high, threads.div_ceil(2)));
}

pub struct Labels {
    files: Vec<PathBuf>,
    /// Sorted by question, then key.
    labels: Vec<Label>,
    ids: Vec<String>,
    questions: HashMap<Key, u32>,
    /// Where each question's labels start, and at the end their number.
    starts: Vec<u32>,
    /// The questions whose id is not its own [`plain_id`], under that.
    respelled: HashMap<String, u32>,
    pub guessed_encodings: Vec<(PathBuf, &'static str)>,
    /// How many of the labels a model gave.
    pub by_models: u64,
    pub approvals: Approvals,
    pub audited: Vec<AuditRow>,
}

impl Labels {
    pub fn read(files: &[PathBuf], reading: LabelReading<'_>) -> Result<Self> {
        let (mut batches, mut guessed_encodings, mut audited) = (vec![], vec![], vec![]);
        for (path, file) in files.iter().zip(0..) {
            let add = |batch: &mut Batch, row: LabelRow<'_>| batch.add(file, &row);
            let (parts, guess) = label_file::fold(path, reading, &mut audited, add)?;
            batches.extend(parts);
            guessed_encodings.extend(guess.map(|encoding| (path.clone(), encoding)));
        }
        let Batch { mut labels, ids, questions, by_models, approvals } =
            batches.into_iter().reduce(Batch::plus).unwrap_or_default();
        sort(&mut labels, crate::cores());
        let respelled =
            ids.iter().zip(0..).filter_map(|(id, at)| Some((plain_id(id)?, at))).collect();
        let (files, starts) = (files.to_vec(), vec![0]);
        let mut all = Self {
            files,
            labels,
            ids,
            questions,
            starts,
            respelled,
            guessed_encodings,
            by_models,
            approvals,
            audited,
        };
        for labels in all.labels.chunk_by(|a, b| a.question == b.question) {
            all.starts.push(all.starts[all.starts.len() - 1] + labels.len() as u32);
            for same_key in labels.chunk_by(|a, b| a.key == b.key).filter(|same| same.len() > 1) {
                // Models may well disagree. Their pair is then unlabelled.
                if same_key[0].author == Author::Person {
                    all.check_agreement(same_key)?;
                }
            }
        }
        Ok(all)
    }

    /// Labels given on different versions of a question or a result may differ, since at most
    /// one of them can be current. So may labels that share only an id, on different SQL.
    fn check_agreement(&self, same_key: &[Label]) -> Result<()> {
        let mut distinct: Vec<&Label> = Vec::new();
        for label in same_key {
            let may_differ = |other: &Label| {
                let differ = |(a, b): (Seen, Seen)| {
                    a.question != b.question || a.result_has_changed(&b) || b.result_has_changed(&a)
                };
                (label.is_second_entry && other.is_second_entry)
                    || label.seen().zip(other.seen()).is_some_and(differ)
            };
            if let Some(other) = distinct.iter().find(|o| o.contradicts(label) && !may_differ(o)) {
                return Err(self.conflict(other, label));
            }
            let says = |label: &Label| {
                (label.verdict, label.severity, label.seen(), label.is_second_entry)
            };
            if !distinct.iter().any(|other| says(other) == says(label)) {
                distinct.push(label);
            }
        }
        Ok(())
    }

    pub fn conflict(&self, a: &Label, b: &Label) -> InputError {
        let (first, second) = if (a.file, a.line) <= (b.file, b.line) { (a, b) } else { (b, a) };
        let other_file = self.files[usize::from(first.file)].to_string_lossy();
        let cause = format!(
            "this label disagrees with the one on line {} of {other_file}, which is for the same \
             pair; keep one of them",
            first.line
        );
        (self.place(InputError::new("conflicting_labels", cause), second))
            .with("other_file", other_file)
            .with("other_line", first.line)
    }

    pub fn place(&self, error: InputError, label: &Label) -> InputError {
        error.in_file(&self.files[usize::from(label.file)]).at_line(label.line.into())
    }

    pub fn question(&self, id: &str) -> Option<u32> {
        self.questions.get(&id_key(id)).copied()
    }

    /// The labelled question whose id differs from `id` only as a spreadsheet would change it.
    pub fn lookalike(&self, id: &str) -> Option<u32> {
        let plain = plain_id(id);
        let respelled = || self.respelled.get(plain.as_deref().unwrap_or(id)).copied();
        plain.as_deref().and_then(|plain| self.question(plain)).or_else(respelled)
    }

    pub fn questions(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.ids.iter().enumerate().map(|(question, id)| (id.as_str(), question as u32))
    }

    pub fn id_of(&self, question: u32) -> &str {
        &self.ids[question as usize]
    }

    pub fn all(&self) -> &[Label] {
        &self.labels
    }

    pub fn of_question(&self, question: Option<u32>) -> &[Label] {
        let Some(question) = question.map(|question| question as usize) else { return &[] };
        &self.labels[self.starts[question] as usize..self.starts[question + 1] as usize]
    }
}

/// The labels among `labels`, which are one question's, that belong to a candidate. SQL decides
/// where both have it, because an id such as `c1` may name other SQL in the next run.
pub fn applying<'l>(labels: &'l [Label], keys: &Keys) -> impl Iterator<Item = &'l Label> + use<'l> {
    let under = |key: Option<Key>| {
        let start = key.map_or(labels.len(), |key| labels.partition_point(|label| label.key < key));
        labels[start..].iter().take_while(move |label| Some(label.key) == key)
    };
    let has_sql = keys.sql.is_some();
    under(keys.sql).chain(under(keys.id).filter(move |label| !(has_sql && label.is_second_entry)))
}

/// The label that a candidate has lost because a spreadsheet took its id, such as `007`, for a
/// number.
pub fn lost_with_zeros<'l>(labels: &'l [Label], candidates: &[Answer<'_>]) -> Option<&'l Label> {
    candidates.iter().find_map(|candidate| {
        let plain = candidate.id.as_deref().filter(|id| id.starts_with('0')).and_then(plain_id)?;
        let keys = Keys::of(candidate);
        let label = applying(labels, &Keys { id: Some(id_key(&plain)), ..keys }).next()?;
        let is_anothers = candidates.iter().any(|other| other.id.as_deref() == Some(&plain));
        (!is_anothers && applying(labels, &keys).next().is_none()).then_some(label)
    })
}

impl Label {
    pub fn seen(&self) -> Option<Seen> {
        self.details.as_ref()?.seen
    }

    pub fn sql(&self) -> Option<&str> {
        self.details.as_ref()?.sql.as_deref()
    }

    pub fn written(&self) -> Option<&Written> {
        self.details.as_ref()?.written.as_ref()
    }

    pub fn remark(&self) -> Option<&Remark> {
        self.details.as_ref()?.remark.as_ref()
    }

    /// The model that gave it, with its prompt's version.
    pub fn judge(&self) -> Option<&str> {
        self.remark().filter(|_| self.author == Author::Model)?.by.as_deref()
    }

    pub fn contradicts(&self, other: &Self) -> bool {
        self.verdict != other.verdict
            || self.severity.zip(other.severity).is_some_and(|(a, b)| a != b)
    }

    /// Whether this entry is the one to count its row by.
    pub fn is_first_entry(&self) -> bool {
        !self.is_second_entry
    }
}

/// `id` without leading zeros, a final `.0` and capitals; `None` if it has none of them.
fn plain_id(id: &str) -> Option<String> {
    let whole = id.strip_suffix(".0").unwrap_or(id);
    let digits = Some(whole.trim_start_matches('0')).filter(|rest| !rest.is_empty()).unwrap_or("0");
    let plain = if whole.bytes().all(|byte| byte.is_ascii_digit()) { digits } else { id };
    (plain != id || id.bytes().any(|byte| byte.is_ascii_uppercase()))
        .then(|| plain.to_ascii_lowercase())
}
