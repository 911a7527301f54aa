//! From working types to those of format 2. Each is taken apart in full, so a new field needs a decision here.

use comte_graph::{Convolution, Finish, Pairwise, Picks, Sliding, View, ViewAxis};

use super::lists::{Listing, Table};
use super::wire::{self, Description};
use crate::contraction::{Contraction, Form};
use crate::layout::{self, Diagonals, Frame, Layout, Placement, Skewed, Tile, TiledAxis};
use crate::map::{Kernel, Layer, Map, Matrix, Sparse};
use crate::method::{Block, Method, Route};
use crate::program::{
    Alarm, ClientSpec, Encoding, GapWidth, InputSpec, OutputSpec, Program, Report, Reusable, Source, StoredSteps,
    Subject,
};
use crate::scaling::Scaling;
use crate::stage::{Alarms, Counted, Kind, Polynomial, Scheduled, SplitRoute, Step, StepId, Tensor, Term};
use crate::striped::Striped;

impl Description<wire::Client> {
    /// A client part's description and data.
    pub fn of_spec(spec: &ClientSpec) -> (Self, Listing<'_>) {
        let mut writer = Writer::default();
        let client = writer.client(spec);
        describe(client, writer.stripes, writer.lists)
    }
}

impl Description<wire::Program> {
    /// A program's description and data.
    pub fn of_program(Program { spec, report, scheduled }: &Program) -> (Self, Listing<'_>) {
        // The client's part has the results' levels.
        let Scheduled {
            steps,
            results,
            result_levels: _,
            alarms,
            layouts,
            radix_bits,
            bootstrap_period,
            pairs_bootstraps,
            key_sharing: _,
        } = scheduled;
        let mut writer = Writer::default();
        let program = wire::Program {
            spec: writer.client(spec),
            report: self::report(report),
            steps: steps.iter().map(|step| writer.step(step)).collect(),
            results: results.iter().map(|result| result.0).collect(),
            alarms: self::alarms(alarms),
            radix_bits: *radix_bits,
            bootstrap_period: *bootstrap_period,
            pairs_bootstraps: *pairs_bootstraps,
            layouts: layouts.iter().map(|layout| writer.layout(layout)).collect(),
            polynomials: writer.polynomials.entries,
            convolutions: writer.convolutions.entries,
            matrices: writer.matrices.entries,
            routes: writer.routes.entries,
        };
        describe(program, writer.stripes, writer.lists)
    }
}

fn describe<T>(object: T, stripes: Table<wire::Stripes>, lists: Listing) -> (Description<T>, Listing) {
    (Description { object, stripes: stripes.entries, lists: lists.contents() }, lists)
}

/// What has been met so far that others may share.
#[derive(Default)]
struct Writer<'a> {
    lists: Listing<'a>,
    stripes: Table<wire::Stripes>,
    polynomials: Table<wire::Polynomial>,
    convolutions: Table<wire::Convolution>,
    matrices: Table<wire::Sparse>,
    routes: Table<wire::Route>,
}

impl<'a> Writer<'a> {
    fn client(&mut self, spec: &'a ClientSpec) -> wire::Client {
        let ClientSpec { parameters, keys, inputs, outputs, columns, client_steps, arguments, results, alarms, links } =
            spec;
        wire::Client {
            parameters: parameters.clone(),
            keys: keys.clone(),
            inputs: inputs.iter().map(|input| self.input(input)).collect(),
            outputs: outputs.iter().map(output).collect(),
            columns: columns.clone(),
            client_steps: client_steps.as_ref().map(self::client_steps),
            arguments: arguments.iter().map(|argument| self.encoding(argument)).collect(),
            results: results.iter().map(|result| self.encoding(result)).collect(),
            alarms: alarms.iter().map(alarm).collect(),
            sources: links.sources.iter().map(source).collect(),
            reusable: links.reusable.iter().map(reusable).collect(),
        }
    }

