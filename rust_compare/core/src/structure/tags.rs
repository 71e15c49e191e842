//! The names for what a query does, and for how it differs from the gold. Each is one entry.

use super::outline::{Clause, Fact, Outline};
use super::term::{Kind, Likeness, Term};

/// Something that one query does, whatever its gold does.
pub struct Pattern {
    pub name: &'static str,
    pub meaning: &'static str,
    pub holds: fn(&Outline) -> bool,
}

pub const PATTERNS: [Pattern; 8] = [
    Pattern {
        name: "concat_columns",
        meaning: "an output column joins several columns with || or CONCAT",
        holds: |query| query.of(Clause::Projection).any(|fact| fact.term.has(joins_columns)),
    },
    Pattern { name: "select_star", meaning: "the output is *", holds: |query| query.has_star },
    Pattern {
        name: "quoted_name_as_string",
        meaning: "an output is a double-quoted name that is no column, and so a string",
        holds: |query| query.outputs_quoted_name,
    },
    Pattern {
        name: "round_call",
        meaning: "a value is rounded",
        holds: |query| query.uses(|term| term.is(Kind::Function, &["round"])),
    },
    Pattern {
        name: "bare_division",
        meaning: "a division has no cast or decimal literal, so it may drop the fraction",
        holds: |query| query.uses(is_bare_division),
    },
    Pattern {
        name: "like_match",
        meaning: "text is matched with LIKE",
        holds: |query| query.uses(|term| term.is(Kind::Syntax, &["like", "not like", "ilike"])),
    },
    Pattern {
        name: "null_check",
        meaning: "NULL is tested for",
        holds: |query| query.uses(|term| term.is(Kind::Syntax, &["null", "not null"])),
    },
    Pattern {
        name: "window_function",
        meaning: "a window function is used",
        holds: |query| query.uses(|term| term.is(Kind::Syntax, &["over"])),
    },
];

fn joins_columns(term: &Term) -> bool {
    let joins = term.is(Kind::Syntax, &["||"]) || term.is(Kind::Function, &["concat", "concat_ws"]);
    joins
        && term
            .args
            .iter()
            .filter(|arg| arg.has(|t| matches!(t.kind, Kind::Column | Kind::Aggregate)))
            .count()
            > 1
}

fn is_bare_division(term: &Term) -> bool {
    let is_real = |term: &Term| {
        term.kind == Kind::Cast
            || (term.kind == Kind::Number && term.name.contains('.'))
            || term.is(Kind::Aggregate, &["avg", "total"])
    };
    term.is(Kind::Syntax, &["/"]) && !term.has(is_real)
}

/// One clause of both queries, and what only one of them has in it.
pub struct Sides<'o> {
    pub gold: &'o Outline,
    pub pred: &'o Outline,
    pub missing: Vec<&'o Fact>,
    pub extra: Vec<&'o Fact>,
}

impl Sides<'_> {
    fn only_missing(&self) -> bool {
        !self.missing.is_empty() && self.extra.is_empty()
    }

    fn only_extra(&self) -> bool {
        self.missing.is_empty() && !self.extra.is_empty()
    }

    fn both(&self) -> bool {
        !self.missing.is_empty() && !self.extra.is_empty()
    }

    fn either(&self) -> bool {
        !self.missing.is_empty() || !self.extra.is_empty()
    }

    /// Whether something that the prediction lacks is so related to something that it adds.
    fn swapped(&self, related: impl Fn(&Term, &Term) -> bool) -> bool {
        self.missing
            .iter()
            .any(|gold| self.extra.iter().any(|pred| related(&gold.term, &pred.term)))
    }

    /// Whether the clause has the same facts in another order.
    fn reordered(&self, clause: Clause) -> bool {
        !self.either()
            && !self.gold.of(clause).map(Fact::key).eq(self.pred.of(clause).map(Fact::key))
    }
}

