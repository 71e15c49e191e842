//! The match rules.

use serde::{Deserialize, Serialize};

use crate::digest::{Digester, Summary};
use crate::error::{InputError, Result};

/// When two results count as the same answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// The same set of rows.
    Bird,
    /// The same rows, each equally often.
    Bag,
    /// The same rows in the same order.
    Ordered,
}

/// Each rule's name and version. The version rises when a verdict under the rule can change.
const RULES: [(Rule, &str, u32); 3] =
    [(Rule::Bird, "bird", 1), (Rule::Bag, "bag", 1), (Rule::Ordered, "ordered", 1)];

impl Rule {
    pub fn names() -> Vec<&'static str> {
        RULES.iter().map(|(_, name, _)| *name).collect()
    }

    pub fn named(name: &str) -> Result<Self> {
        RULES.iter().find(|entry| entry.1 == name).map(|entry| entry.0).ok_or_else(|| {
            let known = Self::names().join(", ");
            InputError::new(
                "unknown_rule",
                format!("no rule is named {name:?}; use one of {known}"),
            )
        })
    }

    pub fn name(self) -> &'static str {
        RULES[self as usize].1
    }

    pub fn version(self) -> u32 {
        RULES[self as usize].2
    }

    pub fn matches(self, gold: &Summary, pred: &Summary) -> bool {
        let (gold, pred) = (gold.digests, pred.digests);
        match self {
            Self::Bird => gold.set == pred.set,
            Self::Bag => gold.bag == pred.bag,
            Self::Ordered => gold.ordered == pred.ordered,
        }
    }

    /// As [`Self::matches`], computing only the digests that the verdict needs.
    pub fn matches_rows(self, mut gold: Digester, mut pred: Digester) -> bool {
        let large = gold.row_count() + pred.row_count() > crate::WORTH_A_THREAD;
        let same_bag = gold.bag() == pred.bag();
        match self {
            Self::Bird if same_bag => true,
            Self::Bird => {
                let (gold, pred) = crate::both(large, || gold.set(), || pred.set());
                gold == pred
            }
            Self::Bag => same_bag,
            Self::Ordered => gold.ordered() == pred.ordered(),
        }
    }
}
