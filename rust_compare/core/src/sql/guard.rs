//! Whether SQL writes, and whether it is exactly one query, judged from its tokens.
//!
//! This is no sandbox: only the engine knows what a view or a user's function does.

use super::tokens::{Kind, Syntax, Token, tokens, tokens_in};
use super::warehouse;

/// What a text consists of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Empty,
    /// One statement that starts with SELECT, WITH or VALUES.
    Select,
    /// One statement of another kind that gives rows, such as SHOW or DuckDB's `FROM t`.
    OtherQuery,
    /// One statement that is no query, such as COMMIT, or text that is not SQL.
    Command,
    Several,
}

/// What a text does besides reading, from the least to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// It locks, waits, sets a variable or reads outside the database.
    Side,
    /// It changes a database or a file.
    Write,
}

pub(super) const SELECT_WORDS: [&str; 3] = ["select", "with", "values"];
pub(super) const OTHER_QUERY_WORDS: [&str; 9] =
    ["table", "show", "explain", "describe", "desc", "from", "summarize", "pivot", "unpivot"];

/// SQLite's pragmas that describe the schema; their argument names a table or an index.
pub(crate) const DESCRIBING_PRAGMAS: [&str; 7] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "index_xinfo",
    "foreign_key_list",
];
const CHECKING_PRAGMAS: [&str; 3] = ["foreign_key_check", "integrity_check", "quick_check"];
/// Those whose value is stored in the database's file, or lets it be rewritten.
#[rustfmt::skip]
const FILE_PRAGMAS: [&str; 9] = [
    "application_id", "auto_vacuum", "incremental_vacuum", "journal_mode", "page_size",
    "schema_version", "user_version", "wal_checkpoint", "writable_schema",
];

#[rustfmt::skip]
const WRITING_FUNCTIONS: [&str; 16] = [
    "writefile", "nextval", "setval", "dblink_exec", "lo_creat", "lo_create", "lo_export",
    "lo_from_bytea", "lo_import", "lo_put", "lo_truncate", "lo_unlink", "lowrite",
    "pg_file_rename", "pg_file_unlink", "pg_file_write",
];
#[rustfmt::skip]
const SIDE_EFFECT_FUNCTIONS: [&str; 19] = [
    "load_extension", "readfile", "edit", "fsdir", "fts3_tokenizer", "set_config", "query_to_xml",
    "sleep", "benchmark", "load_file", "get_lock", "release_lock", "release_all_locks",
    "read_csv", "read_csv_auto", "read_parquet", "read_text", "read_blob", "read_json",
];
const SIDE_EFFECT_PREFIXES: [&str; 3] = ["pg_", "lo_", "dblink"];

/// What CREATE, ALTER and DROP act on.
#[rustfmt::skip]
const OBJECTS: [&str; 22] = [
    "table", "tables", "index", "view", "trigger", "database", "schema", "function", "procedure",
    "user", "role", "sequence", "type", "extension", "macro", "policy", "domain", "event",
    "tablespace", "secret", "system", "owned",
];

/// A verb writes if one of the given words is among so many tokens after it.
const VERBS: [(&[&str], usize, &[&str]); 14] = [
    (&["insert", "replace", "merge"], 3, &["into"]),
    (&["insert", "replace"], 2, &["values", "set", "select", "overwrite"]),
    (&["delete"], 7, &["from"]),
    (&["update"], 7, &["set"]),
    (&["create"], 6, &OBJECTS),
    (&["drop", "alter", "rename"], 2, &OBJECTS),
    (&["grant", "revoke"], 12, &["on", "to", "from"]),
    (&["attach"], 3, &["as", "database"]),
    (&["truncate", "optimize", "repair"], 1, &["table"]),
    (&["export", "import"], 1, &["database", "foreign", "table"]),
    (&["load"], 3, &["infile"]),
    (&["copy"], 2, &["into", "database"]),
    (&["comment"], 1, &["on"]),
    (&["refresh"], 1, &["materialized"]),
];

