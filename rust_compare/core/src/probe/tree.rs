//! Parsed SQL. The parser's tree has hundreds of types, so each visitor, and any use of `Clone` or
//! `==` on it, costs megabytes of code and minutes of compiling. So there is one visitor, and a
//! copy is made by parsing again.

use std::fmt;
use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, Select, Statement, TableFactor, VisitMut, VisitorMut};
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::Parser;

use crate::structure::{self, Dialect};

pub struct Tree(Statement);

pub enum Node<'n> {
    Query(&'n mut Query),
    Select(&'n mut Select),
    Table(&'n mut TableFactor),
    Expr(&'n mut Expr),
}

impl Tree {
    /// `None` unless the text is one statement.
    pub fn parse(sql: &str) -> Option<Self> {
        let [statement] = structure::statements(sql, Dialect::Sqlite).ok()?.try_into().ok()?;
        Some(Self(statement))
    }

    pub fn is_query(&self) -> bool {
        matches!(self.0, Statement::Query(_))
    }

    /// Visits each node after those inside it.
    pub fn walk(&mut self, visit: &mut dyn FnMut(Node<'_>)) {
        let _ = self.0.visit(&mut Walker(visit));
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&SQLiteDialect {}).try_with_sql(sql).ok()?.parse_expr().ok()
}

struct Walker<'v>(&'v mut dyn FnMut(Node<'_>));

impl Walker<'_> {
    fn meet(&mut self, node: Node<'_>) -> ControlFlow<()> {
        self.0(node);
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Walker<'_> {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.meet(Node::Query(query))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.meet(Node::Select(select))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.meet(Node::Table(table))
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        self.meet(Node::Expr(expression))
    }
}
