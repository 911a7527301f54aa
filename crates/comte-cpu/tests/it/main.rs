//! The CPU back end against the reference, with every instruction set that this processor has.

mod arithmetic;
mod memory;
mod plans;
