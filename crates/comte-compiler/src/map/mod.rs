//! Linear maps between flattened tensors.
//!
//! A map keeps its structure for as long as it can: a view, or a convolution or a sum between two views. Those take
//! space in proportion to their weights and axes. Only a merger of small maps is written out as a sparse matrix.

mod entries;
mod merge;
mod sparse;
mod strand;

use std::borrow::Cow;
use std::sync::Arc;

use comte_graph::{Convolution, Extent, Interval, View};

pub(crate) use self::entries::Entries;
pub(crate) use self::sparse::Sparse;
pub(crate) use self::strand::{Link, Strand};
use crate::batch::{Batch, add_elements};
use crate::striped::Striped;

/// A matrix, and then a factor for each of its rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Map {
    pub matrix: Matrix,
    pub scale: Striped<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Matrix {
    View(View),
    Layer(Layer),
    Sparse(Arc<Sparse>),
}

/// A factor for each column, then a view that shows no element twice, a kernel, and another view.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    pub input_scale: Striped<f64>,
    pub before: View,
    pub kernel: Kernel,
    pub after: View,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kernel {
    /// Also any product with a plain matrix.
    Convolution(Arc<Convolution>),
    /// The sum of each row of a matrix.
    Sum { rows: usize, length: usize },
}

impl Kernel {
    pub fn rows(&self) -> usize {
        match self {
            Self::Convolution(convolution) => convolution.rows(),
            Self::Sum { rows, .. } => *rows,
        }
    }

    pub fn columns(&self) -> usize {
        self.shape_of_row().0
    }

    /// The entries in a row, counting padding.
    pub fn taps(&self) -> usize {
        self.shape_of_row().1
    }

    fn shape_of_row(&self) -> (usize, usize) {
        match self {
            Self::Convolution(convolution) => (convolution.columns(), convolution.taps()),
            Self::Sum { rows, length } => (rows * length, *length),
        }
    }

    /// The image of a view of a batch.
    fn apply(&self, before: &View, x: Cow<[f64]>, lanes: usize) -> Batch {
        match *self {
            Self::Convolution(ref convolution) => convolution.apply(&gathered(before, x, lanes), lanes),
            Self::Sum { rows, length } => match summed_stride(before, rows, length) {
                Some(stride) => sums(&x, length, stride * lanes),
                None => sums(&before.gather(&x, lanes), length, lanes),
            },
        }
    }

    fn apply_transposed(&self, before: &View, y: &[f64], lanes: usize) -> Batch {
        match *self {
            Self::Convolution(ref convolution) => before.scatter(&convolution.apply_transposed(y, lanes), lanes),
            Self::Sum { rows, length } => {
                let copies =
                    |stride| View::broadcast(&[rows / stride, 1], &[rows / stride, length]).gather(y, stride * lanes);
                summed_stride(before, rows, length).map_or_else(|| before.scatter(&copies(1), lanes), copies)
            }
        }
    }
}

/// The stride of the summed axis, if the view before a sum only moves that axis to the end. A long table is then summed
/// down its columns as it lies.
fn summed_stride(before: &View, rows: usize, length: usize) -> Option<usize> {
    let stride = before.axes().last().map(|axis| axis.source.stride).filter(|&stride| rows.is_multiple_of(stride))?;
    (*before == View::transposition(&[rows / stride, length, stride], &[0, 2, 1])).then_some(stride)
}

/// The sum of each `length` elements of `width` numbers.
fn sums(x: &[f64], length: usize, width: usize) -> Batch {
    let mut sums = vec![0.0; x.len() / length];
    sums.chunks_mut(width).zip(x.chunks(length * width)).for_each(|(sum, elements)| add_elements(sum, elements));
    sums
}

impl Map {
    pub fn view(view: View) -> Self {
        Self { matrix: Matrix::View(view), scale: Striped::one() }
    }

    /// Multiplies each of `size` elements by a factor.
    pub fn diagonal(size: usize, scale: Striped<f64>) -> Self {
        Self { matrix: Matrix::View(View::identity(size)), scale }
    }

    pub fn kernel(kernel: Kernel) -> Self {
        let before = View::identity(kernel.columns());
        let after = View::identity(kernel.rows());
        let layer = Layer { input_scale: Striped::one(), before, kernel, after };
        Self { matrix: Matrix::Layer(layer), scale: Striped::one() }
    }

    pub fn rows(&self) -> usize {
        match &self.matrix {
            Matrix::View(last) | Matrix::Layer(Layer { after: last, .. }) => last.size(),
            Matrix::Sparse(sparse) => sparse.rows(),
        }
    }

    pub fn columns(&self) -> usize {
        match &self.matrix {
            Matrix::View(first) | Matrix::Layer(Layer { before: first, .. }) => first.source_size(),
            Matrix::Sparse(sparse) => sparse.columns(),
        }
    }

    /// Its non-zero entries, or slightly more.
    pub fn entry_count(&self) -> usize {
        match &self.matrix {
            Matrix::View(view) => view.size(),
            Matrix::Layer(layer) => layer.after.size() * layer.kernel.taps(),
            Matrix::Sparse(sparse) => sparse.entry_count(),
        }
    }

