//! Visits the nodes of a parsed SQL statement.
//!
//! A visitor is compiled for each of the parser's hundreds of types. It has a crate of its own so
//! that it need not be optimised, which would take far longer than it ever runs.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, Select, Statement, TableFactor, VisitMut, VisitorMut};

pub enum Node<'n> {
    Query(&'n mut Query),
    Select(&'n mut Select),
    Table(&'n mut TableFactor),
    Expr(&'n mut Expr),
}

/// Visits each node after those inside it.
pub fn walk(statement: &mut Statement, visit: &mut dyn FnMut(Node<'_>)) {
    let _ = statement.visit(&mut Walker(visit));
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
