//! Models from ONNX files.

use std::path::Path;

use crate::program::ClientSteps;
use crate::{Error, ErrorKind, Model, Result};

/// The limits on an ONNX model, and the shapes that it leaves open. A model beyond a limit is refused.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OnnxOptions(comte_onnx::Options);

impl OnnxOptions {
    /// The default limits. A symbolic first axis has length 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes the shape of the next input, in the model's order. Later inputs need no call of their own if the model
    /// gives their open lengths the same names, as it does for tokens and their mask.
    pub fn input_shape(mut self, shape: &[usize]) -> Self {
        self.0.shapes.push(shape.to_vec());
        self
    }

    /// Not part of the public interface: the shape of the samples of a named input, or else of the next one, which
    /// gives any length that is still open.
    #[doc(hidden)]
    pub fn sample_shape(mut self, input: Option<&str>, shape: &[usize]) -> Self {
        self.0.sample_shapes.push((input.map(String::from), shape.to_vec()));
        self
    }

    /// Whether the client may take the model's first steps, where they need plain values: encoding categories, filling
    /// in missing values, looking up tokens, and preparing features for trees. By default such a model is refused.
    ///
    /// Every client then gets those steps with their tables. [`Report::shared`](crate::Report::shared) lists them.
    pub fn client_steps(mut self, allowed: bool) -> Self {
        self.0.client_steps = allowed;
        self
    }

    /// The size of the model's file, without external weights: 2 GiB by default.
    pub fn max_model_bytes(mut self, bytes: u64) -> Self {
        self.0.max_bytes = bytes;
        self
    }

    /// The number of nodes, counting a function's at each call: 100,000 by default.
    pub fn max_nodes(mut self, nodes: usize) -> Self {
        self.0.max_nodes = nodes;
        self
    }

    /// How deep functions and branches may nest: 32 by default.
    pub fn max_nesting(mut self, levels: usize) -> Self {
        self.0.max_nesting = levels;
        self
    }

    /// The elements of one tensor: 2^28 by default. All the tensors together may have four times as many.
    pub fn max_elements(mut self, elements: usize) -> Self {
        self.0.max_elements = elements;
        self
    }
}

impl Model {
    /// Reads an ONNX model. Its inputs will be encrypted, and its weights stay plain.
    ///
    /// External weights are read only from inside the model's folder. One error lists every node that is unsupported.
    pub fn from_onnx(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_onnx_with(path, &OnnxOptions::new())
    }

    /// As [`Self::from_onnx`], with other limits or with input shapes.
    pub fn from_onnx_with(path: impl AsRef<Path>, options: &OnnxOptions) -> Result<Self> {
        let path = path.as_ref();
        comte_onnx::import(path, &options.0).map(Self::imported).map_err(|error| convert(error).about(path))
    }

    /// Reads an ONNX model that is in memory and has no external weights.
    pub fn from_onnx_bytes(bytes: &[u8], options: &OnnxOptions) -> Result<Self> {
        comte_onnx::import_bytes(bytes, &options.0).map(Self::imported).map_err(convert)
    }

    fn imported(comte_onnx::Imported { graph, steps }: comte_onnx::Imported) -> Self {
        Self(graph.into(), steps.map(ClientSteps::new))
    }
}

pub(crate) fn convert(error: comte_onnx::Error) -> Error {
    let kind = match error {
        comte_onnx::Error::Io(_) => ErrorKind::Io,
        comte_onnx::Error::Invalid(_) | comte_onnx::Error::Limit(_) => ErrorKind::Format,
        comte_onnx::Error::Unsupported(_) | comte_onnx::Error::NeedsClientSteps { .. } => ErrorKind::Unsupported,
    };
    Error::new(kind, error.to_string())
}
