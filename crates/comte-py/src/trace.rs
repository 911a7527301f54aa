//! Recording a function. Python works out what NumPy means, and calls these operations of Rust's.

use comte::OnnxOptions;
use pyo3::prelude::*;

use crate::arrays::{Given, indices, take};
use crate::calls::{exception, raise, released};
use crate::classes;
use crate::programs::Model;

classes!(Domain(comte::Domain), Trace(comte::Trace), Tensor(comte::Tensor), Window(comte::Window));

#[pymethods]
impl Trace {
    #[new]
    fn new() -> Self {
        Self(comte::Trace::new())
    }

    fn label(&self, label: &str) {
        self.0.label(label);
    }

    fn input(&self, name: &str, shape: Vec<usize>, domain: &Domain) -> Tensor {
        Tensor(self.0.input_in(name, &shape, &domain.0))
    }

    fn constant(&self, array: Given) -> PyResult<Tensor> {
        Ok(Tensor(self.0.constant(take(&array)?)))
    }

    fn finish(&self, outputs: Vec<(String, Py<Tensor>)>) -> PyResult<Model> {
        let outputs: Vec<_> = outputs.iter().map(|(name, tensor)| (name.as_str(), &tensor.get().0)).collect();
        self.0.finish(&outputs).map(Model).map_err(raise)
    }
}

#[pymethods]
impl Domain {
    #[new]
    #[pyo3(signature = (bounds=None, step=None, likely_step=None))]
    fn new(bounds: Option<(Given, Given)>, step: Option<Given>, likely_step: Option<Given>) -> PyResult<Self> {
        let mut domain = comte::Domain::new();
        if let Some((low, high)) = &bounds {
            domain = domain.bounds(take(low)?, take(high)?);
        }
        domain = step.as_ref().map(take).transpose()?.into_iter().fold(domain, comte::Domain::step);
        Ok(Self(likely_step.as_ref().map(take).transpose()?.into_iter().fold(domain, comte::Domain::likely_step)))
    }
}

#[pymethods]
impl Window {
    #[new]
    fn new(strides: Vec<usize>, dilations: Vec<usize>, padding: Vec<(usize, usize)>) -> Self {
        Self(comte::Window::new().strides(&strides).dilations(&dilations).padding(&padding))
    }
}

/// Declares each operation as a method of `Tensor`. In its expression, `$x` is the Rust tensor.
macro_rules! operations {
    ($x:ident; $($name:ident($($argument:ident: $type:ty),*) => $result:expr;)*) => {
        #[pymethods]
        impl Tensor {
            /// Raises the error of the operation that made it, if there was one.
            fn shape(&self) -> PyResult<Vec<usize>> {
                self.0.shape().map_err(raise)
            }

            $(fn $name(&self, $($argument: $type),*) -> Self {
                let $x = &self.0;
                Self($result)
            })*
        }
    };
}

