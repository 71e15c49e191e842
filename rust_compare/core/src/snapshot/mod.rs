//! The one reader and the one writer of snapshots, frozen or plain.

mod accident;
mod field;
mod header;
pub mod mapping;
mod question;
mod record;
mod result;
mod rows;
mod suite;
mod trec;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hashbrown::HashSet;

pub use accident::{is_error_key, reported_error};
pub use header::{FORMAT_VERSION, Header, Missing};
pub use mapping::Fields;
pub use question::{Answer, Json, Notes, QueryResult, Question, Rows, Tie, prose_digest};
pub use record::read_record;
pub use suite::{Kind, Reads, Turns};
pub use writer::Writer;

use self::header::checksum;
use self::record::Scratch;
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::files::Lines;
use crate::rule::Rule;
use crate::rules_version::RulesVersion;

/// A whole snapshot in memory.
#[derive(Debug)]
pub struct Snapshot {
    /// What messages call it.
    pub path: PathBuf,
    pub header: Option<Header>,
    pub questions: Vec<Question<'static>>,
}

/// What can be judged. A file is read as a stream, on all cores.
#[derive(Debug, Clone, Copy)]
pub enum Source<'s> {
    File(&'s Path),
    Memory(&'s Snapshot),
}

/// How lines are read.
#[derive(Debug, Default)]
pub struct Reading {
    /// Where a plain snapshot keeps our fields.
    pub fields: Fields,
    pub rules: RulesVersion,
    /// Also read what no verdict depends on. The lines are then read in order, on this thread.
    pub keeps_notes: bool,
    /// Read the names of each result's columns, as `keeps_notes` does too.
    pub keeps_columns: bool,
}

pub struct Reader<'s> {
    path: &'s Path,
    /// What `freeze` recorded. A plain snapshot has none.
    pub header: Option<Header>,
    body: Body<'s>,
}

enum Body<'s> {
    JsonLines(Lines),
    Trec(Lines),
    Memory(&'s [Question<'static>]),
}

/// What is checked across the whole file, once every block is read.
#[derive(Default)]
struct Integrity {
    checksum: Digest,
    /// Each question's id, hashed and split so that an entry takes 24 bytes, and its line.
    ids: Vec<([u64; 2], u64)>,
}

impl<'s> Reader<'s> {
    pub fn open(source: Source<'s>) -> Result<Self> {
        let path = match source {
            Source::File(path) => path,
            Source::Memory(Snapshot { path, header, questions }) => {
                return Ok(Self { path, header: header.clone(), body: Body::Memory(questions) });
            }
        };
        let mut lines = Lines::open(path)?;
        let mut is_trec = false;
        let header = lines.take_first(|line| {
            is_trec = trec::is_run_line(line.text);
            Header::parse(line.text)
        })?;
        let body = if is_trec { Body::Trec(lines) } else { Body::JsonLines(lines) };
        Ok(Self { path, header, body })
    }

    /// The rule that was asked for, else the one that the run was frozen with.
    pub fn rule(&self, asked: Option<&str>) -> Result<Rule> {
        let Some(header) = &self.header else { return asked.map_or(Ok(Rule::Bird), Rule::named) };
        let frozen = Rule::named(&header.rule.name).map_err(|error| error.in_file(self.path))?;
        let rule = asked.map_or(Ok(frozen), Rule::named)?;
        rule.check_frozen_with(frozen).map_err(|error| error.in_file(self.path))?;
        Ok(rule)
    }

