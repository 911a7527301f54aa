//! Checks what the options say of tensors that pass between runs, and writes it into the client's part.

use comte_graph::{Domain, Error, Graph, Interval, Result, invalid};

use crate::grid::{Grid, Grids};
use crate::lower::Lowering;
use crate::options::{InputFrom, Options};
use crate::program::{Encoding, InputSpec, Linkage, Reusable, Source};
use crate::stage::{Carried, Given, Links, NodeId, Primitives};
use crate::striped::Striped;

/// No chain has more levels.
const MOST_SPARE_LEVELS: usize = 120;

/// A range may exceed its input's bounds by this share of their size, which is rounding.
const ROUNDING: f64 = 1e-9;

/// The links that the options ask for.
pub(super) struct Declared<'a> {
    graph: &'a Graph,
    options: &'a Options,
    /// Each carried result is named by the index of its output.
    links: Links<usize>,
    sources: Vec<Source>,
    /// For each input from another program.
    arrivals: Vec<Arrival<'a>>,
}

/// What another program says of the values that it gives an input.
struct Arrival<'a> {
    input: usize,
    from: &'a InputFrom,
    range: Interval,
    grid: Option<Grid>,
}

impl<'a> Declared<'a> {
    pub fn new(graph: &'a Graph, options: &'a Options) -> Result<Self> {
        if let Some(levels) = options.spare_levels.filter(|&levels| levels > MOST_SPARE_LEVELS) {
            return Err(invalid!(
                "{levels} spare levels are more than any parameters have; give {MOST_SPARE_LEVELS} or fewer"
            ));
        }
        let links = Links { spare_levels: options.spare_levels, ..Links::default() };
        let mut declared = Self { graph, options, links, sources: Vec::new(), arrivals: Vec::new() };
        options.carried.iter().try_for_each(|(input, output)| declared.carry(input, output))?;
        options.inputs_from.iter().try_for_each(|from| declared.take(from))?;
        declared.sources.sort_by_key(|source| source.input);
        Ok(declared)
    }

    fn carry(&mut self, input: &str, output: &str) -> Result<()> {
        let outputs = self.graph.outputs();
        let result = position("output", output, outputs.iter().map(|output| &output.name))?;
        if !outputs[result].finish.is_empty() {
            return Err(finished_by_client(output));
        }
        let input = self.link(input, output, None, self.graph.shape(outputs[result].value))?;
        self.links.carried.push(Carried { input, result });
        Ok(())
    }

    fn take(&mut self, from: &'a InputFrom) -> Result<()> {
        let InputFrom { input: name, output, spec, parameters, .. } = from;
        if self.options.parameters.as_ref() != Some(parameters) {
            return Err(Error::Infeasible(format!(
                "input {name:?} comes from a program with other parameters, and so with other keys; compile all the \
                 programs under the same parameters"
            )));
        }
        let index = position("output", output, spec.outputs.iter().map(|output| &output.name))?;
        if !spec.outputs[index].finish.is_empty() {
            return Err(finished_by_client(output));
        }
        let (encoding, range) = spec.reusable(index).ok_or_else(|| {
            invalid!("output {output:?} can only be decrypted; compile its program with spare levels, even if with 0")
        })?;
        let Encoding { shape, layout, scaling, level, grid, .. } = encoding.clone();
        let input = self.link(name, output, Some(from), &shape)?;
        self.links.given.push(Given { input, layout, scaling, level });
        self.arrivals.push(Arrival { input, from, range, grid });
        Ok(())
    }

    /// Notes that an input takes an output of this shape, and returns the input's index.
    fn link(&mut self, name: &str, output: &str, from: Option<&InputFrom>, shape: &[usize]) -> Result<usize> {
        let input = position("input", name, self.graph.inputs().iter().map(|input| &input.name))?;
        if self.sources.iter().any(|source| source.input == input) {
            return Err(invalid!("input {name:?} is to take two outputs; give it one"));
        }
        if input == 0 && self.options.normalisation.is_some() {
            return Err(invalid!(
                "input {name:?} takes an output, which no client can normalise; normalise it within the model"
            ));
        }
        let own = self.graph.shape(self.graph.inputs()[input].value);
        if own != shape {
            return Err(invalid!(
                "output {output:?} has the shape {shape:?}, and input {name:?} the shape {own:?}; give them the same"
            ));
        }
        let [_, levels] = from.map(|from| from.spec.ciphertext_levels()).unwrap_or_default();
        self.sources.push(Source { input, output: output.into(), model: from.map(|from| from.model), levels });
        Ok(input)
    }

