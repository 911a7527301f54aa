//! The operations that a [`Graph`](crate::Graph) offers. Each checks its operands by NumPy's rules and records a node.

mod arithmetic;
mod einsum;
mod layers;
mod order;
mod reductions;
mod views;

pub use layers::Window;
