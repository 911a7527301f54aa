//! The CKKS scheme on 32-bit residues. Internal to Comte: use the `comte` crate.
//!
//! The [`client`] makes keys, encrypts and decrypts on the host. Everything a server does is a [`circuit`] of
//! ciphertext operations, which is written out as plans and run by any back end.
#![forbid(unsafe_code)]

pub mod bootstrap;
mod build;
mod ciphertext;
pub mod circuit;
pub mod client;
mod encoding;
mod error;
pub mod jobs;
pub mod keys;
pub mod mask;
pub mod parameters;

pub use ciphertext::Ciphertext;
pub use comte_math::{Complex, Level, Slots};
pub use error::{Error, Result};
pub use parameters::{Parameters, Request, Security};
