//! The grids of a primitive's elements, from those of its operands.

use comte_graph::Function;

use crate::grid::{Grid, Grids, combined, image, is_absent, shared};
use crate::stage::{Primitive, Primitives};
use crate::striped::Striped;

pub(super) fn grids_of(primitive: &Primitive, earlier: &Primitives) -> Grids {
    match primitive {
        Primitive::Affine { terms, .. } if terms.iter().any(|(source, _)| is_absent(&earlier[*source].grids)) => {
            Striped::uniform(None)
        }
        Primitive::Affine { terms, offset } => {
            let images = terms.iter().map(|(source, map)| image(map, &earlier[*source].grids));
            images.fold(offset.map(|value| Some(Grid::constant(value))), |sum, term| combined(&sum, &term, Grid::plus))
        }
        Primitive::MatrixVector(a, b) | Primitive::MatrixProduct(_, [a, b]) => {
            let [a, b] = [a, b].map(|operand| shared(&earlier[*operand].grids));
            // Any number of terms on a grid stay on the coarsest one that also has zero.
            Striped::uniform(a.zip(b).and_then(|(a, b)| a.times(b)?.union(Grid::constant(0.0))))
        }
        Primitive::Product(a, b) => combined(&earlier[*a].grids, &earlier[*b].grids, Grid::times),
        Primitive::Apply { function, input, tolerance: None, .. } => {
            earlier[*input].grids.map(|grid| after(function, grid?))
        }
        Primitive::Compare(..) => Striped::uniform(Some(Grid::WHOLE)),
        Primitive::Known(input, _) => earlier[*input].grids.clone(),
        Primitive::Input(_) | Primitive::Apply { .. } => Striped::uniform(None),
    }
}

/// Functions that choose between their argument and something else keep it on a grid.
fn after(function: &Function, grid: Grid) -> Option<Grid> {
    match *function {
        Function::Relu => grid.union(Grid::constant(0.0)),
        Function::Abs => grid.union(grid.scaled(-1.0)),
        Function::Clip(low, high) => {
            [low, high].into_iter().filter(|end| end.is_finite()).map(Grid::constant).try_fold(grid, Grid::union)
        }
        _ => None,
    }
}
