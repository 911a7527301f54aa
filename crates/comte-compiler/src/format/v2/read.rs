//! From the types of format 2 to working ones. Only what the conversion itself relies on is checked here.

use std::sync::Arc;

use comte_ckks::Level;
use comte_graph::{Convolution, Extent, Finish, Interval, Pairwise, Picks, Sliding, View, ViewAxis};

use super::lists::Lists;
use super::wire::{self, Description};
use crate::contraction::{Contraction, Form};
use crate::format::limits::tensor_size;
use crate::format::refusal::{Result, item, require};
use crate::grid::Grid;
use crate::layout::{self, Diagonals, Frame, Layout, Placement, Skewed, Tile, TiledAxis};
use crate::map::{Kernel, Layer, Map, Matrix, Sparse};
use crate::method::{Block, Method, Route};
use crate::program::{
    Alarm, ClientSpec, Encoding, GapWidth, InputSpec, Linkage, OutputSpec, Program, Report, Reusable, Source,
    StoredSteps, Subject,
};
use crate::scaling::Scaling;
use crate::stage::{Alarms, Counted, Kind, LayoutId, Polynomial, Scheduled, SplitRoute, Step, StepId, Tensor, Term};
use crate::striped::Striped;

impl Description<wire::Client> {
    /// The client part, which is yet to be validated.
    pub fn into_spec(self, lists: Lists) -> Result<ClientSpec> {
        Reader::new(self.stripes, lists)?.client(self.object)
    }
}

impl Description<wire::Program> {
    /// The program, which is yet to be validated.
    pub fn into_program(self, lists: Lists) -> Result<Program> {
        let mut reader = Reader::new(self.stripes, lists)?;
        let program = self.object;
        reader.polynomials = each(program.polynomials, |entry| polynomial(entry, &mut reader.lists).map(Arc::new))?;
        reader.convolutions = each(program.convolutions, |entry| convolution(entry, &reader.lists).map(Arc::new))?;
        reader.matrices = each(program.matrices, |entry| sparse(entry, &mut reader.lists).map(Arc::new))?;
        reader.routes = each(program.routes, |entry| route(entry, &reader.lists).map(Arc::new))?;
        let steps = program.steps.into_iter().enumerate();
        let scheduled = Scheduled {
            steps: each(steps, |(index, step)| reader.step(step).map_err(|refusal| refusal.in_step(index)))?,
            results: program.results.into_iter().map(StepId).collect(),
            result_levels: program.spec.results.iter().map(|result| Level(result.level)).collect(),
            alarms: alarms(program.alarms),
            layouts: each(program.layouts, |layout| reader.layout(layout))?,
            radix_bits: program.radix_bits,
            bootstrap_period: program.bootstrap_period,
            pairs_bootstraps: program.pairs_bootstraps,
            key_sharing: Default::default(),
        };
        Ok(Program { spec: reader.client(program.spec)?, report: report(program.report), scheduled })
    }
}

fn each<T, U>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> Result<U>) -> Result<Vec<U>> {
    items.into_iter().map(convert).collect()
}

/// The lists and the tables that the rest of a description refers to.
struct Reader {
    lists: Lists,
    stripes: Vec<Striped<f64>>,
    polynomials: Vec<Arc<Polynomial>>,
    convolutions: Vec<Arc<Convolution>>,
    matrices: Vec<Arc<Sparse>>,
    routes: Vec<Arc<Route>>,
}

impl Reader {
    fn new(stripes: Vec<wire::Stripes>, mut lists: Lists) -> Result<Self> {
        Ok(Self {
            stripes: each(stripes, |wire::Stripes { run, values }| striped(run, &lists.take_numbers(values)?))?,
            lists,
            polynomials: Vec::new(),
            convolutions: Vec::new(),
            matrices: Vec::new(),
            routes: Vec::new(),
        })
    }

    fn client(&self, client: wire::Client) -> Result<ClientSpec> {
        Ok(ClientSpec {
            parameters: client.parameters,
            keys: client.keys,
            inputs: each(client.inputs, |input| self.input(input))?,
            outputs: client.outputs.into_iter().map(output).collect(),
            columns: client.columns,
            client_steps: client.client_steps.map(client_steps),
            arguments: each(client.arguments, |argument| self.encoding(argument))?,
            results: each(client.results, |result| self.encoding(result))?,
            alarms: client.alarms.into_iter().map(alarm).collect(),
            links: linkage(client.sources, client.reusable),
        })
    }

