//! Computing on encrypted data with CKKS homomorphic encryption, on GPUs and CPUs.
//!
//! The [`ckks`] module offers the scheme itself, one operation at a time.
#![forbid(unsafe_code)]

pub mod ckks;
mod device;
mod error;
mod files;
mod flooding;

pub use device::Device;
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use files::NewFile;
pub use files::{FileKind, Stored};
pub use flooding::Flooding;