    fn input(&mut self, input: &'a InputSpec) -> wire::Input {
        let InputSpec { name, shape, low, high, step, likely_step, clip, factor, offset } = input;
        wire::Input {
            name: name.clone(),
            shape: shape.clone(),
            low: self.values(low),
            high: self.values(high),
            step: self.values(step),
            likely_step: self.values(likely_step),
            clip: *clip,
            factor: self.values(factor),
            offset: self.values(offset),
        }
    }

    fn encoding(&mut self, encoding: &'a Encoding) -> wire::Encoding {
        let Encoding { shape, layout, scaling: Scaling { scale, offset }, level, bound, grid } = encoding;
        wire::Encoding {
            shape: shape.clone(),
            layout: self.layout(layout),
            scale: self.values(scale),
            offset: self.values(offset),
            level: level.0,
            bound: *bound,
            grid: grid.map(|grid| wire::Grid { step: grid.step, origin: grid.origin }),
        }
    }

    fn values(&mut self, values: &'a Striped<f64>) -> wire::Values {
        if let Some(value) = values.as_uniform() {
            return wire::Values::Uniform(value);
        }
        let stripes =
            || wire::Stripes { run: values.extent().stride, values: self.lists.own_numbers([values.values()]) };
        wire::Values::Striped(self.stripes.place(values.values(), stripes))
    }

    fn layout(&mut self, Layout { period, ciphertexts, placement }: &'a Layout) -> wire::Layout {
        let placement = match placement {
            Placement::Tiled(axes) => wire::Placement::Tiled(axes.iter().map(tiled_axis).collect()),
            Placement::Listed(positions) => wire::Placement::Listed(self.lists.shared_indices(positions)),
            &Placement::Diagonals(Diagonals { rows, columns }) => wire::Placement::Diagonals { rows, columns },
            &Placement::Skewed(Skewed { heads, queries, keys, frame: Frame { width, lanes, rows, cycle } }) => {
                wire::Placement::Skewed { heads, queries, keys, width, lanes, rows, cycle }
            }
        };
        wire::Layout { period: *period, ciphertexts: *ciphertexts, placement }
    }

    fn step(&mut self, step: &'a Step) -> wire::Step {
        let Step { kind, tensor: Tensor { shape, bound, name }, layout, level, expands_weights } = step;
        wire::Step {
            kind: self.kind(kind),
            shape: shape.clone(),
            bound: *bound,
            name: name.to_string(),
            layout: layout.0,
            level: level.0,
            expands_weights: *expands_weights,
        }
    }

    fn kind(&mut self, kind: &'a Kind<StepId, SplitRoute>) -> wire::Kind {
        match kind {
            Kind::Input(index) => wire::Kind::Input(*index),
            Kind::Linear { terms, offset } => wire::Kind::Linear {
                terms: terms.iter().map(|term| self.term(term)).collect(),
                offset: self.values(offset),
            },
            Kind::Multiply { factor, operands } => {
                wire::Kind::Multiply { factor: *factor, operands: operands.map(|operand| operand.0) }
            }
            Kind::Polynomial { input, polynomial } => {
                wire::Kind::Polynomial { input: input.0, polynomial: self.polynomial(polynomial) }
            }
            Kind::MatrixVector(operands) => wire::Kind::MatrixVector(operands.map(|operand| operand.0)),
            &Kind::MatrixProduct { contraction, factor, operands } => {
                let Contraction { form, heads, queries, keys, channels } = contraction;
                let form = match form {
                    Form::Scores => wire::Form::Scores,
                    Form::Mixtures => wire::Form::Mixtures,
                };
                let operands = operands.map(|operand| operand.0);
                wire::Kind::MatrixProduct { form, heads, queries, keys, channels, factor, operands }
            }
            Kind::Mask(input) => wire::Kind::Mask(input.0),
            Kind::Bootstrap { input, masks } => wire::Kind::Bootstrap { input: input.0, masks: *masks },
        }
    }

