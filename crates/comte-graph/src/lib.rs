//! Graphs of tensor operations. Internal to Comte: use the `comte` crate.
//!
//! The ONNX importer and the tracers build a [`Graph`], whose nodes keep their meaning: a convolution stays a
//! convolution, and a transposition stays a rule for each axis. No node holds a number for each element of a tensor,
//! unless the user gave one. The graph knows nothing of encryption; `comte-compiler` decides how to compute it.
#![forbid(unsafe_code)]

mod array;
mod batched;
mod build;
mod convolution;
mod domain;
mod error;
mod evaluate;
mod figure;
mod finish;
mod function;
mod graph;
mod interval;
pub mod liveness;
mod node;
mod pairwise;
mod pruned;
mod recognise;
pub mod shape;
mod sparse;
mod view;

pub use array::Array;
pub use build::Window;
pub use convolution::{Convolution, Sliding};
pub use domain::Domain;
pub use error::{Error, Result};
pub use evaluate::{check_count, check_shape};
pub use figure::Figure;
pub use finish::Finish;
pub use function::{Corner, Function, PiecewiseLinear};
pub use graph::{Graph, Input, Output};
pub use interval::Interval;
pub use node::{Comparison, Label, Node, Op, Reduction, Value};
pub use pairwise::Pairwise;
pub use recognise::{MASK_FILL, Masked, Recognised};
pub use shape::{Extent, MAX_ELEMENTS};
pub use sparse::SparseMatrix;
pub use view::{PAD, Picks, View, ViewAxis};
