//! Programs from format 1.
//!
//! That format left some decisions to the rules of the first release, and they decide which keys a program needs. They
//! are written down here as the decisions that they give. Only what the conversion itself relies on is checked.

use std::sync::Arc;

use comte_ckks::Level;
use comte_graph::{Convolution, PAD, Sliding, View};

use super::client::each;
use super::wire;
use crate::format::limits::{Limits, tensor_size};
use crate::format::refusal::{Limit, Result, item, require};
use crate::layout::Layout;
use crate::map::{Kernel, Layer, Map, Matrix, Sparse};
use crate::method::{Block, Method, Route};
use crate::program::{Program, Report};
use crate::stage::{Alarms, Kind, LayoutId, Polynomial, Scheduled, SplitRoute, Step, StepId, Tensor, Term};
use crate::striped::Striped;

impl wire::Program {
    /// The program, which is yet to be validated.
    pub fn into_program(self, limits: &Limits) -> Result<Program> {
        let Self { spec, report, steps: wire::Steps { list, results }, layouts } = self;
        let layouts: Vec<Layout> = layouts.into_iter().map(wire::Layout::into_layout).collect();
        let mut converter = Converter { limits, sizes: Vec::new(), written_out: 0 };
        let steps = list
            .into_iter()
            .enumerate()
            .map(|(index, step)| converter.step(step, &layouts).map_err(|refusal| refusal.in_step(index)));
        let steps = steps.collect::<Result<Vec<Step>>>()?;
        let bootstrapped = steps.iter().filter(|step| matches!(step.kind, Kind::Bootstrap { .. }));
        let scheduled = Scheduled {
            radix_bits: if spec.parameters.bootstrap.is_some() { 2 } else { 1 },
            bootstrap_period: bootstrapped.map(|step| layouts[step.layout.0].period).max().unwrap_or(1),
            pairs_bootstraps: false,
            key_sharing: Default::default(),
            steps,
            result_levels: vec![Level::BASE; results.len()],
            results: results.into_iter().map(StepId).collect(),
            alarms: Alarms::default(),
            layouts,
        };
        Ok(Program { spec: spec.into_spec()?, report: report.into_report(), scheduled })
    }
}

struct Converter<'a> {
    limits: &'a Limits,
    /// The elements of each step so far. The file lists a position for each of them.
    sizes: Vec<usize>,
    /// The entries of the lists that were made here, and are not in the file.
    written_out: usize,
}

