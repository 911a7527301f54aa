//! Runs plans on the processor, with SIMD lanes chosen at run time and a pool of threads.
//! Internal to Comte: use the `comte` crate.
//!
//! From the bottom: `lanes` hides the instruction sets; `kernels` are written once over it; `lower` and `order` turn a
//! plan into a list of tasks; `schedule` hands those to threads and lends them limbs from `memory`.

mod arithmetic;
mod backend;
mod check;
mod executable;
mod kernels;
mod lanes;
mod lower;
mod memory;
mod order;
mod schedule;
mod tables;

pub use arithmetic::Arithmetic;
pub use backend::Cpu;
pub use lanes::InstructionSet;
pub use memory::zeroed_words;
