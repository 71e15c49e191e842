//! What is learnt from SQL text without running it.

use nlsql_core::rules_version::RulesVersion;
use nlsql_core::sql::guard::{self, Effect, Form};
use nlsql_core::sql::tokens::{Syntax, tokens};
use nlsql_core::sql::{
    Choice, attempts_write, attempts_write_under, extract, fingerprint, is_blank, is_ordered,
    reads_table,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[track_caller]
fn check(fact: fn(&str) -> bool, holds: &[&str], does_not: &[&str]) {
    holds.iter().for_each(|sql| assert!(fact(sql), "should hold for {sql}"));
    does_not.iter().for_each(|sql| assert!(!fact(sql), "should not hold for {sql}"));
}

#[test]
fn only_spacing_and_comments_are_blank() {
    check(is_blank, &["", " \r\n", "-- none", "/* a */ /* open"], &[";", "''", "-- a\n1"]);
}

#[test]
fn only_the_outermost_order_by_orders_a_query() {
    check(
        is_ordered,
        &[
            "SELECT a FROM t ORDER\nBY a;",
            "(SELECT a FROM t ORDER BY a)",
            "SELECT a FROM t UNION SELECT b FROM u order /**/ by 1",
        ],
        &[
            "SELECT * FROM (SELECT a FROM t ORDER BY a)",
            "SELECT rank() OVER (ORDER BY a) FROM t",
            "WITH w AS (SELECT a FROM t ORDER BY a) SELECT * FROM w",
            "SELECT 'order by' FROM t -- order by a",
        ],
    );
}

#[test]
fn a_table_is_read_only_by_name() {
    check(
        reads_table,
        &[
            "SELECT (SELECT max(a) FROM t)",
            "SELECT * FROM (SELECT 1), \"my table\"",
            "SELECT * FROM (t JOIN u USING (a))",
            "WITH t AS (SELECT * FROM t) SELECT * FROM t",
        ],
        &[
            "SELECT 1",
            "SELECT * FROM (VALUES (1), (2)) AS v",
            "WITH w(a) AS (SELECT 3) SELECT a FROM w",
            "SELECT EXTRACT(YEAR FROM now), 1 IS DISTINCT FROM x",
            "SELECT value FROM json_each('[1]')",
        ],
    );
}

#[test]
fn a_write_is_found_in_any_statement_and_prose_is_none() {
    check(
        attempts_write,
        &[
            "DELETE FROM absent",
            "SELECT 1; DROP TABLE t",
            "WITH w AS (SELECT 1) INSERT INTO t SELECT * FROM w",
            "```sql\nUPDATE t SET a = 1\n```",
            "SELECT * INTO TEMP TABLE s.copy FROM t",
            "SELECT a FROM t INTO OUTFILE 'x'",
            "SELECT 1 /*!50000 INTO DUMPFILE 'x' */",
            "COPY (SELECT 1) TO PROGRAM 'x'",
            "copy t (a, b) from 'x.csv'",
            "WITH d AS MATERIALIZED (DELETE FROM t RETURNING 1) SELECT * FROM d",
            "EXPLAIN (ANALYZE, BUFFERS) UPDATE t SET a = 1",
            "UPDATE a JOIN b ON a.id = b.id AND a.x = b.x SET a.y = 1",
            "TRUNCATE a, b, c RESTART IDENTITY",
            "# it's gone\nDROP TABLE t",
            "/* /* */ SELECT */ DROP TABLE t",
            "SELECT pg_catalog.setval('ids', 1)",
            "PRAGMA main.user_version = 7",
        ],
        &[
            "SELECT replace(a, 'x', 'y'), 'DROP TABLE t' FROM t",
            "SELECT 1; Replace the name.",
            "SELECT a INTO @kept FROM t",
            "SELECT a FROM t FOR UPDATE",
            "SELECT t.into, 1 AS into, `put into x`, nextval FROM t # insert into t",
            "WITH w AS (SELECT max(a) delete FROM t) SELECT (update), truncate(a, 1) FROM w",
            "EXPLAIN DELETE FROM t",
            "PRAGMA table_info(t)",
            "Select names and put them into a list",
            "Copy this to your editor",
            "Create a table of names",
        ],
    );
}

#[test]
fn the_first_rules_keep_their_own_definition_of_a_write() {
    let under =
        |sql| [RulesVersion::FIRST, RulesVersion::LATEST].map(|r| attempts_write_under(r, sql));
    assert_eq!(under("COPY t TO 'x'"), [false, true]);
    assert_eq!(under("Create a table of names"), [true, false]);
    assert_eq!(under("```sql\nDROP TABLE t\n```"), [true, true]);
}

#[test]
fn text_is_read_as_its_engine_reads_it() {
    for (syntax, sql, form, effect) in [
        (
            Syntax::Postgresql,
            "SELECT E'\\'; a', $a1$;$a1$, ARRAY['];']",
            Form::Select,
            Effect::None,
        ),
        (Syntax::Postgresql, "-- a\rCOMMIT --\nSELECT", Form::Command, Effect::None),
        (Syntax::Postgresql, "FROM pg_sleep(1);;", Form::OtherQuery, Effect::Side),
        (Syntax::Mysql, "SELECT 1--1; SELECT 2", Form::Several, Effect::None),
        (Syntax::Mysql, "SELECT 1 $a$, `\\`, 1.0INTO OUTFILE 'x'", Form::Select, Effect::Write),
        (Syntax::Mysql, "SELECT @a := 1 # ; DROP TABLE t", Form::Select, Effect::Side),
        (Syntax::Sqlite, "/* /* */ ;", Form::Empty, Effect::None),
    ] {
        assert_eq!(guard::check(sql, syntax), (form, effect), "for {sql}");
    }
}

#[test]
fn sql_is_taken_out_of_fences() {
    for (reply, sql) in [
        ("```sql\nSELECT `a` FROM `t`\n```", "SELECT `a` FROM `t`"),
        ("```SELECT 1```", "SELECT 1"),
        ("```sql SELECT `a` FROM `t````", "SELECT `a` FROM `t`"),
        ("Here it's:\n```text\nplan\n```\nand\n```\nSELECT 2\n```", "SELECT 2"),
        ("SELECT 3\n```\nThat counts them.", "SELECT 3"),
        ("```sql\nSELECT 4", "SELECT 4"),
        ("SELECT '```' ", "SELECT '```' "),
    ] {
        assert_eq!(extract(reply, Choice::Last).unwrap().sql, sql, "from {reply}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_can_be_asked_about(
        text in "(with|as|from|select|order by|drop|pragma|into|<sql>|</think>|~~~|#|:|```|/\\*|\\*/|--|\\$a\\$|[ \n()'\"`\\[\\]\\\\;,.!$é\u{a0}1x]){0,14}",
    ) {
        let length: usize = tokens(&text).map(|token| token.text.len()).sum();
        prop_assert!(length <= text.len());
        prop_assert!(extract(&text, Choice::Last).map_or(true, |found| text.contains(&*found.sql)));
        for syntax in [Syntax::Sqlite, Syntax::Postgresql, Syntax::Mysql] {
            guard::check(&text, syntax);
        }
        prop_assert_eq!(is_blank(&text), length == 0);
        prop_assert!(length > 0 || !(is_ordered(&text) | reads_table(&text) | attempts_write(&text)));
        let _ = (is_ordered(&text), reads_table(&text), attempts_write(&text), fingerprint(&text));
    }

    #[test]
    fn a_fingerprint_ignores_spacing_and_case_but_not_what_is_quoted(
        words in proptest::collection::vec("[a-z]{1,3}|'[a-z ]{1,3}x'|<=|,", 1..6),
        gap in " |\n\t|/\\* c \\*/| -- c\n",
    ) {
        let shouted = |word: &String| if word.starts_with('\'') { word.clone() } else { word.to_uppercase() };
        let respelled = words.iter().map(shouted).collect::<Vec<_>>().join(&gap) + ";";
        let plain = words.join(" ");
        prop_assert_eq!(fingerprint(&plain), fingerprint(&respelled));
        prop_assert_eq!(fingerprint(&plain) == fingerprint(&plain.to_uppercase()), !plain.contains('\''));
    }
}
