//! Arrow's C stream interface, through which a driver hands over rows that stay out of Python.

use std::sync::{Mutex, PoisonError};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use nlsql_core::frame::Producer;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// Takes the stream of anything that has `__arrow_c_stream__`, or of the capsule that it returns.
pub fn stream_of(source: &Bound<'_, PyAny>) -> PyResult<FFI_ArrowArrayStream> {
    let is_capsule = source.is_instance_of::<PyCapsule>();
    let capsule =
        if is_capsule { source.clone() } else { source.call_method0("__arrow_c_stream__")? };
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
    Ok(unsafe { FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr()) })
}

/// Rows that only a `RowRecorder` can read.
#[pyclass(frozen)]
pub struct ArrowBatch {
    pub rows: RecordBatch,
    pub producer: Producer,
}

#[pymethods]
impl ArrowBatch {
    #[getter]
    fn size(&self) -> usize {
        self.rows.get_array_memory_size()
    }
}

/// Fetches a batch at a time, without the GIL. The producer's own error is an `OSError`.
#[pyclass(frozen)]
pub struct ArrowBatches {
    #[pyo3(get)]
    columns: Vec<String>,
    reader: Mutex<RecordBatchStreamReader>,
    producer: Producer,
}

#[pymethods]
impl ArrowBatches {
    #[new]
    fn new(source: &Bound<'_, PyAny>, producer: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (stream, producer) = (stream_of(source)?, pythonize::depythonize(producer)?);
        let reader = source.py().detach(|| RecordBatchStreamReader::try_new(stream));
        let reader = reader.map_err(|error| raised(&error))?;
        let columns = reader.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Self { columns, reader: Mutex::new(reader), producer })
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<ArrowBatch>> {
        let next = py.detach(|| self.reader.lock().unwrap_or_else(PoisonError::into_inner).next());
        let rows = next.transpose().map_err(|error| raised(&error))?;
        Ok(rows.map(|rows| ArrowBatch { rows, producer: self.producer }))
    }
}

fn raised(error: &impl ToString) -> PyErr {
    let message = error.to_string();
    match message.split_once("Producer error: ") {
        Some((_, own)) => PyOSError::new_err(own.to_owned()),
        None => PyValueError::new_err(message),
    }
}
