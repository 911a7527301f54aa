//! Records a Rust function over encrypted tensors as a [`Model`].

mod client;
mod functions;
mod layers;
mod operators;
mod shape;

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use comte_graph::{Finish, Graph, Label, Output, Value};
pub use layers::Window;

use crate::{Array, Domain, Error, ErrorKind, Model, Result};

/// Records operations on [`Tensor`]s. Clones share the record.
///
/// ```
/// use comte::{Options, Trace};
///
/// let trace = Trace::new();
/// let x = trace.input("x", &[3], 0.0..=10.0);
/// let model = trace.finish(&[("total", &(x + 1.0).sum(&[0]))])?;
///
/// let program = model.compile(&Options::new().target_error(1e-3))?;
/// let total = program.simulate(&[[1.0, 2.0, 3.0].into()])?;
/// assert!((total[0].data()[0] - 9.0).abs() < 1e-3);
/// # Ok::<(), comte::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    graph: Graph,
    label: Option<String>,
}

/// A tensor of a [`Trace`]: encrypted, unless it depends on no input. Operations follow NumPy's rules.
///
/// An operation that makes no sense, such as a sum of mismatched shapes, gives a tensor that holds the error. So does
/// everything made from that one, and [`Trace::finish`] reports it. Expressions thus need no `?`.
#[derive(Clone)]
#[must_use]
pub struct Tensor {
    trace: Trace,
    value: Result<Value>,
    /// What the client does to that value, if this tensor exists only after decryption.
    finish: Vec<Finish>,
}

/// What can meet a [`Tensor`]: another one, an [`Array`] or a number.
pub struct Operand(Kind);

enum Kind {
    Tensor(Tensor),
    Plain(Array),
}

impl Trace {
    /// An empty trace.
    pub fn new() -> Self {
        Self::default()
    }

    /// An encrypted input whose elements all lie within `bounds`.
    #[track_caller]
    pub fn input(&self, name: &str, shape: &[usize], bounds: RangeInclusive<f64>) -> Tensor {
        self.record(|graph| Ok(graph.input(name, shape, Some(bounds.into_inner()))?))
    }

    /// An encrypted input with bounds or a step for each element. What the domain leaves open comes from the compiler's
    /// [`Options`](crate::Options).
    #[track_caller]
    pub fn input_in(&self, name: &str, shape: &[usize], domain: &Domain) -> Tensor {
        self.record(|graph| Ok(graph.input_in(name, shape, domain.0.clone())?))
    }

    /// An encrypted input whose bounds will come from the compiler's [`Options`](crate::Options).
    #[track_caller]
    pub fn calibrated_input(&self, name: &str, shape: &[usize]) -> Tensor {
        self.record(|graph| Ok(graph.input(name, shape, None)?))
    }

    /// A plain tensor, which the server knows.
    #[track_caller]
    pub fn constant(&self, array: impl Into<Array>) -> Tensor {
        let array = array.into();
        self.record(|graph| Ok(graph.constant(array.0)))
    }

    /// Names the operations from now on, for messages. Without a label they are named by their file and line.
    pub fn label(&self, label: &str) {
        self.lock().label = Some(label.into());
    }

    /// The model with these outputs, or the first error in anything that they were made from.
    pub fn finish(&self, outputs: &[(&str, &Tensor)]) -> Result<Model> {
        let mut graph = self.lock().graph.clone();
        for (name, tensor) in outputs {
            let value = self.value_of(&tensor.on_the_server())?;
            graph.add_output(Output {
                name: (*name).into(),
                value,
                finish: tensor.finish.clone(),
                classes: Vec::new(),
            })?;
        }
        Ok(Model::from_graph(graph))
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        // The graph is whole between any two of its operations, so a panic in a user's closure leaves it usable.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn value_of(&self, tensor: &Tensor) -> Result<Value> {
        if !Arc::ptr_eq(&self.0, &tensor.trace.0) {
            return Err(Error::new(ErrorKind::Input, "a tensor belongs to another trace; make all of them from one"));
        }
        if !tensor.finish.is_empty() {
            let message = "the server cannot see which element is which, so argmax, argmin and argsort run on the \
                           client; return their result as it is, and go on after decryption";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        tensor.value.clone()
    }

    #[track_caller]
    fn record(&self, operation: impl FnOnce(&mut Graph) -> Result<Value>) -> Tensor {
        let (mut record, caller) = (self.lock(), Location::caller());
        let name = record.label.clone().unwrap_or_else(|| format!("{}:{}", caller.file(), caller.line()));
        record.graph.set_label(Label::Name(name.into()));
        Tensor { trace: self.clone(), value: operation(&mut record.graph), finish: Vec::new() }
    }

    /// Records an operation on several operands, unless one of them holds an error.
    #[track_caller]
    fn combine(
        &self,
        operands: Vec<Operand>,
        operation: impl FnOnce(&mut Graph, &[Value]) -> comte_graph::Result<Value>,
    ) -> Tensor {
        self.record(|graph| {
            let value = |operand: Operand| match operand.0 {
                Kind::Tensor(tensor) => self.value_of(&tensor),
                Kind::Plain(array) => Ok(graph.constant(array.0)),
            };
            let values = operands.into_iter().map(value).collect::<Result<Vec<_>>>()?;
            let name = graph.label().text().to_owned();
            Ok(operation(graph, &values).map_err(|error| error.within(&name))?)
        })
    }
}

impl Tensor {
    /// Its shape, or the error that it holds.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(Finish::shape_after(&self.finish, self.trace.lock().graph.shape(self.value.clone()?))?)
    }

    /// The trace that it belongs to.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Promises that every element lies within `bounds`, where interval arithmetic would find a wider range.
    ///
    /// Decryption refuses a result that a broken promise has harmed, and simulation names the operation.
    #[track_caller]
    pub fn assume_bounds(&self, bounds: RangeInclusive<f64>) -> Self {
        self.unary(|graph, x| graph.assume(x, *bounds.start(), *bounds.end()))
    }

    #[track_caller]
    fn unary(&self, operation: impl FnOnce(&mut Graph, Value) -> comte_graph::Result<Value>) -> Self {
        self.trace.combine(vec![self.into()], |graph, x| operation(graph, x[0]))
    }

    #[track_caller]
    fn binary(
        &self,
        other: impl Into<Operand>,
        operation: impl FnOnce(&mut Graph, Value, Value) -> comte_graph::Result<Value>,
    ) -> Self {
        self.trace.combine(vec![self.into(), other.into()], |graph, x| operation(graph, x[0], x[1]))
    }
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self(Kind::Tensor(tensor))
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        array.clone().into()
    }
}

impl<T: Into<Array>> From<T> for Operand {
    fn from(plain: T) -> Self {
        Self(Kind::Plain(plain.into()))
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Trace").finish_non_exhaustive()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tensor").field("shape", &self.shape()).finish()
    }
}
