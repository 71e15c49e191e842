//! What the queries compare their columns with. A wrong guess here costs a finding, never a false
//! one, so names are resolved loosely.

use hashbrown::HashMap;
use sqlparser::ast::{
    BinaryOperator as Op, Expr, InTarget, LimitClause, Query, SelectItem, SetExpr, TableFactor,
    UnaryOperator, Value,
};

use super::blueprint::Blueprint;
use super::domain::{Cell, as_number, as_text, spelled};
use super::tree::{self, Node, Tree};
use crate::structure::{arguments, last_part, operands};

/// A table and one of its columns, by their places in the blueprint.
pub type ColumnAt = (usize, usize);

/// The most rows that a variant gets to reach a count.
const LARGEST_COUNT: f64 = 256.0;
const ALIAS_DEPTH: usize = 3;
const DATE_PARTS: [(&str, i64); 6] =
    [("%Y", 1), ("%m", 6), ("%d", 9), ("%H", 12), ("%M", 15), ("%S", 18)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Equal,
    /// The values beside the literal are as telling as the literal.
    Range,
    Pattern,
}

/// What of a column's value is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// From this character on, as `substr` counts.
    From(i64),
    Length,
    /// The literal is text around another column's value, for which [`GAP`] stands.
    Around,
}

pub const GAP: &str = "\0";

#[derive(Debug, Clone, PartialEq)]
pub struct Hint {
    pub column: ColumnAt,
    pub literal: Cell,
    pub test: Test,
    pub part: Part,
}

#[derive(Default)]
pub struct Aim {
    pub hints: Vec<Hint>,
    /// Columns that are compared with each other.
    pub partners: Vec<(ColumnAt, ColumnAt)>,
    /// Numbers of rows that matter to a COUNT or a LIMIT.
    pub counts: Vec<usize>,
}

impl Aim {
    /// Adds what a query or a constraint compares. Its columns are looked for in `tables`.
    pub fn add(&mut self, sql: &str, blueprint: &Blueprint, tables: &[usize]) {
        let (Some(mut tree), mut names) = (Tree::parse(sql), Names::default()) else { return };
        tree.walk(&mut |node| names.learn(node));
        let mut aiming = Aiming { aim: self, names, blueprint, tables };
        tree.walk(&mut |node| match node {
            Node::Query(query) => aiming.query(query),
            Node::Expr(expression) => aiming.expression(expression),
            _ => {}
        });
    }

    fn count(&mut self, number: f64) {
        if (1.0..=LARGEST_COUNT).contains(&number) && !self.counts.contains(&(number as usize)) {
            self.counts.push(number as usize);
        }
    }
}

#[derive(Default)]
struct Names {
    /// What each table is called, and its own name.
    tables: Vec<(String, String)>,
    outputs: HashMap<String, Vec<Expr>>,
}

impl Names {
    fn learn(&mut self, node: Node<'_>) {
        match node {
            Node::Table(TableFactor::Table { name, alias, .. }) => {
                let called =
                    alias.as_ref().map_or(last_part(name), |a| a.name.value.to_lowercase());
                self.tables.push((called, last_part(name)));
            }
            Node::Select(select) => {
                for item in &select.projection {
                    if let SelectItem::ExprWithAlias { expr, alias } = item {
                        let known = self.outputs.entry(alias.value.to_lowercase()).or_default();
                        known.extend(tree::expression(&expr.to_string()));
                    }
                }
            }
            _ => {}
        }
    }
}

/// What one side of a comparison is made of.
#[derive(Default)]
struct Operand {
    columns: Vec<(ColumnAt, Part)>,
    literals: Vec<Cell>,
    counts_rows: bool,
    concatenation: Option<String>,
}

struct Aiming<'a> {
    aim: &'a mut Aim,
    names: Names,
    blueprint: &'a Blueprint,
    tables: &'a [usize],
}

