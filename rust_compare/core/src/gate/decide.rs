//! The verdict on one pair.

use serde::{Deserialize, Serialize};

use super::labels::{Keys, Label, Labels, applying};
use super::seen::Seen;
use super::vocabulary::{Severity, Verdict};
use crate::error::Result;
use crate::execution::ErrorKind;
use crate::judge::{Judge, Outcome, Weakness, is_constant, reaches_for_data};
use crate::rules_version::RulesVersion;
use crate::snapshot::{Answer, Header, Kind, Question};
use crate::sql;

/// The choices that change which verdict a pair gets.
#[derive(Debug, Default, Deserialize)]
pub struct Policy {
    #[serde(default)]
    pub rules_version: RulesVersion,
    pub labels_only: bool,
    pub accept_weak: bool,
    pub reject_mismatch: bool,
    pub stale_on_result_change: bool,
    pub carry_over: bool,
    pub top_k: Option<usize>,
}

/// What a verdict rests on, or why there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Label,
    CarryOver,
    Match,
    Mismatch,
    WeakEmpty,
    WeakNoTable,
    WeakDuplicates,
    WeakOrder,
    WeakZero,
    WeakTolerance,
    Suspect,
    Error,
    Timeout,
    Write,
    /// It refuses, or asks what was meant, as its question expects.
    ExpectedKind,
    OtherKind,
    UnknownKind,
    /// It reads a table, where it had to refuse.
    NotRefused,
    NoSql,
    ForbiddenRead,
    MissingRead,
    UnknownReads,
    GoldError,
    Undecided,
    NoLabel,
    StaleLabel,
    /// Labels on the same result disagree, so none of them carries over.
    Disputed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Decision {
    pub verdict: Verdict,
    pub reason: Reason,
    pub severity: Option<Severity>,
    /// The label still holds, but its reviewer saw other rows.
    pub result_changed: bool,
}

impl Decision {
    fn new(verdict: Verdict, reason: Reason) -> Self {
        Self { verdict, reason, severity: None, result_changed: false }
    }

    fn rejected(reason: Reason, severity: Severity) -> Self {
        Self { severity: Some(severity), ..Self::new(Verdict::Rejected, reason) }
    }
}

/// A decision, with the label that it rests on.
#[derive(Clone, Copy)]
pub struct Decided<'l> {
    pub decision: Decision,
    pub label: Option<&'l Label>,
}

impl<'l> Decided<'l> {
    fn by(label: &'l Label, reason: Reason, result_changed: bool) -> Self {
        let Label { verdict, severity, .. } = *label;
        Self {
            decision: Decision { verdict, reason, severity, result_changed },
            label: Some(label),
        }
    }
}

impl From<Decision> for Decided<'_> {
    fn from(decision: Decision) -> Self {
        Self { decision, label: None }
    }
}

/// One question, with all that its pairs are decided by.
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub judge: &'a Judge<'a>,
    pub header: Option<&'a Header>,
    pub all_labels: &'a Labels,
    /// This question's labels.
    pub labels: &'a [Label],
    pub question: &'a Question<'a>,
}

