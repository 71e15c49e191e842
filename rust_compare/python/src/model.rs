//! Takes a question across the binding, field by field.
//!
//! A run has many questions, and serde with msgspec would build each once more as dictionaries.
//! The types are those of `nlsql/snapshot/model.py`.

use std::borrow::Cow;

use nlsql_core::accept::Accept;
use nlsql_core::digest::{Digest, Digests, Summary};
use nlsql_core::execution::ErrorKind;
use nlsql_core::snapshot::{Answer, Json, Kind, Notes, QueryResult, Question, Reads, Rows, Tie};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use pythonize::{depythonize, pythonize};

use crate::convert::{ANSWER, DIGESTS, FAILURE, Object, QUESTION, READS, ROWS, TIE};

/// A question, or a part of one.
pub trait Model: Sized {
    fn from_python(value: &Object<'_>) -> PyResult<Self>;

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>>;

    /// Whether a field with this value can be left to Python's default.
    fn is_unset(&self) -> bool {
        false
    }
}

macro_rules! field {
    ($value:ident . $name:ident) => {
        Model::from_python(&$value.getattr(intern!($value.py(), stringify!($name)))?)?
    };
}

/// Calls a class with a keyword for each of these variables.
macro_rules! instance {
    ($py:ident, $class:ident { $($name:ident),* }) => {{
        let keywords = PyDict::new($py);
        $(if !$name.is_unset() {
            keywords.set_item(intern!($py, stringify!($name)), $name.to_python($py)?)?;
        })*
        $class.get($py)?.call((), Some(&keywords))
    }};
}

/// Every field must be listed, or this does not compile. Python lacks the one after `without`.
macro_rules! structs {
    ($($type:ty = $class:ident { $($name:ident),* } $(without $own:ident)?;)*) => {$(
        impl Model for $type {
            fn from_python(value: &Object<'_>) -> PyResult<Self> {
                Ok(Self { $($name: field!(value.$name),)* $($own: Default::default())? })
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                let Self { $($name,)* $($own: _)? } = self;
                instance!(py, $class { $($name),* })
            }
        }
    )*};
}

structs! {
    Question<'_> = QUESTION {
        id, db_id, text, evidence, difficulty, dialect, tags, gold, alternatives, condition_cols,
        ignore_order, expect, after, earlier_questions, must_read, must_not_read, accept,
        gold_informed, candidates, is_repeated, first_pass, notes
    } without position;
    Answer<'_> = ANSWER {
        id, sql, text, kind, result, is_given, executed_sql, on_suite, time_ratio, is_suspect,
        reads, tied_rows, notes
    };
    Reads = READS { forbidden, lacking, doubt };
    Tie<'_> = TIE { database, start, stop, rows };
    Digests = DIGESTS { set, bag, ordered };
}

impl Model for QueryResult<'_> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        if !value.is_instance(ROWS.get(value.py())?)? {
            return Ok(Self::Failure { kind: field!(value.kind), message: field!(value.message) });
        }
        Ok(Self::Rows(Rows {
            summary: Summary {
                row_count: field!(value.row_count),
                blank: field!(value.blank),
                digests: field!(value.digests),
            },
            columns: field!(value.columns),
            kept: field!(value.kept),
            is_whole: field!(value.is_whole),
        }))
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        match self {
            Self::Failure { kind, message } => instance!(py, FAILURE { kind, message }),
            Self::Rows(Rows { summary, columns, kept, is_whole }) => {
                let Summary { row_count, blank, digests } = summary;
                instance!(py, ROWS { row_count, blank, digests, columns, kept, is_whole })
            }
        }
    }
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Model for $type {
            fn from_python(value: &Object<'_>) -> PyResult<Self> {
                value.extract()
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                self.into_bound_py_any(py)
            }
        }
    )*};
}

scalars!(bool, u64, usize, f64, String);

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Model for $type {
            fn from_python(value: &Object<'_>) -> PyResult<Self> {
                Ok(depythonize(value)?)
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                Ok(pythonize(py, self)?)
            }
        }
    )*};
}

words!(Kind, ErrorKind);

impl Model for Cow<'_, str> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        String::from_python(value).map(Self::Owned)
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(PyString::new(py, self).into_any())
    }
}

impl Model for Digest {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        let number = u128::from_str_radix(value.extract()?, 16);
        number.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.to_string().to_python(py)
    }
}

impl Model for Accept {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        if value.is_empty()? { Ok(Self::NOTHING) } else { Ok(depythonize(value)?) }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Vec::<String>::from(*self).to_python(py)
    }

    fn is_unset(&self) -> bool {
        self.is_nothing()
    }
}

impl Model for Json<'_> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        Ok(Self(value.cast::<PyBytes>()?.as_bytes().to_vec().into()))
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(PyBytes::new(py, &self.0).into_any())
    }
}

impl Model for Notes<'_> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        let note = |(key, json)| Ok((Model::from_python(&key)?, Model::from_python(&json)?));
        value.cast::<PyDict>()?.iter().map(note).collect::<PyResult<_>>().map(Self)
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let notes = PyDict::new(py);
        self.0.iter().try_for_each(|(key, json)| notes.set_item(key, json.to_python(py)?))?;
        Ok(notes.into_any())
    }

    fn is_unset(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Model> Model for Option<T> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        if value.is_none() { Ok(None) } else { T::from_python(value).map(Some) }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.as_ref().map_or_else(|| Ok(py.None().into_bound(py)), |value| value.to_python(py))
    }

    fn is_unset(&self) -> bool {
        self.is_none()
    }
}

impl<T: Model> Model for Box<T> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        T::from_python(value).map(Self::new)
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        T::to_python(self, py)
    }
}

impl<T: Model> Model for Vec<T> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        match value.cast::<PyTuple>() {
            Ok(items) => items.iter().map(|item| T::from_python(&item)).collect(),
            Err(_) => value.try_iter()?.map(|item| T::from_python(&item?)).collect(),
        }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        tuple(py, self)
    }

    fn is_unset(&self) -> bool {
        self.is_empty()
    }
}

impl<T: Model> Model for Box<[T]> {
    fn from_python(value: &Object<'_>) -> PyResult<Self> {
        Vec::from_python(value).map(Self::from)
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        tuple(py, self)
    }
}

fn tuple<'py>(py: Python<'py>, items: &[impl Model]) -> PyResult<Object<'py>> {
    let items: PyResult<Vec<_>> = items.iter().map(|item| item.to_python(py)).collect();
    Ok(PyTuple::new(py, items?)?.into_any())
}
