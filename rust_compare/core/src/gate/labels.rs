//! All the labels, indexed by question and candidate.

use std::path::PathBuf;
use std::sync::OnceLock;

use hashbrown::HashMap;

use super::approvals::Approvals;
use super::damage;
use super::index::{Dealt, Index};
use super::keys::{Candidate, Key, Keys, id_key, sql_key};
use super::label_file::{self, AuditRow, LabelReading, LabelRow};
use super::seen::Seen;
use super::vocabulary::{Severity, Verdict};
use crate::error::{InputError, Result};

/// A file, by its number, and a line in it.
pub type Place = (u16, u32);

/// A label under one of its keys. One that has both an id and SQL is entered twice.
#[derive(Debug)]
pub struct Label {
    /// Its question's number in the [`Index`].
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
    pub fn own(self, [low, high]: Key) -> Key {
        [low, high ^ self as u64]
    }
}

#[derive(Debug)]
struct Details {
    seen: Option<Seen>,
    /// SQL is always kept, to be known again in other words. An id is kept only where the label
    /// objects to its pair, and may have been damaged.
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

/// The labels of one part of a file, or of several parts in their order.
#[derive(Default)]
struct Batch {
    labels: Dealt,
    by_models: u64,
    approvals: Approvals,
}

impl Batch {
    fn add(&mut self, file: u16, row: &LabelRow<'_>) {
        let mut enter = |key, is_second_entry, written: Option<Written>| {
            let details =
                (row.seen.is_some() || row.note.is_some() || written.is_some()).then(|| {
                    let by = || row.by.map(Into::into);
                    let remark = row.note.map(|note| Remark { note: note.into(), by: by() });
                    Box::new(Details { seen: row.seen, written, remark })
                });
            let label = Label {
                question: 0,
                key: row.author.own(key),
                is_second_entry,
                author: row.author,
                verdict: row.verdict,
                severity: row.severity,
                details,
                file,
                line: row.line as u32,
            };
            self.labels.push(row.question_id, label);
        };
        if let Some(text) = row.sql {
            let written = Written::Sql { text: text.into(), may_be_cut: row.may_be_cut };
            enter(sql_key(text), false, Some(written));
        }
        if let Some(id) = row.candidate_id {
            let objects = row.verdict != Verdict::Allowed && row.author == Author::Person;
            let is_kept = objects && row.sql.is_none() && damage::may_be_damaged_id(id);
            enter(id_key(id), row.sql.is_some(), is_kept.then(|| Written::Id(id.into())));
        }
        self.approvals.add(file, row);
        self.by_models += u64::from(row.author == Author::Model);
    }

    fn plus(mut self, later: Self) -> Self {
        self.labels.absorb(later.labels);
        self.by_models += later.by_models;
        self.approvals.absorb(later.approvals);
        self
    }
}

/// Files of labels that are read on first use, and only once however many runs they serve. So
/// they may be pipes.
pub struct LabelFiles {
    paths: Vec<PathBuf>,
    reading: LabelReading,
    labels: OnceLock<Result<Labels>>,
}

impl LabelFiles {
    pub fn new(paths: Vec<PathBuf>, reading: LabelReading) -> Self {
        Self { paths, reading, labels: OnceLock::new() }
    }

