//! Our two rules: `strict` and `lenient`. Both compare whole rows, and numbers within a tolerance.

use super::columns::{self, Agreement, columns_of, identities};
use super::tolerance::{Table, in_same_order, projected, same_bag, same_set, tables};
use super::{Comparison, MISMATCH, Pair, matched};
use crate::error::Result;
use crate::{sql, structure};

/// Duplicates count, and so does the order that the gold asks for.
pub fn strict(pair: &Pair<'_>) -> Result<Comparison> {
    let ordering_sql = pair.gold_sql.filter(|sql| sql::is_ordered(sql));
    if !pair.same_count() || pair.same_list() || (pair.same_bag() && ordering_sql.is_none()) {
        return Ok(pair.by_digests(pair.same_count()));
    }
    let Some((gold, pred)) = pair.rows()? else { return Ok(Comparison::Undecided) };
    let tolerance = pair.tolerance;
    let [gold, pred] = tables([&gold, &pred], tolerance);
    let is_match = match (same_bag(&gold, &pred, tolerance), ordering_sql) {
        (Some(true), Some(sql)) if !in_same_order(&gold, &pred, tolerance) => {
            // Rows that tie on the sort key may come in any order.
            let keys = structure::sort_columns(sql, pair.dialect, pair.catalog, gold[0].len());
            keys.map(|keys| {
                in_same_order(&projected(&gold, &keys), &projected(&pred, &keys), tolerance)
            })
        }
        (is_match, _) => is_match,
    };
    Ok(verdict(is_match, matched(true, true)))
}

/// Sets of rows; the prediction may reorder and add columns.
pub fn lenient(pair: &Pair<'_>) -> Result<Comparison> {
    if pair.same_set() || pair.has_empty_side() {
        return Ok(pair.by_digests(pair.same_set()));
    }
    let Some((gold, pred)) = pair.rows()? else { return Ok(Comparison::Undecided) };
    let tolerance = pair.tolerance;
    let [gold, pred] = tables([&gold, &pred], tolerance);
    let clusters = |table: &Table| columns_of(table, |cell| cell.cluster);
    let identity = identities(&columns_of(&pred, |cell| cell.exact.0 as u64));
    let mut found = MISMATCH;
    let is_match =
        columns::find((&clusters(&gold), &clusters(&pred)), &identity, Agreement::Set, |chosen| {
            let pred = projected(&pred, chosen);
            let is_match = same_set(&gold, &pred, tolerance)?;
            if is_match {
                found = matched(
                    same_bag(&gold, &pred, tolerance) == Some(true),
                    in_same_order(&gold, &pred, tolerance),
                );
            }
            Some(is_match)
        });
    Ok(verdict(is_match, found))
}

fn verdict(is_match: Option<bool>, if_so: Comparison) -> Comparison {
    is_match.map_or(Comparison::Undecided, |is_match| if is_match { if_so } else { MISMATCH })
}
