//! Turns the core's values into their Python types, and back.
//!
//! A type has the same fields on both sides. serde walks the Rust value, and msgspec builds and
//! checks the Python one. Questions are too many for that, and go through `model.rs`.

use std::path::{Path, PathBuf};

use nlsql_core::snapshot::{Header, Question, Snapshot, Source};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList};
use pythonize::{depythonize, pythonize};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::model::Model;

/// A Python class or function, imported on first use.
pub struct Import {
    module: &'static str,
    name: &'static str,
    loaded: PyOnceLock<Py<PyAny>>,
}

macro_rules! imports {
    ($($constant:ident = $module:literal :: $name:literal;)*) => {
        $(pub static $constant: Import =
            Import { module: $module, name: $name, loaded: PyOnceLock::new() };)*
    };
}

imports! {
    CONVERT = "msgspec"::"convert";
    DECODER = "msgspec.json"::"Decoder";
    TO_BUILTINS = "msgspec"::"to_builtins";
    INPUT_ERROR = "nlsql.errors"::"InputError";
    TABLE = "nlsql.sql.schema"::"Table";
    HEADER = "nlsql.snapshot.header"::"Header";
    QUESTION = "nlsql.snapshot.model"::"Question";
    ANSWER = "nlsql.snapshot.model"::"Answer";
    DIGESTS = "nlsql.snapshot.model"::"Digests";
    FAILURE = "nlsql.snapshot.model"::"Failure";
    READS = "nlsql.snapshot.model"::"Reads";
    TIE = "nlsql.snapshot.model"::"Tie";
    ROWS = "nlsql.snapshot.model"::"Rows";
    EXECUTION = "nlsql.engines.execution"::"Execution";
    OUTCOME_COUNTS = "nlsql.scoring.score"::"OutcomeCounts";
    QUESTION_OUTCOME = "nlsql.scoring.score"::"QuestionOutcome";
    EXPLANATION = "nlsql.scoring.explain"::"Explanation";
    TAG = "nlsql.scoring.explain"::"Tag";
    TALLY = "nlsql.labels.tally"::"Tally";
    PAIR = "nlsql.labels.tally"::"Pair";
    PROBED = "nlsql.analysis.probe.findings"::"Probed";
}

pub type Object<'py> = Bound<'py, PyAny>;

impl Import {
    pub fn get<'py>(&'static self, py: Python<'py>) -> PyResult<&'py Object<'py>> {
        self.loaded.import(py, self.module, self.name)
    }

    /// An instance of this class.
    pub fn of<'py>(
        &'static self,
        py: Python<'py>,
        value: &impl Serialize,
    ) -> PyResult<Object<'py>> {
        self.checked(pythonize(py, value)?)
    }

    /// As [`Self::of`], for a value that is already made of Python's own types.
    pub fn checked<'py>(&'static self, plain: Object<'py>) -> PyResult<Object<'py>> {
        let py = plain.py();
        CONVERT.get(py)?.call1((plain, self.get(py)?))
    }

    pub fn list_of<'py>(
        &'static self,
        py: Python<'py>,
        values: &impl Serialize,
    ) -> PyResult<Object<'py>> {
        let list = py.get_type::<PyList>().get_item(self.get(py)?)?;
        CONVERT.get(py)?.call1((pythonize(py, values)?, list))
    }

    /// As [`Self::list_of`], from JSON, which msgspec reads with no dictionaries in between.
    pub fn list_in<'py>(&'static self, py: Python<'py>, json: &[u8]) -> PyResult<Object<'py>> {
        let list = py.get_type::<PyList>().get_item(self.get(py)?)?;
        DECODER.get(py)?.call1((list,))?.call_method1("decode", (json,))
    }

    /// Makes named tuples of this class from the list under `key`. msgspec would fill them only
    /// by position.
    pub fn name_tuples<'py>(&'static self, plain: &Object<'py>, key: &str) -> PyResult<()> {
        let class = self.get(plain.py())?;
        let build = |fields: PyResult<Object<'py>>| class.call((), Some(fields?.cast::<PyDict>()?));
        let tuples: PyResult<Vec<_>> = plain.get_item(key)?.try_iter()?.map(build).collect();
        plain.set_item(key, tuples?)
    }
}

/// An argument that is a struct or a dataclass in Python, and a `T` in the core.
pub struct Typed<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Typed<T> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = value.py();
        let options = PyDict::new(py);
        options.set_item(pyo3::intern!(py, "builtin_types"), (py.get_type::<PyBytes>(),))?;
        Ok(Self(depythonize(&TO_BUILTINS.get(py)?.call((value,), Some(&options))?)?))
    }
}

/// A path, or an `nlsql.snapshot.model.Snapshot`.
pub enum Judged {
    File(PathBuf),
    Memory(Box<Snapshot>),
}

impl FromPyObject<'_, '_> for Judged {
    type Error = crate::Error;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> Result<Self> {
        if !value.hasattr("questions")? {
            return Ok(Self::File(value.extract()?));
        }
        let Typed(header): Typed<Option<_>> = value.getattr("header")?.extract()?;
        let mut questions = Vec::<Question<'_>>::from_python(&value.getattr("questions")?)?;
        for (question, position) in questions.iter_mut().zip(0..) {
            question.position = position;
        }
        let (path, header) =
            (value.getattr("path")?.extract()?, header.map(Header::new).transpose()?);
        Ok(Self::Memory(Box::new(Snapshot { path, header, questions })))
    }
}

impl Judged {
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Memory(snapshot) => &snapshot.path,
        }
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::File(path) => Source::File(path),
            Self::Memory(snapshot) => Source::Memory(snapshot),
        }
    }
}
