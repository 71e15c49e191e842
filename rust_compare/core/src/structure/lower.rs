//! From a parsed query to its [`Outline`]. Expressions are in `lower_expression.rs`.

use sqlparser::ast::{
    BinaryOperator, Distinct, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, LimitClause,
    ObjectName, OrderByExpr, OrderByKind, OrderBySort, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, Spanned, TableAlias, TableFactor,
    TableWithJoins,
};

use super::catalog::Catalog;
use super::lower_expression::operands;
use super::outline::{Clause, Fact, Outline};
use super::scope::{Origin, Outputs, Scope, Source, named};
use super::term::{Kind, Likeness, Term};
use super::{Dialect, Unparsed};

pub type Lowered<T> = Result<T, Unparsed>;

/// Bounds the recursion, and what aliases of aliases can expand to.
const MAX_DEPTH: usize = 200;
const MAX_TERM_SIZE: usize = 20_000;

pub struct Lowering<'c> {
    pub dialect: Dialect,
    pub catalog: &'c Catalog,
    /// The strings of both queries, in lower case. With no schema, they tell which double-quoted
    /// names are strings.
    pub strings: &'c [String],
    pub locates: bool,
    pub scopes: Vec<Scope>,
    /// Each (table, column) that the query shows to exist.
    pub learnt: Vec<(String, String)>,
    pub quoted_strings: usize,
    with_queries: Vec<(String, Outputs, Term)>,
    facts: Vec<Fact>,
    depth: usize,
    sort_columns: Vec<Option<usize>>,
    has_star: bool,
    outputs_quoted_name: bool,
}

/// A query or one of its branches.
pub struct Body {
    pub outputs: Outputs,
    clauses: Vec<Term>,
    /// The SELECT's own names, which its ORDER BY may use.
    scope: Scope,
}

impl Body {
    pub fn term(&self) -> Term {
        let outputs = self.outputs.iter().map(|(_, term)| term.clone()).collect();
        let outputs = Term::syntax("select", outputs);
        Term::new(Kind::Query, "", vec![outputs, Term::syntax("set", self.clauses.clone())])
    }
}

pub fn lower_case(name: &Ident) -> String {
    name.value.to_lowercase()
}

/// A name without its schema.
pub fn last_part(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(lower_case).unwrap_or_default()
}

impl<'c> Lowering<'c> {
    pub fn new(
        dialect: Dialect,
        catalog: &'c Catalog,
        strings: &'c [String],
        locates: bool,
    ) -> Self {
        Self {
            dialect,
            catalog,
            strings,
            locates,
            scopes: vec![],
            learnt: vec![],
            quoted_strings: 0,
            with_queries: vec![],
            facts: vec![],
            depth: 0,
            sort_columns: vec![],
            has_star: false,
            outputs_quoted_name: false,
        }
    }

    pub fn outline(&mut self, query: &Query) -> Lowered<Outline> {
        let whole = self.query(query, true)?.term();
        let Self { has_star, outputs_quoted_name, .. } = *self;
        let sort_columns = std::mem::take(&mut self.sort_columns);
        Ok(Outline {
            whole,
            sort_columns,
            facts: std::mem::take(&mut self.facts),
            has_star,
            outputs_quoted_name,
        })
    }

    /// Records a fact, and returns its term under its clause.
    pub fn note(&mut self, clause: Clause, term: Term, place: &dyn Spanned) -> Term {
        let at = self.locates.then(|| place.span().start);
        self.facts.push(Fact { clause, term: term.clone(), at });
        Term::syntax(char::from(b'a' + clause as u8), vec![term])
    }

    pub fn deeper<T>(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        self.depth += 1;
        let lowered = if self.depth > MAX_DEPTH { Err(Unparsed::TooDeep) } else { lower(self) };
        self.depth -= 1;
        lowered
    }

    pub fn bounded(term: Term) -> Lowered<Term> {
        if term.size > MAX_TERM_SIZE { Err(Unparsed::TooDeep) } else { Ok(term) }
    }

    pub fn subquery(&mut self, query: &Query) -> Lowered<Body> {
        let body = self.query(query, false)?;
        self.note(Clause::Subqueries, Term::syntax("subquery", vec![]), query);
        Ok(body)
    }