/// The form and the worst effect of `sql`, as an engine with this syntax reads it.
///
/// Where it is not known how the engine divides the text, the worst reading counts.
pub fn check(sql: &str, syntax: Syntax) -> (Form, Effect) {
    let or_as = |(form, effect): (Form, Effect), sql: &str, other: Syntax| {
        let all: Vec<_> = tokens_in(sql, other).collect();
        let form = if statements(&all).nth(1).is_some() { Form::Several } else { form };
        (form, if statements(&all).any(statement_writes) { Effect::Write } else { effect })
    };
    let own = check_as(sql, syntax);
    match syntax {
        Syntax::Any => Syntax::KNOWN.into_iter().fold(own, |worst, other| or_as(worst, sql, other)),
        // Its manual does not say whether a carriage return ends a comment.
        Syntax::Snowflake if sql.contains('\r') => {
            let (form, effect) = check_as(&sql.replace('\r', " "), syntax);
            (if own.0 == Form::Select { form } else { own.0 }, effect.max(own.1))
        }
        _ => own,
    }
}

fn check_as(sql: &str, syntax: Syntax) -> (Form, Effect) {
    let all: Vec<_> = tokens_in(sql, syntax).collect();
    // Snowflake chains statements with `->>`.
    let divides =
        |token: &Token<'_>| token.is(";") || (syntax == Syntax::Snowflake && token.is("->>"));
    let parts = || all.split(divides).filter(|statement| !statement.is_empty());
    let mut each = parts();
    let form = match (each.next(), each.next()) {
        (None, _) => Form::Empty,
        (Some(only), None) => match only.iter().find(|token| !token.is("(")) {
            Some(first) if first.is_any(&SELECT_WORDS) => Form::Select,
            Some(first) if syntax == Syntax::Bigquery && first.is("from") => Form::Select,
            Some(first) if first.is_any(&OTHER_QUERY_WORDS) => Form::OtherQuery,
            _ => Form::Command,
        },
        _ => Form::Several,
    };
    let sets_pragma = syntax == Syntax::Sqlite && statements(&all).any(sets_pragma);
    let effect = if sets_pragma || parts().any(statement_writes) {
        Effect::Write
    } else if !syntax.is_warehouse() && (0..all.len()).any(|at| starts_side_effect(&all[at..])) {
        Effect::Side
    } else {
        Effect::None
    };
    if !(syntax.is_warehouse() || syntax == Syntax::Any) {
        return (form, effect);
    }
    (
        form,
        (0..all.len()).map(|at| warehouse::effect_at(&all, at, syntax)).fold(effect, Effect::max),
    )
}

/// Whether any statement would change a database or a file, when the dialect is not known.
pub fn writes(sql: &str) -> bool {
    let all: Vec<_> = tokens(sql).collect();
    let writes_in = |syntax| check(sql, syntax).1 == Effect::Write;
    // Engines disagree on where these comments end, so each gets its own reading.
    let has_mysql_comment = || {
        sql.contains("/*M!")
            || all.iter().any(|token| token.is("#") || token.text.starts_with("/*!"))
    };
    let has_postgresql_comment = || sql.contains('\r') || sql.matches("/*").nth(1).is_some();
    statements(&all).any(statement_writes)
        || (memchr::memchr2(b'#', b'!', sql.as_bytes()).is_some()
            && has_mysql_comment()
            && writes_in(Syntax::Mysql))
        || ((sql.contains("--") || sql.contains("/*"))
            && has_postgresql_comment()
            && writes_in(Syntax::Postgresql))
}

fn statements<'t, 's>(all: &'t [Token<'s>]) -> impl Iterator<Item = &'t [Token<'s>]> {
    all.split(|token| token.is(";")).filter(|statement| !statement.is_empty())
}

