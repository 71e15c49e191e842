//! Python rows and Arrow frames as the core's values.

use std::borrow::Cow;

use arrow_array::RecordBatch;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use nlsql_core::error::InputError;
use nlsql_core::fingerprint::{Fingerprint, Fingerprinter};
use nlsql_core::frame;
use nlsql_core::rule::{Comparison, Rule};
use nlsql_core::value::temporal::Temporal;
use nlsql_core::value::{MAX_NESTING, RowCollector, RowSink, Value, is_decimal};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyMemoryView,
    PySequence, PyString, PyTuple,
};

use crate::Result;

/// Python objects can be read only under the GIL, so it is let go after this many rows.
const ROWS_PER_TURN: u64 = 1 << 16;

/// Returns the verdict, which is `None` if undecided, the score, and the two row counts.
#[pyfunction]
pub fn compare_results(
    gold: &Bound<'_, PyAny>,
    pred: &Bound<'_, PyAny>,
    rule: &str,
    gold_sql: Option<&str>,
) -> Result<(Option<bool>, f64, u64, u64)> {
    let (py, rule) = (gold.py(), Rule::named(rule)?);
    let frames = (batches(gold)?, batches(pred)?);
    if !rule.is_exact() {
        let collect = |result, frame: Option<Vec<_>>| match frame {
            Some(frame) => Ok(py.detach(|| frame::rows(&frame))?),
            None => feed(result, RowCollector::default()).map(|collector| collector.rows),
        };
        let (gold, pred) = (collect(gold, frames.0)?, collect(pred, frames.1)?);
        let (verdict, score) = match py.detach(|| rule.compare_rows(&gold, &pred, gold_sql))? {
            Comparison::Match { score, .. } => (Some(true), score),
            Comparison::Mismatch { score } => (Some(false), score),
            Comparison::Undecided | Comparison::InvalidGold => (None, 0.0),
        };
        return Ok((verdict, score, gold.len() as u64, pred.len() as u64));
    }
    let (is_match, gold_rows, pred_rows) = if let (Some(gold), Some(pred)) = &frames {
        let is_match = py.detach(|| frame::matches(gold, pred, rule))?;
        (is_match, frame::row_count(gold) as u64, frame::row_count(pred) as u64)
    } else {
        let (gold, pred) = (fingerprint(gold, frames.0, rule)?, fingerprint(pred, frames.1, rule)?);
        let (gold_rows, pred_rows) = (gold.row_count(), pred.row_count());
        (py.detach(|| gold.matches(pred)), gold_rows, pred_rows)
    };
    Ok((Some(is_match), is_match.into(), gold_rows, pred_rows))
}

fn fingerprint(
    result: &Bound<'_, PyAny>,
    frame: Option<Vec<RecordBatch>>,
    rule: Rule,
) -> Result<Fingerprint> {
    if let Some(frame) = frame {
        let empty = Fingerprint::new(rule, frame::row_count(&frame));
        return Ok(result.py().detach(|| frame::fingerprint(&frame, empty))?);
    }
    let empty = Fingerprint::new(rule, result.cast::<PyList>().map_or(0, |list| list.len()));
    feed(result, Fingerprinter::new(empty)).map(Fingerprinter::finish)
}

fn unsupported(cause: String) -> crate::Error {
    InputError::new("unsupported_type", cause).into()
}

/// The batches of anything that speaks Arrow's C stream interface.
fn batches(result: &Bound<'_, PyAny>) -> Result<Option<Vec<RecordBatch>>> {
    if result.is_exact_instance_of::<PyList>() || !result.hasattr("__arrow_c_stream__")? {
        return Ok(None);
    }
    let stream = crate::arrow::stream_of(result)?;
    let batches =
        result.py().detach(|| RecordBatchStreamReader::try_new(stream).and_then(Iterator::collect));
    batches.map(Some).map_err(|error| unsupported(format!("the frame cannot be read: {error}")))
}

fn feed<S: RowSink>(result: &Bound<'_, PyAny>, mut sink: S) -> Result<S> {
    let py = result.py();
    let rows = result.try_iter().ok().filter(|_| !is_scalar_sequence(result));
    let not_rows = || unsupported("a result must be a list of tuples, or a frame".into());
    for (row, count) in rows.ok_or_else(not_rows)?.zip(1_u64..) {
        feed_row(&row?, &mut sink)?;
        if count.is_multiple_of(ROWS_PER_TURN) {
            py.detach(|| ());
            py.check_signals()?;
        }
    }
    Ok(sink)
}

#[inline]
pub fn feed_row(row: &Bound<'_, PyAny>, sink: &mut impl RowSink) -> Result<()> {
    if let Ok(tuple) = row.cast_exact::<PyTuple>() {
        tuple.iter_borrowed().try_for_each(|cell| feed_cell(&cell, sink))?;
    } else if row.cast::<PySequence>().is_ok() && !is_scalar_sequence(row) {
        row.try_iter()?.try_for_each(|cell| feed_cell(&cell?, sink))?;
    } else {
        let kind = row.get_type().name()?;
        return Err(unsupported(format!("a row must be a tuple or a list, not {kind}")));
    }
    sink.end_row();
    Ok(())
}

