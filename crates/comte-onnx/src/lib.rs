//! Reads ONNX models into the compiler's tensor graph. Internal to Comte: use the `comte` crate.
//!
//! A model's inputs are encrypted and its initializers are plain. The graph folds whatever depends on no input, which
//! takes care of the shape arithmetic that exporters leave behind.
#![forbid(unsafe_code)]

mod call;
mod client;
mod operators;
mod ports;
mod proto;
mod tails;
mod tensor;
mod walk;
mod weights;

use std::io::Read;
use std::path::Path;

use comte_graph::{Graph, MAX_ELEMENTS};

pub use self::client::{PlainInput, Steps};

/// The domain of the operators that ONNX lacks. Comte writes them itself, in steps for the client and for scikit-learn.
const OWN_DOMAIN: &str = "comte";

/// A model, divided between the client and the server.
pub struct Imported {
    /// What runs encrypted.
    pub graph: Graph,
    /// What makes the graph's inputs, unless they are the model's own.
    pub steps: Option<Steps>,
}

/// Why a model cannot be imported. Each message is one line that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The model or its external weights cannot be read.
    #[error("{0}")]
    Io(String),
    /// The file is not a well-formed model.
    #[error("{0}")]
    Invalid(String),
    /// The model exceeds one of the [`Options`].
    #[error("{0}")]
    Limit(String),
    /// Every node that an output needs and that cannot run.
    #[error("the model cannot run encrypted: {}; export it without these steps, or replace them", .0.join("; "))]
    Unsupported(Vec<String>),
    /// The model could run if [`Options::client_steps`] were set.
    #[error(
        "the model cannot run encrypted: {causes} must see plain values; pass client_steps=True (--client-steps) to \
         have each client take those steps before it encrypts. That shares {shared}"
    )]
    #[allow(missing_docs)]
    NeedsClientSteps { causes: String, shared: String },
}

/// The limits on a model, and what it may leave open.
#[derive(Clone, Debug)]
pub struct Options {
    /// The size of the model file.
    pub max_bytes: u64,
    /// The number of nodes, counting a function's at each call.
    pub max_nodes: usize,
    /// How deep functions and branches may nest.
    pub max_nesting: usize,
    /// The elements of one tensor. All the tensors together may have four times as many.
    pub max_elements: usize,
    /// The shapes of the first inputs, for a model that leaves more than the batch size open.
    pub shapes: Vec<Vec<usize>>,
    /// The shapes of the inputs' samples, by name or else in order. They give the lengths that are still open.
    pub sample_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// Whether the client may run the first nodes, if they need plain values.
    pub client_steps: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_bytes: 2 << 30,
            max_nodes: 100_000,
            max_nesting: 32,
            max_elements: MAX_ELEMENTS,
            shapes: Vec::new(),
            sample_shapes: Vec::new(),
            client_steps: false,
        }
    }
}

impl Options {
    /// The number of elements of a shape that is within the limit.
    fn elements(&self, shape: &[usize]) -> Result<usize, Error> {
        const MOST_AXES: usize = 64;
        if shape.len() > MOST_AXES {
            return Err(Error::Invalid(format!("a tensor has {} axes; use at most {MOST_AXES}", shape.len())));
        }
        match shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length.max(1))) {
            Some(count) if count <= self.max_elements => Ok(shape.iter().product()),
            _ => Err(Error::Limit(format!(
                "a tensor of shape {shape:?} exceeds the limit of {} elements; raise max-elements",
                self.max_elements
            ))),
        }
    }

    /// Checks the elements of all the tensors so far.
    fn check_total(&self, elements: usize) -> Result<(), Error> {
        let most = self.max_elements.saturating_mul(4);
        if elements <= most {
            return Ok(());
        }
        Err(Error::Limit(format!("the model's tensors together exceed {most} elements; raise max-elements")))
    }

    fn check_bytes(&self, bytes: u64) -> Result<(), Error> {
        if bytes <= self.max_bytes {
            return Ok(());
        }
        Err(Error::Limit(format!("the model exceeds the limit of {} bytes; raise max-model-bytes", self.max_bytes)))
    }
}

/// Imports a model file. External weights are read from inside its folder only.
pub fn import(path: &Path, options: &Options) -> Result<Imported, Error> {
    let unreadable = |error| Error::Io(format!("cannot read it: {error}; check the path and its permissions"));
    let file = std::fs::File::open(path).map_err(unreadable)?;
    options.check_bytes(file.metadata().map_err(unreadable)?.len())?;
    let mut bytes = Vec::new();
    file.take(options.max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
    walk::import(bytes.into(), Some(path), options)
}

/// Imports a model that holds all its weights.
pub fn import_bytes(bytes: &[u8], options: &Options) -> Result<Imported, Error> {
    walk::import(bytes.to_vec().into(), None, options)
}
