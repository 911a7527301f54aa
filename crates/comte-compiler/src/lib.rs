//! Compiles tensor programs to CKKS circuits. Internal to Comte: use the `comte` crate.
#![forbid(unsafe_code)]
#![allow(dead_code)]

mod array;
mod batch;
mod error;
mod finish;
mod function;
mod graph;
mod map;

pub use array::{Array, MAX_ELEMENTS};
pub use error::{Error, Result};
pub use finish::Finish;
pub use function::Function;
pub use graph::{Graph, Input, Output, PAD, Value, Window};
