//! Compiled programs, with the client and the server that run them.

mod array;
mod client;
mod client_steps;
mod compiled;
mod domain;
mod explanation;
mod master_keys;
mod model;
mod options;
mod parts;
mod report;
mod server;
mod widened;

pub use array::Array;
pub use client::{Client, ClientSpec, Encrypted};
pub(crate) use client_steps::ClientSteps;
pub use compiled::{Operation, Program};
pub use domain::Domain;
pub(crate) use master_keys::{DerivedKeys, no_room};
pub use model::{Model, Port};
pub use options::{Normalisation, Options, Relu};
pub use report::Report;
pub use server::{PreparedProgram, Resident, Server};
