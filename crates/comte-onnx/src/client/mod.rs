//! Steps that the client takes on plain values, before it encrypts.
//!
//! A look-up by an encrypted index or a one-hot encoding of text has no polynomial form. While a model is imported,
//! `placement` notes which nodes need plain values, and `export` then writes those and all that they read as a small
//! ONNX model of their own. Its outputs are the server's inputs. The client runs it as [`Steps`], with the importer's
//! own operators: on constants, they simply compute their results.

mod export;
mod placement;
mod plain;
mod shared;
mod steps;
mod twins;

pub use self::placement::{Origin, Place, Placement, Request, stand_in};
pub use self::plain::rounded;
pub use self::steps::{PlainInput, Steps};
