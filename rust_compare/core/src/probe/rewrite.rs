//! Other forms of a query, which show whether a result depends on a tie or on float noise.
//! They can only dismiss a finding, so one that printing has changed accuses nobody.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, NamedWindowExpr,
    OrderBy, OrderByExpr, OrderByKind, Query, Select, VisitMut, VisitorMut, WindowFrameUnits,
    WindowType, visit_expressions_mut,
};
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::Parser;

use crate::structure::last_part;

/// A collation on a last sort key. It is consulted only for rows that tie on all the others.
pub const TIE: &str = "nlsql_tie";
/// The name in SQL of [`simplest_fraction`].
pub const STEADY: &str = "nlsql_steady";

const SUMS: [&str; 3] = ["sum", "avg", "total"];
/// Window functions whose value depends on the order of tied rows.
const POSITIONAL: [&str; 7] =
    ["row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"];

fn parser(sql: &str) -> Parser<'static> {
    Parser::new(&SQLiteDialect {}).try_with_sql(sql).expect("our own SQL has tokens")
}

fn tie_key() -> OrderByExpr {
    parser(&format!("hex(random()) COLLATE {TIE}")).parse_order_by_expr().expect("a sort key")
}

/// The query after `edit`; `None` if that changed nothing.
fn edited(query: &Query, edit: impl FnOnce(&mut Query)) -> Option<String> {
    let mut copy = query.clone();
    edit(&mut copy);
    (copy != *query).then(|| copy.to_string())
}

struct EachLimit(fn(&mut Query));

impl VisitorMut for EachLimit {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if query.limit_clause.is_some() {
            self.0(query);
        }
        ControlFlow::Continue(())
    }
}

pub fn without_limits(query: &Query) -> Option<String> {
    edited(query, |query| {
        let _ = query.visit(&mut EachLimit(|query| query.limit_clause = None));
    })
}

pub fn with_limit_ties(query: &Query) -> Option<String> {
    let add_key = |query: &mut Query| {
        let none = OrderBy { kind: OrderByKind::Expressions(Vec::new()), interpolate: None };
        if let OrderByKind::Expressions(keys) = &mut query.order_by.get_or_insert(none).kind {
            keys.push(tie_key());
        }
    };
    edited(query, |query| {
        let _ = query.visit(&mut EachLimit(add_key));
    })
}

pub fn with_window_ties(query: &Query) -> Option<String> {
    struct Windows;
    impl VisitorMut for Windows {
        type Break = ();

        fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            for definition in &mut select.named_window {
                if let NamedWindowExpr::WindowSpec(window) = &mut definition.1 {
                    window.order_by.push(tie_key());
                }
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
            if let Expr::Function(function) = expression
                && let Some(WindowType::WindowSpec(window)) = &mut function.over
                && window.window_name.is_none()
                && (POSITIONAL.contains(&&*last_part(&function.name))
                    || window
                        .window_frame
                        .as_ref()
                        .is_some_and(|f| f.units == WindowFrameUnits::Rows))
            {
                window.order_by.push(tie_key());
            }
            ControlFlow::Continue(())
        }
    }
    edited(query, |query| {
        let _ = query.visit(&mut Windows);
    })
}

/// Takes the noise out of each step of arithmetic, before it can tip a comparison or a ROUND.
pub fn steadied(query: &Query) -> Option<String> {
    let call = parser(&format!("{STEADY}()")).parse_expr().expect("a call");
    let steady = |expression: &mut Expr| {
        match expression {
            Expr::BinaryOp { op: Op::Plus | Op::Minus | Op::Multiply | Op::Divide, .. } => {}
            Expr::Function(function) if SUMS.contains(&&*last_part(&function.name)) => {}
            _ => return ControlFlow::<()>::Continue(()),
        }
        let inner = std::mem::replace(expression, call.clone());
        if let Expr::Function(function) = expression
            && let FunctionArguments::List(list) = &mut function.args
        {
            list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)));
        }
        ControlFlow::Continue(())
    };
    edited(query, |query| {
        let _ = visit_expressions_mut(query, steady);
    })
}

/// The first continued fraction that is within noise of the number. Rounding to some digits would
/// add noise of its own to a third.
pub fn simplest_fraction(number: f64) -> f64 {
    const NOISE: f64 = 1e-12;
    let (mut rest, mut last, mut before) = (number, (1.0, 0.0), (0.0, 1.0));
    if number.abs() <= NOISE {
        return 0.0;
    }
    // Each step at least doubles the denominator.
    for _ in 0..f64::MANTISSA_DIGITS {
        let whole = rest.round();
        (last, before) = ((whole * last.0 + before.0, whole * last.1 + before.1), last);
        let fraction = last.0 / last.1;
        if (fraction - number).abs() <= NOISE * number.abs() {
            return fraction;
        }
        rest = (rest - whole).recip();
    }
    number
}
