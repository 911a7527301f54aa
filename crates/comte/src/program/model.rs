//! A computation on tensors, before it is compiled.

use std::sync::Arc;

use comte_graph::{Finish, Graph};

use super::client_steps::prepared;
use super::{Array, ClientSteps, Options, Program};
use crate::Result;
use crate::warnings::warn;

/// A computation on tensors: a function made with a [`Trace`](crate::Trace), or an imported model.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Graph>, pub(crate) Option<ClientSteps>);

/// An input or an output.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    name: String,
    shape: Vec<usize>,
    bounds: Option<(f64, f64)>,
    classes: Vec<String>,
    is_class: bool,
    content: Content,
}

/// What an input may hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Finite,
    /// The client's steps read it first, so some may be missing.
    Numbers,
    Text,
}

impl Model {
    pub(crate) fn from_graph(graph: Graph) -> Self {
        Self(Arc::new(graph), None)
    }

    /// Its inputs, in order.
    pub fn inputs(&self) -> Vec<Port> {
        if let Some(steps) = &self.1 {
            return steps.inputs();
        }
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
        Array::wrap_all(self.0.evaluate(&prepared(self.1.as_ref(), inputs)?))
    }

    /// The same for each of many samples, in parallel.
    pub fn evaluate_many(&self, samples: &[Vec<Array>]) -> Result<Vec<Vec<Array>>> {
        let samples = samples.iter().map(|sample| prepared(self.1.as_ref(), sample)).collect::<Result<Vec<_>>>()?;
        self.0.evaluate_many(&samples)?.into_iter().map(|outputs| Array::wrap_all(Ok(outputs))).collect()
    }

    /// The model for `count` samples at once, which then share ciphertexts and all the work on them. Each input and
    /// output gains a first axis, or lengthens one of length 1.
    pub fn batched(&self, count: usize) -> Result<Self> {
        Ok(Self(self.0.batched(count)?.into(), self.1.as_ref().map(|steps| steps.batched(count)).transpose()?))
    }

    /// Chooses the parameters, packing, polynomials, bootstraps and keys, or says why the target cannot be met.
    pub fn compile(&self, options: &Options) -> Result<Program> {
        self.compile_watched(options, &|| ())
    }

    /// Not part of the public interface: calls `watch` now and then, so that Python can stop it.
    #[doc(hidden)]
    pub fn compile_watched(&self, options: &Options, watch: &(dyn Fn() + Sync)) -> Result<Program> {
        let after_steps = self.1.as_ref().map(|steps| steps.options(&self.0, &options.0)).transpose()?;
        let mut program = comte_compiler::compile_watched(&self.0, after_steps.as_ref().unwrap_or(&options.0), watch)?;
        program.spec.client_steps = self.1.as_ref().map(ClientSteps::stored);
        warn(&program.report.warnings);
        Program::new(program, options.has_loaded_parameters())
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Model").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}

impl Port {
    pub(super) fn input(name: &str, shape: &[usize], bounds: Option<(f64, f64)>) -> Self {
        Self {
            name: name.into(),
            shape: shape.into(),
            bounds,
            classes: Vec::new(),
            is_class: false,
            content: Content::Finite,
        }
    }

    pub(super) fn plain_input(name: &str, shape: &[usize], content: Content, categories: &[String]) -> Self {
        Self { content, classes: categories.into(), ..Self::input(name, shape, None) }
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

    /// The widest bounds of an input's elements, before normalisation. A model's input may leave them to the compiler.
    pub fn bounds(&self) -> Option<std::ops::RangeInclusive<f64>> {
        self.bounds.map(|(low, high)| low..=high)
    }

    /// The names of the classes that an output scores or picks, if the model has them. For an input of text, the
    /// categories that the model knows.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Whether an output holds chosen classes, not scores: indices into [`Self::classes`] if there are any.
    pub fn is_class(&self) -> bool {
        self.is_class
    }

    /// Whether an input takes [`Array::of_text`], and not numbers.
    pub fn is_text(&self) -> bool {
        self.content == Content::Text
    }

    /// Not part of the public interface: whether the client's steps read an input, so that it may have missing values.
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        self.content != Content::Finite
    }
}