    pub(super) fn labels(&self) -> Result<&Labels> {
        let read = self.labels.get_or_init(|| Labels::read(&self.paths, &self.reading));
        read.as_ref().map_err(InputError::clone)
    }
}

pub struct Labels {
    pub files: Vec<PathBuf>,
    pub index: Index,
    /// The questions whose id is not its own [`plain_id`], under that.
    respelled: HashMap<String, u32>,
    pub guessed_encodings: Vec<(PathBuf, &'static str)>,
    /// How many of the labels a model gave.
    pub by_models: u64,
    pub approvals: Approvals,
    pub audited: Vec<AuditRow>,
}

impl Labels {
    pub fn read(files: &[PathBuf], reading: &LabelReading) -> Result<Self> {
        let (mut batches, mut guessed_encodings, mut audited) = (vec![], vec![], vec![]);
        for (path, file) in files.iter().zip(0..) {
            let add = |batch: &mut Batch, row: LabelRow<'_>| batch.add(file, &row);
            let (parts, guess) = label_file::fold(path, reading, &mut audited, add)?;
            batches.extend(parts);
            guessed_encodings.extend(guess.map(|encoding| (path.clone(), encoding)));
        }
        let Batch { labels, by_models, approvals } =
            batches.into_iter().reduce(Batch::plus).unwrap_or_default();
        let (files, index) = (files.to_vec(), Index::new(labels));
        let mut respelled: Vec<_> =
            index.questions().filter_map(|at| Some((plain_id(index.id_of(at))?, at))).collect();
        respelled.sort_by_cached_key(|(_, question)| index.first_place(*question));
        let respelled = respelled.into_iter().collect();
        let all =
            Self { files, index, respelled, guessed_encodings, by_models, approvals, audited };
        all.refuse_conflicts().map(|()| all)
    }

    fn refuse_conflicts(&self) -> Result<()> {
        let conflicts = self.index.questions().filter_map(|question| {
            let same_keys = self.index.labels_of(question).chunk_by(|a, b| a.key == b.key);
            // Models may well disagree. Their pair is then unlabelled.
            same_keys
                .filter(|same| same.len() > 1 && same[0].author == Author::Person)
                .find_map(Self::conflict_among)
        });
        let first = conflicts.min_by_key(|(label, _)| self.index.first_place(label.question));
        first.map_or(Ok(()), |(a, b)| Err(self.conflict(a, b)))
    }

    /// Labels given on different versions of a question or a result may differ, since at most
    /// one of them can be current. So may labels that share only an id, on different SQL.
    fn conflict_among(same_key: &[Label]) -> Option<(&Label, &Label)> {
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
                return Some((other, label));
            }
            let says = |label: &Label| {
                (label.verdict, label.severity, label.seen(), label.is_second_entry)
            };
            if !distinct.iter().any(|other| says(other) == says(label)) {
                distinct.push(label);
            }
        }
        None
    }

    pub fn conflict(&self, a: &Label, b: &Label) -> InputError {
        let (first, second) = if a.place() <= b.place() { (a, b) } else { (b, a) };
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

    /// The labelled question whose id differs from `id` only as a spreadsheet would change it.
    pub fn lookalike(&self, id: &str) -> Option<u32> {
        let plain = plain_id(id);
        let respelled = || self.respelled.get(plain.as_deref().unwrap_or(id)).copied();
        plain.as_deref().and_then(|plain| self.index.question(plain)).or_else(respelled)
    }
}

/// The label that a candidate has lost because a spreadsheet took its id, such as `007`, for a
/// number.
pub fn lost_with_zeros<'l>(labels: &'l [Label], candidates: &[Candidate<'_>]) -> Option<&'l Label> {
    candidates.iter().find_map(|candidate| {
        let plain = candidate.id.as_deref().filter(|id| id.starts_with('0')).and_then(plain_id)?;
        let label = Keys { id: Some(id_key(&plain)), ..candidate.keys() }.find(labels).next()?;
        let is_anothers = candidates.iter().any(|other| other.id.as_deref() == Some(&plain));
        (!is_anothers && !candidate.has_label_in(labels)).then_some(label)
    })
}

impl Label {
    pub fn seen(&self) -> Option<Seen> {
        self.details.as_ref()?.seen
    }

    pub fn place(&self) -> Place {
        (self.file, self.line)
    }

    /// Whether it is a person's word against its pair.
    pub fn objects(&self) -> bool {
        self.verdict != Verdict::Allowed && self.author == Author::Person
    }

    pub fn sql(&self) -> Option<&str> {
        match self.written()? {
            Written::Sql { text, .. } => Some(text),
            Written::Id(_) => None,
        }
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
