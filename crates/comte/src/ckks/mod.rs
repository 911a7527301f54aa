//! The CKKS scheme, one operation at a time.
//!
//! Levels and scales take care of themselves. Every ciphertext also carries a public range, declared when it is
//! encrypted and followed through each operation, so a result that could overflow is an error and never a wrong number.
//!
//! ```
//! use comte::Device;
//! use comte::ckks::{Evaluator, KeyRequest, Parameters, SecretKey};
//!
//! // The client. This is the smallest ring that is secure for three multiplications.
//! let secret = SecretKey::generate(&Parameters::builder().depth(3).build()?)?;
//! let keys = secret.evaluation_keys(&KeyRequest::new().rotations([1]))?;
//! let x = secret.encrypt([1.0, 2.0, 3.0, 4.0], -5.0..=5.0)?;
//!
//! // The server, which cannot decrypt.
//! let server = Evaluator::new(&keys, &Device::cpu()?)?;
//! let cube = server.multiply(&server.multiply(&x, &x)?, &x)?;
//! let result = server.add(&cube, &server.rotate(&x, 1)?)?;
//!
//! for (value, expected) in secret.decrypt(&result)?.iter().zip([3.0, 11.0, 31.0, 65.0]) {
//!     assert!((value - expected).abs() < 1e-6);
//! }
//! # Ok::<(), comte::Error>(())
//! ```

mod arithmetic;
mod backlog;
mod batch;
mod bootstrap;
mod cheddar;
mod ciphertext;
mod deferred;
mod evaluator;
mod fused;
mod keys;
mod matrix;
mod parameters;
mod polynomial;
pub(crate) mod range;
mod rotation;
mod runner;
mod values;

pub(crate) use backlog::Backlog;
pub use ciphertext::Ciphertext;
pub use comte_math::Complex;
pub use evaluator::Evaluator;
pub use keys::{EvaluationKeys, KeyRequest, PublicKey, SecretKey};
pub use matrix::Matrix;
pub use parameters::{Parameters, ParametersBuilder};
pub use polynomial::Polynomial;
pub use values::Values;

/// Locks a mutex whose contents stay valid if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