impl Aiming<'_> {
    fn query(&mut self, query: &Query) {
        let bounds = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                [limit.as_ref(), offset.as_ref().map(|offset| &offset.value)]
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => [Some(limit), Some(offset)],
            None => [None, None],
        };
        let numbers = bounds.into_iter().flatten().filter_map(literal);
        self.aim.count(numbers.filter_map(|number| as_number(&number)).sum());
        if let SetExpr::SetOperation { .. } = &*query.body {
            let branches = outputs(&query.body);
            for (first, other) in branches.iter().zip(&branches[1..]) {
                first.iter().zip(other).for_each(|(a, b)| self.compare(Test::Equal, a, [*b]));
            }
        }
    }

    fn expression(&mut self, expression: &Expr) {
        match expression {
            Expr::BinaryOp { left, op, right } => match op {
                Op::Eq => self.compare(Test::Equal, left, [&**right]),
                Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => {
                    self.compare(Test::Range, left, [&**right]);
                }
                Op::Glob => self.compare(Test::Pattern, left, [&**right]),
                _ => {}
            },
            Expr::IsNotDistinctFrom(a, b) => self.compare(Test::Equal, a, [&**b]),
            Expr::IsDistinctFrom(a, b) => self.compare(Test::Range, a, [&**b]),
            Expr::Between { expr, low, high, .. } => {
                self.compare(Test::Range, expr, [&**low, high])
            }
            Expr::Like { expr, pattern, .. } => self.compare(Test::Pattern, expr, [&**pattern]),
            Expr::In { expr, target: InTarget::List(items), negated, .. } => {
                self.compare(if *negated { Test::Range } else { Test::Equal }, expr, items);
            }
            Expr::In { expr, target: InTarget::Subquery(query), .. } => {
                self.compare(Test::Equal, expr, outputs(&query.body).concat());
            }
            Expr::Case { operand: Some(operand), conditions, .. } => {
                self.compare(Test::Equal, operand, conditions.iter().map(|when| &when.condition));
            }
            Expr::Function(function) => {
                let searches =
                    ["instr", "replace", "nullif"].contains(&&*last_part(&function.name));
                if let [text, sought, ..] = arguments(function)[..]
                    && searches
                {
                    self.compare(Test::Range, text, [sought]);
                }
            }
            _ => {}
        }
    }

    fn compare<'e>(&mut self, test: Test, left: &Expr, right: impl IntoIterator<Item = &'e Expr>) {
        let (mut first, mut second) = (Operand::default(), Operand::default());
        self.read(left, Part::Whole, 0, &mut first);
        right.into_iter().for_each(|other| self.read(other, Part::Whole, 0, &mut second));
        let mut literals = [&*first.literals, &second.literals].concat();
        // In `2024 - born > 30` or `price * 2 > 30`, neither number is the one to hit.
        for a in first.literals.iter().filter_map(as_number) {
            for b in second.literals.iter().filter_map(as_number) {
                literals.extend([a - b, a + b, b - a, b / a, b * a].map(Cell::Real));
            }
        }
        if first.concatenation.is_some() {
            let texts = second.literals.iter().filter_map(as_text);
            literals
                .extend(texts.flat_map(str::split_whitespace).map(|word| Cell::Text(word.into())));
        }
        let columns = [&*first.columns, &second.columns].concat();
        if first.counts_rows || second.counts_rows || columns.is_empty() {
            literals.iter().filter_map(as_number).for_each(|number| self.aim.count(number));
        }
        for (column, part) in columns {
            let hint = |literal: &Cell| Hint { column, literal: literal.clone(), test, part };
            let new: Vec<_> =
                literals.iter().map(hint).filter(|hint| !self.aim.hints.contains(hint)).collect();
            self.aim.hints.extend(new);
        }
        for (text, other) in [(&first.concatenation, &second), (&second.concatenation, &first)] {
            for (text, &(column, _)) in text.iter().zip(&other.columns) {
                let literal = Cell::Text(text.clone());
                self.aim.hints.push(Hint { column, literal, test, part: Part::Around });
            }
        }
        for (a, _) in &first.columns {
            self.aim.partners.extend(second.columns.iter().map(|(b, _)| (*a, *b)));
        }
    }

    fn read(&self, expression: &Expr, part: Part, depth: usize, into: &mut Operand) {
        if let Some(literal) = literal(expression) {
            return into.literals.push(literal);
        }
        let mut read = |inner: &Expr, part| self.read(inner, part, depth, into);
        match expression {
            Expr::Identifier(name) => {
                let is_known = self.name(None, &name.value, part, depth, into);
                // SQLite takes a double-quoted name that it does not know for a string.
                let is_string = !is_known && name.quote_style == Some('"');
                into.literals.extend(is_string.then(|| Cell::Text(name.value.clone())));
            }
            Expr::CompoundIdentifier(names) => {
                if let [.., table, name] = &names[..] {
                    self.name(Some(&table.value), &name.value, part, depth, into);
                }
            }
            Expr::Nested(expr)
            | Expr::UnaryOp { expr, .. }
            | Expr::Cast { expr, .. }
            | Expr::Trim { expr, .. }
            | Expr::Ceil { expr, .. }
            | Expr::Floor { expr, .. }
            | Expr::Collate { expr, .. } => read(expr, part),
            Expr::BinaryOp { op: op @ Op::StringConcat, .. } => {
                let pieces = operands(expression, op);
                pieces.iter().filter(|piece| literal(piece).is_none()).for_each(|e| read(e, part));
                let text = |piece: &&Expr| literal(piece).as_ref().and_then(spelled);
                into.concatenation =
                    Some(pieces.iter().map(|e| text(e).unwrap_or(GAP.into())).collect());
            }
            Expr::BinaryOp { left, right, .. } => [left, right].iter().for_each(|e| read(e, part)),
            Expr::Tuple(items) => items.iter().for_each(|item| read(item, part)),
            Expr::Subquery(query) => {
                outputs(&query.body).concat().iter().for_each(|e| read(e, part))
            }
            Expr::Case { conditions, else_result, .. } => {
                let results =
                    conditions.iter().map(|when| &when.result).chain(else_result.as_deref());
                results.filter(|result| literal(result).is_none()).for_each(|e| read(e, part));
            }
            Expr::Substring { expr, substring_from, .. } => {
                let from = substring_from.as_deref().and_then(literal).and_then(|n| as_number(&n));
                read(expr, from.map_or(part, |from| Part::From(from as i64)));
            }
            Expr::Function(function) => {
                match (&*last_part(&function.name), &arguments(function)[..]) {
                    ("count", _) => into.counts_rows = true,
                    ("length", [text]) => read(text, Part::Length),
                    ("strftime", [format, date, ..]) => {
                        let format = literal(format);
                        let format = format.as_ref().and_then(as_text).unwrap_or_default();
                        let first = DATE_PARTS.iter().find(|(code, _)| format.starts_with(code));
                        read(date, first.map_or(part, |(_, from)| Part::From(*from)));
                    }
                    ("round" | "replace" | "instr", [value, ..]) => read(value, part),
                    (name, all) => {
                        all.iter().for_each(|argument| read(argument, part));
                        into.counts_rows |= name == "sum";
                    }
                }
            }
            _ => {}
        }
    }

    /// Adds whatever the name may stand for, and says whether there was anything.
    fn name(
        &self,
        qualifier: Option<&str>,
        name: &str,
        part: Part,
        depth: usize,
        into: &mut Operand,
    ) -> bool {
        let is_meant = |called: &str| qualifier.is_none_or(|own| own.to_lowercase() == called);
        let meant = self.names.tables.iter().filter(|(called, _)| is_meant(called));
        let meant: Vec<_> = meant.filter_map(|(_, table)| self.blueprint.find(table)).collect();
        let columns_in = |tables: &[usize]| -> Vec<_> {
            let found = |&at: &usize| Some(((at, self.blueprint.tables[at].find(name)?), part));
            tables.iter().filter_map(found).collect()
        };
        let own = columns_in(&meant);
        let columns = if own.is_empty() { columns_in(self.tables) } else { own };
        into.columns.extend(&columns);
        let aliased = self.names.outputs.get(&name.to_lowercase()).filter(|_| depth < ALIAS_DEPTH);
        for expression in aliased.into_iter().flatten().take(ALIAS_DEPTH) {
            self.read(expression, part, depth + 1, into);
        }
        aliased.is_some() || !columns.is_empty()
    }
}

/// The output expressions of each SELECT of a compound.
fn outputs(body: &SetExpr) -> Vec<Vec<&Expr>> {
    match body {
        SetExpr::Select(select) => {
            let expressions = select.projection.iter().filter_map(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    Some(expr)
                }
                _ => None,
            });
            vec![expressions.collect()]
        }
        SetExpr::Query(query) => outputs(&query.body),
        SetExpr::SetOperation { left, right, .. } => [outputs(left), outputs(right)].concat(),
        _ => vec![Vec::new()],
    }
}

fn literal(expression: &Expr) -> Option<Cell> {
    match expression {
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) => {
                digits.parse().map(Cell::Integer).or_else(|_| digits.parse().map(Cell::Real)).ok()
            }
            Value::Boolean(flag) => Some(Cell::Integer((*flag).into())),
            Value::SingleQuotedString(text) => Some(Cell::Text(text.clone())),
            _ => None,
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match literal(expr)? {
            Cell::Integer(number) => number.checked_neg().map(Cell::Integer),
            other => as_number(&other).map(|number| Cell::Real(-number)),
        },
        _ => None,
    }
}