    /// Whether an input comes from a program, so that no client sees it.
    pub fn is_linked(&self, input: usize) -> bool {
        self.sources.iter().any(|source| source.input == input)
    }

    /// The graph's inputs. Those from other programs have those outputs' ranges as their bounds.
    pub fn inputs(&self) -> Result<Vec<InputSpec>> {
        let ranges = self
            .arrivals
            .iter()
            .map(|arrival| (arrival.from.input.clone(), Domain::within(arrival.range.low, arrival.range.high)));
        let domains = ranges.chain(self.options.domains.iter().cloned()).collect();
        let mut inputs = InputSpec::all(self.graph, &Options { domains, ..self.options.clone() })?;
        self.arrivals.iter().try_for_each(|arrival| arrival.narrow(&mut inputs[arrival.input]))?;
        // No client sees these values, so none could warn that one is off a likely step.
        self.sources.iter().for_each(|source| inputs[source.input].likely_step = Striped::zero());
        Ok(inputs)
    }

    /// The links among the graph's primitives.
    pub fn among(&self, primitives: &Primitives, inputs: &[InputSpec]) -> Result<Links<NodeId>> {
        let links = self.links.renamed(|output| primitives.outputs[output]);
        for (index, carried) in links.carried.iter().enumerate() {
            if let Some(other) = links.carried[..index].iter().find(|other| other.result == carried.result) {
                let [first, second] = [other, carried].map(|carried| &inputs[carried.input].name);
                return Err(invalid!("inputs {first:?} and {second:?} carry the same tensor; carry it once"));
            }
            check_step(&inputs[carried.input], &primitives[carried.result].grids)?;
        }
        Ok(links)
    }

    /// What the client's part says of the links.
    pub fn linkage(&self, primitives: &Primitives, lowering: &Lowering) -> Linkage {
        let outputs = self.graph.outputs();
        let is_offered = |&index: &usize| {
            // A label is found by its name.
            outputs[index].finish.is_empty() && outputs[..index].iter().all(|other| other.name != outputs[index].name)
        };
        let reusable = (0..outputs.len()).filter(is_offered).filter_map(|output| {
            let passed = lowering.passed.iter().find(|passed| passed.node == primitives.outputs[output])?;
            Some(Reusable { output, range: passed.range })
        });
        Linkage { sources: self.sources.clone(), reusable: reusable.collect() }
    }
}

impl Arrival<'_> {
    fn narrow(&self, input: &mut InputSpec) -> Result<()> {
        let Self { from: InputFrom { input: name, output, .. }, range, grid, .. } = self;
        check_step(input, &Striped::uniform(*grid))?;
        let covers = |bounds: &&Interval| range.within(bounds.widened(ROUNDING * bounds.magnitude())) == *range;
        if let Some(bounds) = input.ranges().values().iter().find(|bounds| !covers(bounds)) {
            return Err(Error::Range(format!(
                "output {output:?} has the range {range}, beyond the bounds {bounds} of input {name:?}; leave the input's \
                 bounds out, or state the output's range with assume_bounds"
            )));
        }
        [input.low, input.high] = [range.low, range.high].map(Striped::uniform);
        Ok(())
    }
}

/// Refuses an input with a step, unless the grids of the output that it takes are on that step.
fn check_step(input: &InputSpec, grids: &Grids) -> Result<()> {
    let holds = input.grids().zip(grids, |own, grid| {
        let Some(own) = own else { return true };
        grid.is_some_and(|grid| grid.is_certain && [grid.step, grid.origin].iter().all(|&x| own.point(x).is_some()))
    });
    if holds.as_uniform() == Some(true) {
        return Ok(());
    }
    Err(Error::Range(format!(
        "input {:?} has a step, and the output that it takes is not known to keep to it; drop the step, or give one to \
         every input of that output",
        input.name
    )))
}

fn position<'a>(side: &str, name: &str, names: impl Iterator<Item = &'a String>) -> Result<usize> {
    let names: Vec<&String> = names.collect();
    let found = names.iter().position(|other| *other == name);
    found.ok_or_else(|| invalid!("there is no {side} {name:?}; the {side}s are {names:?}"))
}

fn finished_by_client(output: &str) -> Error {
    invalid!(
        "the client finishes output {output:?} after decryption, so no run can take it; pass on the scores before that step"
    )
}