impl Converter<'_> {
    fn step(&mut self, step: wire::Step, layouts: &[Layout]) -> Result<Step> {
        let wire::Step { kind, shape, bound, name, layout, level } = step;
        let size = item(layouts, layout, "layout")?.size();
        let kind = match kind {
            wire::Kind::Input(index) => Kind::Input(index),
            wire::Kind::Linear { terms, offset } => Kind::Linear {
                terms: terms.into_iter().map(|term| self.term(term, size)).collect::<Result<_>>()?,
                offset: offset.into_striped()?,
            },
            wire::Kind::Multiply { factor, operands } => Kind::Multiply { factor, operands: operands.map(StepId) },
            wire::Kind::Polynomial { input, polynomial } => {
                Kind::Polynomial { input: StepId(input), polynomial: Arc::new(polynomial.into_polynomial()?) }
            }
            wire::Kind::Bootstrap(input) => Kind::Bootstrap { input: StepId(input), masks: false },
        };
        self.sizes.push(size);
        let tensor = Tensor { shape, bound, name: name.into() };
        Ok(Step { kind, tensor, layout: LayoutId(layout), level: Level(level), expands_weights: false })
    }

    fn term(&mut self, term: wire::Term, rows: usize) -> Result<Term<StepId, SplitRoute>> {
        let columns = *item(&self.sizes, term.source, "earlier step")?;
        let map = self.map(term.map, rows, columns)?;
        Ok(Term { source: StepId(term.source), map, route: term.route.into_route()? })
    }

    fn map(&mut self, map: wire::Map, rows: usize, columns: usize) -> Result<Map> {
        match map {
            wire::Map::Select(selection) => {
                let (view, scale) = self.selection(selection, rows, columns)?;
                Ok(Map { matrix: Matrix::View(view), scale })
            }
            wire::Map::Sparse(wire::Sparse { starts, columns: indices, weights }) => {
                let sparse = Sparse { starts, indices, weights, width: columns };
                Ok(Map { matrix: Matrix::Sparse(Arc::new(sparse)), scale: Striped::one() })
            }
            wire::Map::Convolve { before, convolution, after } => {
                let convolution = convolution.into_convolution();
                let Convolution { batch, groups, inputs, outputs, y, x, .. } = convolution;
                let taken = tensor_size([batch, groups, inputs, y.input, x.input])?;
                let made = tensor_size([batch, groups, outputs, y.output, x.output])?;
                let (before, viewed_scale) = self.selection(before, taken, columns)?;
                let (after, scale) = self.selection(after, rows, made)?;
                if viewed_scale.as_uniform().is_none() {
                    self.write_out(columns)?;
                }
                let input_scale = viewed_scale.before_view(&before);
                let layer = Layer { input_scale, before, kernel: Kernel::Convolution(Arc::new(convolution)), after };
                Ok(Map { matrix: Matrix::Layer(layer), scale })
            }
        }
    }

    /// The view that a selection is, and the factor of each of its rows.
    fn selection(&mut self, selection: wire::Selection, rows: usize, columns: usize) -> Result<(View, Striped<f64>)> {
        let fits = match &selection.index {
            None => rows <= columns,
            Some(index) => index.len() == rows && index.iter().all(|&pick| pick == PAD || (pick as usize) < columns),
        };
        require(fits && selection.rows == rows, "a selection does not fit its tensors")?;
        let view = match selection.index {
            Some(index) => View::listed(columns, index),
            None if rows == columns => View::identity(columns),
            None => {
                self.write_out(rows)?;
                View::listed(columns, (0..rows as u32).collect())
            }
        };
        Ok((view, selection.scale.into_striped()?))
    }

    fn write_out(&mut self, entries: usize) -> Result<()> {
        self.written_out += entries;
        self.limits.check(Limit::Slots, [self.written_out])
    }
}

impl wire::Route {
    fn into_route(self) -> Result<SplitRoute> {
        let splits = self.blocks.iter().map(|block| block.split).collect();
        let blocks = self.blocks.into_iter().map(|block| block.into_block(self.whole)).collect::<Result<Vec<_>>>()?;
        let route = Route {
            method: Method::Table,
            added: Vec::new(),
            summed: powers_of_two(self.summed),
            copied: powers_of_two(self.copied),
            whole: self.whole,
            spills: false,
            stored_diagonals: blocks.iter().map(|block| block.rotations.len()).sum(),
            blocks,
        };
        Ok(SplitRoute { route: Arc::new(route), splits })
    }
}

/// The bits of a mask, lowest first.
fn powers_of_two(mask: usize) -> Vec<usize> {
    (0..usize::BITS).map(|bit| 1 << bit).filter(|power| mask & power != 0).collect()
}

impl wire::Block {
    /// The same diagonals, in ascending order.
    fn into_block(self, whole: bool) -> Result<Block> {
        let Self { output, input, rotations, factors, split: _ } = self;
        require(!whole || factors.len() == rotations.len(), "a whole diagonal has no factor")?;
        let mut order: Vec<usize> = (0..rotations.len()).collect();
        order.sort_by_key(|&diagonal| rotations[diagonal]);
        let factors = if whole { order.iter().map(|&diagonal| factors[diagonal]).collect() } else { Vec::new() };
        Ok(Block { output, input, rotations: order.iter().map(|&diagonal| rotations[diagonal]).collect(), factors })
    }
}

