//! Other forms of a query, which show whether a result depends on a tie or on float noise.
//! They can only dismiss a finding, so one that printing has changed accuses nobody.

use sqlparser::ast::{
    BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, NamedWindowExpr,
    OrderBy, OrderByExpr, OrderByKind, OrderByOptions, WindowFrameUnits, WindowType,
};

use super::tree::{Node, Tree, expression};
use crate::structure::last_part;

/// A collation on a last sort key. It is consulted only for rows that tie on all the others.
pub const TIE: &str = "nlsql_tie";
/// The name in SQL of [`simplest_fraction`].
pub const STEADY: &str = "nlsql_steady";

const SUMS: [&str; 3] = ["sum", "avg", "total"];
/// Window functions whose value depends on the order of tied rows.
const POSITIONAL: [&str; 7] =
    ["row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"];

fn tie_key() -> OrderByExpr {
    let expr = expression(&format!("hex(random()) COLLATE {TIE}")).expect("our own SQL");
    OrderByExpr { expr, options: OrderByOptions::default(), with_fill: None }
}

/// The query after `edit` has seen each node; `None` if that changed nothing.
fn edited(sql: &str, mut edit: impl FnMut(Node<'_>)) -> Option<String> {
    let mut tree = Tree::parse(sql)?;
    let before = tree.to_string();
    tree.walk(&mut edit);
    Some(tree.to_string()).filter(|after| *after != before)
}

pub fn without_limits(sql: &str) -> Option<String> {
    edited(sql, |node| {
        if let Node::Query(query) = node {
            query.limit_clause = None;
        }
    })
}

pub fn with_limit_ties(sql: &str) -> Option<String> {
    edited(sql, |node| {
        let none = OrderBy { kind: OrderByKind::Expressions(Vec::new()), interpolate: None };
        if let Node::Query(query) = node
            && query.limit_clause.is_some()
            && let OrderByKind::Expressions(keys) = &mut query.order_by.get_or_insert(none).kind
        {
            keys.push(tie_key());
        }
    })
}

pub fn with_window_ties(sql: &str) -> Option<String> {
    edited(sql, |node| match node {
        Node::Select(select) => {
            for definition in &mut select.named_window {
                if let NamedWindowExpr::WindowSpec(window) = &mut definition.1 {
                    window.order_by.push(tie_key());
                }
            }
        }
        Node::Expr(Expr::Function(function)) => {
            if let Some(WindowType::WindowSpec(window)) = &mut function.over {
                let units = window.window_frame.as_ref().map(|frame| frame.units);
                let is_positional = POSITIONAL.contains(&&*last_part(&function.name))
                    || units == Some(WindowFrameUnits::Rows);
                window
                    .order_by
                    .extend((is_positional && window.window_name.is_none()).then(tie_key));
            }
        }
        _ => {}
    })
}

/// Takes the noise out of each step of arithmetic, before it can tip a comparison or a ROUND.
pub fn steadied(sql: &str) -> Option<String> {
    edited(sql, |node| {
        let Node::Expr(step) = node else { return };
        match step {
            Expr::BinaryOp { op: Op::Plus | Op::Minus | Op::Multiply | Op::Divide, .. } => {}
            Expr::Function(function) if SUMS.contains(&&*last_part(&function.name)) => {}
            _ => return,
        }
        let inner =
            std::mem::replace(step, expression(&format!("{STEADY}()")).expect("our own SQL"));
        if let Expr::Function(call) = step
            && let FunctionArguments::List(list) = &mut call.args
        {
            list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)));
        }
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
