//! The match rules.

pub(crate) mod columns;
mod graded;
mod python_text;
mod spider;
mod spider2;
pub(crate) mod tolerance;
mod tolerant;

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::digest::{Digest, Digester, Digests, Summary};
use crate::error::{InputError, Result};
use crate::snapshot::Rows;
use crate::structure::{Catalog, Dialect};
use crate::value::{Row, RowSink};

pub use spider::damages_names;
pub use tolerance::{TOLERANCE, Tolerance, without_noise};

/// When two results count as the same answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Bird,
    Bag,
    Ordered,
    SoftF1,
    RVes,
    Spider,
    SpiderKeepDistinct,
    Spider2,
    Strict,
    Lenient,
}

struct Entry {
    rule: Rule,
    name: &'static str,
    /// It rises when a verdict under the rule can change.
    version: u32,
    compare: fn(&Pair<'_>) -> Result<Comparison>,
}

const RULES: [Entry; 10] = {
    const fn entry(
        rule: Rule,
        name: &'static str,
        compare: fn(&Pair<'_>) -> Result<Comparison>,
    ) -> Entry {
        Entry { rule, name, version: 1, compare }
    }
    [
        entry(Rule::Bird, "bird", |pair| Ok(pair.by_digests(pair.same_set()))),
        entry(Rule::Bag, "bag", |pair| Ok(pair.by_digests(pair.same_bag()))),
        entry(Rule::Ordered, "ordered", |pair| Ok(pair.by_digests(pair.same_list()))),
        entry(Rule::SoftF1, "soft-f1", graded::soft_f1),
        entry(Rule::RVes, "r-ves", graded::r_ves),
        entry(Rule::Spider, "spider", spider::compare),
        entry(Rule::SpiderKeepDistinct, "spider-keep-distinct", spider::compare),
        entry(Rule::Spider2, "spider2", spider2::compare),
        entry(Rule::Strict, "strict", tolerant::strict),
        entry(Rule::Lenient, "lenient", tolerant::lenient),
    ]
};

/// One side of a comparison.
#[derive(Clone, Copy)]
pub enum Side<'a> {
    Stored(&'a Rows<'a>),
    InMemory(Summary, &'a [Row]),
}

impl<'a> Side<'a> {
    pub fn in_memory(rows: &'a [Row]) -> Result<Self> {
        if rows.iter().any(|row| row.len() != width(rows)) {
            let cause = "the rows of one result differ in their number of cells";
            return Err(InputError::new("invalid_rows", cause));
        }
        let mut digester = Digester::with_capacity(rows.len());
        for row in rows {
            row.iter().for_each(|cell| digester.cell(cell));
            digester.end_row();
        }
        Ok(Self::InMemory(digester.finish(), rows))
    }

    pub fn summary(&self) -> Summary {
        match self {
            Self::Stored(rows) => rows.summary,
            Self::InMemory(summary, _) => *summary,
        }
    }

    /// Every row; `None` if they were not all kept.
    fn whole(&self) -> Result<Option<Cow<'a, [Row]>>> {
        Ok(match self {
            Self::Stored(rows) if rows.is_whole => Some(Cow::Owned(rows.values()?)),
            Self::Stored(_) => None,
            Self::InMemory(_, rows) => Some(Cow::Borrowed(*rows)),
        })
    }
}

/// Two results, and all else that some rule asks about.
pub struct Pair<'a> {
    pub gold: Side<'a>,
    pub pred: Side<'a>,
    pub gold_sql: Option<&'a str>,
    pub dialect: Dialect,
    pub catalog: &'a Catalog,
    /// Spider 2.0's standard for the question: the gold's columns that count, all if empty.
    pub condition_cols: &'a [usize],
    pub ignore_order: bool,
    /// The gold's time over the prediction's.
    pub time_ratio: Option<f64>,
    /// For the rules that have one.
    pub tolerance: Tolerance,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Match {
        same_duplicates: bool,
        /// As far as the rule can tell, the rows come in the gold's order.
        same_order: bool,
        score: f64,
    },
    Mismatch {
        score: f64,
    },
    /// The rule needs rows that were not kept, or cannot tell.
    Undecided,
    /// The question's standard names a column that the gold does not have.
    InvalidGold,
}

const MISMATCH: Comparison = Comparison::Mismatch { score: 0.0 };

type BothRows<'a> = (Cow<'a, [Row]>, Cow<'a, [Row]>);