pub(super) fn is_at(statement: &[Token<'_>], at: usize, words: &[&str]) -> bool {
    statement.get(at).is_some_and(|token| token.is_any(words))
}

fn statement_writes(statement: &[Token<'_>]) -> bool {
    let Some(statement) = part_that_runs(statement) else { return false };
    starts_write(statement)
        || writes_in_with(statement)
        || selects_into(statement)
        || statement
            .windows(2)
            .any(|pair| pair[1].is("(") && names_any(&pair[0], &WRITING_FUNCTIONS))
        || statement.windows(3).any(|w| w[0].is("next") && w[1].is("value") && w[2].is("for"))
}

fn names_any(token: &Token<'_>, names: &[&str]) -> bool {
    token.is_any(names)
        || (token.kind == Kind::Quoted && names.contains(&token.name().to_lowercase().as_str()))
}

/// EXPLAIN runs its statement only with ANALYZE. BEGIN and PREPARE lead up to one.
fn part_that_runs<'t, 's>(statement: &'t [Token<'s>]) -> Option<&'t [Token<'s>]> {
    const STARTS: [&str; 8] =
        ["select", "with", "insert", "update", "delete", "merge", "replace", "create"];
    let is_explain = is_at(statement, 0, &["explain", "describe", "desc"]);
    if !is_explain && !is_at(statement, 0, &["analyze", "begin", "prepare"]) {
        return Some(statement);
    }
    let start = statement.iter().position(|token| token.is_any(&STARTS)).unwrap_or(0);
    let (options, inner) = statement.split_at(start);
    let analyzes = options.iter().any(|token| token.is_any(&["analyze", "analyse"]));
    (!is_explain || analyzes).then_some(inner)
}

/// A verb alone is not enough: a model's prose may well begin with "Replace" or "Update".
pub(super) fn starts_write(statement: &[Token<'_>]) -> bool {
    let [verb, rest @ ..] = statement else { return false };
    let has_article = is_at(rest, 0, &["the", "this", "that", "these", "your", "my", "it"])
        || (is_at(rest, 0, &["a", "an"]) && verb.is_any(&["create", "drop", "alter", "grant"]));
    let has_full_stop = !verb.is_upper_case() && rest.last().is_some_and(|last| last.is("."));
    if has_full_stop || (has_article && !is_at(rest, 1, &["set"]) && rest.len() > 1) {
        return false;
    }
    let starts_with_symbol = rest.first().is_some_and(|next| next.kind == Kind::Symbol);
    let starts_with_string = rest.first().is_some_and(|next| next.text.starts_with(['\'', '$']));
    let followed_by = |reach: usize, words| rest.iter().take(reach).any(|next| next.is_any(words));
    let is_listed = |&(verbs, reach, then): &(&[&str], usize, _)| {
        verb.is_any(verbs) && followed_by(reach, then)
    };
    if !starts_with_symbol && VERBS.iter().any(is_listed) {
        return true;
    }
    match verb.text.to_ascii_lowercase().as_str() {
        "truncate" | "vacuum" | "reindex" | "analyze" | "detach" => {
            let is_short = rest.len() <= 4 && !starts_with_symbol;
            is_short || (verb.is_upper_case() && !is_at(rest, 0, &[":"]))
        }
        "attach" | "do" => starts_with_string,
        "load" => starts_with_string || rest.len() == 1,
        // MySQL needs no INTO, and may join tables before SET.
        "insert" | "replace" => is_at(rest, 1, &["("]) && followed_by(200, &["values", "select"]),
        "update" => followed_by(200, &["set"]) && followed_by(200, &["="]) && !starts_with_symbol,
        "copy" => rest.windows(2).any(|pair| {
            let is_file = pair[1].kind == Kind::Quoted;
            pair[0].is_any(&["to", "from"])
                && (is_file || pair[1].is_any(&["stdin", "stdout", "program"]))
        }),
        "pragma" => pragma_with_value(statement).is_some_and(|name| names_any(name, &FILE_PRAGMAS)),
        _ => false,
    }
}

/// The name in `PRAGMA name = value` or `PRAGMA name(value)`.
fn pragma_with_value<'t, 's>(statement: &'t [Token<'s>]) -> Option<&'t Token<'s>> {
    let name = if is_at(statement, 2, &["."]) { 3 } else { 1 };
    let has_value = is_at(statement, 0, &["pragma"]) && is_at(statement, name + 1, &["=", "("]);
    has_value.then(|| &statement[name])
}

