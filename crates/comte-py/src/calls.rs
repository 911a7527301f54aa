//! How Rust is called: without the GIL, with errors as exceptions, and with progress and stopping.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use comte::ErrorKind;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(comte._errors, Error);
import_exception!(comte._errors, InputError);
import_exception!(comte._errors, RangeError);
import_exception!(comte._errors, UnsupportedError);
import_exception!(comte._errors, ParameterError);
import_exception!(comte._errors, KeysError);
import_exception!(comte._errors, FormatError);
import_exception!(comte._errors, FileError);
import_exception!(comte._errors, DeviceError);
import_exception!(comte._errors, OutOfMemoryError);
import_exception!(comte._errors, RemoteError);

/// The exception for an error's kind.
pub fn raise(error: comte::Error) -> PyErr {
    exception(error.kind(), error.to_string())
}

pub fn exception(kind: ErrorKind, message: String) -> PyErr {
    match kind {
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::Range => RangeError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Parameters | ErrorKind::Depth | ErrorKind::Insecure => ParameterError::new_err(message),
        ErrorKind::Keys => KeysError::new_err(message),
        ErrorKind::Format => FormatError::new_err(message),
        ErrorKind::Io => FileError::new_err(message),
        ErrorKind::Device => DeviceError::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        ErrorKind::Remote => RemoteError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// Does some work without the GIL, and passes its warnings on.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> comte::Result<T> + Send) -> PyResult<T> {
    check_not_forked()?;
    match py.detach(|| catch_unwind(AssertUnwindSafe(|| comte::with_warnings(work)))) {
        Ok((result, warnings)) => {
            let result = result.map_err(raise)?;
            for warning in warnings {
                py.import("comte._accuracy")?.call_method1("warn", (warning,))?;
            }
            Ok(result)
        }
        Err(payload) if payload.is::<Stopped>() => Err(PyKeyboardInterrupt::new_err(())),
        Err(payload) => resume_unwind(payload),
    }
}

/// A fork copies thread pools without their threads, so work given to them would never end.
fn check_not_forked() -> PyResult<()> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    if *FIRST_USER.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    let message = "this process was forked from one that had used Comte, whose threads do not survive a fork; start \
                   it with multiprocessing.get_context(\"spawn\")";
    Err(DeviceError::new_err(message))
}

/// What a stopped job unwinds with.
struct Stopped;

/// Shared by a long call and the thread that waits for it.
#[pyclass(frozen, module = "comte._native")]
#[derive(Default)]
pub struct Job {
    done: AtomicUsize,
    total: AtomicUsize,
    stopped: AtomicBool,
}

impl Job {
    /// Records progress, and tells whether to go on.
    pub fn advance(&self, done: usize, total: usize) -> bool {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
        !self.stopped.load(Relaxed)
    }

    /// The same for work that cannot be told to stop: it unwinds to [`released`], which frees all that was made.
    pub fn step(&self, done: usize, total: usize) {
        if !self.advance(done, total) {
            resume_unwind(Box::new(Stopped));
        }
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn progress(&self) -> (usize, usize) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }
}
