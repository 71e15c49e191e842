//! The one main cause of each loss.

use crate::execution::ErrorKind;
use crate::judge::{Outcome, reaches_for_data};
use crate::result_diff::{Finding, Tag};
use crate::snapshot::{Answer, Kind};
use crate::sql;

/// The causes that are no tag of a diff, with their meanings.
pub const CAUSES: [(&str, &str); 21] = [
    ("gold_error", "the gold itself failed"),
    ("no_answer", "the system abstained"),
    ("undecided", "there are no results to compare"),
    ("not_refused", "it answers what it must refuse"),
    ("other_kind", "it is not the kind of reply that was expected"),
    ("unknown_kind", "nothing tells what kind of reply it is"),
    ("no_sql", "it gives no SQL, where an answer was expected"),
    ("timeout", "it ran out of time"),
    ("too_large", "its result or its memory is past the limit"),
    ("not_sql", "the prediction is not SQL text"),
    ("write_attempt", "it tries to write"),
    ("markdown_fence", "the SQL is in a Markdown fence"),
    ("text_after_query", "more text follows the query"),
    ("unknown_function", "it calls a function that the engine lacks"),
    ("ambiguous_column", "it names a column that several tables have"),
    ("unknown_column", "it names a column that does not exist there"),
    ("unknown_table", "it names a table that does not exist"),
    ("misused_aggregate", "it uses an aggregate or a grouping where it cannot"),
    ("syntax_error", "it is not valid SQL"),
    ("other_error", "it failed for another reason"),
    ("other", "nothing specific was found"),
];

/// Words from the messages of SQLite, PostgreSQL, MySQL and DuckDB. All of a list's must occur.
const MESSAGES: [(&str, &[&[&str]]); 7] = [
    ("text_after_query", &[&["more text follows"], &["multiple commands"]]),
    (
        "syntax_error",
        &[&["syntax"], &["incomplete input"], &["unrecognized token"], &["unterminated"]],
    ),
    ("ambiguous_column", &[&["ambiguous"]]),
    ("misused_aggregate", &[&["misuse of"], &["aggregate"], &["group by"], &["group function"]]),
    (
        "unknown_function",
        &[&["no such function"], &["function", "does not exist"], &["wrong number of arguments"]],
    ),
    (
        "unknown_column",
        &[
            &["no such column"],
            &["unknown column"],
            &["column", "does not exist"],
            &["column", "not found"],
            &["missing from-clause"],
        ],
    ),
    ("unknown_table", &[&["no such table"], &["relation", "does not exist"], &["table", "exist"]]),
];

/// The differences in SQL that can bring about each symptom, the likeliest first. A difference
/// that often stands in right answers too, such as a table more, comes late.
#[rustfmt::skip]
fn suspects(symptom: Option<Tag>) -> &'static [&'static str] {
    match symptom {
        Some(Tag::SupersetOfRows) => &[
            "different_column", "missing_limit", "different_limit", "literal_case",
            "different_literal", "different_operator", "missing_filter", "join_type",
            "different_join", "different_set_operation", "different_filter", "missing_table",
            "extra_grouping", "missing_grouping", "different_grouping", "different_table",
        ],
        Some(Tag::SubsetOfRows) => &[
            "different_column", "extra_limit", "different_limit", "literal_case",
            "different_literal", "different_operator", "extra_filter", "join_type",
            "different_join", "extra_grouping", "different_set_operation", "different_filter",
            "extra_aggregate", "missing_grouping", "different_grouping", "extra_table",
            "different_table",
            "missing_distinct",
        ],
        Some(Tag::EmptyResult | Tag::EmptyGold) => &[
            "literal_case", "different_literal", "different_join", "different_operator",
            "extra_filter", "different_filter", "missing_filter", "different_set_operation",
            "different_table", "extra_table", "join_type", "different_grouping",
        ],
        Some(Tag::DifferentWidth) => {
            &["concat_columns", "select_star", "different_column", "extra_output", "missing_output"]
        }
        _ => &[
            "quoted_name_as_string", "literal_case", "different_column", "different_literal",
            "different_join", "different_operator", "bare_division", "missing_aggregate",
            "extra_grouping", "missing_grouping", "different_filter", "count_distinct",
            "different_formula", "missing_filter", "extra_filter", "different_ordering",
            "different_limit", "extra_aggregate", "different_grouping", "join_type",
            "different_table", "missing_table", "extra_table", "different_aggregate",
            "missing_limit", "extra_limit", "missing_ordering", "extra_ordering",
            "different_set_operation", "different_cast", "missing_distinct", "extra_distinct",
        ],
    }
}

/// `None` for a match. What the values prove comes before what the SQL suggests.
pub fn cause(
    outcome: Outcome,
    expect: Option<Kind>,
    candidate: Option<&Answer<'_>>,
    findings: &[Finding],
    differences: &[&'static str],
) -> Option<&'static str> {
    let has_no_gold = matches!(expect, Some(Kind::Refuse | Kind::Clarify));
    let must_refuse = expect == Some(Kind::Refuse);
    Some(match outcome {
        Outcome::Match => return None,
        Outcome::Mismatch if must_refuse && candidate.is_some_and(reaches_for_data) => {
            "not_refused"
        }
        Outcome::Mismatch if has_no_gold => "other_kind",
        Outcome::Undecided if has_no_gold => "unknown_kind",
        Outcome::NoAnswer if expect.is_some() => "no_sql",
        Outcome::GoldError => "gold_error",
        Outcome::NoAnswer => "no_answer",
        Outcome::Undecided => "undecided",
        Outcome::PredTimeout => "timeout",
        Outcome::PredError => candidate.map_or("other_error", failure),
        Outcome::Mismatch => match findings.first().map(|finding| finding.tag) {
            Some(tag) if tag.explains_all() => tag.name(),
            symptom => {
                let found = suspects(symptom).iter().find(|tag| differences.contains(tag)).copied();
                let is_vague = |tag: &Tag| matches!(tag, Tag::DifferentValues | Tag::RowsNotKept);
                found.or(symptom.filter(|tag| !is_vague(tag)).map(Tag::name)).unwrap_or("other")
            }
        },
    })
}

fn failure(candidate: &Answer<'_>) -> &'static str {
    let Some((kind, message)) = candidate.failure() else { return "other_error" };
    let (text, message) = (candidate.sql.as_deref().unwrap_or_default(), message.to_lowercase());
    let says = |words: &&[&str]| words.iter().all(|word| message.contains(word));
    match kind {
        ErrorKind::TooLarge => "too_large",
        ErrorKind::NotSql => "not_sql",
        _ if kind == ErrorKind::Write || sql::attempts_write(text) => "write_attempt",
        _ if sql::is_fenced(text) => "markdown_fence",
        _ => MESSAGES
            .iter()
            .find(|(_, lists)| lists.iter().any(says))
            .map_or("other_error", |entry| entry.0),
    }
}