    fn polynomial(&mut self, polynomial: &'a Polynomial) -> usize {
        let Polynomial { channels, series, intervals, doublings } = polynomial;
        self.polynomials.place(polynomial, || {
            let ends: Vec<f64> = intervals.iter().flat_map(|interval| [interval.low, interval.high]).collect();
            wire::Polynomial {
                run: channels.extent().stride,
                channels: self.lists.own_indices(channels.values()),
                degree: polynomial.degree(),
                series: self.lists.own_numbers(series),
                intervals: self.lists.own_numbers([ends]),
                doublings: Some(*doublings).filter(|&doublings| doublings > 0),
            }
        })
    }

    fn term(&mut self, term: &'a Term<StepId, SplitRoute>) -> wire::Term {
        let Term { source, map: Map { matrix, scale }, route: SplitRoute { route, splits } } = term;
        wire::Term {
            source: source.0,
            matrix: self.matrix(matrix),
            scale: self.values(scale),
            route: self.route(route),
            splits: splits.clone(),
        }
    }

    fn matrix(&mut self, matrix: &'a Matrix) -> wire::Matrix {
        match matrix {
            Matrix::View(view) => wire::Matrix::View(self.view(view)),
            Matrix::Layer(Layer { input_scale, before, kernel, after }) => wire::Matrix::Layer {
                input_scale: self.values(input_scale),
                before: self.view(before),
                kernel: match kernel {
                    Kernel::Convolution(convolution) => wire::Kernel::Convolution(self.convolution(convolution)),
                    &Kernel::Sum { rows, length } => wire::Kernel::Sum { rows, length },
                },
                after: self.view(after),
            },
            Matrix::Sparse(sparse) => wire::Matrix::Sparse(self.sparse(sparse)),
        }
    }

    fn view(&mut self, view: &'a View) -> Vec<wire::ViewAxis> {
        let axes = view.axes().iter().map(|ViewAxis { length, source, picks }| {
            let picks = match picks {
                Picks::Same => wire::Picks::Same,
                Picks::Repeat => wire::Picks::Repeat(*length),
                Picks::Listed(positions) => wire::Picks::Listed(self.lists.shared_indices(positions)),
            };
            wire::ViewAxis { stride: source.stride, length: source.length, picks }
        });
        axes.collect()
    }

    fn convolution(&mut self, convolution: &'a Convolution) -> usize {
        let Convolution { batch, groups, inputs, outputs, y, x, ref weights } = *convolution;
        self.convolutions.place(convolution, || {
            let weights = self.lists.shared_numbers(weights);
            wire::Convolution { batch, groups, inputs, outputs, y: sliding(y), x: sliding(x), weights }
        })
    }

    fn sparse(&mut self, sparse: &'a Sparse) -> usize {
        let Sparse { starts, indices, weights, width } = sparse;
        self.matrices.place(sparse, || {
            let counts: Vec<u32> = starts.windows(2).map(|row| (row[1] - row[0]) as u32).collect();
            wire::Sparse {
                width: *width,
                counts: self.lists.own_indices(counts),
                columns: self.lists.own_indices(indices),
                weights: self.lists.own_numbers([weights]),
            }
        })
    }

    fn route(&mut self, route: &'a Route) -> usize {
        let Route { method, added, summed, blocks, copied, whole, spills, stored_diagonals } = route;
        self.routes.place(route, || wire::Route {
            method: match *method {
                Method::Elementwise => wire::Method::Elementwise,
                Method::Separable => wire::Method::Separable,
                Method::Periodic(period) => wire::Method::Periodic(period),
                Method::Paired(width) => wire::Method::Paired(width),
                Method::Rowwise => wire::Method::Rowwise,
                Method::Skewing(width) => wire::Method::Skewing(width),
                Method::Table => wire::Method::Table,
            },
            added: added.clone(),
            summed: summed.clone(),
            blocks: blocks.iter().map(|each| block(each, &mut self.lists)).collect(),
            copied: copied.clone(),
            whole: *whole,
            spills: *spills,
            stored_diagonals: *stored_diagonals,
        })
    }
}

