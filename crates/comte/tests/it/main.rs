//! The public interface, as a user calls it.

mod cheddar;
mod deferred;
mod eager;
mod files;
mod flooding;
mod insecure;
mod programs;
