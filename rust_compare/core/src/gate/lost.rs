//! Finds a label that objects to a pair of this run, but that an accident has parted from it.
//!
//! Losing an `allowed` label only makes more work. Losing any other could let a wrong answer through.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::damage;
use super::index::Index;
use super::keys::{Candidate, Key, Keys};
use super::labels::{Label, Labels, Written};
use super::seen::{Scene, Seen};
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

/// Whether it objects to its pair, under a cell that could be the result of damage.
fn is_doubtful(label: &&Label) -> bool {
    label.objects()
        && label.written().is_some_and(|written| match written {
            Written::Sql { text, may_be_cut } => *may_be_cut || damage::may_be_damaged_sql(text),
            Written::Id(_) => true,
        })
}

/// Whether the question has an objection, under an id that could be the result of damage.
fn has_doubtful_id(index: &Index, question: u32) -> bool {
    damage::may_be_damaged_id(index.id_of(question))
        && index.labels_of(question).iter().any(Label::objects)
}

/// The column of a doubtful `label` that was once this candidate's, and what happened to it.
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
        let (index, mut with_seen) = (&labels.index, HashMap::<_, Vec<_>>::new());
        for label in index.labels().filter(|label| label.seen().is_some() && label.objects()) {
            with_seen.entry(label.key).or_default().push(label);
        }
        let has_doubtful_ids = index.questions().any(|question| has_doubtful_id(index, question));
        Self { labels, header, with_seen, has_doubtful_ids, found: Mutex::default() }
    }

    /// Refuses a damaged label among the question's `own`, and takes notes for [`Self::finish`].
    pub fn check(
        &self,
        question: &Question<'_>,
        candidates: &[Candidate<'_>],
        own: &'l [Label],
    ) -> Result<()> {
        let is_fragile = self.has_doubtful_ids && damage::is_fragile(&question.id);
        let has_text = own.iter().any(|label| label.written().is_some() && label.objects());
        if !(is_fragile || has_text) && self.with_seen.is_empty() {
            return Ok(());
        }
        let bare: Vec<_> = candidates.iter().filter(|one| !one.has_label_in(own)).collect();
        if bare.is_empty() {
            return Ok(());
        }
        let mut in_use: Vec<_> =
            candidates.iter().flat_map(|one| one.keys().find(own)).map(|l| l.key).collect();
        in_use.sort_unstable();
        let unmatched = own.iter().filter(|label| in_use.binary_search(&label.key).is_err());
        let unmatched: Vec<_> = unmatched.filter(is_doubtful).collect();
        for candidate in bare {
            let keys = candidate.keys();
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

    /// `strays` are the labelled questions that the run does not have, by their first places.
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
        let index = &self.labels.index;
        let place = |label: &Label| index.first_place(label.question);
        renamed.retain(|(label, _)| {
            strays.binary_search_by_key(&place(label), |stray| index.first_place(*stray)).is_ok()
        });
        if let Some((label, id)) = renamed.iter().min_by_key(|(label, id)| (place(label), id)) {
            return Err(changed(label, id, "the text, the gold and the answer are the same"));
        }
        fragile.sort_by(|a, b| a.question_id.cmp(&b.question_id));
        let mut families: HashMap<_, Vec<_>> = HashMap::new();
        for pair in fragile.iter().filter(|_| !strays.is_empty()) {
            families.entry(damage::family(&pair.question_id)).or_default().push(pair);
        }
        for &stray in strays.iter().filter(|_| !families.is_empty()) {
            let (written, labels) = (index.id_of(stray), index.labels_of(stray));
            let family = has_doubtful_id(index, stray).then(|| damage::family(written));
            let Some(family) = family.and_then(|family| families.get(&family)) else { continue };
            let doubtful: Vec<_> = labels.iter().filter(is_doubtful).collect();
            for pair in family {
                let (id, sql) = (pair.candidate_id.as_deref(), pair.sql.as_deref());
                let damaged_too = doubtful.iter().filter(|l| damage_to(l, id, sql).is_some());
                let mut its_own = pair.keys.find(labels).chain(damaged_too.copied());
                if let Some(label) = its_own.find(|label| label.objects())
                    && let Some(how) = damage::to_id(&pair.question_id, written)
                {
                    return Err(changed(label, &pair.question_id, how));
                }
            }
        }
        Ok(())
    }
}
