//! Compiles tensor graphs to CKKS circuits. Internal to Comte: use the `comte` crate.
//!
//! A graph goes through these passes, whose results are the types in `stage`:
//!
//! | module | what it decides |
//! | --- | --- |
//! | `expand` | how each operation is made of affine maps, products and functions |
//! | `analysis` | the range of each channel, and how much an error in each tensor matters |
//! | `approximate` | a polynomial for each function |
//! | `lower` | which linear maps merge, and the scale of each step |
//! | `pack` | the `layout` of each step, and the `method` of each map |
//! | `schedule` | levels, bootstraps, and baby and giant steps |
//! | `emit` | nothing: it writes the [`Program`] out as a circuit |
//!
//! [`compile`] drives them, and judges their choices by `simulate`. Imports run one way: from `compile` and `format`
//! to `program`, the passes, `stage`, `method`, and last `layout` and `map`.
#![forbid(unsafe_code)]

mod analysis;
mod approximate;
mod batch;
mod compile;
mod contraction;
mod emit;
mod expand;
pub mod format;
mod grid;
mod layout;
mod lower;
mod map;
mod matrix_vector;
mod method;
mod options;
mod pack;
mod price;
mod program;
mod scaling;
mod schedule;
mod simulate;
mod sizes;
mod stage;
mod striped;
#[cfg(test)]
mod testing;

pub use compile::{compile, compile_watched};
pub use options::{InputFrom, Normalisation, Options, Relu};
pub use program::{
    Answer, ClientSpec, GapWidth, InputSpec, Label, Operation, OutputSpec, Program, Report, Source, StoredSteps,
    overflow,
};
