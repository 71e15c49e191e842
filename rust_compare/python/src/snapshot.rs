//! Reading and writing snapshots, and what importers share with the reader.

use std::path::{Path, PathBuf};

use nlsql_core::error::InputError;
use nlsql_core::rules_version::RulesVersion;
use nlsql_core::snapshot::mapping::{self, Tree};
use nlsql_core::snapshot::{
    self, Fields, Header, Notes, Question, Reader, Reading, Source, Writer,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde_json::{Map, Value};

use crate::Result;
use crate::convert::{HEADER, Object, Typed};
use crate::model::Model;

/// The core checks only the fields that a verdict depends on, and Python's type has them all.
pub fn typed_header<'py>(
    py: Python<'py>,
    header: Option<&Header>,
    path: &Path,
) -> Result<Option<Object<'py>>> {
    header.map(|header| HEADER.of(py, header)).transpose().map_err(|error| {
        if !error.is_instance_of::<PyValueError>(py) {
            return error.into();
        }
        let cause = format!("the header is damaged: {}", error.value(py));
        InputError::new("invalid_header", cause).in_file(path).at_line(1).into()
    })
}

/// The header and the questions.
#[pyfunction]
#[pyo3(signature = (path, *, fields, rules_version))]
pub fn read_snapshot(
    py: Python<'_>,
    path: PathBuf,
    fields: Vec<(String, String)>,
    rules_version: u32,
) -> Result<(Option<Object<'_>>, Vec<Py<PyAny>>)> {
    let reader = py.detach(|| Reader::open(Source::File(&path)))?;
    let header = typed_header(py, reader.header.as_ref(), &path)?;
    let reading = Reading {
        fields: Fields(fields),
        rules: RulesVersion(rules_version),
        keeps_notes: true,
        ..Reading::default()
    };
    let blocks = py.detach(|| {
        reader.fold(&reading, |block: &mut Vec<_>, question| {
            block.push(Python::attach(|py| question.to_python(py).map(Bound::unbind)));
            Ok(())
        })
    })?;
    Ok((header, blocks.into_iter().flatten().collect::<PyResult<_>>()?))
}

#[pyfunction]
#[pyo3(signature = (line, *, format_version))]
pub fn read_record<'py>(
    py: Python<'py>,
    line: &[u8],
    format_version: Option<u64>,
) -> Result<Object<'py>> {
    Ok(snapshot::read_record(line, format_version)?.to_python(py)?)
}

#[pyclass(frozen)]
pub struct Turns(snapshot::Turns);

#[pymethods]
impl Turns {
    /// Each question's text and its `after`, after its id.
    #[new]
    fn new(questions: Vec<(String, Option<String>, Option<String>)>) -> Self {
        let by_id = questions.into_iter().map(|(id, text, after)| (id, (text, after)));
        Self(snapshot::Turns(by_id.collect()))
    }

    fn up_to(&self, last: &str) -> Result<Vec<String>> {
        Ok(self.0.up_to(last)?)
    }
}

#[pyclass]
pub struct SnapshotWriter(Writer);

#[pymethods]
impl SnapshotWriter {
    #[new]
    fn new(header: Typed<Map<String, Value>>) -> Result<Self> {
        Ok(Self(Writer::new(Header::new(header.0)?)))
    }

    fn header_line(&mut self) -> Vec<u8> {
        self.0.header_line()
    }

    fn line(&mut self, question: &Object<'_>) -> Result<Vec<u8>> {
        Ok(self.0.line(&Question::from_python(question)?)?)
    }
}

#[pyfunction]
pub fn is_error_key(key: &str) -> bool {
    snapshot::is_error_key(key)
}

#[pyfunction]
pub fn reported_error(notes: &Object<'_>) -> PyResult<Option<String>> {
    let notes = Notes::from_python(notes)?;
    let fields: Vec<_> = notes.0.iter().map(|(key, value)| (key.clone(), &*value.0)).collect();
    Ok(snapshot::reported_error(&fields))
}

#[derive(Clone)]
struct Parsed<'py>(Object<'py>);

impl Tree for Parsed<'_> {
    fn is_null(&self) -> bool {
        self.0.is_none()
    }

    fn children(&self) -> Vec<(String, Self)> {
        if let Ok(fields) = self.0.cast::<PyDict>() {
            fields.iter().map(|(key, value)| (key.to_string(), Self(value))).collect()
        } else if let Ok(items) = self.0.cast::<PyList>() {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), Self(item))).collect()
        } else {
            Vec::new()
        }
    }
}

/// What stands at each of these dotted paths that leads anywhere.
#[pyfunction]
pub fn follow(value: Object<'_>, paths: Vec<String>) -> Vec<Object<'_>> {
    let tree = Parsed(value);
    paths.iter().filter_map(|path| mapping::follow(&tree, path)).map(|found| found.0).collect()
}

#[pyfunction]
pub fn find_key(keys: Vec<Object<'_>>, name: &str) -> Option<usize> {
    let keys: Vec<_> = keys.iter().map(ToString::to_string).collect();
    mapping::find_key(&keys.iter().map(String::as_str).collect::<Vec<_>>(), name)
}
