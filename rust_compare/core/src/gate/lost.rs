//! Finds a label that objects to a pair of this run, but that an accident has parted from it.
//!
//! Losing an `allowed` label only makes more work. Losing any other could let a wrong answer through.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::damage;
use super::labels::{Author, Key, Keys, Label, Labels, Written, applying};
use super::seen::{Scene, Seen};
use super::vocabulary::Verdict;
use crate::error::{InputError, Result};
use crate::snapshot::{Answer, Header, Question};

pub struct Lost<'l> {
    labels: &'l Labels,
    header: Option<&'l Header>,
    /// The objections that record which question their reviewer saw, by their key.
    with_seen: HashMap<Key, Vec<&'l Label>>,
    /// Whether any objection stands under an id that could be the result of damage.
    has_doubtful_ids: bool,
    found: Mutex<Found<'l>>,
}

/// What matters only if a label's own question turns out not to be in the run.
#[derive(Default)]
struct Found<'l> {
    /// Labels given on a question that now has this other id.
    renamed: Vec<(&'l Label, String)>,
    /// The pairs that have no label, of questions whose id is easily damaged.
    fragile: Vec<Bare>,
}

/// A pair that has no label.
struct Bare {
    question_id: String,
    keys: Keys,
    candidate_id: Option<String>,
    sql: Option<String>,
}

fn objects(label: &&Label) -> bool {
    label.verdict != Verdict::Allowed && label.author == Author::Person
}

/// The column of `label` that was once this candidate's, and what happened to it.
fn damage_to(
    label: &Label,
    candidate_id: Option<&str>,
    sql: Option<&str>,
) -> Option<(&'static str, &'static str)> {
    match label.written()? {
        Written::Sql { text, may_be_cut } => {
            Some(("sql", damage::to_sql(sql?, text, *may_be_cut)?))
        }
        Written::Id(id) => {
            let real = candidate_id.filter(|real| damage::is_fragile(real))?;
            Some(("candidate_id", damage::to_id(real, id)?))
        }
    }
}

impl<'l> Lost<'l> {
    pub fn new(labels: &'l Labels, header: Option<&'l Header>) -> Self {
        let mut with_seen: HashMap<_, Vec<_>> = HashMap::new();
        for label in labels.all().iter().filter(objects).filter(|label| label.seen().is_some()) {
            with_seen.entry(label.key).or_default().push(label);
        }
        let has_doubtful_ids = labels.questions().any(|(id, question)| {
            damage::may_be_damaged_id(id)
                && labels.of_question(Some(question)).iter().any(|l| objects(&l))
        });
        Self { labels, header, with_seen, has_doubtful_ids, found: Mutex::default() }
    }

    /// Refuses a damaged label among the question's `own`, and takes notes for [`Self::finish`].
    pub fn check(&self, question: &Question<'_>, own: &'l [Label]) -> Result<()> {
        let is_fragile = self.has_doubtful_ids && damage::is_fragile(&question.id);
        let has_text = own.iter().any(|label| label.written().is_some());
        if !(is_fragile || has_text) && self.with_seen.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = question.candidates.iter().map(Keys::of).collect();
        let mut in_use: Vec<_> =
            keys.iter().flat_map(|keys| applying(own, keys)).map(|l| l.key).collect();
        in_use.sort_unstable();
        let unmatched = own.iter().filter(|label| label.written().is_some());
        let unmatched: Vec<_> =
            unmatched.filter(|l| in_use.binary_search(&l.key).is_err()).collect();
        let pairs = question.candidates.iter().zip(keys);
        for (candidate, keys) in pairs.filter(|(_, keys)| applying(own, keys).next().is_none()) {
            self.refuse_damaged(&unmatched, question, candidate)?;
            let same_key = keys.first().and_then(|key| self.with_seen.get(&key));
            // With no text, two questions that share a gold cannot be told apart.
            if let Some(labels) = same_key.filter(|_| question.text.is_some()) {
                let now = Scene::new(self.header, question).with(candidate).question;
                let same = labels.iter().filter(|l| l.seen().is_some_and(|s| s.question == now));
                self.found().renamed.extend(same.map(|label| (*label, question.id.to_string())));
            }
            if is_fragile {
                self.found().fragile.push(Bare {
                    question_id: question.id.to_string(),
                    keys,
                    candidate_id: candidate.id.as_deref().map(Into::into),
                    sql: candidate.sql.as_deref().map(Into::into),
                });
            }
        }
        Ok(())
    }

    fn refuse_damaged(
        &self,
        unmatched: &[&Label],
        question: &Question<'_>,
        candidate: &Answer<'_>,
    ) -> Result<()> {
        let was_other_sql =
            |then: Seen| then.was_other_query(&Scene::new(self.header, question).with(candidate));
        for label in unmatched {
            if let Some((column, how)) =
                damage_to(label, candidate.id.as_deref(), candidate.sql.as_deref())
                && !label.seen().is_some_and(was_other_sql)
            {
                let cause = format!(
                    "the label's {column} is that of an answer to question {:?}, except that {how}; \
                     restore it, or remove the row if it is for an older answer",
                    question.id
                );
                let error = InputError::new("damaged_label", cause).with("column", column);
                return Err(self.labels.place(error, label));
            }
        }
        Ok(())
    }

    fn found(&self) -> std::sync::MutexGuard<'_, Found<'l>> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `strays` are the labelled questions that the run does not have, in their order.
    pub fn finish(&self, strays: &[u32]) -> Result<()> {
        let Found { mut renamed, mut fragile } = std::mem::take(&mut *self.found());
        let changed = |label: &Label, id: &str, how: &str| {
            let cause = format!(
                "the label's question is not in the snapshot, but seems to be {id:?}: {how}; write \
                 that id, and keep the column as text in a spreadsheet"
            );
            self.labels
                .place(InputError::new("changed_id", cause).with("column", "question_id"), label)
        };
        renamed.retain(|(label, _)| strays.binary_search(&label.question).is_ok());
        if let Some((label, id)) = renamed.iter().min_by_key(|(label, id)| (label.question, id)) {
            return Err(changed(label, id, "the text, the gold and the answer are the same"));
        }
        fragile.sort_by(|a, b| a.question_id.cmp(&b.question_id));
        let mut families: HashMap<_, Vec<_>> = HashMap::new();
        for pair in fragile.iter().filter(|_| !strays.is_empty()) {
            families.entry(damage::family(&pair.question_id)).or_default().push(pair);
        }
        for &stray in strays.iter().filter(|_| !families.is_empty()) {
            let (written, labels) =
                (self.labels.id_of(stray), self.labels.of_question(Some(stray)));
            let is_doubtful =
                damage::may_be_damaged_id(written) && labels.iter().any(|l| objects(&l));
            let family = is_doubtful.then(|| families.get(&damage::family(written))).flatten();
            for pair in family.into_iter().flatten() {
                let (id, sql) = (pair.candidate_id.as_deref(), pair.sql.as_deref());
                let damaged_too = labels.iter().filter(|label| damage_to(label, id, sql).is_some());
                if let Some(label) = applying(labels, &pair.keys).chain(damaged_too).find(objects)
                    && let Some(how) = damage::to_id(&pair.question_id, written)
                {
                    return Err(changed(label, &pair.question_id, how));
                }
            }
        }
        Ok(())
    }
}