/// A way in which a prediction differs from its gold.
pub struct Difference {
    pub name: &'static str,
    pub meaning: &'static str,
    pub clause: Clause,
    pub holds: fn(&Sides<'_>) -> bool,
}

const fn difference(
    name: &'static str,
    clause: Clause,
    holds: fn(&Sides<'_>) -> bool,
    meaning: &'static str,
) -> Difference {
    Difference { name, meaning, clause, holds }
}

#[rustfmt::skip]
pub const DIFFERENCES: [Difference; 34] = {
    use Clause::*;
    [
        difference("extra_output", Projection, |s| s.extra.len() > s.missing.len(),
            "it selects more columns"),
        difference("missing_output", Projection, |s| s.missing.len() > s.extra.len(),
            "it selects fewer columns"),
        difference("reordered_output", Projection, |s| s.reordered(Projection),
            "it selects the same columns in another order"),
        difference("different_column", Projection, |s| s.missing.iter().any(|gold| replaces_column(gold, &s.extra)),
            "it selects another column"),
        difference("different_formula", Projection, |s| s.swapped(|a, b| is_computed(a) || is_computed(b)),
            "it computes an output in another way"),
        difference("extra_table", Tables, |s| s.only_extra(), "it reads a table more"),
        difference("missing_table", Tables, |s| s.only_missing(), "it leaves out a table"),
        difference("different_table", Tables, |s| s.both(), "it reads another table"),
        difference("different_join", Joins, joins_otherwise, "it joins the same tables on other conditions"),
        difference("join_type", Joins, |s| s.missing.iter().chain(&s.extra).any(|f| f.term.args.len() == 1),
            "an inner join is an outer one, or the reverse"),
        difference("missing_filter", Filters, |s| s.only_missing(), "it leaves out a condition"),
        difference("extra_filter", Filters, |s| s.only_extra(), "it adds a condition"),
        difference("different_filter", Filters, |s| s.both(), "it has another condition"),
        difference("different_operator", Filters, |s| s.swapped(differ_in_operator),
            "it compares the same things in another way"),
        difference("literal_case", Literals, |s| s.swapped(|a, b| same_shape(a, b) && literals(a) == literals(b)),
            "a literal has another letter case or spacing"),
        difference("different_literal", Literals, |s| s.swapped(|a, b| same_shape(a, b) && literals(a) != literals(b)),
            "it compares with another value"),
        difference("missing_grouping", Grouping, |s| s.only_missing(), "it does not group as the gold does"),
        difference("extra_grouping", Grouping, |s| s.only_extra(), "it groups where the gold does not"),
        difference("different_grouping", Grouping, |s| s.both(), "it groups by something else"),
        difference("count_distinct", Aggregates, |s| s.swapped(differ_in_distinct),
            "only one of the two counts distinct values"),
        difference("missing_aggregate", Aggregates, |s| s.only_missing(), "it leaves out an aggregate"),
        difference("extra_aggregate", Aggregates, |s| s.only_extra(), "it adds an aggregate"),
        difference("different_aggregate", Aggregates, |s| s.both(), "it aggregates in another way"),
        difference("missing_distinct", Distinct, |s| !s.missing.is_empty(), "it leaves out DISTINCT"),
        difference("extra_distinct", Distinct, |s| !s.extra.is_empty(), "it adds DISTINCT"),
        difference("missing_ordering", Ordering, |s| s.only_missing(), "it leaves out a sort key"),
        difference("extra_ordering", Ordering, |s| s.only_extra(), "it adds a sort key"),
        difference("different_ordering", Ordering, |s| s.both() || s.reordered(Ordering),
            "it sorts by another key or direction"),
        difference("missing_limit", Limit, |s| s.only_missing(), "it leaves out LIMIT or OFFSET"),
        difference("extra_limit", Limit, |s| s.only_extra(), "it adds LIMIT or OFFSET"),
        difference("different_limit", Limit, |s| s.both(), "it has another LIMIT or OFFSET"),
        difference("different_cast", Casts, |s| s.either(), "it casts to other types"),
        difference("different_nesting", Subqueries, |s| s.either(), "it has more or fewer subqueries"),
        difference("different_set_operation", SetOperations, |s| s.either(),
            "it differs in UNION, INTERSECT or EXCEPT"),
    ]
};

fn same_shape(a: &Term, b: &Term) -> bool {
    a.key(Likeness::Shape) == b.key(Likeness::Shape)
}

fn is_computed(term: &Term) -> bool {
    term.has(|inner| {
        inner.is(Kind::Syntax, &["+", "-", "*", "/", "case"]) && !inner.args.is_empty()
            || inner.kind == Kind::Function
    })
}

/// The columns that a term reads, sorted.
fn columns(term: &Term) -> Vec<u64> {
    let found = term.find_all(|inner| inner.kind == Kind::Column);
    let mut keys: Vec<_> = found.iter().map(|column| column.key(Likeness::Loose)).collect();
    keys.sort_unstable();
    keys
}

/// Whether the gold returns a plain column, and the prediction something that does not read it.
fn replaces_column(gold: &Fact, extra: &[&Fact]) -> bool {
    let reads_it = |pred: &&Fact| columns(&pred.term).contains(&gold.key());
    gold.term.kind == Kind::Column && !extra.is_empty() && !extra.iter().any(reads_it)
}

/// A term's literals without their case and spacing, sorted.
fn literals(term: &Term) -> Vec<String> {
    let plain =
        |literal: &&Term| literal.name.split_whitespace().collect::<String>().to_lowercase();
    let mut found: Vec<_> = term.find_all(Term::is_literal).iter().map(plain).collect();
    found.sort();
    found
}

fn differ_in_operator(a: &Term, b: &Term) -> bool {
    let sides = |term: &Term| {
        let mut keys: Vec<_> = term.args.iter().map(|arg| arg.key(Likeness::Loose)).collect();
        keys.sort_unstable();
        keys
    };
    !a.args.is_empty() && sides(a) == sides(b)
}

fn differ_in_distinct(a: &Term, b: &Term) -> bool {
    let names = [a.name.as_str(), b.name.as_str()];
    names == ["count", "count distinct"] || names == ["count distinct", "count"]
}

/// Joins differ whenever tables do, so this asks for a table that both read, joined another way.
fn joins_otherwise(sides: &Sides<'_>) -> bool {
    fn tables(term: &Term) -> Vec<&str> {
        let mut names: Vec<_> =
            term.args.iter().filter_map(|side| side.name.split(['.', '#']).next()).collect();
        names.sort_unstable();
        names
    }
    let count = |query: &Outline, clause| query.of(clause).count();
    let is_alike = |clause| count(sides.gold, clause) == count(sides.pred, clause);
    let reads_the_same = sides.gold.tables() == sides.pred.tables()
        && is_alike(Clause::Tables)
        && is_alike(Clause::Subqueries);
    sides.swapped(|a, b| is_equality(a) && is_equality(b) && tables(a) == tables(b))
        || (reads_the_same
            && sides.missing.iter().chain(&sides.extra).any(|f| is_equality(&f.term)))
}

fn is_equality(join: &Term) -> bool {
    join.name == "=" && join.args.iter().all(|side| side.kind == Kind::Column)
}
