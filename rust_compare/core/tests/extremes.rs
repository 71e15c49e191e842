//! No SQL overflows the stack or takes more than linear time. A test's thread has the small stack
//! of those that read a snapshot, and at these sizes quadratic work would never end.

use nlsql_core::rule::{Rule, damages_names};
use nlsql_core::sql::{Choice, attempts_write, extract, fingerprint, is_ordered, reads_table};
use nlsql_core::structure::{Catalog, Dialect, SqlDiff, diff_sql, sort_columns};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DIALECTS: [Dialect; 5] =
    [Dialect::Sqlite, Dialect::Postgresql, Dialect::Mysql, Dialect::Duckdb, Dialect::Generic];

/// A query is `start`, then `opening` many times, a name, and `closing` as many times.
const SHAPES: [(&str, &str, &str); 25] = [
    ("SELECT ", "(", ")"),
    ("SELECT ", "1+", ""),
    ("SELECT ", "- ", ""),
    ("SELECT ", "NOT ", ""),
    ("SELECT ", "", " NOTNULL"),
    ("SELECT ", "", "::int"),
    ("SELECT ", "", ".a"),
    ("SELECT ", "a[", "]"),
    ("SELECT ", "CAST(", ")"),
    ("SELECT ", "CASE WHEN a THEN ", " END"),
    ("SELECT ", "a\u{a0}", ""),
    ("SELECT 1::", "", "[]"),
    ("SELECT a[", "1+", ""),
    ("SELECT 2 /*! +", "1+", ""),
    ("SELECT '\\' a, ", "1+", ""),
    ("SELECT ", "1 UNION SELECT ", ""),
    ("SELECT * FROM ", "t JOIN ", ""),
    ("SELECT * FROM ", "t JOIN ", " ON 1"),
    ("SELECT * FROM ", "(SELECT * FROM ", ")"),
    ("SELECT 1 ORDER BY ", "a OR ", ""),
    ("WITH ", "a AS (", ")"),
    ("WITH ", "a AS (SELECT * FROM a, b()), ", ""),
    ("", "EXPLAIN ", ""),
    ("", "```[```", ""),
    ("", "```\\'x", ""),
];

fn ask_about(sql: &str, other: &str, dialect: Dialect) -> SqlDiff {
    let _ = (is_ordered(sql), reads_table(sql), attempts_write(sql), fingerprint(sql));
    let _ = (damages_names(sql), Rule::named("spider").unwrap().prepare(sql, false));
    assert!(extract(sql, Choice::Last).map_or(0, |found| found.sql.len()) <= sql.len());
    sort_columns(sql, dialect, &Catalog::default(), 1);
    diff_sql(other, sql, dialect, &Catalog::default(), true)
}

fn repeated((start, opening, closing): (&str, &str, &str), times: usize) -> String {
    [start, &opening.repeat(times), "a", &closing.repeat(times)].concat()
}

#[test]
fn sql_near_the_limits_is_laid_out_in_every_dialect() {
    for (shape, dialect) in SHAPES.into_iter().flat_map(|shape| DIALECTS.map(|d| (shape, d))) {
        for times in [60, 130, 400, 2600, 3900, 7900] {
            let diff = ask_about(&repeated(shape, times), "SELECT 1", dialect);
            assert!(!diff.tags.is_empty() && !diff.lines.unwrap()[1].is_empty(), "{shape:?}");
        }
    }
}

#[test]
fn a_reply_that_loops_is_read_in_one_pass() {
    let pieces = [
        "<think>",
        "</think>",
        "<sql>",
        "<sql>/*",
        "<sql>-- a\n",
        "```\n",
        "```/*",
        "`select ",
        "(",
        " ",
        "*",
        ": \"select ",
        "select 1; /*",
        "SELECT 1\nNote: ",
        "'\\'a",
        "[",
        "as (update a ",
        "~~~a\n",
    ];
    for piece in pieces {
        let reply = format!("So\n{}", piece.repeat(20_000));
        assert!(!attempts_write(&reply), "{piece}");
    }
}

#[test]
fn sql_far_past_the_limits_is_too_deep() {
    for shape in SHAPES {
        let diff = ask_about(&repeated(shape, 110_000), "SELECT 1", Dialect::Postgresql);
        assert_eq!(diff.tags, ["too_deep"], "{shape:?}");
        assert!(diff.lines.unwrap()[1].iter().all(|line| line.indent < 200), "{shape:?}");
    }
}

#[test]
fn tokens_are_counted_as_the_dialect_sees_them() {
    let subscript = format!("SELECT a[1{}]", "+1".repeat(40_000));
    assert_eq!(ask_about(&subscript, "SELECT 1", Dialect::Postgresql).tags, ["too_deep"]);
    assert!(ask_about(&subscript, "SELECT 1", Dialect::Sqlite).f1.is_some());
}

/// Queries that mostly parse, so that the comparison is reached.
fn query() -> impl Strategy<Value = String> {
    let leaf = "a|t\\.b|\"é\"|`c`|\\*|t\\.\\*|0|1|99999999999999999999|1\\.0|''|'é\n'|NULL|\\?";
    let value = leaf.prop_recursive(4, 12, 2, |inner| {
        let form = "@ (\\+|/|\\|\\||=|AND|OR|LIKE|IS|IS NOT) #|(count|max|round|iif|concat)\\((@|@, #|DISTINCT @|)\\)\
            |CAST\\(@ AS REAL\\)|CASE @ WHEN # THEN 1 END|@ IN \\((#|)\\)|@ BETWEEN # AND 2|NOT @\
            |\\(SELECT @ FROM u WHERE #\\)|\\(@, #\\)|sum\\(@\\) OVER \\(ORDER BY #\\)|EXISTS \\(VALUES \\(@\\)\\)";
        (form, inner.clone(), inner).prop_map(|(form, a, b)| form.replace('@', &a).replace('#', &b))
    });
    let form = "(WITH t(\\(a, b\\))? AS \\(SELECT @\\) )?SELECT (DISTINCT )?@( AS a)?(, #)?\
        ( FROM (t|\\(SELECT #\\) t)(, u| LEFT JOIN u ON @| JOIN u USING \\(a\\)| NATURAL JOIN t)?)?\
        ( WHERE #)?( GROUP BY (@|1|9))?( UNION SELECT #)?( ORDER BY (#|0|1|9)( DESC)?)?( LIMIT @)?";
    (form, value.clone(), value).prop_map(|(form, a, b)| form.replace('@', &a).replace('#', &b))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500 * std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_two_queries_can_be_compared_and_each_equals_itself(
        gold in query(),
        pred in query(),
        dialect in proptest::sample::select(&DIALECTS[..]),
    ) {
        if let Some(f1) = ask_about(&pred, &gold, dialect).f1 {
            prop_assert!((0.0..=1.0).contains(&f1));
            prop_assert_eq!(ask_about(&pred, &pred, dialect).tags, [""; 0]);
        }
    }
}
