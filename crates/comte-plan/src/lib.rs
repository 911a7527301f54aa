//! Plans: computations on limbs, which every back end runs with identical residues.
//! Internal to Comte: use the `comte` crate.
#![forbid(unsafe_code)]

mod backend;
mod builder;
mod cost;
mod limits;
mod passes;
mod plan;
mod reference;
mod replicate;
mod schedule;
pub mod task;
pub mod testing;

pub use backend::{Backend, BackendError, Buffer, Executable, MemoryUse};
pub use builder::PlanBuilder;
pub use cost::Cost;
pub use limits::Limits;
pub use passes::Passes;
pub use plan::{Conversion, Convert, Direction, Home, Limb, LimbInfo, Operand, Plan, Step, Sum, Term, Transform};
pub use reference::Reference;
pub use schedule::{Launch, Life, Place, Schedule};
