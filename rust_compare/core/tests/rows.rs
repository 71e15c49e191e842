//! Digests and the JSON form of rows, against plain reference implementations.

use std::collections::BTreeSet;

use nlsql_core::digest::{Digester, Summary};
use nlsql_core::value::json::{parse_rows, write_value};
use nlsql_core::value::{RowCollector, RowSink, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn summary<'a>(rows: impl IntoIterator<Item = Vec<Value<'a>>>) -> Summary {
    let mut digester = Digester::default();
    for row in rows {
        row.iter().for_each(|value| digester.cell(value));
        digester.end_row();
    }
    digester.finish()
}

fn ints(rows: &[Vec<i64>]) -> Summary {
    summary(rows.iter().map(|row| row.iter().copied().map(Value::Int).collect()))
}

/// The shortcut applies only to a cell that has more than its window of text after it.
const LAST_ROW: &str = r#"["a row that is longer than the shortcut's window"]"#;

/// The cell as it is read in the middle of a result.
fn read_cell(cell: &str) -> Option<Value<'static>> {
    let mut collector = RowCollector::default();
    parse_rows(format!("[[{cell}],{LAST_ROW}]").as_bytes(), &mut collector).ok()?;
    collector.rows.into_iter().next().filter(|row| row.len() == 1)?.pop()
}

fn any_value() -> impl Strategy<Value = Value<'static>> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        proptest::num::f64::ANY.prop_map(Value::Float),
        "-?[0-9]{1,30}\\.[0-9]{1,30}".prop_map(|text| Value::Decimal(text.into())),
        any::<String>().prop_map(|text| Value::Text(text.into_bytes().into())),
        any::<Vec<u8>>().prop_map(|bytes| Value::Text(bytes.into())),
        any::<Vec<u8>>().prop_map(|bytes| Value::Blob(bytes.into())),
    ];
    scalar.prop_recursive(2, 6, 3, |inner| {
        let field = ("\\$?\\$?(blob|float|a)", inner.clone());
        prop_oneof![
            proptest::collection::vec(inner, 0..3).prop_map(Value::List),
            proptest::collection::vec(field, 0..2).prop_map(Value::Object),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn digests_are_equal_exactly_when_the_rows_are(
        a in proptest::collection::vec(proptest::collection::vec(0..2_i64, 0..3), 0..4),
        b in proptest::collection::vec(proptest::collection::vec(0..2_i64, 0..3), 0..4),
    ) {
        let (ours, theirs) = (ints(&a).digests, ints(&b).digests);
        let sorted = |rows: &[Vec<i64>]| { let mut rows = rows.to_vec(); rows.sort(); rows };
        prop_assert_eq!(ours.ordered == theirs.ordered, a == b);
        prop_assert_eq!(ours.bag == theirs.bag, sorted(&a) == sorted(&b));
        prop_assert_eq!(ours.set == theirs.set, BTreeSet::from_iter(&a) == BTreeSet::from_iter(&b));
    }

    #[test]
    fn a_value_survives_json_with_its_type(value in any_value()) {
        let mut json = Vec::new();
        write_value(&mut json, &value);
        let read = read_cell(std::str::from_utf8(&json).unwrap()).unwrap();
        prop_assert_eq!(format!("{read:?}"), format!("{value:?}"));
    }

    #[test]
    fn a_number_is_read_as_the_standard_library_reads_it(
        text in "-?(0|[1-9][0-9]{0,17})(\\.[0-9]{1,19})?([eE][-+]?[0-9]{1,2})?",
    ) {
        let expected = text.parse().map_or_else(|_| Value::Float(text.parse().unwrap()), Value::Int);
        prop_assert_eq!(format!("{:?}", read_cell(&text).unwrap()), format!("{expected:?}"));
    }

    #[test]
    fn a_cell_is_accepted_exactly_when_it_is_json(
        text in "[-+0-9.e ]{1,6}|\"a{0,70}[a\"\\\\n\t\x1f \x7f\u{e9}\u{1f600}]{0,6}\"|nul{0,3}",
    ) {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(read_cell(&text).is_some(), is_json);
        if let Ok(string) = serde_json::from_str::<String>(&text) {
            prop_assert_eq!(format!("{:?}", read_cell(&text).unwrap()), format!("{:?}", Value::text(&string)));
        }
    }

    #[test]
    fn no_bytes_make_the_reader_panic(bytes in "[\\[\\],0-9. \"na-]{0,40}") {
        let mut collector = RowCollector::default();
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&bytes).is_ok();
        prop_assert!(parse_rows(bytes.as_bytes(), &mut collector).is_err() || is_json);
    }
}

#[test]
fn text_that_is_not_utf8_is_no_json() {
    for length in 0..70 {
        let text = [&b"a".repeat(length)[..], b"\xe9"].concat();
        let line = [b"[[\"", &text[..], b"\"],", LAST_ROW.as_bytes(), b"]"].concat();
        assert!(parse_rows(&line, &mut RowCollector::default()).is_err(), "after {length} bytes");
    }
}

#[test]
fn a_large_result_has_the_set_digest_of_its_distinct_rows() {
    let distinct: Vec<_> = (0..50_000).map(|n| vec![n]).collect();
    let repeated: Vec<_> =
        (0..200_000).map(|n| vec![if n < 100_000 { n % 50_000 } else { 7 }]).collect();
    assert_eq!(ints(&repeated).digests.set, ints(&distinct).digests.bag);
}

#[test]
fn cells_cannot_run_into_each_other() {
    let long = "x".repeat(300);
    let rows: [&[&str]; 5] = [&["ab", "c"], &["a", "bc"], &["abc"], &[&long], &[&long[1..]]];
    let digests =
        rows.map(|row| summary([row.iter().map(|cell| Value::text(cell)).collect()]).digests.set);
    assert_eq!(BTreeSet::from(digests).len(), rows.len());
}
