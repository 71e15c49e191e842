//! What counts as a new failure since an earlier run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::vocabulary::Verdict;

/// The pairs that came of asking a question once: the verdict and the answer's key of each.
pub type Attempt = Vec<(Verdict, u64)>;

/// The questions that an earlier run had nothing against, each with its unlabelled answers' keys.
#[derive(Debug, Default, Deserialize)]
pub struct Baseline(BTreeMap<String, BTreeSet<u64>>);

impl Baseline {
    /// An unlabelled answer counts as allowed in the baseline, and as wrong today. If both runs
    /// give it, it is right in both or wrong in both, so it is no change.
    pub(super) fn is_new_failure(
        &self,
        question_id: &str,
        verdict: Verdict,
        answer: impl FnOnce() -> u64,
    ) -> bool {
        self.0.get(question_id).is_some_and(|open| match verdict {
            Verdict::Allowed => false,
            Verdict::Unlabelled => !open.contains(&answer()),
            Verdict::Rejected | Verdict::NoData => true,
        })
    }

    /// Whether any attempt has a pair that is a new failure, or no longer gives an answer.
    pub fn has_new_failure(&self, question_id: &str, attempts: &[Attempt]) -> bool {
        let is_new = |&(verdict, answer): &_| self.is_new_failure(question_id, verdict, || answer);
        let fails = |pairs: &Attempt| pairs.is_empty() || pairs.iter().any(is_new);
        self.0.contains_key(question_id) && attempts.iter().any(fails)
    }
}
