//! What the guard also refuses where no read-only transaction stands behind it.

use super::guard::{Effect, is_at, starts_write};
use super::tokens::{Kind, Syntax, Token};

/// Inside `TABLE(…)`, any other name may be a procedure, or pass SQL on to another system.
const SNOWFLAKE_TABLE_FUNCTIONS: [&str; 5] =
    ["flatten", "generator", "split_to_table", "strtok_split_to_table", "identifier"];
const TRINO_TABLE_FUNCTIONS: [&str; 2] = ["sequence", "exclude_columns"];

/// Each also stands for the names that start with it, such as `s3Cluster`.
#[rustfmt::skip]
const CLICKHOUSE_OUTSIDE: [&str; 20] = [
    "s3", "gcs", "oss", "cosn", "azureblob", "hdfs", "iceberg", "deltalake", "hudi", "remote",
    "cluster", "executable", "mysql", "postgresql", "sqlite", "mongodb", "redis", "jdbc", "odbc",
    "sleep",
];
#[rustfmt::skip]
const CHANGES: [&str; 10] = [
    "insert", "update", "delete", "merge", "create", "drop", "alter", "truncate", "grant", "revoke",
];

/// The effect that starts at the token `at`, by the rules of one dialect.
pub(super) fn effect_at(all: &[Token<'_>], at: usize, syntax: Syntax) -> Effect {
    let rest = &all[at..];
    let follows = |words: &[&str]| at == 0 || all[at - 1].is_any(words);
    let called = is_at(rest, 1, &["("]).then(|| rest[0].name().to_ascii_lowercase());
    let called = called.as_deref().unwrap_or_default();
    let (writes, has_side_effect) = match syntax {
        Syntax::Snowflake => (
            called == "getnextval"
                || (at > 0 && follows(&["."]) && rest[0].name().eq_ignore_ascii_case("nextval"))
                || (follows(&[";", "->>"]) && starts_snowflake_write(rest)),
            (called.starts_with("system$") && called != "system$typeof")
                || (called == "procedure" && follows(&["as"]))
                || (called == "identifier" && is_at(rest, 3, &[")"]) && is_at(rest, 4, &["("]))
                || (rest[0].is("for") && is_at(rest, 1, &["update"]))
                || names_stage(all, at)
                || calls_table_function(rest, &SNOWFLAKE_TABLE_FUNCTIONS),
        ),
        Syntax::Bigquery => (
            (follows(&[";", "|>"]) && starts_bigquery_write(rest))
                || (follows(&["|>"]) && rest[0].is_any(&["create", "insert"])),
            called == "external_query",
        ),
        Syntax::Trino => (
            false,
            calls_table_function(rest, &TRINO_TABLE_FUNCTIONS)
                || (rest[0].is("with")
                    && is_at(rest, 1, &["session"])
                    && is_at(rest, 3, &["=", "."])),
        ),
        Syntax::Clickhouse => (
            false,
            ["url", "urlcluster", "file", "filecluster"].contains(&called)
                || CLICKHOUSE_OUTSIDE.iter().any(|prefix| called.starts_with(prefix))
                || (rest[0].is("settings") && is_at(rest, 2, &["="])),
        ),
        // SQL Server needs no semicolon between statements.
        _ => (
            rest[0].is_any(&CHANGES) && !follows(&[".", "as", "for"]) && starts_write(rest),
            (rest[0].is_any(&["exec", "execute", "waitfor", "shutdown", "kill", "dbcc"])
                && !follows(&[".", "as"]))
                || ["openquery", "openrowset", "opendatasource"].contains(&called),
        ),
    };
    match (writes, has_side_effect) {
        (true, _) => Effect::Write,
        (_, true) => Effect::Side,
        _ => Effect::None,
    }
}

fn starts_snowflake_write(rest: &[Token<'_>]) -> bool {
    const OBJECTS: [&str; 7] = ["warehouse", "stage", "task", "stream", "pipe", "share", "account"];
    (rest[0].is("undrop") && is_at(rest, 1, &["table", "schema", "database"]))
        || (rest[0].is_any(&["remove", "rm"]) && is_at(rest, 1, &["@"]))
        || (rest[0].is("insert") && is_at(rest, 1, &["all", "first"]))
        || (rest[0].is_any(&["create", "alter", "drop"])
            && rest.iter().take(4).any(|token| token.is_any(&OBJECTS)))
}

/// BigQuery needs no FROM after DELETE, and no INTO after MERGE.
fn starts_bigquery_write(rest: &[Token<'_>]) -> bool {
    let has = |word| rest.iter().take(12).any(|token| token.is(word));
    (rest[0].is_any(&["export", "load"]) && is_at(rest, 1, &["data", "model"]))
        || (rest[0].is("delete") && has("where"))
        || (rest[0].is("merge") && has("using"))
        || (rest[0].is_any(&["create", "drop"]) && rest.iter().take(4).any(|t| t.is("model")))
}

/// Snowflake's `FROM @files`, which may also stand in quotes.
fn names_stage(all: &[Token<'_>], at: usize) -> bool {
    all[at].is("@")
        || (all[at].text.starts_with("'@") && at > 0 && all[at - 1].is_any(&["from", "join"]))
}

/// `TABLE(name(…))`, for any name but those that are `known` only to read.
fn calls_table_function(rest: &[Token<'_>], known: &[&str]) -> bool {
    let [table, open, inner @ ..] = rest else { return false };
    if !(table.is("table") && open.is("(")) {
        return false;
    }
    let name = inner.iter().take_while(|token| token.kind != Kind::Symbol || token.is("."));
    let length = name.count();
    is_at(inner, length, &["(", "!"]) && !(length == 1 && inner[0].is_any(known))
}
