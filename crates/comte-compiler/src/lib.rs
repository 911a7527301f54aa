//! Compiles tensor programs to CKKS circuits. Internal to Comte: use the `comte` crate.
//!
//! A [`Graph`] passes through these modules, in this order:
//!
//! | module | what it decides |
//! | --- | --- |
//! | `analysis` | the range of each tensor, and how much an error in it matters |
//! | `approximate` | a polynomial for each function |
//! | `lower` | which linear operations merge, and the scale of each step |
//! | `pack` | the layout of each step, and the diagonals between layouts |
//! | `schedule` | levels and bootstraps |
//! | `emit` | nothing: it writes the [`Program`] out as a circuit |
//!
//! [`compile`] drives them, and judges their choices by simulation.
#![forbid(unsafe_code)]

mod analysis;
mod approximate;
mod array;
mod batch;
mod compile;
mod emit;
mod error;
mod finish;
mod function;
mod graph;
mod lower;
mod map;
mod options;
mod pack;
mod program;
mod report;
mod schedule;
mod simulate;
mod spec;
mod step;
mod validate;

pub use array::{Array, MAX_ELEMENTS};
pub use compile::{compile, compile_watched};
pub use error::{Error, Result};
pub use finish::Finish;
pub use function::Function;
pub use graph::{Graph, Input, Output, PAD, Value, Window};
pub use options::{Normalisation, Options, Relu};
pub use program::{Operation, Program};
pub use report::Report;
pub use spec::{ClientSpec, InputSpec, OutputSpec, overflow};