fn is_scalar_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyString>()
        || value.is_instance_of::<PyBytes>()
        || value.is_instance_of::<PyByteArray>()
        || value.is_instance_of::<PyMemoryView>()
}

#[inline(always)]
fn feed_cell(cell: &Bound<'_, PyAny>, sink: &mut impl RowSink) -> Result<()> {
    if let Ok(Ok(int)) = cell.cast_exact::<PyInt>().map(|int| int.extract()) {
        sink.borrowed(Value::Int(int));
    } else if let Ok(Ok(text)) = cell.cast_exact::<PyString>().map(|text| text.to_str()) {
        sink.borrowed(Value::text(text));
    } else if let Ok(float) = cell.cast_exact::<PyFloat>() {
        sink.borrowed(Value::Float(float.value()));
    } else if cell.is_none() {
        sink.borrowed(Value::Null);
    } else {
        sink.cell(&value(cell, 0)?);
    }
    Ok(())
}

fn value(cell: &Bound<'_, PyAny>, depth: usize) -> Result<Value<'static>> {
    let py = cell.py();
    if depth > MAX_NESTING {
        return Err(unsupported(format!("a cell nests more than {MAX_NESTING} levels deep")));
    }
    Ok(if cell.is_none() {
        Value::Null
    } else if let Ok(flag) = cell.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if cell.is_instance_of::<PyInt>() {
        // `Decimal` prints an integer of any length, which `str` refuses to.
        let big =
            |_| library_value(&py.import("decimal")?.call_method1("Decimal", (cell,))?, depth);
        cell.extract().map(Value::Int).or_else(big)?
    } else if let Ok(float) = cell.cast::<PyFloat>() {
        Value::Float(float.value())
    } else if cell.is_instance_of::<PyString>() {
        let bytes = cell.call_method1("encode", ("utf-8", "surrogatepass"))?;
        Value::Text(Cow::Owned(bytes.extract()?))
    } else if let Ok(bytes) = cell.cast::<PyBytes>() {
        Value::Blob(bytes.as_bytes().to_vec().into())
    } else if cell.is_instance_of::<PyByteArray>() || cell.is_instance_of::<PyMemoryView>() {
        value(&py.get_type::<PyBytes>().call1((cell,))?, depth)?
    } else if cell.is_instance_of::<PyList>() || cell.is_instance_of::<PyTuple>() {
        Value::List(cell.try_iter()?.map(|item| value(&item?, depth + 1)).collect::<Result<_>>()?)
    } else if let Ok(dict) = cell.cast::<PyDict>() {
        let items = dict.as_any().cast::<PyMapping>().map_err(PyErr::from)?.items()?;
        let field = |item: Bound<'_, PyAny>| {
            Ok((
                value(&item.get_item(0)?, depth + 1)?.field_name(),
                value(&item.get_item(1)?, depth + 1)?,
            ))
        };
        Value::Object(items.iter().map(field).collect::<Result<_>>()?)
    } else {
        library_value(cell, depth)?
    })
}

/// A value of the standard library's or NumPy's types, which the stable ABI does not describe.
fn library_value(cell: &Bound<'_, PyAny>, depth: usize) -> Result<Value<'static>> {
    use pyo3::sync::PyOnceLock;
    use pyo3::types::PyType;
    static TYPES: [PyOnceLock<Py<PyType>>; 6] = [const { PyOnceLock::new() }; 6];
    let is =
        |at: usize, module, name| cell.is_instance(TYPES[at].import(cell.py(), module, name)?);
    let iso = |kind| -> PyResult<_> {
        let text = cell.call_method0("isoformat")?;
        Ok(Temporal::parse(kind, text.extract()?).map(Value::Temporal))
    };
    let converted = if is(0, "decimal", "Decimal")? {
        Some(cell.str()?.to_string())
            .filter(|text| is_decimal(text))
            .map(|t| Value::Decimal(t.into()))
    } else if is(1, "datetime", "datetime")? {
        iso("timestamp")?
    } else if is(2, "datetime", "date")? {
        iso("date")?
    } else if is(3, "datetime", "time")? {
        iso("time")?
    } else if is(4, "datetime", "timedelta")? {
        let part = |name| cell.getattr(name)?.extract::<i64>().map(i128::from);
        let micros =
            (part("days")? * 86_400 + part("seconds")?) * 1_000_000 + part("microseconds")?;
        Temporal::interval(micros * 1000).map(Value::Temporal)
    } else if is(5, "uuid", "UUID")? {
        Some(Value::Uuid(cell.getattr("bytes")?.extract()?))
    } else if cell.hasattr("dtype")? && cell.hasattr("tolist")? {
        // NumPy gives a time in nanoseconds as a bare integer, which would equal a number.
        let dtype = cell.getattr("dtype")?.to_string();
        if dtype.ends_with("64[ns]") {
            let cause = format!("a cell of type {dtype} cannot be compared; cast it to [us]");
            return Err(unsupported(cause));
        }
        Some(value(&cell.call_method0("tolist")?, depth + 1)?)
    } else {
        None
    };
    let kind = cell.get_type().name()?;
    converted.ok_or_else(|| unsupported(format!("a cell of type {kind} cannot be compared")))
}
