//! Spider's execution match, with the quirks that its published numbers depend on.

use std::collections::BTreeSet;

use super::Side::Stored;
use super::columns::{self, Agreement, columns_of, identities};
use super::{Comparison, MISMATCH, Pair, matched, python_text, width};
use crate::digest::Digest;
use crate::error::Result;
use crate::sql::tokens::{Kind, tokens};
use crate::value::{Row, Value};

/// What the script does to a query before it runs it.
pub fn prepare(sql: &str, is_gold: bool, drops_distinct: bool) -> String {
    let own = if is_gold { sql.to_owned() } else { first_field(sql).replace("value", "1") };
    let closed = own.replace("> =", ">=").replace("< =", "<=").replace("! =", "!=");
    let dated = with_fixed_year(&closed);
    if drops_distinct { without_distinct(&dated) } else { dated }
}

fn first_field(sql: &str) -> &str {
    sql.trim().split('\t').next().unwrap_or_default()
}

/// Whether putting 1 for `value` changes a name or a string, and not only a placeholder.
pub fn damages_names(sql: &str) -> bool {
    let all: Vec<_> = tokens(first_field(sql)).collect();
    all.iter().enumerate().filter(|(_, token)| token.text.contains("value")).any(|(at, token)| {
        let follows = |words: &[&str]| at > 0 && all[at - 1].is_any(words);
        let is_operand =
            follows(&["=", "<", ">", "<=", ">=", "!=", "<>", "like", "limit", "between", "and"]);
        !(is_operand && token.text.trim_matches(['\'', '"']) == "value")
    })
}

fn with_fixed_year(sql: &str) -> String {
    const CALL: [&str; 6] = ["year", "(", "curdate", "(", ")", ")"];
    let lower = sql.to_ascii_lowercase();
    let (mut dated, mut copied) = (String::new(), 0);
    for (start, _) in lower.match_indices(CALL[0]) {
        let after = CALL
            .iter()
            .try_fold(&lower[start..], |rest, part| rest.trim_start().strip_prefix(part));
        if let Some(after) = after {
            dated.extend([&sql[copied..start], "2020"]);
            copied = sql.len() - after.len();
        }
    }
    dated + &sql[copied..]
}

/// The first statement, with no DISTINCT in it.
fn without_distinct(sql: &str) -> String {
    let (mut kept, mut copied) = (String::new(), 0);
    for token in tokens(sql) {
        let start = token.text.as_ptr().addr() - sql.as_ptr().addr();
        if token.is(";") {
            return kept + &sql[copied..=start];
        }
        if token.kind == Kind::Word && token.is("distinct") {
            kept.push_str(&sql[copied..start]);
            copied = start + token.text.len();
        }
    }
    kept + &sql[copied..]
}

pub fn compare(pair: &Pair<'_>) -> Result<Comparison> {
    if !pair.same_count() || pair.has_empty_side() {
        return Ok(pair.by_digests(pair.same_count()));
    }
    if pair.same_list() && pair.same_text() {
        return Ok(matched(true, true));
    }
    let Some((gold, pred)) = pair.rows()? else { return Ok(Comparison::Undecided) };
    let (gold, pred) = (decoded(&gold), decoded(&pred));
    let is_ordered = is_ordered(pair.gold_sql);
    if width(&gold) != width(&pred) || !sorted_cells_agree(&gold, &pred, is_ordered) {
        return Ok(MISMATCH);
    }
    let [gold, pred] = [gold, pred].map(|rows| columns_of(&rows, |cell| cell.key().0 as u64));
    let permutes =
        |agreement| columns::find((&gold, &pred), &identities(&pred), agreement, |_| Some(true));
    let same_order = permutes(Agreement::List) == Some(true);
    Ok(match if same_order || is_ordered { Some(same_order) } else { permutes(Agreement::Bag) } {
        Some(true) => matched(true, same_order),
        Some(false) => MISMATCH,
        None => Comparison::Undecided,
    })
}

impl Pair<'_> {
    /// Whether both results were stored as the very same text.
    fn same_text(&self) -> bool {
        matches!((self.gold, self.pred), (Stored(gold), Stored(pred)) if gold.is_whole && gold.kept == pred.kept)
    }
}

/// The rows without the bytes of their text that are not UTF-8.
fn decoded(rows: &[Row]) -> Vec<Row> {
    let cell = |value: &Value<'static>| match value {
        Value::Text(bytes) => {
            Value::Text(bytes.utf8_chunks().flat_map(|chunk| chunk.valid().bytes()).collect())
        }
        other => other.clone(),
    };
    rows.iter().map(|row| row.iter().map(cell).collect()).collect()
}

/// The script's first check, which is why (1, 10) does not match (1.0, 10): the cells of each row
/// are sorted by their text and their type's, and the rows must then agree.
fn sorted_cells_agree(gold: &[Row], pred: &[Row], is_ordered: bool) -> bool {
    let sorted = |row: &Row| {
        let mut cells: Vec<_> = row.iter().collect();
        cells.sort_by_cached_key(|cell| {
            let (text, kind) = python_text::of(cell);
            format!("{text}<class '{kind}'>")
        });
        cells.iter().fold(Digest::default(), |key, cell| key.then(cell.key()))
    };
    let (gold, pred) = (gold.iter().map(sorted), pred.iter().map(sorted));
    if is_ordered { gold.eq(pred) } else { gold.collect::<BTreeSet<_>>() == pred.collect() }
}

/// The script looks for the words anywhere, even in a subquery or a string.
pub fn is_ordered(gold_sql: Option<&str>) -> bool {
    gold_sql.is_some_and(|sql| sql.to_lowercase().contains("order by"))
}
