//! A finding as a SQL script, which is replayed before anyone is shown it.

use serde::Serialize;

use super::Case;
use super::cause::Cause;
use super::domain::Cell;
use super::oracle::{Oracle, Results, bag};
use super::scratch;
use super::variant::Variant;
use crate::sql::tokens::tokens;
use crate::sqlite::quoted;
use crate::value::json::write_value;
use crate::value::{Row, show_row};

const SHOWN_ROWS: usize = 20;

#[derive(Debug, Serialize)]
pub struct Finding {
    causes: Vec<Cause>,
    tables: Vec<Filled>,
    gold_rows: serde_json::Value,
    rows: serde_json::Value,
    replay: String,
}

/// A table of the variant, with the columns that were given values.
#[derive(Debug, Serialize)]
struct Filled {
    name: String,
    columns: Vec<String>,
    rows: serde_json::Value,
}

/// `None` if the script, on a new database, does not give these results.
pub fn write(
    case: &Case,
    oracle: &Oracle<'_>,
    variant: &Variant,
    results: &Results,
    causes: Vec<Cause>,
) -> Option<Finding> {
    let plan = oracle.plan;
    let mut setup: Vec<_> = scratch::definitions(plan).into_iter().map(one_line).collect();
    for (planned, rows) in
        plan.tables.iter().zip(&variant.tables).filter(|(_, rows)| !rows.is_empty())
    {
        let values = rows.iter().map(|row| row.iter().map(literal).collect::<Vec<_>>().join(", "));
        let values = values.collect::<Vec<_>>().join("),\n  (");
        setup.push(format!("INSERT {} VALUES\n  ({values})", scratch::insert_into(planned)));
    }
    let connection = scratch::connect(setup.iter().map(String::as_str)).ok()?;
    let query = |sql: &str| scratch::run(&mut scratch::compile(&connection, sql)?);

    let reasons: Vec<_> = causes.iter().map(|cause| cause.text.as_str()).collect();
    let mut script =
        comment(&format!("Question {} on {}. {}", case.question_id, case.db_id, case.text));
    script += &comment("The two queries match on the real database, and differ on these rows.");
    script += &comment(&format!("Cause: {}.", reasons.join("; ")));
    script += &comment("To replay: sqlite3 :memory: < THIS_FILE");
    script += &format!("\n{};\n", setup.join(";\n"));
    let sides = [("gold", &results.gold), ("prediction", &results.pred)];
    let mut replayed = Vec::new();
    for (sql, (side, expected)) in oracle.texts().map(one_line).iter().zip(sides) {
        let rows = query(sql)?;
        // The clock may have moved, so a result that reads it is not compared.
        (bag(&rows) == bag(expected) || crate::sqlite::take_clock_read().machines_clock)
            .then_some(())?;
        script += &format!("\n{}{sql};\n", listing(side, &rows));
        replayed.push(json(&rows));
    }
    let tables = plan.tables.iter().map(|planned| {
        let columns: Vec<_> = planned.slots.iter().map(|slot| slot.column.name.clone()).collect();
        let names = columns.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
        let rows = query(&format!("SELECT {names} FROM {}", quoted(&planned.table.name)))?;
        Some(Filled { name: planned.table.name.clone(), columns, rows: json(&rows)? })
    });
    let [gold_rows, rows] = replayed.try_into().ok()?;
    Some(Finding {
        causes,
        tables: tables.collect::<Option<_>>()?,
        gold_rows: gold_rows?,
        rows: rows?,
        replay: script,
    })
}

pub fn literal(cell: &Cell) -> String {
    match cell {
        Cell::Null => "NULL".into(),
        Cell::Integer(number) => number.to_string(),
        Cell::Real(number) => format!("{number:?}"),
        Cell::Text(text) if text.contains(char::is_control) => {
            format!("CAST(x'{}' AS TEXT)", hex::encode(text))
        }
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Cell::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
    }
}

/// Without comments, line breaks or a last semicolon: the shell gives some lines its own meaning.
fn one_line(sql: &str) -> String {
    let (mut line, mut end) = (String::new(), sql.as_ptr());
    for token in tokens(sql).take_while(|token| !token.is(";")) {
        line.extend((token.text.as_ptr() != end && !line.is_empty()).then_some(' '));
        line.push_str(token.text);
        end = token.text.as_bytes().as_ptr_range().end;
    }
    line
}

fn comment(text: &str) -> String {
    format!("-- {}\n", text.replace(char::is_control, " ").trim_end())
}

fn listing(side: &str, rows: &[Row]) -> String {
    let heading = match rows.len() {
        0 => format!("The {side} returns no rows."),
        1 => format!("The {side} returns 1 row:"),
        many => format!("The {side} returns {many} rows:"),
    };
    let shown = rows.iter().take(SHOWN_ROWS).map(|row| format!("  {}", show_row(row)));
    let more = (rows.len() > SHOWN_ROWS).then(|| "  …".to_owned());
    [heading].into_iter().chain(shown).chain(more).map(|line| comment(&line)).collect()
}

fn json(rows: &[Row]) -> Option<serde_json::Value> {
    let mut text = Vec::new();
    let lists = rows.iter().map(|row| crate::value::Value::List(row.clone()));
    write_value(&mut text, &crate::value::Value::List(lists.collect()));
    serde_json::from_slice(&text).ok()
}
