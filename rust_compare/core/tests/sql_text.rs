//! What is learnt from SQL text without running it.

use nlsql_core::sql::tokens::tokens;
use nlsql_core::sql::{attempts_write, extract, fingerprint, is_blank, is_ordered, reads_table};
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
        ],
        &["SELECT replace(a, 'x', 'y'), 'DROP TABLE t' FROM t", "SELECT 1; Replace the name."],
    );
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
        assert_eq!(extract(reply), sql, "from {reply}");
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
        text in "(with|as|from|select|order by|drop|```|/\\*|\\*/|--|\\$a\\$|[ \n()'\"`\\[\\]\\\\;,.!$é\u{a0}1x]){0,14}",
    ) {
        let length: usize = tokens(&text).map(|token| token.text.len()).sum();
        prop_assert!(length <= text.len() && text.contains(extract(&text)));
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
