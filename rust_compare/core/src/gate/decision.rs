//! A pair's verdict, and what it rests on.

use serde::Serialize;

use super::labels::{Author, Label};
use super::vocabulary::{Severity, Verdict};
use crate::judge::Weakness;

/// What a verdict rests on, or why there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Label,
    /// A label on the same query, written another way.
    Reworded,
    CarryOver,
    /// A model's label.
    Judge,
    Match,
    /// It differs from the gold only in ways that `accept` names.
    Accepted,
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
    /// Labels on this query in other words disagree, or models do.
    Contradicted,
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
    pub fn new(verdict: Verdict, reason: Reason) -> Self {
        Self { verdict, reason, severity: None, result_changed: false }
    }

    pub fn open(reason: Reason) -> Self {
        Self::new(Verdict::Unlabelled, reason)
    }

    pub fn rejected(reason: Reason, severity: Severity) -> Self {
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
    pub fn by(label: &'l Label, reason: Reason, result_changed: bool) -> Self {
        let Label { verdict, severity, author, .. } = *label;
        let reason = if author == Author::Model { Reason::Judge } else { reason };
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