    /// Folds the questions into one `T` for each block of them, in their order. It returns
    /// nothing unless a file is whole, unchanged and holds each question once.
    pub fn fold<T: Default + Send>(
        self,
        reading: &Reading,
        step: impl Fn(&mut T, &Question<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let totals = match self.body {
            Body::JsonLines(lines) => {
                fold_lines(lines, self.path, self.header.as_ref(), reading, step)
            }
            Body::Trec(lines) => {
                let mut total = T::default();
                trec::read(lines, |question| step(&mut total, question)).map(|()| vec![total])
            }
            Body::Memory([]) => Err(no_questions()),
            Body::Memory(questions) => {
                let blocks = questions.chunks(questions.len().div_ceil(crate::cores()));
                let totals = crate::side_by_side(blocks, |block| {
                    let mut total = T::default();
                    block.iter().try_for_each(|question| step(&mut total, question)).map(|()| total)
                });
                totals.into_iter().collect()
            }
        };
        totals.map_err(|error| error.in_file(self.path))
    }
}

fn fold_lines<T: Default + Send>(
    mut lines: Lines,
    path: &Path,
    header: Option<&Header>,
    reading: &Reading,
    step: impl Fn(&mut T, &Question<'_>) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    if reading.keeps_notes {
        lines.threads = 1;
    }
    let (format_version, turns) = (header.map(Header::format_version), OnceLock::new());
    let blocks = lines.fold(|scratch: &mut Scratch, block: &mut (Integrity, T), line| {
        let mut question = Question::default();
        let id = record::parse(line.text, reading, format_version, scratch, &mut question)?;
        question.id = id.unwrap_or_else(|| line.position.to_string().into());
        question.position = line.position;
        if let Some(last) = question.after.as_deref().filter(|_| header.is_none()) {
            let turns = turns.get_or_init(|| read_turns(path, reading));
            let earlier = turns.as_ref().map_err(InputError::clone)?.up_to(last)?;
            question.earlier_questions = earlier.into_iter().map(Into::into).collect();
        }
        let (integrity, total) = block;
        let id = Digest::of(question.id.as_bytes()).0;
        integrity.ids.push(([id as u64, (id >> 64) as u64], line.number));
        if header.is_some() {
            integrity.checksum = checksum(integrity.checksum, line.text);
        }
        step(total, &question)
    })?;
    let (parts, totals): (Vec<Integrity>, Vec<T>) = blocks.into_iter().unzip();
    let checksum = parts.iter().fold(Digest::default(), |sum, part| sum.plus(part.checksum));
    let count = parts.iter().map(|part| part.ids.len()).sum();
    header.map_or(Ok(()), |header| header.check(count as u64, checksum))?;
    // An empty shard cannot be judged, but it can be read and merged.
    let is_shard = header.is_some_and(|header| header.fields.contains_key("shard"));
    if count == 0 && !(is_shard && reading.keeps_notes) {
        return Err(no_questions());
    }
    refuse_repeats(&parts, count).map(|()| totals)
}

/// A follow-up in a plain snapshot may stand anywhere, so the file is read once more for it.
fn read_turns(path: &Path, reading: &Reading) -> Result<Turns> {
    let blocks = Lines::open(path)?.fold(|scratch: &mut Scratch, turns: &mut Vec<_>, line| {
        let mut question = Question::default();
        let id = record::parse(line.text, reading, None, scratch, &mut question)?;
        let id = id.map_or_else(|| line.position.to_string(), Into::into);
        turns.push((id, (question.text.map(Into::into), question.after.map(Into::into))));
        Ok(())
    })?;
    Ok(Turns(blocks.into_iter().flatten().collect()))
}

fn no_questions() -> InputError {
    InputError::new("no_questions", "the snapshot has no questions")
}

fn refuse_repeats(parts: &[Integrity], count: usize) -> Result<()> {
    let ids = parts.iter().flat_map(|part| &part.ids);
    // Half of each hash nearly always shows that all differ, and sooner than sorting does.
    let mut halves = HashSet::with_capacity(count);
    if ids.clone().all(|([half, _], _)| halves.insert(*half)) {
        return Ok(());
    }
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    let repeats = ids.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    let Some((line, first)) = repeats.map(|pair| (pair[1].1, pair[0].1)).min() else {
        return Ok(());
    };
    let cause = format!(
        "the question's id is already used on line {first}; give each question one line, with all \
         its candidates"
    );
    Err(InputError::new("duplicate_question", cause).at_line(line).with("other_line", first))
}
