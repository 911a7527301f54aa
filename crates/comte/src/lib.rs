//! Computing on encrypted data with CKKS homomorphic encryption, on GPUs and CPUs.
//!
//! A [`Model`], imported or recorded with a [`Trace`], compiles to a [`Program`]. A [`Client`] holds the secret key and
//! encrypts; a [`Server`] runs the program without it.
//!
//! ```
//! use comte::{Client, Device, Options, Server, Trace};
//!
//! let trace = Trace::new();
//! let x = trace.input("x", &[4], -5.0..=5.0);
//! let program = trace.finish(&[("y", &(&x * &x).mean(&[0]))])?.compile(&Options::new())?;
//!
//! let client = Client::new(program.client_spec())?;
//! let server = Server::new(&program, &client.evaluation_keys()?, &Device::cpu()?)?;
//! let y = client.decrypt(&server.run(&client.encrypt(&[[1.0, 2.0, 3.0, 4.0].into()])?)?)?;
//! assert!((y[0].data()[0] - 7.5).abs() < program.report().expected_error());
//! # Ok::<(), comte::Error>(())
//! ```
//!
//! The [`ckks`] module offers the scheme itself, one operation at a time. Programs, keys and ciphertexts are
//! [`Stored`] in files, and the feature `remote` adds a client for `comte serve`.
#![forbid(unsafe_code)]

pub mod ckks;
mod device;
mod error;
mod files;
mod flooding;
mod insecure;
mod onnx;
mod program;
#[cfg(feature = "remote")]
mod remote;
mod text;
mod trace;
mod warnings;

pub use ckks::EvaluationKeys;
pub use device::Device;
#[doc(hidden)]
pub use device::DeviceName;
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use files::NewFile;
pub use files::{FileKind, Inspection, KeyId, LoadOptions, MessageBytes, Stored, inspect, inspect_with};
pub use flooding::Flooding;
pub use onnx::OnnxOptions;
pub use program::{
    Array, Client, ClientSpec, Domain, Encrypted, Model, Normalisation, Operation, Options, Port, PreparedProgram,
    Program, Relu, Report, Resident, Server,
};
#[cfg(feature = "remote")]
pub use remote::{Remote, RemoteInput, RemoteOptions};
#[doc(hidden)]
pub use text::inert;
pub use trace::{Operand, Tensor, Trace, Window};
pub use warnings::with_warnings;