    fn input(&self, input: wire::Input) -> Result<InputSpec> {
        Ok(InputSpec {
            name: input.name,
            shape: input.shape,
            low: self.values(input.low)?,
            high: self.values(input.high)?,
            step: self.values(input.step)?,
            likely_step: self.values(input.likely_step)?,
            clip: input.clip,
            factor: self.values(input.factor)?,
            offset: self.values(input.offset)?,
        })
    }

    fn encoding(
        &self,
        wire::Encoding { shape, layout, scale, offset, level, bound, grid }: wire::Encoding,
    ) -> Result<Encoding> {
        let scaling = Scaling { scale: self.values(scale)?, offset: self.values(offset)? };
        let grid = grid.map(|wire::Grid { step, origin }| Grid { step, origin, is_certain: true });
        Ok(Encoding { shape, layout: self.layout(layout)?, scaling, level: Level(level), bound, grid })
    }

    fn values(&self, values: wire::Values) -> Result<Striped<f64>> {
        match values {
            wire::Values::Uniform(value) => Ok(Striped::uniform(value)),
            wire::Values::Striped(index) => item(&self.stripes, index, "list of stripes").cloned(),
        }
    }

    fn layout(&self, wire::Layout { period, ciphertexts, placement }: wire::Layout) -> Result<Layout> {
        let placement = match placement {
            wire::Placement::Tiled(axes) => Placement::Tiled(axes.into_iter().map(tiled_axis).collect()),
            wire::Placement::Listed(positions) => Placement::Listed(self.lists.share_indices(positions)?),
            wire::Placement::Diagonals { rows, columns } => Placement::Diagonals(Diagonals { rows, columns }),
            wire::Placement::Skewed { heads, queries, keys, width, lanes, rows, cycle } => {
                Placement::Skewed(Skewed { heads, queries, keys, frame: Frame { width, lanes, rows, cycle } })
            }
        };
        Ok(Layout { period, ciphertexts, placement })
    }

    fn step(&self, step: wire::Step) -> Result<Step> {
        let wire::Step { kind, shape, bound, name, layout, level, expands_weights } = step;
        let tensor = Tensor { shape, bound, name: name.into() };
        Ok(Step { kind: self.kind(kind)?, tensor, layout: LayoutId(layout), level: Level(level), expands_weights })
    }

    fn kind(&self, kind: wire::Kind) -> Result<Kind<StepId, SplitRoute>> {
        Ok(match kind {
            wire::Kind::Input(index) => Kind::Input(index),
            wire::Kind::Linear { terms, offset } => {
                Kind::Linear { terms: each(terms, |term| self.term(term))?, offset: self.values(offset)? }
            }
            wire::Kind::Multiply { factor, operands } => Kind::Multiply { factor, operands: operands.map(StepId) },
            wire::Kind::Polynomial { input, polynomial } => Kind::Polynomial {
                input: StepId(input),
                polynomial: item(&self.polynomials, polynomial, "polynomial")?.clone(),
            },
            wire::Kind::MatrixVector(operands) => Kind::MatrixVector(operands.map(StepId)),
            wire::Kind::MatrixProduct { form, heads, queries, keys, channels, factor, operands } => {
                let form = match form {
                    wire::Form::Scores => Form::Scores,
                    wire::Form::Mixtures => Form::Mixtures,
                };
                let contraction = Contraction { form, heads, queries, keys, channels };
                Kind::MatrixProduct { contraction, factor, operands: operands.map(StepId) }
            }
            wire::Kind::Mask(input) => Kind::Mask(StepId(input)),
            wire::Kind::Bootstrap { input, masks } => Kind::Bootstrap { input: StepId(input), masks },
        })
    }

    fn term(
        &self,
        wire::Term { source, matrix, scale, route, splits }: wire::Term,
    ) -> Result<Term<StepId, SplitRoute>> {
        Ok(Term {
            source: StepId(source),
            map: Map { matrix: self.matrix(matrix)?, scale: self.values(scale)? },
            route: SplitRoute { route: item(&self.routes, route, "route")?.clone(), splits },
        })
    }

