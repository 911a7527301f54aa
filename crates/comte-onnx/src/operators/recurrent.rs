//! RNN, GRU and LSTM, unrolled over a sequence of fixed length.

use comte_graph::{Function, Graph, Result as Built, Value};

use crate::Error;
use crate::call::{Call, Result, refuse};
use crate::tensor::Tensor;

/// The nodes that one step of a cell is counted as, towards the limit on a model.
const NODES_IN_A_STEP: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    /// The gates, and the default activations.
    fn parts(self) -> (usize, &'static [&'static str]) {
        match self {
            Self::Plain => (1, &["Tanh"]),
            Self::Gru => (3, &["Sigmoid", "Tanh"]),
            Self::Lstm => (4, &["Sigmoid", "Tanh", "Tanh"]),
        }
    }
}

/// `x @ weights + bias`.
#[derive(Clone, Copy)]
struct Affine {
    weights: Value,
    bias: Value,
}

impl Affine {
    fn of(self, graph: &mut Graph, x: Value) -> Built<Value> {
        let product = graph.matmul(x, self.weights)?;
        graph.add(product, self.bias)
    }
}

/// The hidden state, and an LSTM's cell state.
#[derive(Clone, Copy)]
struct State {
    hidden: Value,
    memory: Value,
}

/// The weights of one direction. Gates are in ONNX's order: update, reset and candidate; or input, output, forget and
/// candidate.
struct Direction {
    cell: Cell,
    of_input: Vec<Affine>,
    of_state: Vec<Affine>,
    peepholes: Vec<Value>,
    activations: Vec<Function>,
    clip: f64,
    linear_before_reset: bool,
}

impl Direction {
    /// A gate's value, from what the state adds to it.
    fn gate(&self, graph: &mut Graph, gate: usize, x: Value, recurrent: Value, activation: usize) -> Built<Value> {
        let own = self.of_input[gate].of(graph, x)?;
        let mut sum = graph.add(own, recurrent)?;
        if self.clip.is_finite() {
            sum = graph.apply(Function::Clip(-self.clip, self.clip), sum)?;
        }
        graph.apply(self.activations[activation].clone(), sum)
    }

    /// The same from the state itself, with the gate's peephole if it has one.
    fn plain_gate(&self, graph: &mut Graph, gate: usize, x: Value, state: State, activation: usize) -> Built<Value> {
        let mut recurrent = self.of_state[gate].of(graph, state.hidden)?;
        if let Some(&peephole) = self.peepholes.get(gate) {
            let seen = graph.mul(state.memory, peephole)?;
            recurrent = graph.add(recurrent, seen)?;
        }
        self.gate(graph, gate, x, recurrent, activation)
    }

    fn step(&self, graph: &mut Graph, x: Value, state: State) -> Built<State> {
        match self.cell {
            Cell::Plain => Ok(State { hidden: self.plain_gate(graph, 0, x, state, 0)?, ..state }),
            Cell::Gru => {
                let update = self.plain_gate(graph, 0, x, state, 0)?;
                let reset = self.plain_gate(graph, 1, x, state, 0)?;
                let recurrent = if self.linear_before_reset {
                    let linear = self.of_state[2].of(graph, state.hidden)?;
                    graph.mul(reset, linear)?
                } else {
                    let kept = graph.mul(reset, state.hidden)?;
                    self.of_state[2].of(graph, kept)?
                };
                let candidate = self.gate(graph, 2, x, recurrent, 1)?;
                Ok(State { hidden: graph.select(update, state.hidden, candidate)?, ..state })
            }
            Cell::Lstm => {
                let input = self.plain_gate(graph, 0, x, state, 0)?;
                let forget = self.plain_gate(graph, 2, x, state, 0)?;
                let candidate = self.plain_gate(graph, 3, x, state, 1)?;
                let mut memory = graph.mul(input, candidate)?;
                if graph.as_constant(state.memory).is_none_or(|old| old.data().iter().any(|&value| value != 0.0)) {
                    let kept = graph.mul(forget, state.memory)?;
                    memory = graph.add(memory, kept)?;
                }
                let output = self.plain_gate(graph, 1, x, State { memory, ..state }, 0)?;
                let shown = graph.apply(self.activations[2].clone(), memory)?;
                Ok(State { hidden: graph.mul(output, shown)?, memory })
            }
        }
    }
}

/// The tensor at one position of the first axis.
fn item(graph: &mut Graph, x: Value, position: usize) -> Built<Value> {
    let taken = graph.take(x, 0, &[position])?;
    let shape = graph.shape(x)[1..].to_vec();
    graph.reshape(taken, &shape)
}

fn stack(graph: &mut Graph, parts: &[Value], axis: usize) -> Built<Value> {
    let parts = parts.iter().map(|&part| graph.insert_axis(part, axis)).collect::<Built<Vec<_>>>()?;
    graph.concat(&parts, axis)
}

/// An input of this shape, or zeros if it is absent.
fn input_or_zeros(c: &mut Call, index: usize, shape: &[usize]) -> Result<Value> {
    if !c.has(index) {
        return c.array(shape, vec![0.0; c.reserve(shape)?]);
    }
    if c.shape(index)? != shape {
        refuse!("input {index} has shape {:?}, not {shape:?}", c.shape(index)?);
    }
    c.value(index)
}

