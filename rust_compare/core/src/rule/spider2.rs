//! Spider 2.0-lite's match. Its script passes every result through a CSV file and pandas, so a
//! column's type is whatever its text looks like.

use super::{Comparison, MISMATCH, Pair, Tolerance, matched, python_text, width};
use crate::error::Result;
use crate::value::{Row, Value};

const ABSOLUTE_TOLERANCE: f64 = 0.01;
const RELATIVE_TOLERANCE: f64 = 1e-9;

/// What pandas reads as a missing value.
const MISSING: [&str; 19] = [
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
];

/// A cell as Python would print it, and its value if it is a number.
#[derive(Clone)]
struct Cell {
    text: String,
    number: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Int,
    Float,
    Other,
}

fn number(value: f64) -> Cell {
    Cell { text: python_text::float(value), number: Some(value) }
}

/// A column with its type inferred, and 0 for what is missing.
fn infer(rows: &[Row], at: usize) -> (Type, Vec<Cell>) {
    let text = |value: &Value<'_>| {
        Some(python_text::of(value).0).filter(|text| !MISSING.contains(&text.as_str()))
    };
    let texts: Vec<_> = rows.iter().map(|row| text(&row[at])).collect();
    let all = |parse: &dyn Fn(&str) -> Option<Cell>, missing: Option<Cell>| {
        let cells = texts.iter().map(|text| text.as_deref().map_or_else(|| missing.clone(), parse));
        cells.collect::<Option<Vec<_>>>()
    };
    let int = |text: &str| {
        let int = text.trim().parse::<i128>().ok()?;
        Some(Cell { text: int.to_string(), number: Some(int as f64) })
    };
    let float =
        |text: &str| text.trim().parse().ok().filter(|value: &f64| !value.is_nan()).map(number);
    let flag = |text: &str| {
        let value = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word))?;
        Some(Cell { text: ["False", "True"][value].into(), number: Some(value as f64) })
    };
    let string = |text: &str| Some(Cell { text: text.into(), number: None });
    (all(&int, None).map(|cells| (Type::Int, cells)))
        .or_else(|| all(&float, Some(number(0.0))).map(|cells| (Type::Float, cells)))
        .or_else(|| {
            all(&flag, int("0"))
                .or_else(|| all(&string, int("0")))
                .map(|cells| (Type::Other, cells))
        })
        .unwrap_or((Type::Other, vec![]))
}

fn table(rows: &[Row], columns: impl Iterator<Item = usize>, ignore_order: bool) -> Vec<Vec<Cell>> {
    let (types, mut columns): (Vec<_>, Vec<_>) = columns.map(|at| infer(rows, at)).unzip();
    // A table of nothing but numbers becomes one array, of floats if any column is.
    if types.contains(&Type::Float) && !types.contains(&Type::Other) {
        for cell in columns.iter_mut().flatten() {
            *cell = number(cell.number.unwrap_or_default());
        }
    }
    for column in columns.iter_mut().filter(|_| ignore_order) {
        column.sort_by(|a, b| (&a.text, a.number.is_some()).cmp(&(&b.text, b.number.is_some())));
    }
    columns
}

fn is_equal(gold: &Cell, pred: &Cell, tolerance: Tolerance) -> bool {
    match (gold.number, pred.number) {
        (Some(a), Some(b)) if a.is_infinite() || b.is_infinite() => a == b,
        (Some(a), Some(b)) if tolerance != Tolerance::OfRule => tolerance.is_near(a, b),
        (Some(a), Some(b)) => {
            (a - b).abs() <= ABSOLUTE_TOLERANCE.max(RELATIVE_TOLERANCE * a.abs().max(b.abs()))
        }
        (None, None) => gold.text == pred.text,
        _ => false,
    }
}

pub fn compare(pair: &Pair<'_>) -> Result<Comparison> {
    if let Some(&last) = pair.condition_cols.iter().max()
        && pair.gold.whole()?.is_some_and(|gold| !gold.is_empty() && last >= width(&gold))
    {
        return Ok(Comparison::InvalidGold);
    }
    if !pair.same_count() || pair.has_empty_side() {
        return Ok(pair.by_digests(pair.same_count()));
    }
    let Some((gold, pred)) = pair.rows()? else { return Ok(Comparison::Undecided) };
    let counts = |at: &usize| pair.condition_cols.is_empty() || pair.condition_cols.contains(at);
    let covers = |ignore_order| {
        let offered = table(&pred, 0..width(&pred), ignore_order);
        let is_offered = |wanted: &Vec<Cell>| {
            offered.iter().any(|column| {
                wanted.iter().zip(column).all(|(a, b)| is_equal(a, b, pair.tolerance))
            })
        };
        table(&gold, (0..width(&gold)).filter(counts), ignore_order).iter().all(is_offered)
    };
    Ok(if covers(pair.ignore_order) {
        matched(true, !pair.ignore_order || covers(false))
    } else {
        MISMATCH
    })
}