    fn query(&mut self, query: &Query, is_output: bool) -> Lowered<Body> {
        let outer_with_queries = self.with_queries.len();
        for with in query.with.iter().flat_map(|with| &with.cte_tables) {
            // Its own name is known inside it, in case it recurses.
            let name = lower_case(&with.alias.name);
            let recurses = matches!(*with.query.body, SetExpr::SetOperation { .. })
                && self.catalog.columns(&name).is_none();
            self.with_queries
                .extend(recurses.then(|| (name.clone(), vec![], Term::syntax("self", vec![]))));
            let body = self.deeper(|this| this.subquery(&with.query))?;
            let term = body.term();
            self.with_queries.push((name, renamed(body.outputs, Some(&with.alias)), term));
        }
        let mut body = self.deeper(|this| this.body(&query.body, is_output))?;
        self.scopes.push(std::mem::take(&mut body.scope));
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|by| &by.kind) {
            let (mut terms, mut columns) = (Vec::new(), Vec::new());
            for key in keys {
                let term = self.output_or_expression(&key.expr, &body.outputs, true)?;
                let is_key = |(_, output): &(_, Term)| {
                    output.key(Likeness::Exact) == term.key(Likeness::Exact)
                };
                columns.push(body.outputs.iter().position(is_key));
                terms.push(self.note(Clause::Ordering, sort_key(key, term), key));
            }
            body.clauses.push(Term::syntax("order", terms));
            if is_output {
                self.sort_columns = columns;
            }
        }
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let limit = limit.or(query.fetch.as_ref().and_then(|fetch| fetch.quantity.as_ref()));
        for (name, number) in [("limit", limit), ("offset", offset)] {
            let Some(number) = number else { continue };
            let term = self.expression(number)?;
            if !(name == "offset" && term.is(Kind::Number, &["0"])) {
                body.clauses.push(self.note(Clause::Limit, Term::syntax(name, vec![term]), number));
            }
        }
        self.scopes.pop();
        self.with_queries.truncate(outer_with_queries);
        Ok(body)
    }

    fn body(&mut self, body: &SetExpr, is_output: bool) -> Lowered<Body> {
        match body {
            SetExpr::Select(select) => self.select(select, is_output),
            SetExpr::Query(query) => self.query(query, is_output),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let first = self.deeper(|this| this.body(left, is_output))?;
                let second = self.deeper(|this| this.body(right, false))?;
                let all = if *set_quantifier == SetQuantifier::All { " all" } else { "" };
                let name = format!("{op}{all}").to_lowercase();
                self.note(Clause::SetOperations, Term::syntax(&name, vec![]), &**right);
                let clauses = vec![Term::syntax(name, vec![first.term(), second.term()])];
                Ok(Body { clauses, ..first })
            }
            SetExpr::Values(values) => {
                let rows = values.rows.iter().map(|row| self.expressions(row.content.iter()));
                let rows = rows.collect::<Lowered<Vec<_>>>()?;
                let outputs =
                    rows.iter().take(1).flatten().map(|term| (None, term.clone())).collect();
                let rows = rows.into_iter().map(|row| Term::syntax("row", row)).collect();
                Ok(Body {
                    outputs,
                    clauses: vec![Term::syntax("values", rows)],
                    scope: Scope::default(),
                })
            }
            _ => Err(Unparsed::NotAQuery),
        }
    }

    fn select(&mut self, select: &Select, is_output: bool) -> Lowered<Body> {
        self.scopes.push(Scope::default());
        let mut clauses = Vec::new();
        for tables in &select.from {
            self.tables(tables, &mut clauses)?;
        }
        let mut outputs = Vec::new();
        for item in &select.projection {
            let columns = self.item(item, is_output)?;
            for (_, term) in columns.iter().filter(|_| is_output) {
                self.note(Clause::Projection, term.clone(), item);
            }
            outputs.extend(columns);
        }
        self.scope().aliases.clone_from(&outputs);
        let distinct = match &select.distinct {
            Some(Distinct::Distinct) => Some(vec![]),
            Some(Distinct::On(keys)) => Some(self.expressions(keys.iter())?),
            _ => None,
        };
        if let Some(keys) = distinct {
            let term = Term::syntax(if is_output { "distinct" } else { "inner distinct" }, keys);
            clauses.push(self.note(Clause::Distinct, term, select));
        }
        for condition in [&select.selection, &select.having, &select.qualify].into_iter().flatten()
        {
            self.conditions(condition, &mut clauses)?;
        }
        match &select.group_by {
            GroupByExpr::All(_) => {
                clauses.push(self.note(Clause::Grouping, Term::syntax("all", vec![]), select));
            }
            GroupByExpr::Expressions(keys, _) => {
                for key in keys {
                    let term = self.output_or_expression(key, &outputs, false)?;
                    clauses.push(self.note(Clause::Grouping, term, key));
                }
            }
        }
        let windows = select.named_window.iter().map(|window| window.to_string().to_lowercase());
        clauses.extend(windows.map(|window| Term::syntax(window, vec![])));
        Ok(Body { outputs, clauses, scope: self.scopes.pop().unwrap_or_default() })
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a SELECT has pushed its scope")
    }

    fn item(&mut self, item: &SelectItem, is_output: bool) -> Lowered<Outputs> {
        let (expression, name) = match item {
            SelectItem::UnnamedExpr(own @ Expr::Identifier(name)) => (own, Some(name)),
            SelectItem::UnnamedExpr(own @ Expr::CompoundIdentifier(parts)) => (own, parts.last()),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAliases { expr, .. } => {
                (expr, None)
            }
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => {
                self.has_star |= is_output;
                let only = match item {
                    SelectItem::QualifiedWildcard(
                        SelectItemQualifiedWildcardKind::ObjectName(name),
                        _,
                    ) => Some(last_part(name)),
                    _ => None,
                };
                let catalog = self.catalog;
                let sources = self.scope().sources.iter();
                let chosen =
                    sources.filter(|source| only.as_ref().is_none_or(|a| *a == source.alias));
                let outputs: Outputs = chosen.flat_map(|source| source.all(catalog)).collect();
                return if outputs.len() > MAX_TERM_SIZE {
                    Err(Unparsed::TooDeep)
                } else {
                    Ok(outputs)
                };
            }
        };
        let quoted_before = self.quoted_strings;
        let term = self.expression(expression)?;
        self.outputs_quoted_name |=
            is_output && term.is_literal() && self.quoted_strings > quoted_before;
        Ok(vec![(name.map(lower_case), term)])
    }

    /// A key of ORDER BY or GROUP BY, which may be an output's position or name.
    fn output_or_expression(
        &mut self,
        key: &Expr,
        outputs: &Outputs,
        names_first: bool,
    ) -> Lowered<Term> {
        if let Expr::Identifier(name) = key
            && let Some(output) = named(outputs, &lower_case(name)).filter(|_| names_first)
        {
            return Ok(output);
        }
        let term = self.expression(key)?;
        let position = term.name.parse::<usize>().ok().filter(|_| term.kind == Kind::Number);
        let output = position.and_then(|position| outputs.get(position.checked_sub(1)?));
        Ok(output.map_or(term, |(_, output)| output.clone()))
    }

    fn tables(&mut self, tables: &TableWithJoins, clauses: &mut Vec<Term>) -> Lowered<()> {
        use JoinOperator as Op;
        self.table(&tables.relation, clauses)?;
        for join in &tables.joins {
            let table = self.table(&join.relation, clauses)?;
            let (side, constraint) = match &join.join_operator {
                Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) | Op::StraightJoin(on) => {
                    (None, on)
                }
                Op::Left(on) | Op::LeftOuter(on) => (Some("left"), on),
                Op::Right(on) | Op::RightOuter(on) => (Some("right"), on),
                Op::FullOuter(on) => (Some("full"), on),
                _ => return Err(Unparsed::NotAQuery),
            };
            let mut own = Vec::new();
            match constraint {
                JoinConstraint::On(condition) => self.conditions(condition, &mut own)?,
                JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _) => {
                    for name in names {
                        let term = self.shared_column(&last_part(name));
                        own.push(self.note(Clause::Joins, term, name));
                    }
                }
                JoinConstraint::Natural => {
                    own.push(self.note(
                        Clause::Joins,
                        Term::syntax("natural", vec![table.clone()]),
                        join,
                    ));
                }
                JoinConstraint::None => {}
            }
            // An inner join's conditions may as well stand in WHERE. An outer join's may not.
            match side {
                None => clauses.extend(own),
                Some(side) => {
                    let outer = self.note(Clause::Joins, Term::syntax(side, vec![table]), join);
                    clauses.push(Term::syntax("on", vec![outer, Term::syntax("set", own)]));
                }
            }
        }
        Ok(())
    }

    /// `USING (column)`, as the equality that it stands for.
    fn shared_column(&mut self, column: &str) -> Term {
        let catalog = self.catalog;
        let sides = match self.scope().sources.as_slice() {
            [earlier @ .., previous, last] => {
                let known = earlier.iter().find_map(|source| source.known(column, catalog));
                vec![
                    known.unwrap_or_else(|| previous.assumed(column, catalog)),
                    last.assumed(column, catalog),
                ]
            }
            _ => vec![],
        };
        Term::syntax("=", sides)
    }

    fn table(&mut self, factor: &TableFactor, clauses: &mut Vec<Term>) -> Lowered<Term> {
        let (name, alias, origin, term) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let name = last_part(name);
                let defined = self.with_queries.iter().rev().find(|(own, ..)| *own == name);
                let (origin, term) = if let Some((_, outputs, term)) = defined {
                    (Origin::Derived(renamed(outputs.clone(), alias.as_ref())), term.clone())
                } else {
                    let earlier = self.scope().sources.iter().filter(|s| s.table() == Some(&name));
                    let label = match earlier.count() {
                        0 => name.clone(),
                        uses => format!("{name}#{}", uses + 1),
                    };
                    let term = self.note(Clause::Tables, Term::syntax(&name, vec![]), factor);
                    (Origin::Table { name: name.clone(), label }, term)
                };
                (name, alias.as_ref(), origin, term)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                let body = self.deeper(|this| this.subquery(subquery))?;
                let term = body.term();
                let origin = Origin::Derived(renamed(body.outputs, alias.as_ref()));
                (String::new(), alias.as_ref(), origin, term)
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                self.deeper(|this| this.tables(table_with_joins, clauses))?;
                return Ok(Term::syntax("nested", vec![]));
            }
            function => {
                let term = Term::new(Kind::Function, function.to_string().to_lowercase(), vec![]);
                (
                    String::new(),
                    None,
                    Origin::Derived(vec![]),
                    self.note(Clause::Tables, term, factor),
                )
            }
        };
        let alias = alias.map_or(name, |alias| lower_case(&alias.name));
        self.scope().sources.push(Source { alias, origin });
        clauses.push(term.clone());
        Ok(term)
    }

    /// Files each AND term of a condition as a join or a filter.
    fn conditions(&mut self, condition: &Expr, clauses: &mut Vec<Term>) -> Lowered<()> {
        for part in operands(condition, &BinaryOperator::And) {
            let term = self.expression(part)?;
            let clause = if is_join(&term) { Clause::Joins } else { Clause::Filters };
            clauses.push(self.note(clause, term, part));
        }
        Ok(())
    }
}