fn activations(c: &Call, cell: Cell, direction: usize) -> Result<Vec<Function>> {
    let (defaults, given) = (cell.parts().1, c.texts("activations").unwrap_or_default());
    let function = |(index, &default): (usize, &&str)| {
        Ok(match given.get(direction * defaults.len() + index).map_or(default, String::as_str) {
            "Sigmoid" => Function::Sigmoid,
            "Tanh" => Function::Tanh,
            "Relu" => Function::Relu,
            other => refuse!("the activation {other:?} is not supported"),
        })
    };
    defaults.iter().enumerate().map(function).collect()
}

/// The lengths of the tensors.
#[derive(Clone, Copy)]
struct Sizes {
    directions: usize,
    features: usize,
    hidden: usize,
}

fn direction(
    c: &mut Call,
    cell: Cell,
    index: usize,
    Sizes { directions, features, hidden }: Sizes,
) -> Result<Direction> {
    let gates = cell.parts().0;
    // One direction's share of an input, cut into `count` equal parts.
    let mut parts = |input: usize, count: usize, rest: &[usize]| -> Result<Vec<Value>> {
        let all = input_or_zeros(c, input, &[&[directions, count * hidden], rest].concat())?;
        let all = c.graph.reshape(all, &[&[directions * count, hidden], rest].concat())?;
        Ok((0..count).map(|part| item(c.graph, all, index * count + part)).collect::<Built<_>>()?)
    };
    let (of_input, of_state, biases) =
        (parts(1, gates, &[features])?, parts(2, gates, &[hidden])?, parts(3, 2 * gates, &[])?);
    let mut peepholes = parts(7, 3, &[])?;
    peepholes.truncate(if c.has(7) { 3 } else { 0 });
    let mut affines = |weights: Vec<Value>, biases: &[Value]| -> Built<Vec<Affine>> {
        let affine = |(weights, &bias)| Ok(Affine { weights: c.graph.transpose(weights, &[1, 0])?, bias });
        weights.into_iter().zip(biases).map(affine).collect()
    };
    Ok(Direction {
        cell,
        of_input: affines(of_input, &biases[..gates])?,
        of_state: affines(of_state, &biases[gates..])?,
        peepholes,
        activations: activations(c, cell, index)?,
        clip: c.float("clip", f64::INFINITY),
        linear_before_reset: c.flag("linear_before_reset", false),
    })
}

pub fn recurrent(c: &mut Call, cell: Cell) -> Result<Vec<Tensor>> {
    let backwards: &[bool] = match c.text("direction", "forward").as_str() {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => refuse!("the direction {other:?} is not supported"),
    };
    let batch_first = c.flag("layout", false);
    // Swaps between the layouts. Inside, the sequence and the direction come before the batch.
    let order: &[usize] = if batch_first { &[1, 0, 2] } else { &[0, 1, 2] };
    let x = c.graph.transpose(c.value(0)?, order)?;
    let (&[length @ (1..), batch @ (1..), features], &[_, _, hidden @ (1..)]) = (c.graph.shape(x), &c.shape(2)?[..])
    else {
        refuse!("it needs a sequence of vectors, and a hidden state");
    };
    if c.flag("input_forget", false) || c.int("hidden_size", hidden as i64) != hidden as i64 {
        refuse!("it couples its gates, or its weights do not match its hidden size");
    }
    if c.has(4) && c.constant(4)?.data().iter().any(|&own| own != length as f64) {
        refuse!("its sequences differ in length");
    }
    let most = c.source.options.max_nodes;
    if length * backwards.len() * NODES_IN_A_STEP > most {
        let message = format!("a sequence of {length} steps exceeds the limit of {most} nodes; raise max-nodes");
        return Err(Error::Limit(message).into());
    }
    let sizes = Sizes { directions: backwards.len(), features, hidden };
    c.reserve(&[length, sizes.directions, batch, hidden])?;
    let state_shape: Vec<usize> = order.iter().map(|&axis| [sizes.directions, batch, hidden][axis]).collect();
    let (mut sequences, mut last) = (Vec::new(), Vec::new());
    for (index, &is_backwards) in backwards.iter().enumerate() {
        let direction = direction(c, cell, index, sizes)?;
        let mut initial = |input: usize| -> Result<Value> {
            let all = input_or_zeros(c, input, &state_shape)?;
            let all = c.graph.transpose(all, order)?;
            Ok(item(c.graph, all, index)?)
        };
        let mut state = State { hidden: initial(5)?, memory: initial(6)? };
        let mut hiddens = vec![state.hidden; length];
        for time in (0..length).map(|step| if is_backwards { length - 1 - step } else { step }) {
            let current = item(c.graph, x, time)?;
            state = direction.step(c.graph, current, state)?;
            hiddens[time] = state.hidden;
        }
        sequences.push(stack(c.graph, &hiddens, usize::from(batch_first))?);
        last.push(state);
    }
    let axis = usize::from(batch_first);
    let (hiddens, memories): (Vec<Value>, Vec<Value>) = last.iter().map(|state| (state.hidden, state.memory)).unzip();
    let results =
        [stack(c.graph, &sequences, axis + 1)?, stack(c.graph, &hiddens, axis)?, stack(c.graph, &memories, axis)?];
    Ok(results.into_iter().take(if cell == Cell::Lstm { 3 } else { 2 }).map(Tensor::real).collect())
}
