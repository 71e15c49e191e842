//! Labels for questions that the snapshot does not have.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::keys::Candidate;
use super::labels::{Label, Labels, lost_with_zeros};
use super::lost::Lost;
use super::vocabulary::Verdict;
use crate::error::{InputError, Result};
use crate::rules_version::RulesVersion;
use crate::snapshot::{Header, Question};

const EXAMPLES: usize = 3;

#[derive(Debug, Default, Serialize)]
pub struct StrayLabels {
    pub count: usize,
    pub example_ids: Vec<String>,
    /// The id of a question whose labels seem to stand under a respelled id.
    pub respelled_id: Option<String>,
}

pub struct Strays<'l> {
    labels: &'l Labels,
    header: Option<&'l Header>,
    /// The first rules did not look for damaged labels.
    lost: Option<Lost<'l>>,
    claimed: Vec<AtomicBool>,
    /// Labels that would apply to a pair but for how their question's id is spelled.
    near_misses: Mutex<Vec<(u32, &'l Label, String)>>,
}

impl<'l> Strays<'l> {
    pub fn new(labels: &'l Labels, header: Option<&'l Header>, rules: RulesVersion) -> Self {
        let lost = (rules > RulesVersion::FIRST).then(|| Lost::new(labels, header));
        let claimed = (0..labels.index.bound()).map(|_| AtomicBool::new(false)).collect();
        Self { labels, header, lost, claimed, near_misses: Mutex::default() }
    }

    /// The question's labels, which are then no strays.
    pub fn claim(
        &self,
        question: &Question<'_>,
        candidates: &[Candidate<'_>],
    ) -> Result<&'l [Label]> {
        let index = &self.labels.index;
        let own = index.question(&question.id);
        own.inspect(|&own| self.claimed[own as usize].store(true, Relaxed));
        let labels = own.map_or(&[][..], |own| index.labels_of(own));
        if let Some(label) = lost_with_zeros(labels, candidates) {
            let cause = "the label's candidate_id lacks the leading zeros that it has in the \
                         snapshot; restore them, and keep that column as text in a spreadsheet";
            let error = InputError::new("changed_id", cause).with("column", "candidate_id");
            return Err(self.labels.place(error, label));
        }
        let other = self.labels.lookalike(&question.id).filter(|other| Some(*other) != own);
        if let Some(other) = other {
            let bare = candidates.iter().filter(|candidate| !candidate.has_label_in(labels));
            let near = bare.flat_map(|candidate| candidate.keys().find(index.labels_of(other)));
            let mut near_misses = self.near_misses.lock().unwrap_or_else(PoisonError::into_inner);
            near_misses.extend(near.map(|label| (other, label, question.id.to_string())));
        }
        self.lost.iter().try_for_each(|lost| lost.check(question, candidates, labels))?;
        Ok(labels)
    }

    /// Losing an `allowed` label only makes more work, but losing any other could let a wrong
    /// answer through. So such a label under a respelled id is an error.
    pub fn finish(self) -> Result<StrayLabels> {
        let index = &self.labels.index;
        for missing in self.header.iter().flat_map(|header| &header.missing) {
            let question = index.question(&missing.question_id);
            question.inspect(|&question| self.claimed[question as usize].store(true, Relaxed));
        }
        let is_stray = |question: u32| !self.claimed[question as usize].load(Relaxed);
        let mut near_misses = self.near_misses.into_inner().unwrap_or_else(PoisonError::into_inner);
        near_misses.retain(|(question, ..)| is_stray(*question));
        near_misses.sort_by_key(|(question, label, _)| {
            (label.verdict == Verdict::Allowed, index.first_place(*question))
        });
        if let Some((_, label, id)) = near_misses.first()
            && label.verdict != Verdict::Allowed
        {
            let cause = format!(
                "the label's question is not in the snapshot, but {id:?} is; a spreadsheet may \
                 have changed the id, so restore it and keep that column as text"
            );
            let error = InputError::new("changed_id", cause).with("column", "question_id");
            return Err(self.labels.place(error, label));
        }
        let mut strays: Vec<_> = index.questions().filter(|q| is_stray(*q)).collect();
        strays.sort_by_cached_key(|question| index.first_place(*question));
        self.lost.iter().try_for_each(|lost| lost.finish(&strays))?;
        let labels = strays.iter().flat_map(|q| index.labels_of(*q));
        Ok(StrayLabels {
            count: labels.filter(|label| label.is_first_entry()).count(),
            example_ids: strays.iter().take(EXAMPLES).map(|q| index.id_of(*q).into()).collect(),
            respelled_id: near_misses.into_iter().next().map(|(.., id)| id),
        })
    }
}