    fn matrix(&self, matrix: wire::Matrix) -> Result<Matrix> {
        Ok(match matrix {
            wire::Matrix::View(axes) => Matrix::View(self.view(axes)?),
            wire::Matrix::Layer { input_scale, before, kernel, after } => Matrix::Layer(Layer {
                input_scale: self.values(input_scale)?,
                before: self.view(before)?,
                kernel: self.kernel(kernel)?,
                after: self.view(after)?,
            }),
            wire::Matrix::Sparse(index) => Matrix::Sparse(item(&self.matrices, index, "matrix")?.clone()),
        })
    }

    fn kernel(&self, kernel: wire::Kernel) -> Result<Kernel> {
        Ok(match kernel {
            wire::Kernel::Convolution(index) => {
                Kernel::Convolution(item(&self.convolutions, index, "convolution")?.clone())
            }
            wire::Kernel::Sum { rows, length } => Kernel::Sum { rows, length },
        })
    }

    fn view(&self, axes: Vec<wire::ViewAxis>) -> Result<View> {
        each(axes, |axis| self.view_axis(axis)).map(View::new)
    }

    fn view_axis(&self, wire::ViewAxis { stride, length, picks }: wire::ViewAxis) -> Result<ViewAxis> {
        // A view multiplies these when it joins its axes.
        tensor_size([stride, length])?;
        let source = Extent { stride, length };
        Ok(match picks {
            wire::Picks::Same => ViewAxis::same(source),
            wire::Picks::Repeat(length) => ViewAxis { length, source, picks: Picks::Repeat },
            wire::Picks::Listed(list) => {
                let positions = self.lists.share_indices(list)?;
                ViewAxis { length: positions.len(), source, picks: Picks::Listed(positions) }
            }
        })
    }
}

fn striped<T: Copy + PartialEq>(run: usize, values: &[T]) -> Result<Striped<T>> {
    tensor_size([run, values.len()])?;
    Ok(Striped::new(run, values.to_vec()))
}

fn polynomial(polynomial: wire::Polynomial, lists: &mut Lists) -> Result<Polynomial> {
    let wire::Polynomial { run, channels, degree, series, intervals, doublings } = polynomial;
    let ends = lists.take_numbers(intervals)?;
    let (ends, unpaired) = ends.as_chunks();
    require(unpaired.is_empty(), "an interval has one end")?;
    Ok(Polynomial {
        channels: striped(run, &lists.take_indices(channels)?)?,
        series: lists.take_numbers(series)?.chunks(degree.saturating_add(1)).map(<[f64]>::to_vec).collect(),
        intervals: ends.iter().map(|&[low, high]| Interval { low, high }).collect(),
        doublings: doublings.unwrap_or(0),
    })
}

fn convolution(convolution: wire::Convolution, lists: &Lists) -> Result<Convolution> {
    let wire::Convolution { batch, groups, inputs, outputs, y, x, weights } = convolution;
    let weights = lists.share_numbers(weights)?;
    Ok(Convolution { batch, groups, inputs, outputs, y: sliding(y), x: sliding(x), weights })
}

fn sliding(wire::Sliding { input, output, kernel, stride, dilation, padding }: wire::Sliding) -> Sliding {
    Sliding { input, output, kernel, stride, dilation, padding }
}

fn sparse(wire::Sparse { width, counts, columns, weights }: wire::Sparse, lists: &mut Lists) -> Result<Sparse> {
    let mut starts = vec![0usize];
    for &count in lists.take_indices(counts)?.iter() {
        starts.push(starts[starts.len() - 1].saturating_add(count as usize));
    }
    Ok(Sparse {
        starts,
        indices: lists.take_indices(columns)?.to_vec(),
        weights: lists.take_numbers(weights)?.to_vec(),
        width,
    })
}

fn route(route: wire::Route, lists: &Lists) -> Result<Route> {
    let wire::Route { method, added, summed, blocks, copied, whole, spills, stored_diagonals } = route;
    let method = match method {
        wire::Method::Elementwise => Method::Elementwise,
        wire::Method::Separable => Method::Separable,
        wire::Method::Periodic(period) => Method::Periodic(period),
        wire::Method::Paired(width) => Method::Paired(width),
        wire::Method::Rowwise => Method::Rowwise,
        wire::Method::Skewing(width) => Method::Skewing(width),
        wire::Method::Table => Method::Table,
    };
    let blocks = each(blocks, |wire::Block { output, input, rotations, factors }| {
        Ok(Block { output, input, rotations: lists.share_rotations(rotations)?, factors })
    })?;
    Ok(Route { method, added, summed, blocks, copied, whole, spills, stored_diagonals })
}

