//! Operators. Brackets vanish into the tree only where all engines agree on precedence: signs,
//! then `* / %`, `+ -`, one comparison, NOT, AND, OR.

use super::name::Name;
use super::{Reader, node, require, text};
use crate::digest::Digest;
use crate::structure::Dialect;

#[derive(Clone)]
pub struct Term {
    pub digest: Digest,
    pub shape: Shape,
    /// It has no subquery, no unknown function and no name in doubt.
    is_plain: bool,
    has_column: bool,
    is_bracketed: bool,
    /// It has a `||` outside brackets, which MySQL takes for OR.
    may_be_or: bool,
}

#[derive(Clone)]
pub enum Shape {
    Constant,
    Column(Name),
    Call(String),
    /// The terms of AND or OR, sorted.
    Junction(&'static str, Vec<Digest>),
    Operation,
    Other,
}

impl Term {
    pub fn opaque(digest: Digest) -> Self {
        Self {
            digest,
            shape: Shape::Other,
            is_plain: false,
            has_column: false,
            is_bracketed: false,
            may_be_or: false,
        }
    }

    pub fn constant(digest: Digest) -> Self {
        Self { shape: Shape::Constant, is_plain: true, ..Self::opaque(digest) }
    }

    pub fn column(digest: Digest) -> Self {
        Self { is_plain: true, has_column: true, ..Self::opaque(digest) }
    }

    /// One that encloses its parts, as a call does.
    pub fn around(tag: &str, parts: &[Self]) -> Self {
        Self {
            is_plain: parts.iter().all(|part| part.is_plain),
            has_column: parts.iter().any(|part| part.has_column),
            ..Self::opaque(node(tag, parts.iter().map(|part| part.digest)))
        }
    }

    fn operation(operator: &str, parts: &[Self]) -> Self {
        let may_be_or = parts.iter().any(|part| part.may_be_or);
        Self { shape: Shape::Operation, may_be_or, ..Self::around(operator, parts) }
    }

    pub fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub fn in_brackets(self) -> Self {
        if self.may_be_or {
            Self::around("brackets", &[self])
        } else {
            Self { is_bracketed: true, ..self }
        }
    }

