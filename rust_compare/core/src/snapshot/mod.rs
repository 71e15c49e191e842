//! Reads snapshots, frozen or plain, as a stream and on all cores.

mod field;
mod header;
mod question;
mod record;
mod trec;

use std::path::{Path, PathBuf};

pub use header::{FORMAT_VERSION, Header, Missing, checksum};
pub use question::{Answer, Candidate, Question, Rows};
pub use record::Fields;

use crate::digest::{Digest, Digester};
use crate::error::{InputError, Result};
use crate::files::Lines;
use crate::rule::Rule;

pub struct Snapshot {
    path: PathBuf,
    /// What `freeze` recorded. A plain snapshot has none.
    pub header: Option<Header>,
    lines: Lines,
    is_trec: bool,
}

/// What is checked across the whole file, once every block is read.
#[derive(Default)]
struct Integrity {
    checksum: Digest,
    /// Each question's id, hashed and split so that an entry takes 24 bytes, and its line.
    ids: Vec<([u64; 2], u64)>,
}

impl Snapshot {
    pub fn open(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut is_trec = false;
        let header = lines.take_first(|line| {
            is_trec = trec::is_run_line(line.text);
            Header::parse(line.text)
        })?;
        Ok(Self { path: path.to_owned(), header, lines, is_trec })
    }

    /// The rule that was asked for, else the one that the run was frozen with.
    pub fn rule(&self, asked: Option<&str>) -> Result<Rule> {
        let Some(header) = &self.header else { return asked.map_or(Ok(Rule::Bird), Rule::named) };
        let frozen = Rule::named(&header.rule.name).map_err(|error| error.in_file(&self.path))?;
        let rule = asked.map_or(Ok(frozen), Rule::named)?;
        rule.check_frozen_with(frozen).map_err(|error| error.in_file(&self.path))?;
        Ok(rule)
    }

    /// Folds the questions into one `T` for each block of the file, in the file's order. It
    /// returns nothing unless the file is whole, unchanged and holds each question once.
    pub fn fold<T: Default + Send>(
        self,
        fields: &Fields,
        step: impl Fn(&mut T, &Question<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let Self { path, header, lines, is_trec } = self;
        if is_trec {
            let mut total = T::default();
            trec::read(lines, |question| step(&mut total, question))
                .map_err(|e| e.in_file(&path))?;
            return Ok(vec![total]);
        }
        let is_frozen = header.is_some();
        let blocks = lines.fold(|digester: &mut Digester, block: &mut (Integrity, T), line| {
            let question = record::parse(&line, fields, is_frozen, digester)?;
            let (integrity, total) = block;
            let id = Digest::of(question.id.as_bytes()).0;
            integrity.ids.push(([id as u64, (id >> 64) as u64], line.number));
            if is_frozen {
                integrity.checksum = checksum(integrity.checksum, line.text);
            }
            step(total, &question)
        })?;
        let (parts, totals): (Vec<Integrity>, Vec<T>) = blocks.into_iter().unzip();
        let checksum = parts.iter().fold(Digest::default(), |sum, part| sum.plus(part.checksum));
        let ids = parts.into_iter().flat_map(|part| part.ids).collect();
        Integrity { checksum, ids }.check(header.as_ref()).map_err(|error| error.in_file(&path))?;
        Ok(totals)
    }
}

impl Integrity {
    fn check(mut self, header: Option<&Header>) -> Result<()> {
        if let Some(header) = header {
            header.check(self.ids.len() as u64, self.checksum)?;
        }
        if self.ids.is_empty() {
            return Err(InputError::new("no_questions", "the snapshot has no questions"));
        }
        self.ids.sort_unstable();
        let repeats = self.ids.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        match repeats.map(|pair| (pair[1].1, pair[0].1)).min() {
            None => Ok(()),
            Some((line, first)) => {
                let cause = format!(
                    "the question's id is already used on line {first}; give each question one \
                     line, with all its candidates"
                );
                Err(InputError::new("duplicate_question", cause)
                    .at_line(line)
                    .with("other_line", first))
            }
        }
    }
}
