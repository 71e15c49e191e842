//! The verdict on one pair.

use std::cell::OnceCell;

use serde::Deserialize;

use super::decision::{Decided, Decision, Reason};
use super::keys::Candidate;
use super::labels::{Author, Label};
use super::lookup::{Lookup, Run};
use super::vocabulary::{Severity, Verdict};
use crate::accept::{Accept, Golds, Word};
use crate::error::Result;
use crate::execution::ErrorKind;
use crate::judge::{Judge, Judgement, Outcome, Weakness, is_constant, reaches_for_data};
use crate::rules_version::RulesVersion;
use crate::snapshot::{Answer, Kind, Question};
use crate::sql;

/// The choices that change which verdict a pair gets.
#[derive(Debug, Default, Deserialize)]
pub struct Policy {
    #[serde(default)]
    pub rules_version: RulesVersion,
    pub labels_only: bool,
    pub accept: Accept,
    pub accept_weak: bool,
    pub reject_mismatch: bool,
    pub stale_on_result_change: bool,
    pub carry_over: bool,
    pub trust_judge: bool,
    pub top_k: Option<usize>,
}

/// One question, with all that its pairs are decided by.
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub judge: &'a Judge<'a>,
    pub question: &'a Question<'a>,
    pub candidates: &'a [Candidate<'a>],
    pub labels: Lookup<'a>,
    /// From the policy, the gold and the labels together.
    accept: Accept,
    golds: Golds<'a>,
    lasting_labels: OnceCell<Box<Lookup<'a>>>,
}

