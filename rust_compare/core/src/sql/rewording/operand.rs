//! What stands between operators: constants, columns, calls, CASE and subqueries.

use super::cursor::{is_number, verbatim};
use super::expression::{Shape, Term};
use super::name::{Name, Role, is_keyword};
use super::scope::Reference;
use super::words::{FRAME, NAMING_FUNCTIONS, PLAIN_FUNCTIONS, UNITS, VALUES};
use super::{Reader, node, require, text};
use crate::digest::Digest;
use crate::sql::tokens::{Kind, Token};
use crate::structure::Dialect;

fn is_literal(token: &Token<'_>) -> bool {
    token.text.starts_with('\'') || (is_number(token) && token.text.parse::<f64>().is_ok())
}

impl Reader<'_> {
    pub(super) fn operand(&mut self) -> Option<Term> {
        let mut term = self.primary()?;
        while self.cursor.eat("::") {
            let start = self.cursor.at;
            self.cursor.take_if(|token| token.kind == Kind::Word)?;
            if self.cursor.is_ahead(0, "(") {
                self.bracketed(Self::rest_of_brackets)?;
            }
            let name = node("type", self.cursor.since(start).iter().map(verbatim));
            term = Term::around("::", &[term, Term::constant(name)]);
        }
        Some(term)
    }

    pub(super) fn primary(&mut self) -> Option<Term> {
        let (token, next) = (self.cursor.peek()?, self.cursor.ahead(1));
        let has_types = self.dialect != Dialect::Sqlite;
        if self.cursor.is_at_subquery() {
            self.subquery()
        } else if token.is("(") {
            self.bracketed(Self::expression).map(Term::in_brackets)
        } else if self.cursor.eat("case") {
            self.case()
        } else if self.cursor.eat("exists") {
            Some(Term::around("exists", &[self.subquery()?]))
        } else if token.kind == Kind::Word && self.cursor.is_ahead(1, "(") {
            self.call()
        } else if is_literal(&token) || token.is("null") {
            self.cursor.take().as_ref().map(verbatim).map(Term::constant)
        } else if VALUES.has(token.text) {
            // On another engine it is a column after all.
            Some(Term::opaque(node("value", [verbatim(&token), self.column(false)?.digest])))
        } else if has_types
            && token.is_any(&["date", "time", "timestamp", "interval"])
            && next.as_ref().is_some_and(is_literal)
        {
            let start = self.cursor.at;
            self.cursor.at += 2;
            self.cursor.take_if(|unit| token.is("interval") && UNITS.has(unit.text));
            // A word after it may be a unit that is not listed.
            require(
                self.cursor
                    .peek()
                    .is_none_or(|next| next.kind != Kind::Word || is_keyword(next.text)),
            )?;
            Some(Term::opaque(node("typed", self.cursor.since(start).iter().map(verbatim))))
        } else {
            self.column(false)
        }
    }

    pub(super) fn column(&mut self, is_whole: bool) -> Option<Term> {
        let mut qualifier = None;
        if self.cursor.is_ahead(1, ".") {
            qualifier = Some(self.name(Role::Table)?);
            self.cursor.take();
        }
        let token = self.cursor.take()?;
        let name = Name::of(&token, Role::Column, self.dialect)?;
        let may_be_string = qualifier.is_none()
            && token.text.starts_with('"')
            && !matches!(self.dialect, Dialect::Postgresql | Dialect::Duckdb);
        let as_string = may_be_string.then(|| text(token.text));
        let reference = Reference { qualifier, name, as_string, is_whole };
        Some(self.resolve(&reference)?.shaped(Shape::Column(reference.name)))
    }

    pub(super) fn subquery(&mut self) -> Option<Term> {
        // An unknown function may be given the whole result, with its titles.
        let (digest, heading) = self.bracketed(Self::query)?;
        let titles = heading.titles.iter().filter(|_| self.keeps_names);
        let names = titles.map(|title| title.name().map_or(text(""), |name| text(&name.exact)));
        Some(Term::opaque(node("subquery", names.chain([digest]))))
    }

    fn case(&mut self) -> Option<Term> {
        let mut parts = Vec::new();
        if !self.cursor.is_ahead(0, "when") {
            parts.push(self.expression()?);
        }
        while let Some(word) = self.cursor.take_any(&["when", "then", "else"]) {
            parts.push(Term::around(word, &[self.expression()?]));
        }
        self.cursor.expect("end").map(|()| Term::around("case", &parts))
    }

    fn rest_of_brackets(&mut self) -> Option<Term> {
        let start = self.cursor.at;
        self.cursor.skip_to(|_, _| false);
        Some(Term::constant(node("type", self.cursor.since(start).iter().map(verbatim))))
    }

    fn call(&mut self) -> Option<Term> {
        let name = self.cursor.take()?.text.to_ascii_lowercase();
        match name.as_str() {
            "cast" | "try_cast" => {
                return self.bracketed(|reader| {
                    let value = reader.expression()?;
                    reader.cursor.expect("as")?;
                    Some(Term::around(&name, &[value, reader.rest_of_brackets()?]))
                });
            }
            "extract" => {
                return self.bracketed(|reader| {
                    let unit = Term::constant(verbatim(&reader.cursor.take()?));
                    reader.cursor.expect("from")?;
                    Some(Term::around(&name, &[unit, reader.expression()?]))
                });
            }
            "left" | "right" => {}
            _ => require(!is_keyword(&name) && !NAMING_FUNCTIONS.has(&name))?,
        }
        // Such as `struct_pack(a)`, `xmlforest(a)` and `datediff(day, a, b)`. SQLite has none.
        let is_plain = PLAIN_FUNCTIONS.has(&name);
        let outside = self.keeps_names;
        self.keeps_names |= !is_plain && self.dialect != Dialect::Sqlite;
        let arguments = self.bracketed(|reader| reader.arguments(&name))?;
        self.keeps_names = outside;
        let filter = self.optional(&["filter"], |reader| {
            reader.bracketed(|reader| {
                reader.cursor.expect("where")?;
                Some(reader.expression()?.digest)
            })
        })?;
        let window = self.optional(&["over"], |reader| reader.bracketed(Self::window))?;
        let is_plain = is_plain && [filter, window] == [Digest::default(); 2];
        let rest = node("function", [text(&name), filter, window]);
        let function = if is_plain { Term::constant(rest) } else { Term::opaque(rest) };
        Some(Term::around("call", &[function, arguments]).shaped(Shape::Call(name)))
    }

    fn arguments(&mut self, function: &str) -> Option<Term> {
        if self.cursor.is_ahead(0, ")") {
            return Some(Term::constant(text("")));
        }
        if function == "count" && self.cursor.eat("*") {
            return Some(Term::column(text("*")));
        }
        let tag = if self.cursor.eat("distinct") { "distinct" } else { "all" };
        let mut parts = self.list(Self::expression)?;
        if self.cursor.eat_phrase(&["order", "by"]) {
            parts.push(Term::opaque(self.order(Self::expression_in_list)?));
        }
        Some(Term::around(tag, &parts))
    }

    fn window(&mut self) -> Option<Digest> {
        let partition = self.optional(&["partition", "by"], |reader| {
            Some(node("partition", reader.list(Self::expression_in_list)?))
        })?;
        let order = self.optional(&["order", "by"], |r| r.order(Self::expression_in_list))?;
        Some(node("window", [partition, order, self.cursor.run_of(&FRAME)]))
    }

    /// A term to group or sort by. Brackets can tell a constant from a position, so they count
    /// unless it surely is neither.
    pub(super) fn expression_in_list(&mut self) -> Option<Digest> {
        let is_bracketed = self.cursor.is_ahead(0, "(");
        let term = self.expression()?;
        let brackets_count = is_bracketed && !term.is_repeatable();
        Some(if brackets_count { node("brackets", [term.digest]) } else { term.digest })
    }

    /// The terms of ORDER BY, each with its direction.
    pub(super) fn order(&mut self, read: impl Fn(&mut Self) -> Option<Digest>) -> Option<Digest> {
        let terms = self.list(|reader| {
            let term = read(reader)?;
            let direction = reader.cursor.take_any(&["asc", "desc"]).unwrap_or("asc");
            let nulls =
                reader.optional(&["nulls"], |r| r.cursor.take_any(&["first", "last"]).map(text))?;
            Some(node(direction, [term, nulls]))
        })?;
        Some(node("order", terms))
    }
}