/// An equality between two tables' columns, or a key looked up in a subquery of what it refers to.
fn is_join(condition: &Term) -> bool {
    let [left, right] = condition.args.as_slice() else { return false };
    let table = |column: &Term| column.name.split_once('.').map(|(table, _)| table.to_owned());
    match (left.kind, right.kind) {
        (Kind::Column, Kind::Column) => condition.name == "=" && table(left) != table(right),
        (Kind::Column, Kind::Query) => {
            let looked_up = right.args[0].args.iter().map(|output| output.key(Likeness::Loose));
            condition.is(Kind::Syntax, &["=", "in"]) && looked_up.eq([left.key(Likeness::Loose)])
        }
        _ => false,
    }
}

pub fn sort_key(key: &OrderByExpr, term: Term) -> Term {
    let direction = if key.options.sort == Some(OrderBySort::Desc) { "desc" } else { "asc" };
    let nulls =
        key.options.nulls_first.map(|first| if first { "nulls first" } else { "nulls last" });
    Term::syntax(
        direction,
        [term].into_iter().chain(nulls.map(|nulls| Term::syntax(nulls, vec![]))).collect(),
    )
}

/// The outputs under the column names of `t(a, b)`, if it gives any.
fn renamed(mut outputs: Outputs, alias: Option<&TableAlias>) -> Outputs {
    for ((name, _), column) in outputs.iter_mut().zip(alias.iter().flat_map(|alias| &alias.columns))
    {
        *name = Some(lower_case(&column.name));
    }
    outputs
}
