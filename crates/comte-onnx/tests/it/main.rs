//! The importer, against hand-built models, the `onnx` package's cases and real exports.

mod case;
mod client_steps;
mod exports;
mod models;
mod mutation;
mod node_cases;
mod with_data;
mod writing;