fn tiled_axis(wire::TiledAxis { length, tiles }: wire::TiledAxis) -> TiledAxis {
    let tiles = tiles.into_iter().map(|wire::Tile { size, step }| {
        let step = match step {
            wire::TileStep::Slots(slots) => layout::Step::Slots(slots),
            wire::TileStep::Ciphertexts(ciphertexts) => layout::Step::Ciphertexts(ciphertexts),
        };
        Tile { size, step }
    });
    TiledAxis { length, tiles: tiles.collect() }
}

fn client_steps(wire::ClientSteps { onnx, batch }: wire::ClientSteps) -> StoredSteps {
    StoredSteps { onnx: onnx.into_vec().into(), batch }
}

fn linkage(sources: Vec<wire::Source>, reusable: Vec<wire::Reusable>) -> Linkage {
    let sources = sources.into_iter().map(|wire::Source { input, output, model, levels }| Source {
        input,
        output,
        model,
        levels: levels.into_iter().map(Level).collect(),
    });
    let reusable = reusable
        .into_iter()
        .map(|wire::Reusable { output, range: [low, high] }| Reusable { output, range: Interval { low, high } });
    Linkage { sources: sources.collect(), reusable: reusable.collect() }
}

fn output(wire::Output { name, shape, finish, classes, result }: wire::Output) -> OutputSpec {
    let finish = finish.into_iter().map(|step| match step {
        wire::Finish::Softmax(axis) => Finish::Softmax(axis),
        wire::Finish::LogSoftmax(axis) => Finish::LogSoftmax(axis),
        wire::Finish::Pick { axis, smallest, last } => Finish::Pick { axis, smallest, last },
        wire::Finish::Order(axis) => Finish::Order(axis),
        wire::Finish::Lookup(table) => Finish::Lookup(table),
        wire::Finish::Reshape(shape) => Finish::Reshape(shape),
        wire::Finish::Tie(tolerance) => Finish::Tie(tolerance),
        wire::Finish::Root => Finish::Root,
        wire::Finish::LogSigmoid => Finish::LogSigmoid,
        wire::Finish::Votes => Finish::Pairwise(Pairwise::Votes),
        wire::Finish::Decisions => Finish::Pairwise(Pairwise::Decisions),
        wire::Finish::Probabilities => Finish::Pairwise(Pairwise::Probabilities),
    });
    OutputSpec { name, shape, finish: finish.collect(), classes, result }
}

fn alarm(alarm: wire::Alarm) -> Alarm {
    match alarm {
        wire::Alarm::Ranges { period, limit } => Alarm { period, limit, subject: Subject::Ranges },
        wire::Alarm::Gaps { period, limit, unit, allowance } => {
            Alarm { period, limit, subject: Subject::Gaps { unit, allowance } }
        }
    }
}

fn alarms(wire::Alarms { watched, terms, comparisons, has_counter, allowance }: wire::Alarms) -> Alarms {
    let comparisons = comparisons.into_iter().map(|wire::Counted { argument, radius, sign }| Counted {
        argument: StepId(argument),
        radius,
        sign: StepId(sign),
    });
    let watched = watched.into_iter().map(StepId).collect();
    Alarms { watched, terms, comparisons: comparisons.collect(), has_counter, allowance }
}

fn report(report: wire::Report) -> Report {
    let gaps =
        report.gaps.into_iter().map(|wire::Gap { name, narrowest, widest }| GapWidth { name, narrowest, widest });
    Report {
        log_degree: report.log_degree,
        scale_bits: report.scale_bits,
        log_pq: report.log_pq,
        security_bits: report.security_bits,
        depth: report.depth,
        levels: report.levels,
        bootstraps: report.bootstraps,
        keys: report.keys,
        key_bytes: report.key_bytes,
        memory_bytes: report.memory_bytes,
        gpu_seconds: report.gpu_seconds,
        cpu_seconds: report.cpu_seconds,
        errors: report.errors,
        gaps: gaps.collect(),
        warnings: report.warnings,
        error_shares: report.error_shares,
    }
}
