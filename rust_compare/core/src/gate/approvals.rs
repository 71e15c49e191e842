//! Standing approvals: the words in the `accept` column of a person's `allowed` label.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use hashbrown::HashMap;

use super::label_file::LabelRow;
use crate::accept::Accept;
use crate::files::table::trimmed;

#[derive(Default)]
pub struct Approvals {
    /// By a question's id, and then by the wording and gold that the reviewer saw, if that is known.
    words: HashMap<String, BTreeMap<Option<NonZeroU64>, Accept>>,
    /// For each file, the first word that is not known, after its line.
    unknown: BTreeMap<u16, (u64, String)>,
}

impl Approvals {
    pub fn add(&mut self, file: u16, row: &LabelRow<'_>) {
        for word in row.accept.into_iter().flat_map(Accept::each_in) {
            match word {
                Ok(word) => self.approve(row.question_id, row.seen.map(|seen| seen.question), word),
                // The column may be a team's own, from before it had this meaning.
                Err(error) => {
                    self.unknown.entry(file).or_insert_with(|| (row.line, error.to_string()));
                }
            }
        }
    }

    fn approve(&mut self, id: &str, asked: Option<NonZeroU64>, words: Accept) {
        let all = self.words.entry_ref(id).or_default().entry(asked).or_default();
        *all = all.plus(words);
    }

    pub fn absorb(&mut self, later: Self) {
        for (id, by_wording) in later.words {
            by_wording.into_iter().for_each(|(asked, words)| self.approve(&id, asked, words));
        }
        for (file, first) in later.unknown {
            self.unknown.entry(file).or_insert(first);
        }
    }

    /// Those that hold for a question as it is `asked` today, whatever has become of its data.
    pub fn standing(&self, id: &str, asked: impl FnOnce() -> NonZeroU64) -> Accept {
        let Some(by_wording) = self.words.get(trimmed(id)) else { return Accept::NOTHING };
        let current = [None, Some(asked())].map(|key| by_wording.get(&key).copied());
        current.into_iter().flatten().fold(Accept::NOTHING, Accept::plus)
    }

    /// A file, a line and what is wrong there.
    pub fn unknown_words(&self, files: &[PathBuf]) -> Vec<(PathBuf, u64, String)> {
        let placed = |(file, (line, cause)): (&u16, &(u64, String))| {
            (files[usize::from(*file)].clone(), *line, cause.clone())
        };
        self.unknown.iter().map(placed).collect()
    }
}