fn block<'a>(Block { output, input, rotations, factors }: &'a Block, lists: &mut Listing<'a>) -> wire::Block {
    let rotations = lists.shared_rotations(rotations);
    wire::Block { output: *output, input: *input, rotations, factors: factors.clone() }
}

fn sliding(Sliding { input, output, kernel, stride, dilation, padding }: Sliding) -> wire::Sliding {
    wire::Sliding { input, output, kernel, stride, dilation, padding }
}

fn tiled_axis(TiledAxis { length, tiles }: &TiledAxis) -> wire::TiledAxis {
    let tiles = tiles.iter().map(|&Tile { size, step }| {
        let step = match step {
            layout::Step::Slots(slots) => wire::TileStep::Slots(slots),
            layout::Step::Ciphertexts(ciphertexts) => wire::TileStep::Ciphertexts(ciphertexts),
        };
        wire::Tile { size, step }
    });
    wire::TiledAxis { length: *length, tiles: tiles.collect() }
}

fn client_steps(StoredSteps { onnx, batch }: &StoredSteps) -> wire::ClientSteps {
    wire::ClientSteps { onnx: onnx.to_vec().into(), batch: *batch }
}

fn source(Source { input, output, model, levels }: &Source) -> wire::Source {
    wire::Source {
        input: *input,
        output: output.clone(),
        model: *model,
        levels: levels.iter().map(|level| level.0).collect(),
    }
}

fn reusable(&Reusable { output, range }: &Reusable) -> wire::Reusable {
    wire::Reusable { output, range: [range.low, range.high] }
}

fn output(output: &OutputSpec) -> wire::Output {
    let OutputSpec { name, shape, finish, classes, result } = output.clone();
    let finish = finish.into_iter().map(|step| match step {
        Finish::Softmax(axis) => wire::Finish::Softmax(axis),
        Finish::LogSoftmax(axis) => wire::Finish::LogSoftmax(axis),
        Finish::Pick { axis, smallest, last } => wire::Finish::Pick { axis, smallest, last },
        Finish::Order(axis) => wire::Finish::Order(axis),
        Finish::Lookup(table) => wire::Finish::Lookup(table),
        Finish::Reshape(shape) => wire::Finish::Reshape(shape),
        Finish::Root => wire::Finish::Root,
        Finish::LogSigmoid => wire::Finish::LogSigmoid,
        Finish::Tie(tolerance) => wire::Finish::Tie(tolerance),
        Finish::Pairwise(Pairwise::Votes) => wire::Finish::Votes,
        Finish::Pairwise(Pairwise::Decisions) => wire::Finish::Decisions,
        Finish::Pairwise(Pairwise::Probabilities) => wire::Finish::Probabilities,
    });
    wire::Output { name, shape, finish: finish.collect(), classes, result }
}

fn alarm(&Alarm { period, limit, subject }: &Alarm) -> wire::Alarm {
    match subject {
        Subject::Ranges => wire::Alarm::Ranges { period, limit },
        Subject::Gaps { unit, allowance } => wire::Alarm::Gaps { period, limit, unit, allowance },
    }
}

fn alarms(&Alarms { ref watched, terms, ref comparisons, has_counter, allowance }: &Alarms) -> wire::Alarms {
    let comparisons = comparisons.iter().map(|&Counted { argument, radius, sign }| wire::Counted {
        argument: argument.0,
        radius,
        sign: sign.0,
    });
    let watched = watched.iter().map(|step| step.0).collect();
    wire::Alarms { watched, terms, comparisons: comparisons.collect(), has_counter, allowance }
}

fn report(report: &Report) -> wire::Report {
    let gaps =
        report.gaps.iter().cloned().map(|GapWidth { name, narrowest, widest }| wire::Gap { name, narrowest, widest });
    wire::Report {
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
        errors: report.errors.clone(),
        gaps: gaps.collect(),
        warnings: report.warnings.clone(),
        error_shares: report.error_shares.clone(),
    }
}
