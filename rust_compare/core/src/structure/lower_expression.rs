//! From a parsed expression to a [`Term`].

use sqlparser::ast::{
    BinaryOperator, DataType, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, InTarget, UnaryOperator, Value, WindowType,
};

use super::Dialect;
use super::lower::{Lowered, Lowering, last_part, lower_case, sort_key};
use super::outline::Clause;
use super::scope::{named, unresolved};
use super::term::{Kind, Term};

const AGGREGATES: [&str; 10] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "total",
    "group_concat",
    "string_agg",
    "array_agg",
    "stddev",
];
const SYNONYMS: [(&str, &str); 3] =
    [("ifnull", "coalesce"), ("substring", "substr"), ("if", "iif")];
const COMPARISONS: [&str; 10] =
    ["=", "<>", "<", "<=", "like", "not like", "in", "not in", "between", "not between"];

/// The terms of a chain of one operator, however it is bracketed.
pub fn operands<'e>(expression: &'e Expr, operator: &BinaryOperator) -> Vec<&'e Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![expression]);
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, left])
            }
            Expr::Nested(inner) => pending.push(inner),
            other => found.push(other),
        }
    }
    found
}

/// The arguments of a call that are plain expressions.
pub fn arguments(function: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &function.args else { return Vec::new() };
    let plain = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)) => Some(inner),
        _ => None,
    });
    plain.collect()
}

fn not(negated: bool, name: &str) -> String {
    if negated { format!("not {name}") } else { name.to_owned() }
}