operations! {
    x;
    add(other: &Tensor) => x + &other.0;
    subtract(other: &Tensor) => x - &other.0;
    multiply(other: &Tensor) => x * &other.0;
    divide(other: &Tensor) => x / &other.0;
    pow(exponent: f64) => x.pow(exponent);
    matmul(other: &Tensor) => x.matmul(&other.0);
    einsum(subscripts: &str, others: Vec<Py<Tensor>>) => x.einsum(subscripts, &Vec::from_iter(others.iter().map(|t| &t.get().0)));
    conv(weights: &Tensor, window: &Window) => x.conv(&weights.0, &window.0);
    average_pool(kernel: Vec<usize>, window: &Window) => x.average_pool(&kernel, &window.0);
    max_pool(kernel: Vec<usize>, window: &Window) => x.max_pool(&kernel, &window.0);
    assume_bounds(low: f64, high: f64) => x.assume_bounds(low..=high);

    maximum(other: &Tensor) => x.maximum(&other.0);
    minimum(other: &Tensor) => x.minimum(&other.0);
    greater(other: &Tensor) => x.greater(&other.0);
    greater_equal(other: &Tensor) => x.greater_equal(&other.0);
    equal(other: &Tensor) => x.equal(&other.0);
    select(then: &Tensor, otherwise: &Tensor) => x.select(&then.0, &otherwise.0);
    clip(low: f64, high: f64) => x.clip(low, high);
    sort(axis: usize) => x.sort(axis);
    argsort(axis: usize) => x.argsort(axis);
    argmax(axis: usize) => x.argmax(axis);
    argmin(axis: usize) => x.argmin(axis);

    cumsum(axis: usize) => x.cumsum(axis);
    sum(axes: Vec<usize>) => x.sum(&axes);
    mean(axes: Vec<usize>) => x.mean(&axes);
    variance(axes: Vec<usize>) => x.variance(&axes);
    max(axes: Vec<usize>) => x.max(&axes);
    min(axes: Vec<usize>) => x.min(&axes);

    reshape(shape: Vec<usize>) => x.reshape(&shape);
    transpose(axes: Vec<usize>) => x.transpose(&axes);
    broadcast_to(shape: Vec<usize>) => x.broadcast_to(&shape);
    slice(axis: usize, start: usize, count: usize, step: isize) => strided_slice(x, axis, start, count, step);
    take(axis: usize, positions: &[u8]) => x.take(axis, &indices(positions));
    gather(shape: Vec<usize>, places: &[u8]) => x.gather(&shape, &indices(places));
    roll(axis: usize, shift: i64) => x.roll(axis, shift);
    pad(widths: Vec<(usize, usize)>, value: f64) => x.pad(&widths, value);
    concatenate(axis: usize, others: Vec<Py<Tensor>>) => x.concatenate(axis, others.iter().map(|other| &other.get().0));

    abs() => x.abs();
    sign() => x.sign();
    relu() => x.relu();
    leaky_relu(slope: f64) => x.leaky_relu(slope);
    sigmoid() => x.sigmoid();
    tanh() => x.tanh();
    gelu() => x.gelu();
    silu() => x.silu();
    softmax(axis: usize) => x.softmax(axis);
    erf() => x.erf();
    exp() => x.exp();
    log() => x.log();
    sin() => x.map("sin", f64::sin);
    cos() => x.map("cos", f64::cos);
    arctan() => x.map("arctan", f64::atan);
    sinh() => x.map("sinh", f64::sinh);
    cosh() => x.map("cosh", f64::cosh);
    arcsinh() => x.map("arcsinh", f64::asinh);
    softplus() => x.map("softplus", softplus);
    map(name: &str, function: Py<PyAny>) => x.map(name, move |value| call(&function, value));
}

fn strided_slice(x: &comte::Tensor, axis: usize, start: usize, count: usize, step: isize) -> comte::Tensor {
    if step == 1 {
        return x.slice(axis, start..start + count);
    }
    let positions: Vec<usize> = (0..count as isize).map(|index| start.wrapping_add_signed(index * step)).collect();
    x.take(axis, &positions)
}

/// log(1 + exp(x)), in a form that does not overflow.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// The value of a Python function, which catches its own exceptions and returns NaN for them.
fn call(function: &Py<PyAny>, value: f64) -> f64 {
    Python::try_attach(|py| function.call1(py, (value,)).ok()?.extract(py).ok()).flatten().unwrap_or(f64::NAN)
}

/// Refuses a shape with more elements than a tensor may have, before Python makes anything of that size.
#[pyfunction]
pub fn check_size(shape: Vec<usize>) -> PyResult<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    comte::Trace::new().calibrated_input("x", &shape).shape().map(drop).map_err(raise)
}

/// Reads the ONNX that has been made of a module or an estimator. An error names that, as it would name a file.
#[pyfunction]
pub fn import_module(py: Python<'_>, name: &str, onnx: &[u8], client_steps: bool) -> PyResult<Model> {
    let imported =
        released(py, || Ok(comte::Model::from_onnx_bytes(onnx, &OnnxOptions::new().client_steps(client_steps))))?;
    imported.map(Model).map_err(|error| exception(error.kind(), format!("{name}: {error}")))
}
