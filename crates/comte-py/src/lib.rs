//! `comte._native`: the `comte` crate, as thinly as Python can call it.
//!
//! Nothing here is public. The classes that users see, with their conversions and docstrings, are in `python/comte`,
//! where `_native.pyi` describes this module.
#![cfg(feature = "extension")]
#![forbid(unsafe_code)]

mod arrays;
mod calls;
mod eager;
mod files;
mod programs;
mod sessions;
mod trace;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Declares a Python class around each Rust type.
macro_rules! classes {
    ($($name:ident($inner:ty)),* $(,)?) => {$(
        #[pyclass(frozen, module = "comte._native")]
        pub struct $name(pub $inner);
    )*};
}
use classes;

/// Runs the `comte` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| comte_cli::run(arguments))
}

/// Names the folders in which this interpreter's packages, and so NVRTC, may be.
#[pyfunction]
fn search_packages(folders: Vec<PathBuf>) {
    comte_cuda::search_packages(folders);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::calls::Job;
    #[pymodule_export]
    use super::eager::{Ciphertext, EvaluationKeys, Evaluator, Matrix, Parameters, Polynomial, PublicKey, SecretKey};
    #[pymodule_export]
    use super::files::{Samples, kind_of, load, load_samples, save, save_samples, to_bytes};
    #[pymodule_export]
    use super::programs::{ClientSpec, Model, Program};
    #[pymodule_export]
    use super::sessions::{Client, Device, Encrypted, Remote, Resident, Server};
    #[pymodule_export]
    use super::trace::{Domain, Tensor, Trace, Window, check_size, import_module};
    #[pymodule_export]
    use super::{command, search_packages};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