impl wire::Polynomial {
    fn into_polynomial(self) -> Result<Polynomial> {
        Ok(Polynomial {
            doublings: 0,
            channels: self.channels.map_or(Ok(Striped::uniform(0)), each)?,
            series: self.series,
            intervals: self.intervals.into_iter().map(wire::Interval::into_interval).collect(),
        })
    }
}

impl wire::Convolution {
    fn into_convolution(self) -> Convolution {
        let Self { batch, groups, inputs, outputs, y, x, weights } = self;
        Convolution {
            batch,
            groups,
            inputs,
            outputs,
            y: y.into_sliding(),
            x: x.into_sliding(),
            weights: weights.into(),
        }
    }
}

impl wire::Axis {
    fn into_sliding(self) -> Sliding {
        let Self { input, output, kernel, stride, dilation, padding } = self;
        Sliding { input, output, kernel, stride, dilation, padding }
    }
}

impl wire::Report {
    fn into_report(self) -> Report {
        Report {
            log_degree: self.log_degree,
            scale_bits: self.scale_bits,
            log_pq: self.log_pq,
            security_bits: self.security_bits,
            depth: self.depth,
            levels: self.levels,
            bootstraps: self.bootstraps,
            keys: self.keys,
            key_bytes: self.key_bytes,
            memory_bytes: self.memory_bytes,
            gpu_seconds: self.gpu_seconds,
            cpu_seconds: self.cpu_seconds,
            errors: self.errors,
            gaps: Vec::new(),
            warnings: Vec::new(),
            error_shares: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use comte_ckks::circuit::Split;

    use super::*;

    fn converter(limits: &Limits) -> Converter<'_> {
        Converter { limits, sizes: Vec::new(), written_out: 0 }
    }

    fn selection(index: &[u32], scale: &[f64]) -> wire::Selection {
        wire::Selection { rows: index.len(), index: Some(index.to_vec()), scale: wire::Values::Each(scale.to_vec()) }
    }

    #[test]
    fn the_factors_before_a_convolution_move_to_the_elements_that_they_multiplied() {
        let pixel = || wire::Axis { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, padding: 0 };
        let weights = vec![1.0, 10.0, 100.0];
        let sum = wire::Convolution { batch: 1, groups: 1, inputs: 3, outputs: 1, y: pixel(), x: pixel(), weights };
        let map = wire::Map::Convolve {
            before: selection(&[3, PAD, 0], &[2.0, 5.0, 3.0]),
            convolution: Box::new(sum),
            after: selection(&[0, 0], &[1.0, -1.0]),
        };
        let map = converter(&Limits::DEFAULT).map(map, 2, 4).unwrap();
        assert_eq!(map.apply(&[1.0, 7.0, 7.0, 4.0], 1), [308.0, -308.0]);
    }

    #[test]
    fn a_selection_with_no_index_takes_the_first_elements_within_the_limit() {
        let first_two =
            || wire::Map::Select(wire::Selection { rows: 2, index: None, scale: wire::Values::Uniform(2.0) });
        let mut converter = converter(&Limits { slots: 3, ..Limits::DEFAULT });
        assert_eq!(converter.map(first_two(), 2, 3).unwrap().apply(&[1.0, 2.0, 3.0], 1), [2.0, 4.0]);
        assert!(converter.map(first_two(), 2, 3).is_err());
    }

    #[test]
    fn masks_become_lists_and_factors_follow_their_rotations() {
        let block = wire::Block {
            output: 0,
            input: 0,
            rotations: vec![0, 2, -1],
            factors: vec![5, 6, 7],
            split: Split::BABIES_ONLY,
        };
        let route =
            wire::Route { summed: 0, copied: 0b1010, whole: true, blocks: vec![block] }.into_route().unwrap().route;
        assert_eq!(route.copied, [2, 8]);
        assert_eq!(*route.blocks[0].rotations, [-1, 0, 2]);
        assert_eq!(route.blocks[0].factors, [7, 5, 6]);
    }
}