impl<'a> Case<'a> {
    /// The first of these that applies: a label against the pair, a failure, a label for it, a
    /// match. A carried label takes the place of a missing one, and a stale one blocks the rest.
    /// Nothing excuses a forbidden read.
    pub fn decide(&self, candidate: &Answer<'_>) -> Result<Decided<'a>> {
        if candidate.reads.as_ref().is_some_and(|reads| !reads.forbidden.is_empty()) {
            return Ok(Decision::rejected(Reason::ForbiddenRead, Severity::Critical).into());
        }
        let label = match self.own_label(candidate)? {
            None if self.policy.carry_over => self.carried_label(candidate)?,
            own => own,
        };
        Ok(match (label, candidate.failure()) {
            (Some(label), _) if label.decision.verdict != Verdict::Allowed => label,
            (_, Some((kind, _))) if !self.policy.labels_only => {
                let failed = failure(kind, self.attempts_write(candidate));
                let unrefused = self.unrefused(candidate);
                unrefused.filter(|_| failed.reason != Reason::Write).unwrap_or(failed).into()
            }
            (Some(label), _) => label,
            (None, _) if self.policy.labels_only => open(Reason::NoLabel).into(),
            (None, _) => self.by_execution(candidate)?.into(),
        })
    }

    pub fn seen(&self, candidate: &Answer<'_>) -> Seen {
        Seen::now(self.header, self.question, candidate)
    }

    fn own_label(&self, candidate: &Answer<'_>) -> Result<Option<Decided<'a>>> {
        if self.labels.is_empty() {
            return Ok(None);
        }
        let mut decision = None;
        let mut current: Vec<(bool, &Label)> = Vec::new();
        for label in applying(self.labels, &Keys::of(candidate)) {
            let (question_changed, result_changed) = label.seen().map_or((false, false), |then| {
                let now = self.seen(candidate);
                (then.question != now.question, then.result_has_changed(&now))
            });
            if question_changed || (result_changed && self.policy.stale_on_result_change) {
                decision = Some(open(Reason::StaleLabel).into());
            } else {
                current.push((result_changed, label));
            }
        }
        // A label given on today's rows replaces those given on other rows.
        current.sort_by_key(|(result_changed, label)| (*result_changed, label.severity.is_none()));
        let Some(&(result_changed, first)) = current.first() else { return Ok(decision) };
        let mut peers = current.iter().take_while(|(changed, _)| *changed == result_changed);
        match peers.find(|(_, other)| other.contradicts(first)) {
            None => Ok(Some(Decided::by(first, Reason::Label, result_changed))),
            Some(_) if result_changed => Ok(Some(open(Reason::StaleLabel).into())),
            Some((_, other)) => Err(self.all_labels.conflict(first, other)),
        }
    }

    /// The verdict that the same rows got under other SQL: in an earlier run, or in this one.
    fn carried_label(&self, candidate: &Answer<'_>) -> Result<Option<Decided<'a>>> {
        if self.labels.is_empty() || candidate.rows().is_none_or(|rows| rows.summary.blank) {
            return Ok(None);
        }
        let now = self.seen(candidate);
        let mut sources: Vec<_> =
            self.labels.iter().filter(|label| self.saw_the_same(label, now)).collect();
        for sibling in self.question.candidates.iter().filter(|sibling| self.seen(sibling) == now) {
            let own = self.own_label(sibling)?.filter(|own| !own.decision.result_changed);
            sources.extend(own.and_then(|own| own.label));
        }
        // The worst severity comes first: critical, then unrated, then noncritical.
        sources.sort_by_key(|source| source.severity.map_or(1, |severity| severity as u8 * 2));
        let is_zero = candidate.rows().is_some_and(|rows| rows.summary.is_zero());
        let may_be_luck = candidate.is_suspect
            || is_constant(candidate.sql.as_deref())
            || self.unrefused(candidate).or(self.by_reads(candidate)).is_some()
            || (is_zero && self.policy.rules_version > RulesVersion::FIRST);
        Ok(match sources.first() {
            Some(first) if sources.iter().any(|source| source.verdict != first.verdict) => {
                Some(open(Reason::Disputed).into())
            }
            _ if self.wrote(candidate) => None,
            Some(first) if first.verdict == Verdict::Allowed && may_be_luck => None,
            first => first.map(|first| Decided::by(first, Reason::CarryOver, false)),
        })
    }

    /// Whether the label's reviewer saw these same rows, beside this same gold result.
    fn saw_the_same(&self, label: &Label, now: Seen) -> bool {
        // An older label has no gold result. A database file with the same content still gives
        // the same one, but a server or a plain snapshot is known only by its name.
        let is_file = |header: &Header| ["sqlite", "duckdb"].contains(&&*header.engine.name);
        let needs_no_gold_result = self.policy.rules_version == RulesVersion::FIRST
            || label.verdict != Verdict::Allowed
            || self.header.is_some_and(is_file);
        label.seen() == Some(now)
            || (needs_no_gold_result && label.seen() == Some(Seen { gold_result: None, ..now }))
    }

    /// Our engines refuse a write, but one that ran elsewhere may have given the right rows, and
    /// the rule `spider` runs only the statement before it.
    fn wrote(&self, candidate: &Answer<'_>) -> bool {
        candidate.rows().is_some() && self.attempts_write(candidate)
    }

    fn attempts_write(&self, candidate: &Answer<'_>) -> bool {
        let rules = self.policy.rules_version;
        candidate.sql.as_deref().is_some_and(|text| sql::attempts_write_under(rules, text))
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
            _ => Some(open(Reason::UnknownReads)),
        }
    }

    fn by_outcome(&self, candidate: &Answer<'_>) -> Result<Decision> {
        let judgement = self.judge.judge(self.question, Some(candidate))?;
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

fn open(reason: Reason) -> Decision {
    Decision::new(Verdict::Unlabelled, reason)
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

impl From<Weakness> for Reason {
    fn from(weakness: Weakness) -> Self {
        match weakness {
            Weakness::Empty => Self::WeakEmpty,
            Weakness::NoTable => Self::WeakNoTable,
            Weakness::Duplicates => Self::WeakDuplicates,
            Weakness::Order => Self::WeakOrder,
            Weakness::Zero => Self::WeakZero,
            Weakness::Tolerance => Self::WeakTolerance,
        }
    }
}
