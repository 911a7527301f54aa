//! A program's steps: their form and levels, then their size, and last their methods.

use comte_ckks::Parameters;
use comte_ckks::circuit::MAX_DEGREE;

use super::layout::check_layout;
use super::map::check_map;
use super::route::check_route;
use super::tensor::{check_finite, check_shape, check_stripes, check_values};
use crate::contraction::{Contraction, Form};
use crate::format::limits::{Limits, tensor_size};
use crate::format::refusal::{Limit, Result, item, malformed, require};
use crate::layout::{Layout, Placement, Skewed};
use crate::map::Matrix;
use crate::method;
use crate::program::{InputSpec, Program};
use crate::stage::{Alarms, Kind, MOST_DOUBLINGS, Polynomial, Scheduled, SplitRoute, Step, StepId, Tensor, Term};

impl Program {
    /// Checks all but its client's part, which must be valid.
    pub fn validate(&self, parameters: &Parameters, limits: &Limits) -> Result<()> {
        let Self { spec, report, scheduled } = self;
        let Scheduled {
            steps,
            results,
            result_levels: _,
            alarms,
            layouts,
            radix_bits,
            bootstrap_period,
            pairs_bootstraps: _,
            key_sharing: _,
        } = scheduled;
        let is_its_report = report.log_degree == parameters.log_degree()
            && report.security_bits == parameters.security().bits()
            && report.errors.len() == spec.outputs.len()
            && [0, steps.len()].contains(&report.error_shares.len());
        require(is_its_report, "the report is of another program")?;
        require((1..=2).contains(radix_bits), "a sum takes neither one nor two bits at a time")?;
        layouts.iter().try_for_each(|layout| check_layout(layout, parameters.slots().count()))?;
        let fits_ring = bootstrap_period.is_power_of_two() && *bootstrap_period <= parameters.slots().count();
        require(fits_ring, "the bootstraps' period does not fit the ring")?;
        for (index, step) in steps.iter().enumerate() {
            let context = Context { program: self, parameters, earlier: &steps[..index] };
            context.check_step(step).map_err(|refusal| refusal.in_step(index))?;
        }
        let sizes = results.iter().map(|result| steps.get(result.0).map(|step| step.tensor.size()));
        let packed = spec.results.iter().map(|result| Some(result.layout.size()));
        require(sizes.eq(packed), "the results are not those that are packed")?;

        check_alarms(alarms, steps)?;

        limits.check(Limit::Slots, slots(scheduled))?;
        limits.check(Limit::Operations, operations(scheduled))?;
        check_methods(scheduled)
    }
}

/// What one step is checked against. The layouts and the earlier steps are valid.
struct Context<'a> {
    program: &'a Program,
    parameters: &'a Parameters,
    earlier: &'a [Step],
}

impl Context<'_> {
    fn check_step(&self, step: &Step) -> Result<()> {
        let Step { kind, tensor, layout, level: _, expands_weights: _ } = step;
        let Tensor { shape, bound: _, name: _ } = tensor;
        let layout = item(&self.program.scheduled.layouts, layout.0, "layout")?;
        check_shape(shape, layout)?;
        let is_by_diagonals = matches!(layout.placement, Placement::Diagonals(_));
        require(!is_by_diagonals || matches!(kind, Kind::Input(_)), "only an input can lie by its diagonals")?;
        match kind {
            Kind::Input(index) => {
                let size = self.program.spec.inputs.get(*index).map(InputSpec::size);
                require(size == Some(layout.size()), "there is no such input")?;
            }
            Kind::Linear { terms, offset } => {
                require(!terms.is_empty(), "there is no term")?;
                check_values(offset, layout.size())?;
                terms.iter().try_for_each(|term| self.check_term(term, layout))?;
            }
            Kind::Multiply { factor: _, operands } => {
                operands.iter().try_for_each(|&operand| self.check_alike(operand, layout))?;
            }
            Kind::MatrixVector(operands) => self.check_matrix_vector(*operands, layout)?,
            Kind::MatrixProduct { contraction, factor, operands } => {
                check_finite(&[*factor])?;
                self.check_matrix_product(*contraction, *operands, layout)?;
            }
            Kind::Polynomial { input, polynomial } => {
                self.check_alike(*input, layout)?;
                check_polynomial(polynomial, layout.size())?;
            }
            Kind::Mask(input) => self.check_alike(*input, layout)?,
            Kind::Bootstrap { input, masks: _ } => {
                self.check_alike(*input, layout)?;
                self.check_bootstrap(*input, tensor, layout)?;
            }
        }
        self.check_levels(step)
    }

    fn layout_of(&self, operand: StepId) -> Result<&Layout> {
        item(self.earlier, operand.0, "earlier step").map(|_| self.program.scheduled.layout(operand))
    }

    /// An operation on each slot needs a ciphertext of the operand for each of its own.
    fn check_alike(&self, operand: StepId, layout: &Layout) -> Result<()> {
        let other = self.layout_of(operand)?;
        require(
            other.size() == layout.size() && other.ciphertexts == layout.ciphertexts,
            "an operand differs in layout",
        )
    }

    fn check_term(&self, Term { source, map, route }: &Term<StepId, SplitRoute>, to: &Layout) -> Result<()> {
        let from = self.layout_of(*source)?;
        check_map(map, to.size(), from.size())?;
        check_route(route, from, to)
    }

    fn check_matrix_vector(&self, [matrix, vector]: [StepId; 2], product: &Layout) -> Result<()> {
        let found = [self.layout_of(matrix)?, self.layout_of(vector)?, product];
        let Placement::Diagonals(diagonals) = found[0].placement else {
            return Err(malformed("a matrix does not lie by its diagonals"));
        };
        require(diagonals.layouts(product.period).each_ref() == found, "a vector's layout does not suit its matrix")
    }

    fn check_matrix_product(&self, contraction: Contraction, [a, b]: [StepId; 2], product: &Layout) -> Result<()> {
        contraction.shapes().into_iter().try_for_each(|shape| tensor_size(shape).map(drop))?;
        let found = [self.layout_of(a)?, self.layout_of(b)?, product];
        let Placement::Skewed(skewed) = found[if contraction.form == Form::Scores { 2 } else { 0 }].placement else {
            return Err(malformed("a product's scores are not skewed"));
        };
        require(skewed.frame.layouts(contraction).each_ref() == found, "a matrix's layout does not suit its product")
    }

    fn check_bootstrap(&self, input: StepId, tensor: &Tensor, layout: &Layout) -> Result<()> {
        let least = self.parameters.bootstrap_level().ok_or_else(|| malformed("the parameters cannot bootstrap"))?;
        require(self.earlier[input.0].level >= least, "the operand is too low to bootstrap")?;
        require(tensor.bootstrap_bound() <= self.parameters.bootstrap_bound(), "the tensor is too large to bootstrap")?;
        require(layout.period <= self.program.scheduled.bootstrap_period, "the tensor is longer than a bootstrap")
    }

    fn check_levels(&self, step: &Step) -> Result<()> {
        require(step.level <= self.parameters.top(), "the level is above the top")?;
        let is_bootstrap = matches!(step.kind, Kind::Bootstrap { .. });
        let needs = step.kind.needs();
        let suffice = needs.into_iter().all(|(operand, levels)| self.earlier[operand.0].level >= step.level + levels);
        require(is_bootstrap || suffice, "an operand has too few levels left")
    }
}

