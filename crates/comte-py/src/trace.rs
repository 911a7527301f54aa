//! Recording a function. Python gives each operation its NumPy meaning, and names one of Rust's.

use comte::Window;
use pyo3::prelude::*;

use crate::arrays::{Given, take};
use crate::calls::{exception, raise};
use crate::classes;
use crate::programs::Model;

classes!(Trace(comte::Trace), Tensor(comte::Tensor));

#[pymethods]
impl Trace {
    #[new]
    fn new() -> Self {
        Self(comte::Trace::new())
    }

    fn label(&self, label: &str) {
        self.0.label(label);
    }

    fn input(&self, name: &str, shape: Vec<usize>, bounds: Option<(f64, f64)>) -> Tensor {
        Tensor(match bounds {
            Some((low, high)) => self.0.input(name, &shape, low..=high),
            None => self.0.calibrated_input(name, &shape),
        })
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
impl Tensor {
    /// Raises the error of the operation that made it, if there was one.
    fn shape(&self) -> PyResult<Vec<usize>> {
        self.0.shape().map_err(raise)
    }

    fn apply(&self, name: &str, others: Vec<Py<Self>>, lists: Vec<Vec<usize>>, numbers: Vec<f64>) -> PyResult<Self> {
        let (x, others) = (&self.0, others.iter().map(|other| &other.get().0).collect::<Vec<_>>());
        let lists: Vec<&[usize]> = lists.iter().map(Vec::as_slice).collect();
        Ok(Self(match (name, &others[..], &lists[..], &numbers[..]) {
            ("add", &[y], ..) => x + y,
            ("subtract", &[y], ..) => x - y,
            ("multiply", &[y], ..) => x * y,
            ("divide", &[y], ..) => x / y,
            ("matmul", &[y], ..) => x.matmul(y),
            ("maximum", &[y], ..) => x.maximum(y),
            ("minimum", &[y], ..) => x.minimum(y),
            ("greater", &[y], ..) => x.greater(y),
            ("select", &[then, otherwise], ..) => x.select(then, otherwise),
            ("concatenate", _, &[&[axis]], _) => x.concatenate(axis, others.iter().copied()),
            ("conv", &[weights], [strides, dilations, padding], _) => {
                x.conv(weights, &window(strides, padding).dilations(dilations))
            }
            ("average_pool", _, [kernel, strides, padding], _) => x.average_pool(kernel, &window(strides, padding)),
            ("max_pool", _, [kernel, strides, padding], _) => x.max_pool(kernel, &window(strides, padding)),
            ("sum", _, [axes], _) => x.sum(axes),
            ("mean", _, [axes], _) => x.mean(axes),
            ("variance", _, [axes], _) => x.variance(axes),
            ("max", _, [axes], _) => x.max(axes),
            ("min", _, [axes], _) => x.min(axes),
            ("softmax", _, &[&[axis]], _) => x.softmax(axis),
            ("sort", _, &[&[axis]], _) => x.sort(axis),
            ("reshape", _, [shape], _) => x.reshape(shape),
            ("gather", _, [shape, indices], _) => x.gather(shape, indices),
            ("pad", _, [widths], &[value]) => x.pad(&pairs(widths), value),
            ("power", .., &[exponent]) => x.pow(exponent),
            ("leaky_relu", .., &[slope]) => x.leaky_relu(slope),
            ("clip", .., &[low, high]) => x.clip(low, high),
            ("assume_bounds", .., &[low, high]) => x.assume_bounds(low..=high),
            _ => function(x, name).ok_or_else(|| exception("Unsupported", &format!("there is no operation {name}")))?,
        }))
    }

    /// A Python function of each element. It catches its own exceptions, and returns NaN for them.
    fn map(&self, name: &str, function: Py<PyAny>) -> Self {
        let call = move |x: f64| Python::try_attach(|py| function.call1(py, (x,)).ok()?.extract(py).ok()).flatten();
        Self(self.0.map(name, move |x| call(x).unwrap_or(f64::NAN)))
    }
}

fn function(x: &comte::Tensor, name: &str) -> Option<comte::Tensor> {
    Some(match name {
        "absolute" => x.abs(),
        "erf" => x.erf(),
        "exp" => x.exp(),
        "gelu" => x.gelu(),
        "log" => x.log(),
        "relu" => x.relu(),
        "sigmoid" => x.sigmoid(),
        "sign" => x.sign(),
        "silu" => x.silu(),
        "tanh" => x.tanh(),
        "sin" => x.map(name, f64::sin),
        "cos" => x.map(name, f64::cos),
        "arctan" => x.map(name, f64::atan),
        "sinh" => x.map(name, f64::sinh),
        "cosh" => x.map(name, f64::cosh),
        "arcsinh" => x.map(name, f64::asinh),
        "softplus" => x.map(name, |x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
        _ => return None,
    })
}

fn pairs(flat: &[usize]) -> Vec<(usize, usize)> {
    flat.as_chunks().0.iter().map(|&[before, after]| (before, after)).collect()
}

fn window(strides: &[usize], padding: &[usize]) -> Window {
    Window::new().strides(strides).padding(&pairs(padding))
}