/// On SQLite, a pragma can lift the connection's protection or change what later queries return.
fn sets_pragma(statement: &[Token<'_>]) -> bool {
    pragma_with_value(statement).is_some_and(|name| {
        !names_any(name, &DESCRIBING_PRAGMAS) && !names_any(name, &CHECKING_PRAGMAS)
    })
}

/// A write inside `name AS (…)`, or after it.
fn writes_in_with(statement: &[Token<'_>]) -> bool {
    const CHANGES: [&str; 5] = ["insert", "update", "delete", "merge", "replace"];
    // For each open bracket, whether it holds a WITH query.
    let mut open = Vec::new();
    (1..statement.len()).any(|at| {
        let next_may_write = match statement[at].text {
            "(" => {
                open.push(statement[at - 1].is_any(&["as", "materialized"]));
                open[open.len() - 1]
            }
            ")" => open.pop().unwrap_or(false),
            // The last name of a SEARCH or CYCLE clause.
            _ => statement[0].is("with") && statement[at - 1].is_any(&["set", "using"]),
        };
        next_may_write && is_at(statement, at + 1, &CHANGES) && starts_write(&statement[at + 1..])
    })
}

/// INTO a table or a file, and not a variable.
fn selects_into(statement: &[Token<'_>]) -> bool {
    const AFTER_TABLE: [&str; 9] =
        ["from", "where", "group", "order", "limit", "union", "intersect", "except", ")"];
    // MySQL reads `1.0INTO` as two words.
    let ends_in_into = |token: &Token<'_>| token.text.to_ascii_lowercase().ends_with("into");
    if statement.windows(2).any(|w| w[1].is_any(&["outfile", "dumpfile"]) && ends_in_into(&w[0])) {
        return true;
    }
    // What follows `#` may be a comment of MySQL's.
    let code_length = statement.iter().take_while(|token| !token.is("#")).count();
    let is_into = |at: &usize| statement[*at].is("into") && !statement[at - 1].is_any(&["as", "."]);
    is_at(statement, 0, &["select", "with", "("])
        && (1..code_length).filter(is_into).any(|into| {
            let mut name = into + 1;
            while is_at(statement, name, &["temp", "temporary", "unlogged", "local", "table", "#"])
                && name + 1 < statement.len()
                && !is_at(statement, name + 1, &AFTER_TABLE)
                && !is_at(statement, name + 1, &["."])
            {
                name += 1;
            }
            while is_at(statement, name + 1, &["."]) && name < into + 10 {
                name += 2;
            }
            statement.get(name).is_some_and(|token| token.kind != Kind::Symbol)
                && statement.get(name + 1).is_none_or(|next| next.is_any(&AFTER_TABLE))
        })
}

fn starts_side_effect(rest: &[Token<'_>]) -> bool {
    match rest {
        [name, next, ..] if next.is("(") => {
            let name = name.name().to_ascii_lowercase();
            let is_in_family = SIDE_EFFECT_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            SIDE_EFFECT_FUNCTIONS.contains(&name.as_str()) || (is_in_family && name != "pg_typeof")
        }
        [first, ..] if first.is("for") => is_at(rest, 1, &["update", "share", "no", "key"]),
        [first, ..] if first.is("lock") => is_at(rest, 1, &["in"]) && is_at(rest, 2, &["share"]),
        [first, ..] if first.is("into") => is_at(rest, 1, &["@", ":"]),
        [first, ..] if first.is("@") => is_at(rest, 2, &[":"]) && is_at(rest, 3, &["="]),
        _ => false,
    }
}