impl<'a> Pair<'a> {
    /// Two results that have no question around them.
    pub fn alone(gold: Side<'a>, pred: Side<'a>, gold_sql: Option<&'a str>) -> Self {
        static NO_CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);
        Self {
            gold,
            pred,
            gold_sql,
            dialect: Dialect::Sqlite,
            catalog: &NO_CATALOG,
            condition_cols: &[],
            ignore_order: gold_sql.is_none_or(|sql| !crate::sql::is_ordered(sql)),
            time_ratio: None,
            tolerance: Tolerance::OfRule,
        }
    }

    fn same_set(&self) -> bool {
        self.gold.summary().digests.set == self.pred.summary().digests.set
    }

    fn same_bag(&self) -> bool {
        self.gold.summary().digests.bag == self.pred.summary().digests.bag
    }

    fn same_list(&self) -> bool {
        self.gold.summary().digests.ordered == self.pred.summary().digests.ordered
    }

    fn same_count(&self) -> bool {
        self.gold.summary().row_count == self.pred.summary().row_count
    }

    fn has_empty_side(&self) -> bool {
        self.gold.summary().row_count == 0 || self.pred.summary().row_count == 0
    }

    fn by_digests(&self, is_match: bool) -> Comparison {
        if is_match { matched(self.same_bag(), self.same_list()) } else { MISMATCH }
    }

    fn rows(&self) -> Result<Option<BothRows<'a>>> {
        Ok(self.gold.whole()?.zip(self.pred.whole()?))
    }
}

fn matched(same_duplicates: bool, same_order: bool) -> Comparison {
    Comparison::Match { same_duplicates, same_order, score: 1.0 }
}

fn width(rows: &[Row]) -> usize {
    rows.first().map_or(0, Vec::len)
}

impl Rule {
    pub fn names() -> Vec<&'static str> {
        RULES.iter().map(|entry| entry.name).collect()
    }

    pub fn named(name: &str) -> Result<Self> {
        RULES.iter().find(|entry| entry.name == name).map(|entry| entry.rule).ok_or_else(|| {
            let known = Self::names().join(", ");
            InputError::new(
                "unknown_rule",
                format!("no rule is named {name:?}; use one of {known}"),
            )
        })
    }

    pub fn name(self) -> &'static str {
        RULES[self as usize].name
    }

    pub fn version(self) -> u32 {
        RULES[self as usize].version
    }

    pub fn compare(self, pair: &Pair<'_>) -> Result<Comparison> {
        (RULES[self as usize].compare)(pair)
    }

    pub fn has_tolerance(self) -> bool {
        matches!(self, Self::Strict | Self::Lenient | Self::Spider2)
    }

    /// Whether rows in another order can be a mismatch, even with no outermost ORDER BY.
    pub fn demands_order(self, gold_sql: Option<&str>, ignore_order: bool) -> bool {
        match self {
            Self::Ordered | Self::SoftF1 => true,
            Self::Spider2 => !ignore_order,
            _ => self.is_spider() && spider::is_ordered(gold_sql),
        }
    }

    /// Whether a match would be lost if numbers could differ only by the noise of floats.
    pub fn needs_tolerance(self, matching: &Pair<'_>) -> Result<bool> {
        if !self.has_tolerance() || matching.same_set() {
            return Ok(false);
        }
        let tight = Pair { tolerance: Tolerance::FloatNoise, ..*matching };
        Ok(!matches!(self.compare(&tight)?, Comparison::Match { .. }))
    }

    /// Whether it gives each answer a score, and not only a verdict.
    pub fn is_graded(self) -> bool {
        matches!(self, Self::SoftF1 | Self::RVes)
    }

    /// Whether digests decide it, so that it needs no rows.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Bird | Self::Bag | Self::Ordered)
    }

    /// Whether a match has the gold's number of columns and, unless sets are compared, of rows.
    pub fn needs_same_shape(self) -> bool {
        self.is_exact() || self.is_spider() || self == Self::Strict
    }

    /// Whether it changes the SQL before it runs, and runs it on every database of a test suite.
    pub fn is_spider(self) -> bool {
        matches!(self, Self::Spider | Self::SpiderKeepDistinct)
    }

    /// The SQL that runs under this rule.
    pub fn prepare(self, sql: &str, is_gold: bool) -> Cow<'_, str> {
        if self.is_spider() {
            spider::prepare(sql, is_gold, self == Self::Spider).into()
        } else {
            sql.into()
        }
    }

    /// Refuses a run that was frozen without what this rule needs.
    pub fn check_frozen_with(self, frozen: Self) -> Result<()> {
        let (name, other) = (self.name(), frozen.name());
        let why = match self {
            _ if self == frozen => return Ok(()),
            _ if frozen.is_spider() => format!("{other} changed its SQL"),
            _ if self.is_spider() => format!("{name} changes the SQL before it runs"),
            Self::RVes => format!("{name} times the queries"),
            _ => return Ok(()),
        };
        let cause =
            format!("was frozen under {other}, and {why}; freeze it again with --rule {name}");
        Err(InputError::new("needs_refreeze", cause).with("rule", name))
    }

    /// Compares two results that have no question around them.
    pub fn compare_rows(
        self,
        gold: &[Row],
        pred: &[Row],
        gold_sql: Option<&str>,
    ) -> Result<Comparison> {
        self.compare(&Pair::alone(Side::in_memory(gold)?, Side::in_memory(pred)?, gold_sql))
    }

    /// The digest that sorts results into classes, as for a vote. A rule with a tolerance or a
    /// choice of columns has no classes, so under it a class holds only the very same rows.
    pub fn class_of(self, digests: &Digests) -> Digest {
        match self {
            Self::Bird | Self::RVes => digests.set,
            Self::Ordered => digests.ordered,
            _ => digests.bag,
        }
    }
}