impl Lowering<'_> {
    pub fn expression(&mut self, expression: &Expr) -> Lowered<Term> {
        let term = Self::bounded(self.deeper(|this| this.lower(expression))?)?;
        // A name stands for a term that was noted where it was defined.
        if !matches!(
            expression,
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Nested(_)
        ) {
            let compares = || {
                term.args
                    .iter()
                    .flat_map(|arg| arg.args.iter().filter(|_| arg.name == "set").chain([arg]))
                    .any(Term::is_literal)
            };
            if term.kind == Kind::Aggregate {
                self.note(Clause::Aggregates, term.clone(), expression);
            } else if term.kind == Kind::Cast {
                self.note(Clause::Casts, Term::syntax(&term.name, vec![]), expression);
            } else if term.is(Kind::Syntax, &COMPARISONS) && compares() {
                self.note(Clause::Literals, term.clone(), expression);
            }
        }
        Ok(term)
    }

    pub fn expressions<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expr>,
    ) -> Lowered<Vec<Term>> {
        all.into_iter().map(|expression| self.expression(expression)).collect()
    }

    fn syntax<'e>(
        &mut self,
        name: impl Into<String>,
        args: impl IntoIterator<Item = &'e Expr>,
    ) -> Lowered<Term> {
        Ok(Term::syntax(name, self.expressions(args)?))
    }

    fn lower(&mut self, expression: &Expr) -> Lowered<Term> {
        match expression {
            Expr::Identifier(name) => Ok(self.bare_name(name)),
            Expr::CompoundIdentifier(parts) => Ok(self.qualified_name(parts)),
            Expr::Value(value) => Ok(literal(&value.value)),
            Expr::Nested(inner) => self.expression(inner),
            Expr::BinaryOp { left, op, right } => self.binary(expression, left, op, right),
            Expr::UnaryOp { op, expr } => {
                let inner = self.expression(expr)?;
                Ok(match (op, inner.kind) {
                    (UnaryOperator::Minus, Kind::Number) => {
                        Term::new(Kind::Number, format!("-{}", inner.name), vec![])
                    }
                    (UnaryOperator::Not, _)
                        if inner.is(Kind::Syntax, &["in", "like", "between", "exists", "null"]) =>
                    {
                        Term::syntax(not(true, &inner.name), inner.args.clone())
                    }
                    _ => Term::syntax(op.to_string().to_lowercase(), vec![inner]),
                })
            }
            Expr::IsNull(inner) => self.syntax("null", [&**inner]),
            Expr::IsNotNull(inner) => self.syntax("not null", [&**inner]),
            Expr::IsTrue(inner) => self.syntax("true", [&**inner]),
            Expr::IsFalse(inner) => self.syntax("false", [&**inner]),
            Expr::IsDistinctFrom(a, b) => self.syntax("is not", [&**a, b]),
            Expr::IsNotDistinctFrom(a, b) => self.syntax("is", [&**a, b]),
            Expr::Between { expr, negated, low, high } => {
                self.syntax(not(*negated, "between"), [&**expr, low, high])
            }
            Expr::Like { negated, expr, pattern, escape_char, .. } => self.syntax(
                not(*negated, "like"),
                [&**expr, pattern].into_iter().chain(escape_char.as_deref()),
            ),
            Expr::ILike { negated, expr, pattern, .. } => {
                self.syntax(not(*negated, "ilike"), [&**expr, pattern])
            }
            Expr::In { expr, target: InTarget::List(items), negated, .. } => Ok(Term::syntax(
                not(*negated, "in"),
                vec![self.expression(expr)?, self.syntax("set", items)?],
            )),
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => Ok(Term::syntax(
                not(*negated, "in"),
                vec![self.expression(expr)?, self.subquery(query)?.term()],
            )),
            Expr::Exists { subquery, negated } => {
                let mut body = self.subquery(subquery)?;
                body.outputs.clear();
                Ok(Term::syntax(not(*negated, "exists"), vec![body.term()]))
            }
            Expr::Subquery(query) => Ok(self.subquery(query)?.term()),
            Expr::AnyOp { left, compare_op, right, .. } => {
                self.syntax(format!("{compare_op} any"), [&**left, right])
            }
            Expr::AllOp { left, compare_op, right } => {
                self.syntax(format!("{compare_op} all"), [&**left, right])
            }
            Expr::Cast { expr, data_type, .. } => {
                Ok(Term::new(Kind::Cast, self.type_name(data_type), vec![self.expression(expr)?]))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let mut args = Vec::new();
                for branch in conditions {
                    let mut condition = self.expression(&branch.condition)?;
                    if let Some(operand) = operand {
                        condition = Term::syntax("=", vec![self.expression(operand)?, condition]);
                    }
                    args.extend([condition, self.expression(&branch.result)?]);
                }
                let otherwise =
                    else_result.as_ref().map(|result| self.expression(result)).transpose()?;
                args.push(otherwise.unwrap_or_else(|| literal(&Value::Null)));
                Ok(Term::syntax("case", args))
            }
            Expr::Function(function) => self.function(function),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let args = [Some(expr), substring_from.as_ref(), substring_for.as_ref()];
                self.call("substr", args.into_iter().flatten().map(|arg| &**arg))
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = trim_where.map_or("trim".into(), |side| format!("trim {side}"));
                let others =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, [&**expr].into_iter().chain(others))
            }
            Expr::Extract { field, expr, .. } => self.call(format!("extract {field}"), [&**expr]),
            Expr::Ceil { expr, .. } => self.call("ceil", [&**expr]),
            Expr::Floor { expr, .. } => self.call("floor", [&**expr]),
            Expr::Position { expr, r#in } => self.call("instr", [&**r#in, expr]),
            Expr::Collate { expr, collation } => {
                self.call(format!("collate {}", last_part(collation)), [&**expr])
            }
            Expr::Tuple(items) => self.syntax("row", items),
            // Rare syntax is compared as text, so at worst two spellings of it look different.
            other => Ok(Term::syntax(other.to_string(), vec![])),
        }
    }

    fn call<'e>(
        &mut self,
        name: impl Into<String>,
        args: impl IntoIterator<Item = &'e Expr>,
    ) -> Lowered<Term> {
        Ok(Term::new(Kind::Function, name, self.expressions(args)?))
    }

    fn binary(
        &mut self,
        whole: &Expr,
        left: &Expr,
        op: &BinaryOperator,
        right: &Expr,
    ) -> Lowered<Term> {
        use BinaryOperator as Op;
        match op {
            Op::And => self.syntax("and", operands(whole, op)),
            Op::Or => self.syntax("or", operands(whole, op)),
            Op::StringConcat if self.dialect == Dialect::Mysql => {
                self.syntax("or", operands(whole, op))
            }
            Op::StringConcat => self.syntax("||", operands(whole, op)),
            Op::Gt => self.syntax("<", [right, left]),
            Op::GtEq => self.syntax("<=", [right, left]),
            _ => self.syntax(op.to_string().to_lowercase(), [left, right]),
        }
    }

    fn function(&mut self, function: &Function) -> Lowered<Term> {
        let written = last_part(&function.name);
        let name =
            SYNONYMS.iter().find(|(other, _)| *other == written).map_or(&*written, |pair| pair.1);
        let (mut args, mut is_distinct) = (Vec::new(), false);
        match &function.args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => args.push(self.subquery(query)?.term()),
            FunctionArguments::List(list) => {
                is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                for argument in &list.args {
                    args.push(match argument {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)) => {
                            self.expression(inner)?
                        }
                        other => Term::syntax(other.to_string(), vec![]),
                    });
                }
                args.extend(
                    list.clauses.iter().map(|clause| Term::syntax(clause.to_string(), vec![])),
                );
            }
        }
        // With several arguments, SQLite's min and max work on one row.
        let is_aggregate =
            AGGREGATES.contains(&name) && !(["min", "max"].contains(&name) && args.len() > 1);
        if name == "count" && !is_distinct && args.iter().all(Term::is_literal) {
            args = vec![Term::syntax("*", vec![])];
        }
        if let Some(filter) = &function.filter {
            args.push(self.syntax("filter", [&**filter])?);
        }
        let full_name = if is_distinct { format!("{name} distinct") } else { name.to_owned() };
        let term = match name {
            "iif" => Term::syntax("case", args),
            _ => Term::new(
                if is_aggregate { Kind::Aggregate } else { Kind::Function },
                full_name,
                args,
            ),
        };
        let window = match &function.over {
            None => return Ok(term),
            Some(WindowType::NamedWindow(name)) => vec![Term::syntax(lower_case(name), vec![])],
            Some(WindowType::WindowSpec(window)) => {
                let mut parts = vec![self.syntax("set", &window.partition_by)?];
                for key in &window.order_by {
                    parts.push(sort_key(key, self.expression(&key.expr)?));
                }
                parts.extend(window.window_frame.iter().map(|frame| {
                    let end = frame.end_bound.as_ref().map(ToString::to_string).unwrap_or_default();
                    Term::syntax(format!("{} {} {end}", frame.units, frame.start_bound), vec![])
                }));
                parts
            }
        };
        Ok(Term::syntax("over", [vec![term], window].concat()))
    }

    /// SQLite knows only a type's affinity, so there FLOAT and REAL are one.
    fn type_name(&self, data_type: &DataType) -> String {
        let name = data_type.to_string().to_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        match self.dialect {
            Dialect::Sqlite if has(&["int"]) => "integer".into(),
            Dialect::Sqlite if has(&["char", "clob", "text"]) => "text".into(),
            Dialect::Sqlite if has(&["blob"]) => "blob".into(),
            Dialect::Sqlite if has(&["real", "floa", "doub"]) => "real".into(),
            Dialect::Sqlite => "numeric".into(),
            _ => name,
        }
    }

    fn qualified_name(&mut self, parts: &[Ident]) -> Term {
        let [.., table, column] = parts else { return Term::syntax("", vec![]) };
        let (table, column) = (lower_case(table), lower_case(column));
        let mut sources = self.scopes.iter().rev().flat_map(|scope| &scope.sources);
        let Some(at) = sources.clone().position(|source| source.alias == table) else {
            return unresolved(&format!("{table}.{column}"));
        };
        let source = sources.clone().nth(at).expect("it was just found");
        let term = source.assumed(&column, self.catalog);
        if !self.catalog.is_complete {
            self.learnt.extend(source.table().map(|table| (table.to_owned(), column)));
        }
        // An outer query's table is not the inner query's table of the same name.
        let own = self.scopes.last().map_or(0, |scope| scope.sources.len());
        let is_shadowed = at >= own
            && source.table().is_some()
            && sources.by_ref().take(own).any(|s| s.table() == source.table());
        if is_shadowed { unresolved(&format!("outer {}", term.name)) } else { term }
    }

    fn bare_name(&mut self, name: &Ident) -> Term {
        let column = lower_case(name);
        for scope in self.scopes.iter().rev() {
            let known = scope.sources.iter().find_map(|source| source.known(&column, self.catalog));
            if let Some(term) = known.or_else(|| named(&scope.aliases, &column)) {
                return term;
            }
            if !self.catalog.is_complete && !scope.sources.is_empty() {
                break;
            }
        }
        let could_be_string = name.quote_style == Some('"') && self.dialect == Dialect::Sqlite;
        if could_be_string && (self.catalog.is_complete || self.strings.contains(&column)) {
            self.quoted_strings += 1;
            return Term::new(Kind::Text, &name.value, vec![]);
        }
        match self.scopes.last().map(|scope| scope.sources.as_slice()) {
            Some([only]) => {
                self.learnt.extend(only.table().map(|table| (table.to_owned(), column.clone())));
                only.assumed(&column, self.catalog)
            }
            _ => unresolved(&column),
        }
    }
}

fn literal(value: &Value) -> Term {
    match value {
        Value::Number(digits, _) => Term::new(Kind::Number, digits, vec![]),
        Value::Boolean(flag) => Term::new(Kind::Number, u8::from(*flag).to_string(), vec![]),
        Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) => {
            Term::new(Kind::Text, text, vec![])
        }
        other => Term::syntax(other.to_string(), vec![]),
    }
}
