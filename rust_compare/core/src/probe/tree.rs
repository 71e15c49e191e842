//! Parsed SQL. The parser's tree has hundreds of types, so any use of `Clone` or `==` on it costs
//! megabytes of code and minutes of compiling. So a copy is made by parsing again.

use std::fmt;

pub use nlsql_walk::Node;
use sqlparser::ast::{Expr, Statement};
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::Parser;

use crate::structure::{self, Dialect};

pub struct Tree(Statement);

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
        nlsql_walk::walk(&mut self.0, visit);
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
