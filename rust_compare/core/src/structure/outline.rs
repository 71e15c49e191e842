//! A query as the facts of its clauses, at every level of nesting.

use serde::Serialize;
use sqlparser::tokenizer::Location;

use super::term::{Kind, Likeness, Term};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clause {
    /// The outermost query's output columns, in order.
    Projection,
    Tables,
    /// Equalities between two tables, wherever they are written, and outer joins.
    Joins,
    /// Every other AND term of WHERE, HAVING and ON.
    Filters,
    /// Comparisons with a literal, wherever they are.
    Literals,
    Grouping,
    Aggregates,
    Distinct,
    Ordering,
    Limit,
    Casts,
    Subqueries,
    SetOperations,
}

impl Clause {
    pub const ALL: [Self; 13] = [
        Self::Projection,
        Self::Tables,
        Self::Joins,
        Self::Filters,
        Self::Literals,
        Self::Grouping,
        Self::Aggregates,
        Self::Distinct,
        Self::Ordering,
        Self::Limit,
        Self::Casts,
        Self::Subqueries,
        Self::SetOperations,
    ];

    /// What is compared elsewhere is left out here, so that one mistake marks one clause.
    fn likeness(self) -> Likeness {
        match self {
            Self::Tables | Self::Joins | Self::Limit | Self::Casts => Likeness::Exact,
            Self::Filters | Self::Aggregates => Likeness::Shape,
            _ => Likeness::Loose,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Fact {
    pub clause: Clause,
    pub term: Term,
    /// Where it stands in the text, if that was asked for.
    pub at: Option<Location>,
}

impl Fact {
    pub fn key(&self) -> u64 {
        self.term.key(self.clause.likeness())
    }
}

#[derive(Debug)]
pub struct Outline {
    /// Equal for two queries exactly when nothing tells them apart.
    pub whole: Term,
    pub facts: Vec<Fact>,
    /// For each key of the outermost ORDER BY, the output column that it is.
    pub sort_columns: Vec<Option<usize>>,
    pub has_star: bool,
    /// An output column is a double-quoted name that SQLite took for a string.
    pub outputs_quoted_name: bool,
}

impl Outline {
    pub fn of(&self, clause: Clause) -> impl Iterator<Item = &Fact> + Clone {
        self.facts.iter().filter(move |fact| fact.clause == clause)
    }

    pub fn has(&self, clause: Clause) -> bool {
        self.of(clause).next().is_some()
    }

    /// This query's facts of `clause` that `other` lacks.
    pub fn beyond<'o>(&'o self, other: &Self, clause: Clause) -> Vec<&'o Fact> {
        // Saying a thing twice changes nothing, except in the output and in nesting.
        let counts =
            matches!(clause, Clause::Projection | Clause::Subqueries | Clause::SetOperations);
        let mut theirs: Vec<_> = other.of(clause).map(Fact::key).collect();
        let lacking = self.of(clause).filter(|fact| {
            let found = theirs.iter().position(|key| *key == fact.key());
            found.map(|at| counts.then(|| theirs.swap_remove(at))).is_none()
        });
        lacking.collect()
    }

    /// Whether any expression of the query has such a term in it.
    pub fn uses(&self, wanted: impl Fn(&Term) -> bool + Copy) -> bool {
        self.facts.iter().any(|fact| fact.term.has(wanted))
    }

    /// The tables that it reads, in lower case and in order.
    pub fn tables(&self) -> Vec<String> {
        let names = self.of(Clause::Tables).filter(|fact| fact.term.kind == Kind::Syntax);
        let mut tables: Vec<_> = names.map(|fact| fact.term.name.clone()).collect();
        tables.sort();
        tables.dedup();
        tables
    }
}
