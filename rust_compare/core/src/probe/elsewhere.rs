//! Judges and lists the results that another engine gives on a variant, as the search does its own.

use super::oracle::Comparer;
use super::script;
use crate::error::Result;
use crate::rule::Rule;
use crate::value::json::parse_rows;
use crate::value::{Row, RowCollector};

/// Whether two results, each as JSON, differ by more than the order of rows and float noise.
pub fn results_differ(
    rule: Rule,
    condition_cols: &[usize],
    gold: &[u8],
    pred: &[u8],
) -> Result<bool> {
    Ok(Comparer { rule, condition_cols }.differ(&rows_of(gold)?, &rows_of(pred)?))
}

/// The comment that a script has above a query.
pub fn result_comment(side: &str, result: &[u8]) -> Result<String> {
    Ok(script::listing(side, &rows_of(result)?))
}

fn rows_of(json: &[u8]) -> Result<Vec<Row>> {
    let mut collector = RowCollector::default();
    parse_rows(json, &mut collector)?;
    Ok(collector.rows)
}