    /// The size of its largest entry, or somewhat more.
    pub fn largest_entry(&self) -> f64 {
        let largest = |weights: &[f64]| Interval::of(weights.iter().copied().chain([0.0])).magnitude();
        let unscaled = match &self.matrix {
            Matrix::View(_) => 1.0,
            Matrix::Sparse(sparse) => largest(&sparse.weights),
            Matrix::Layer(layer) => {
                layer.input_scale.magnitude() * self.as_convolution().map_or(1.0, |own| largest(&own.weights))
            }
        };
        unscaled * self.scale.magnitude()
    }

    pub fn as_view(&self) -> Option<&View> {
        if let Matrix::View(view) = &self.matrix { Some(view) } else { None }
    }

    /// The factor of each element, if the map does nothing else.
    pub fn as_diagonal(&self) -> Option<&Striped<f64>> {
        self.as_view().is_some_and(View::is_identity).then_some(&self.scale)
    }

    pub fn as_convolution(&self) -> Option<&Convolution> {
        match &self.matrix {
            Matrix::Layer(Layer { kernel: Kernel::Convolution(convolution), .. }) => Some(convolution),
            _ => None,
        }
    }

    /// This map with each row multiplied by a factor.
    pub fn scaled(&self, scale: &Striped<f64>) -> Self {
        Self { matrix: self.matrix.clone(), scale: self.scale.times(scale) }
    }

    /// The image of a batch.
    pub fn apply(&self, x: &[f64], lanes: usize) -> Batch {
        let mut y = match &self.matrix {
            Matrix::View(view) => gathered(view, x.into(), lanes).into_owned(),
            Matrix::Sparse(sparse) => sparse.apply(x, lanes),
            Matrix::Layer(Layer { input_scale, before, kernel, after }) => {
                let mut x = Cow::from(x);
                if input_scale.as_uniform() != Some(1.0) {
                    input_scale.multiply(x.to_mut(), lanes);
                }
                gathered(after, kernel.apply(before, x, lanes).into(), lanes).into_owned()
            }
        };
        self.scale.multiply(&mut y, lanes);
        y
    }

    /// The image of a batch under the transposed map.
    pub fn apply_transposed(&self, mut y: Batch, lanes: usize) -> Batch {
        self.scale.multiply(&mut y, lanes);
        match &self.matrix {
            Matrix::View(view) if view.is_identity() => y,
            Matrix::View(view) => view.scatter(&y, lanes),
            Matrix::Sparse(sparse) => sparse.apply_transposed(&y, lanes),
            Matrix::Layer(Layer { input_scale, before, kernel, after }) => {
                let mut x = kernel.apply_transposed(before, &after.scatter(&y, lanes), lanes);
                input_scale.multiply(&mut x, lanes);
                x
            }
        }
    }

    /// The image of one plain tensor.
    pub fn image(&self, x: &Striped<f64>) -> Striped<f64> {
        match self.as_view() {
            _ if x.as_uniform() == Some(0.0) => Striped::zero(),
            Some(view) => x.viewed(view, Some(0.0)).times(&self.scale),
            None => Striped::new(1, self.apply(&x.expanded(self.columns()), 1)),
        }
    }

    /// The map whose entries are a function of this one's. The function must respect products, as `abs` does.
    pub fn with_entries(&self, f: fn(f64) -> f64) -> Self {
        let matrix = match &self.matrix {
            Matrix::View(view) => Matrix::View(view.clone()),
            Matrix::Sparse(sparse) => Matrix::Sparse(Arc::new(sparse.with_entries(f))),
            Matrix::Layer(layer) => {
                let mut layer = Layer { input_scale: layer.input_scale.map(f), ..layer.clone() };
                if let Kernel::Convolution(convolution) = &mut layer.kernel {
                    Arc::make_mut(convolution).weights = convolution.weights.iter().copied().map(f).collect();
                }
                Matrix::Layer(layer)
            }
        };
        Self { matrix, scale: self.scale.map(f) }
    }

    /// The channels of its result: a convolution's own, or else where it takes those of its argument.
    pub fn channels(&self, of_argument: Extent) -> Extent {
        match &self.matrix {
            Matrix::View(view) => followed(of_argument, view),
            Matrix::Sparse(_) => Extent::POINT,
            Matrix::Layer(Layer { before, kernel, after, .. }) => {
                let inner = match kernel {
                    Kernel::Convolution(c) => Extent { stride: c.y.output * c.x.output, length: c.groups * c.outputs },
                    Kernel::Sum { length, .. } => match followed(of_argument, before) {
                        kept if kept.stride.is_multiple_of(*length) => Extent { stride: kept.stride / length, ..kept },
                        _ => Extent::POINT,
                    },
                };
                followed(inner, after)
            }
        }
    }
}

fn gathered<'a>(view: &View, x: Cow<'a, [f64]>, lanes: usize) -> Cow<'a, [f64]> {
    if view.is_identity() { x } else { view.gather(&x, lanes).into() }
}

/// The extent of a view's result that decides the position along an extent of its source.
fn followed(extent: Extent, view: &View) -> Extent {
    let positions = Striped::new(extent.stride, (0..extent.length).collect());
    let moved = positions.viewed(view, None).extent();
    // An axis that is padded or joined to others counts in full.
    let listed = view.axes().iter().zip(view.extents()).filter(|(axis, _)| axis.source == extent);
    listed.fold(moved, |hull, (_, at)| hull.hull(at))
}
