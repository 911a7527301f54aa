//! The command, run as a user runs it.

mod command;
mod infer;
mod machine;
mod service;
mod with_data;