fn check_alarms(alarms: &Alarms, steps: &[Step]) -> Result<()> {
    let Alarms { watched, terms: _, comparisons, has_counter: _, allowance: _ } = alarms;
    let counted = comparisons.iter().flat_map(|counted| [&counted.argument, &counted.sign]);
    watched.iter().chain(counted).try_for_each(|step| item(steps, step.0, "watched step").map(drop))?;
    let are_in_order = watched.is_sorted_by(|a, b| a < b) && comparisons.is_sorted_by(|a, b| a.sign < b.sign);
    require(are_in_order, "the watched steps are not in order")
}

fn check_polynomial(Polynomial { channels, series, intervals, doublings }: &Polynomial, size: usize) -> Result<()> {
    require(*doublings <= MOST_DOUBLINGS, "an alarm takes too high a power")?;
    let terms = series.first().map_or(0, Vec::len);
    let of_one_degree = series.iter().all(|series| series.len() == terms);
    require((1..=MAX_DEGREE + 1).contains(&terms) && of_one_degree, "a polynomial's series have no usable degree")?;
    series.iter().try_for_each(|series| check_finite(series))?;
    check_stripes(channels, size)?;
    let known = channels.values().iter().all(|&channel| (channel as usize) < series.len());
    require(known && intervals.len() == series.len(), "a channel has no polynomial")
}

fn terms(step: &Step) -> &[Term<StepId, SplitRoute>] {
    if let Kind::Linear { terms, .. } = &step.kind { terms } else { &[] }
}

/// The amounts that count towards [`Limits::slots`].
fn slots(Scheduled { steps, layouts, .. }: &Scheduled) -> impl Iterator<Item = usize> {
    let tensors = layouts.iter().chain(steps.iter().map(|step| &layouts[step.layout.0]));
    let kernels = steps.iter().flat_map(terms).map(|term| match &term.map.matrix {
        Matrix::Layer(layer) => layer.kernel.columns() + layer.kernel.rows(),
        Matrix::View(_) | Matrix::Sparse(_) => 0,
    });
    tensors.map(Layout::capacity).chain(kernels)
}

/// The amounts that count towards [`Limits::operations`].
fn operations(Scheduled { steps, layouts, .. }: &Scheduled) -> impl Iterator<Item = usize> {
    let ciphertexts = steps.iter().map(|step| {
        let each = match &step.kind {
            // No ciphertext of the result takes more products than this, nor more copies of each operand.
            Kind::MatrixProduct { contraction, operands, .. } => {
                let first = &layouts[steps[operands[0].0].layout.0];
                let frame = Skewed::of(*contraction, first, &layouts[step.layout.0]).frame;
                contraction.summands().next_multiple_of(frame.cycle)
            }
            Kind::Polynomial { polynomial, .. } => polynomial.degree() + 1,
            Kind::MatrixVector([_, vector]) => layouts[steps[vector.0].layout.0].capacity(),
            _ => 1,
        };
        each * layouts[step.layout.0].ciphertexts
    });
    let routes = steps.iter().flat_map(terms).map(|term| {
        let route = &term.route.route;
        let [inputs, _] = route.ends();
        route.diagonals() + inputs * route.added.len()
    });
    ciphertexts.chain(routes)
}

fn check_methods(scheduled: &Scheduled) -> Result<()> {
    for (index, step) in scheduled.steps.iter().enumerate() {
        let to = scheduled.layout(StepId(index));
        for Term { source, map, route } in terms(step) {
            if !method::suits(route.route.method, map, scheduled.layout(*source), to) {
                return Err(malformed("a method does not suit its map and layouts").in_step(index));
            }
        }
    }
    Ok(())
}
