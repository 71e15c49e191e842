//! The verdicts on one part of a snapshot. The parts are decided at once, and then added up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::baseline::{Attempt, Baseline};
use super::decide::Case;
use super::decision::Decision;
use super::labels::Label;
use super::pair::Pair;
use super::vocabulary::{Severity, Verdict};
use crate::error::Result;
use crate::signature::Gold;

/// What a tally gives besides its counts.
#[derive(Debug, Default, Deserialize)]
pub struct Listing {
    /// How many pairs of each verdict to list; `None` for all.
    pub limit: Option<usize>,
    /// Questions whose verdicts are wanted one by one.
    pub watched: BTreeSet<String>,
    /// Give the standing of every question, and not only of those that were asked repeatedly.
    pub per_question: bool,
    /// Say of each listed pair how its result differs, and what its reviewer wrote.
    pub explains: bool,
    /// Show no value of the data.
    pub no_rows: bool,
    /// New failures since this run are listed first.
    pub baseline: Baseline,
    /// Also give what a reviewer's queue is made from, whatever the limit.
    pub queues: bool,
}

/// How one question's pairs fared.
#[derive(Debug, Serialize)]
pub struct Standing {
    pub question_id: String,
    /// Equal for the same wording and gold in another run.
    pub asked: u64,
    /// One for each time that it was asked.
    pub attempts: Vec<Attempt>,
}

/// Which list a pair is in, then its place there: new failures, critical pairs, watched
/// questions and the best ranked come first.
type Priority = (Verdict, [bool; 3], usize, u64);

#[derive(Default)]
pub struct Block {
    pub questions: u64,
    pub abstained: u64,
    pub unworded: u64,
    pub lacking_ties: u64,
    pub widest: usize,
    pub gold: Gold,
    pub decisions: BTreeMap<Decision, u64>,
    pub would_accept: BTreeMap<Vec<String>, u64>,
    pub lists: BTreeMap<Verdict, BTreeMap<Priority, Pair>>,
    pub unlabelled: Vec<(Priority, Pair)>,
    pub lost: BTreeSet<String>,
    pub watched: BTreeMap<String, Vec<Verdict>>,
    pub standings: Vec<Standing>,
    pub allowed_by_judge: BTreeMap<String, u64>,
}

impl Block {
    /// Lists a pair unless `limit` more urgent ones of its kind are listed already.
    fn list(
        &mut self,
        priority: Priority,
        limit: Option<usize>,
        pair: impl FnOnce() -> Result<Pair>,
    ) -> Result<()> {
        let list = self.lists.entry(priority.0).or_default();
        if Some(list.len()) == limit {
            let Some(last) = list.last_entry().filter(|last| priority < *last.key()) else {
                return Ok(());
            };
            last.remove();
        }
        list.insert(priority, pair()?);
        Ok(())
    }

    pub fn absorb(mut self, other: Self, limit: Option<usize>) -> Result<Self> {
        self.questions += other.questions;
        self.abstained += other.abstained;
        self.unworded += other.unworded;
        self.lacking_ties += other.lacking_ties;
        self.widest = self.widest.max(other.widest);
        self.gold = self.gold.plus(other.gold);
        self.unlabelled.extend(other.unlabelled);
        self.lost.extend(other.lost);
        self.watched.extend(other.watched);
        self.standings.extend(other.standings);
        for (decision, count) in other.decisions {
            *self.decisions.entry(decision).or_default() += count;
        }
        for (words, count) in other.would_accept {
            *self.would_accept.entry(words).or_default() += count;
        }
        for (judge, count) in other.allowed_by_judge {
            *self.allowed_by_judge.entry(judge).or_default() += count;
        }
        for (priority, pair) in other.lists.into_values().flatten() {
            self.list(priority, limit, || Ok(pair))?;
        }
        Ok(self)
    }

    pub fn add(&mut self, case: &Case<'_>, listing: &Listing) -> Result<()> {
        let question = case.question;
        let mut watched = listing.watched.contains(&*question.id).then(Vec::new);
        let times = if question.is_repeated { question.candidates.len().max(1) } else { 1 };
        let mut attempts =
            (listing.per_question || question.is_repeated).then(|| vec![vec![]; times]);
        // Repeats are no ranking, so none of them is passed over.
        let top_k = case.policy.top_k.filter(|_| !question.is_repeated);
        let returned = case.candidates.iter().zip(1..).take(top_k.unwrap_or(usize::MAX));
        let mut pairs = 0;
        for (candidate, rank) in returned.filter(|(candidate, _)| question.makes_pair(candidate)) {
            let decided = case.decide(candidate)?;
            let decision = decided.decision;
            pairs += 1;
            *self.decisions.entry(decision).or_default() += 1;
            watched.iter_mut().for_each(|verdicts| verdicts.push(decision.verdict));
            if let Some(attempts) = &mut attempts {
                attempts[rank.min(times) - 1].push((decision.verdict, candidate.answer_key()));
            }
            let judge = decided.label.and_then(Label::judge);
            if let Some(judge) = judge.filter(|_| decision.verdict == Verdict::Allowed) {
                *self.allowed_by_judge.entry(judge.into()).or_default() += 1;
            }
            let has_note = || decided.label.is_some_and(|label| label.remark().is_some());
            let is_notable = decision.result_changed
                || judge.is_some()
                || (listing.limit.is_none() && has_note());
            if decision.verdict != Verdict::Allowed || is_notable {
                let answer = || candidate.answer_key();
                let is_new =
                    listing.baseline.is_new_failure(&question.id, decision.verdict, answer);
                let is_critical = decision.severity == Some(Severity::Critical);
                // Among the allowed, a changed result comes before a model's label.
                let is_urgent =
                    is_critical || (decision.verdict == Verdict::Allowed && judge.is_none());
                let can_wait = [!is_new, !is_urgent, watched.is_none()];
                let priority = (decision.verdict, can_wait, rank, question.position);
                let pair = || Pair::new(case, rank, candidate, decided, listing);
                let words = match decision.verdict {
                    Verdict::Unlabelled => case.would_accept(candidate, decision.reason)?,
                    _ => vec![],
                };
                let listed = || Ok(Pair { is_new, would_accept: words.clone(), ..pair()? });
                // Describing a pair compares its rows, so a queued one is not described again.
                let is_queued = listing.queues && decision.verdict == Verdict::Unlabelled;
                let queued = is_queued.then(listed).transpose()?;
                self.list(priority, listing.limit, || queued.clone().map_or_else(listed, Ok))?;
                self.unlabelled.extend(queued.map(|pair| (priority, pair)));
                if listing.queues && matches!(decision.verdict, Verdict::Rejected | Verdict::NoData)
                {
                    self.lost.insert(question.id.to_string());
                }
                if !words.is_empty() {
                    *self.would_accept.entry(words).or_default() += 1;
                }
            }
        }
        self.standings.extend(attempts.map(|attempts| Standing {
            question_id: question.id.to_string(),
            asked: question.wording_digest().then(question.gold_digest()).0 as u64 >> 1,
            attempts,
        }));
        self.questions += 1;
        self.abstained += u64::from(pairs == 0);
        let is_unworded = question.text.is_none() && question.gold.sql.is_some();
        self.unworded += u64::from(is_unworded && !case.labels.all().is_empty());
        self.lacking_ties += u64::from(case.lacks_ties());
        self.widest = self.widest.max(pairs);
        self.gold = self.gold.plus(Gold::of(question));
        self.watched.extend(watched.map(|verdicts| (question.id.to_string(), verdicts)));
        Ok(())
    }
}
