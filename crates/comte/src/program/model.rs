//! A computation on tensors, before it is compiled.

use std::sync::Arc;

use comte_graph::{Finish, Graph};

use super::{Array, Options, Program};
use crate::Result;

/// A computation on tensors: a function made with a [`Trace`](crate::Trace), or an imported model.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Graph>);

/// An input or an output.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    name: String,
    shape: Vec<usize>,
    bounds: Option<(f64, f64)>,
    classes: Vec<String>,
    is_class: bool,
}

impl Model {
    pub(crate) fn from_graph(graph: Graph) -> Self {
        Self(Arc::new(graph))
    }

    /// Its inputs, in order.
    pub fn inputs(&self) -> Vec<Port> {
        self.0
            .inputs()
            .iter()
            .map(|input| Port::input(&input.name, self.0.shape(input.value), input.domain.hull()))
            .collect()
    }

    /// Its outputs, in order.
    pub fn outputs(&self) -> Vec<Port> {
        let port = |output: &comte_graph::Output| {
            Port::output(
                &output.name,
                &self.0.finished_shape(output).unwrap_or_default(),
                &output.finish,
                &output.classes,
            )
        };
        self.0.outputs().iter().map(port).collect()
    }

    /// The exact outputs for one plain array for each input. Nothing is normalised.
    pub fn evaluate(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Array::wrap_all(self.0.evaluate(&Array::unwrap_all(inputs)))
    }

    /// The same for each of many samples, in parallel.
    pub fn evaluate_many(&self, samples: &[Vec<Array>]) -> Result<Vec<Vec<Array>>> {
        let samples: Vec<_> = samples.iter().map(|sample| Array::unwrap_all(sample)).collect();
        self.0.evaluate_many(&samples)?.into_iter().map(|outputs| Array::wrap_all(Ok(outputs))).collect()
    }

    /// The model for `count` samples at once, which then share ciphertexts and all the work on them. Each input and
    /// output gains a first axis, or lengthens one of length 1.
    pub fn batched(&self, count: usize) -> Result<Self> {
        Ok(Self::from_graph(self.0.batched(count)?))
    }

    /// Chooses the parameters, packing, polynomials, bootstraps and keys, or says why the target cannot be met.
    pub fn compile(&self, options: &Options) -> Result<Program> {
        self.compile_watched(options, &|| ())
    }

    /// Not part of the public interface: calls `watch` now and then, so that Python can stop it.
    #[doc(hidden)]
    pub fn compile_watched(&self, options: &Options, watch: &(dyn Fn() + Sync)) -> Result<Program> {
        Program::new(comte_compiler::compile_watched(&self.0, &options.0, watch)?, options.has_loaded_parameters())
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Model").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}

impl Port {
    pub(super) fn input(name: &str, shape: &[usize], bounds: Option<(f64, f64)>) -> Self {
        Self { name: name.into(), shape: shape.into(), bounds, classes: Vec::new(), is_class: false }
    }

    pub(super) fn output(name: &str, shape: &[usize], finish: &[Finish], classes: &[String]) -> Self {
        let is_class = finish.iter().any(|step| matches!(step, Finish::Pick { .. } | Finish::Order(_)));
        Self { classes: classes.into(), is_class, ..Self::input(name, shape, None) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values that an input accepts, before normalisation. A model's input may leave them to the compiler.
    pub fn bounds(&self) -> Option<std::ops::RangeInclusive<f64>> {
        self.bounds.map(|(low, high)| low..=high)
    }

    /// The names of the classes that an output scores or picks, if the model has them.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Whether an output holds chosen classes, not scores: indices into [`Self::classes`] if there are any.
    pub fn is_class(&self) -> bool {
        self.is_class
    }
}