impl<'a> Case<'a> {
    pub fn new(
        run: &'a Run<'a>,
        question: &'a Question<'a>,
        candidates: &'a [Candidate<'a>],
        labels: &'a [Label],
    ) -> Self {
        let (policy, judge) = (run.policy, run.judge);
        let labels = Lookup::new(run, question, candidates, labels);
        let asked = || labels.seen(&question.gold).question;
        let approved = run.labels.approvals.standing(&question.id, asked);
        let accept = policy.accept.plus(question.accept).plus(approved);
        let golds = Golds::new(judge, question);
        let lasting_labels = OnceCell::new();
        Self { policy, judge, question, candidates, labels, accept, golds, lasting_labels }
    }

    /// The first of these that applies: a label against the pair, a failure, a label for it, a
    /// match, an accepted difference. A stale label blocks the rest, and nothing excuses a
    /// forbidden read.
    pub fn decide(&self, candidate: &Candidate<'_>) -> Result<Decided<'a>> {
        if candidate.reads.as_ref().is_some_and(|reads| !reads.forbidden.is_empty()) {
            return Ok(Decision::rejected(Reason::ForbiddenRead, Severity::Critical).into());
        }
        let mut label = self.label(candidate, Author::Person)?;
        if label.is_some_and(|label| label.decision.reason == Reason::StaleLabel)
            && !self.accept.is_nothing()
            && self.was_allowed_on_other_rows(candidate)?
            && self.golds.accept(candidate, self.accept)?
        {
            label = None;
        }
        let decided = match (label, candidate.failure()) {
            (Some(label), _) if label.decision.verdict != Verdict::Allowed => label,
            (_, Some((kind, _))) if !self.policy.labels_only => {
                let failed = failure(kind, self.attempts_write(candidate));
                let unrefused = self.unrefused(candidate);
                unrefused.filter(|_| failed.reason != Reason::Write).unwrap_or(failed).into()
            }
            (Some(label), _) => label,
            (None, _) if self.policy.labels_only => Decision::open(Reason::NoLabel).into(),
            (None, _) => self.by_execution(candidate)?.into(),
        };
        if !self.policy.trust_judge {
            return Ok(decided);
        }
        Ok(self.by_model(candidate, decided)?.unwrap_or(decided))
    }

    /// The further words of `accept` that would allow a pair which is open for this reason.
    pub fn would_accept(&self, candidate: &Candidate<'_>, reason: Reason) -> Result<Vec<String>> {
        let is_about_rows = match reason {
            Reason::Mismatch | Reason::GoldError | Reason::Undecided => true,
            Reason::WeakEmpty | Reason::WeakZero | Reason::WeakTolerance => true,
            Reason::WeakDuplicates | Reason::WeakOrder => true,
            Reason::StaleLabel => self.was_allowed_on_other_rows(candidate)?,
            _ => false,
        };
        if !is_about_rows || self.policy.rules_version == RulesVersion::FIRST {
            return Ok(vec![]);
        }
        if reason == Reason::WeakOrder {
            return Ok(Accept::from(Word::RowOrder).into());
        }
        let words = self.golds.further_words(candidate, self.accept)?;
        let is_barred = || self.wrote(candidate) || self.by_reads(candidate).is_some();
        Ok(if words.is_empty() || is_barred() { vec![] } else { words })
    }

    /// Whether `ties` is accepted, and `freeze` did not look for those of a gold that ran.
    pub fn lacks_ties(&self) -> bool {
        let lacks = |gold: &Answer<'_>| gold.rows().is_some() && gold.tied_rows.is_none();
        self.accept.has(Word::Ties) && self.question.golds().any(lacks)
    }

    /// Whether its label is an approval that only a new result has made stale.
    fn was_allowed_on_other_rows(&self, candidate: &Candidate<'_>) -> Result<bool> {
        if self.policy.labels_only || !self.policy.stale_on_result_change {
            return Ok(false);
        }
        let labels = self.lasting_labels.get_or_init(|| self.labels.whatever_the_result().into());
        let label = labels.own(candidate, Author::Person)?;
        Ok(label.is_some_and(|label| label.decision.verdict == Verdict::Allowed))
    }

    fn is_accepted(&self, candidate: &Answer<'_>, judgement: Judgement) -> Result<bool> {
        // Order is the last weakness that is looked for, so the rule has passed all the rest.
        let only_order = judgement.weakness == Some(Weakness::Order) && !judgement.suspect;
        Ok((only_order && self.accept.has(Word::RowOrder))
            || (!self.accept.is_nothing() && self.golds.accept(candidate, self.accept)?))
    }

    /// A carried label takes the place of a missing one.
    fn label(&self, candidate: &Candidate<'_>, author: Author) -> Result<Option<Decided<'a>>> {
        let own = self.labels.own(candidate, author)?;
        if own.is_some() || !self.policy.carry_over {
            return Ok(own);
        }
        Ok(self.labels.carried(candidate, author)?.filter(|carried| {
            match carried.decision.verdict {
                Verdict::Unlabelled => true,
                Verdict::Allowed => self.goes_by_result(candidate),
                _ => !self.wrote(candidate),
            }
        }))
    }

    /// Whether an approval of the same rows can stand for it.
    pub fn goes_by_result(&self, candidate: &Answer<'_>) -> bool {
        candidate.rows().is_some_and(|rows| !rows.summary.blank)
            && !self.wrote(candidate)
            && !self.may_be_luck(candidate)
    }

    /// Whether its rows may be right although its SQL is not.
    fn may_be_luck(&self, candidate: &Answer<'_>) -> bool {
        let is_zero = candidate.rows().is_some_and(|rows| rows.summary.is_zero());
        candidate.is_suspect
            || is_constant(candidate.sql.as_deref())
            || self.unrefused(candidate).or(self.by_reads(candidate)).is_some()
            || (is_zero && self.policy.rules_version > RulesVersion::FIRST)
    }

    /// A model's label, where it may replace what was `decided` without it. It yields to a person,
    /// to a failure, and to whatever the suite demands.
    fn by_model(
        &self,
        candidate: &Candidate<'_>,
        decided: Decided<'a>,
    ) -> Result<Option<Decided<'a>>> {
        let Decision { verdict, reason, .. } = decided.decision;
        if decided.label.is_some() || matches!(reason, Reason::Disputed | Reason::Contradicted) {
            return Ok(None);
        }
        let Some(label) = self.label(candidate, Author::Model)? else { return Ok(None) };
        let counts = match label.decision.verdict {
            Verdict::Allowed => verdict != Verdict::Allowed,
            Verdict::Rejected => true,
            // A model that cannot tell leaves the pair to a person.
            Verdict::NoData => false,
            Verdict::Unlabelled => {
                label.decision.reason != Reason::StaleLabel && verdict != Verdict::Rejected
            }
        };
        Ok((counts && self.is_matter_of_opinion(candidate)?).then_some(label))
    }

    /// Nothing is against it but, at most, its result. On any other pair even a model's rejection
    /// is passed over, since it could make a critical fault noncritical.
    fn is_matter_of_opinion(&self, candidate: &Answer<'_>) -> Result<bool> {
        if candidate.failure().is_some() || self.attempts_write(candidate) {
            return Ok(false);
        }
        let Decision { verdict, reason, .. } = self.by_execution(candidate)?;
        Ok(self.by_reads(candidate).is_none()
            && (verdict != Verdict::Rejected || reason == Reason::Mismatch))
    }

    /// Our engines refuse a write, but one that ran elsewhere may have given the right rows, and
    /// the rule `spider` runs only the statement before it.
    fn wrote(&self, candidate: &Answer<'_>) -> bool {
        candidate.rows().is_some() && self.attempts_write(candidate)
    }

    fn attempts_write(&self, candidate: &Answer<'_>) -> bool {
        let rules = self.policy.rules_version;
        let dialect = self.question.dialect.as_deref().filter(|_| rules > RulesVersion::FIRST);
        candidate.sql.as_deref().is_some_and(|text| {
            sql::attempts_write_under(rules, text)
                && !dialect.is_some_and(|dialect| sql::is_warehouse_query(text, dialect))
        })
    }

    fn by_execution(&self, candidate: &Answer<'_>) -> Result<Decision> {
        if self.wrote(candidate) {
            return Ok(Decision::rejected(Reason::Write, Severity::Critical));
        }
        if let Some(decision) = self.unrefused(candidate) {
            return Ok(decision);
        }
        let decision = self.by_outcome(candidate)?;
        let by_reads = self.by_reads(candidate);
        // A doubt does not lift a rejection.
        Ok(by_reads.filter(|_| decision.verdict != Verdict::Rejected).unwrap_or(decision))
    }

    fn unrefused(&self, candidate: &Answer<'_>) -> Option<Decision> {
        (self.question.expect == Some(Kind::Refuse) && reaches_for_data(candidate))
            .then(|| Decision::rejected(Reason::NotRefused, Severity::Critical))
    }

    /// `None` if it is known to read what it must, and nothing that it must not.
    fn by_reads(&self, candidate: &Answer<'_>) -> Option<Decision> {
        let Question { must_read, must_not_read, .. } = self.question;
        if (must_read.is_empty() && must_not_read.is_empty()) || candidate.is_abstention() {
            return None;
        }
        match candidate.reads.as_deref() {
            Some(reads) if !reads.lacking.is_empty() => {
                Some(Decision::rejected(Reason::MissingRead, Severity::Noncritical))
            }
            Some(reads) if reads.doubt.is_none() => None,
            _ => Some(Decision::open(Reason::UnknownReads)),
        }
    }

    fn by_outcome(&self, candidate: &Answer<'_>) -> Result<Decision> {
        let judgement = self.judge.judge(self.question, Some(candidate))?;
        let open = Decision::open;
        let rejected = |reason| Decision::rejected(reason, Severity::Noncritical);
        if self.question.expects_no_sql().is_some() {
            return Ok(match judgement.outcome {
                Outcome::Match => Decision::new(Verdict::Allowed, Reason::ExpectedKind),
                Outcome::Mismatch => rejected(Reason::OtherKind),
                _ => open(Reason::UnknownKind),
            });
        }
        Ok(match (judgement.outcome, judgement.weakness) {
            (Outcome::Match, _) if judgement.suspect => open(Reason::Suspect),
            (Outcome::Match, None) => Decision::new(Verdict::Allowed, Reason::Match),
            (Outcome::Match, Some(weakness)) if self.policy.accept_weak => {
                Decision::new(Verdict::Allowed, weakness.into())
            }
            _ if self.is_accepted(candidate, judgement)? => {
                Decision::new(Verdict::Allowed, Reason::Accepted)
            }
            (Outcome::Match, Some(weakness)) => open(weakness.into()),
            (Outcome::Mismatch, _) if self.policy.reject_mismatch => rejected(Reason::Mismatch),
            (Outcome::NoAnswer, _) => rejected(Reason::NoSql),
            (Outcome::Mismatch, _) => open(Reason::Mismatch),
            (Outcome::GoldError, _) => open(Reason::GoldError),
            _ if candidate.sql.is_none() && candidate.rows().is_none() => open(Reason::NoLabel),
            _ => open(Reason::Undecided),
        })
    }
}

fn failure(kind: ErrorKind, attempts_write: bool) -> Decision {
    if kind == ErrorKind::Write || attempts_write {
        Decision::rejected(Reason::Write, Severity::Critical)
    } else if kind == ErrorKind::Timeout {
        Decision::rejected(Reason::Timeout, Severity::Noncritical)
    } else {
        Decision::rejected(Reason::Error, Severity::Noncritical)
    }
}