    /// Whether a second copy would have the same value, and could not be taken for a position.
    pub fn is_repeatable(&self) -> bool {
        self.is_plain && self.has_column && !self.may_be_or
    }
}

/// Joins, from the left, the neighbours that have one of these operators between them.
fn bind(chain: Vec<(&'static str, Term)>, operators: &[&str]) -> Vec<(&'static str, Term)> {
    let mut bound = Vec::<(_, Term)>::new();
    for (operator, right) in chain {
        let next = match bound.pop_if(|_| operators.contains(&operator)) {
            Some((before, left)) => (before, Term::operation(operator, &[left, right])),
            None => (operator, right),
        };
        bound.push(next);
    }
    bound
}

impl Reader<'_> {
    pub(super) fn expression(&mut self) -> Option<Term> {
        self.nested(|reader| reader.junction("or", |reader| reader.junction("and", Self::negation)))
    }

    fn junction(
        &mut self,
        word: &'static str,
        read: impl Fn(&mut Self) -> Option<Term>,
    ) -> Option<Term> {
        let first = read(self)?;
        if !self.cursor.is_ahead(0, word) {
            return Some(first);
        }
        let mut terms = vec![first];
        while self.cursor.eat(word) {
            terms.push(read(self)?);
        }
        let whole = Term::operation(word, &terms);
        require(!whole.may_be_or)?;
        let mut digests = Vec::new();
        for term in terms {
            match term.shape {
                Shape::Junction(inner, parts) if inner == word => digests.extend(parts),
                _ => digests.push(term.digest),
            }
        }
        digests.sort_unstable();
        let digest = node(word, digests.iter().copied());
        Some(Term { digest, shape: Shape::Junction(word, digests), ..whole })
    }

    fn negation(&mut self) -> Option<Term> {
        if !self.cursor.eat("not") {
            return self.comparison();
        }
        let negated = self.nested(Self::negation)?;
        // In one of MySQL's modes, `NOT a = b` is `(NOT a) = b`.
        let is_open = matches!(negated.shape, Shape::Operation) && !negated.is_bracketed;
        let tag =
            if is_open && self.dialect == Dialect::Mysql { "not, by the mode" } else { "not" };
        Some(Term::operation(tag, &[negated]))
    }

    /// At most one: engines differ on what `a = b < c` means.
    fn comparison(&mut self) -> Option<Term> {
        let left = self.arithmetic()?;
        if let Some(operator) = self.cursor.take_any(&["=", "==", "<>", "!=", "<", "<=", ">", ">="])
        {
            let sides = [left, self.arithmetic()?];
            return Some(self.compared(operator, sides));
        }
        if self.cursor.eat("is") {
            let tag = if self.cursor.eat("not") { "is not" } else { "is" };
            require(self.cursor.peek()?.is_any(&["null", "true", "false"]))?;
            return Some(Term::operation(tag, &[left, self.primary()?]));
        }
        let is_negated = self.cursor.eat("not");
        let Some(word) = self.cursor.take_any(&["in", "between", "like", "ilike", "glob"]) else {
            return (!is_negated).then_some(left);
        };
        let mut parts = vec![left];
        if word != "in" {
            parts.push(self.arithmetic()?);
            if self.cursor.eat(if word == "between" { "and" } else { "escape" }) {
                parts.push(self.arithmetic()?);
            }
        } else if self.cursor.is_at_subquery() {
            parts.push(self.subquery()?);
        } else {
            let values = self.bracketed(|reader| reader.list(Self::expression))?;
            parts.push(Term::around("list", &values));
        }
        Some(Term::operation(&format!("{word} {is_negated}"), &parts))
    }

    fn compared(&self, operator: &str, mut sides: [Term; 2]) -> Term {
        let operator = match (operator, self.dialect) {
            ("!=", _) => "<>",
            ("==", Dialect::Sqlite | Dialect::Duckdb) => "=",
            _ => operator,
        };
        // SQLite compares two columns by the collation of the left one.
        let is_symmetric = self.dialect == Dialect::Postgresql
            || sides.iter().any(|side| matches!(side.shape, Shape::Constant));
        if matches!(operator, "=" | "<>") && is_symmetric && !sides.iter().any(|s| s.may_be_or) {
            sides.sort_by_key(|side| side.digest);
        }
        Term::operation(operator, &sides)
    }

    fn arithmetic(&mut self) -> Option<Term> {
        const OPERATORS: [&str; 8] = ["*", "/", "%", "+", "-", "||", "->", "->>"];
        // In DuckDB and others, an arrow may start a function's body.
        let has_lambdas = matches!(self.dialect, Dialect::Duckdb | Dialect::Generic);
        let operators = &OPERATORS[..if has_lambdas { 6 } else { 8 }];
        let first = self.signed()?;
        let mut chain = Vec::new();
        while let Some(operator) = self.cursor.take_any(operators) {
            // SQL Server reads `a / -b / c` as `a / -(b / c)`.
            let is_signed = self.cursor.peek()?.is_any(&["-", "+"]);
            require(!is_signed || self.dialect != Dialect::Generic)?;
            chain.push((operator, self.signed()?));
        }
        if chain.is_empty() {
            return Some(first);
        }
        let is_agreed = chain.iter().all(|(operator, _)| OPERATORS[..5].contains(operator));
        chain.insert(0, ("", first));
        if is_agreed {
            return bind(bind(chain, &OPERATORS[..3]), &OPERATORS[3..5]).pop().map(|(_, all)| all);
        }
        // SQLite joins strings before it multiplies, and PostgreSQL after it adds.
        let may_be_or = matches!(self.dialect, Dialect::Mysql | Dialect::Generic)
            && chain.iter().any(|(operator, _)| *operator == "||");
        let flat = chain.into_iter().flat_map(|(sign, term)| [Term::constant(text(sign)), term]);
        Some(Term { may_be_or, ..Term::operation("chain", &flat.collect::<Vec<_>>()) })
    }

    fn signed(&mut self) -> Option<Term> {
        match self.cursor.take_any(&["-", "+"]) {
            // MySQL drops a plus, and so names the column after what follows it.
            Some(sign) => Some(Term::around(sign, &[self.nested(Self::signed)?])),
            None => self.operand(),
        }
    }
}
