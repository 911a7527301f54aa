//! Finds the ends of classifiers that an exporter has spelled out, so that the client can compute them exactly.
//!
//! | written as | the client takes |
//! | --- | --- |
//! | `exp(x - logsumexp(x))`, by naive Bayes | a softmax |
//! | `1 - sigmoid(s)` joined to `sigmoid(s)` | the softmax of `-s/2` and `s/2` |
//! | a softmax over the sum of its absolute values | the softmax |
//! | sigmoids over their sum, for each class against the rest | the softmax of their logarithms |
//! | a label looked up by a comparison | the larger of the two sides, and its label |
//! | the roots of distances from which the nearest is picked, by k-means | those roots |

use comte_graph::{Finish, Graph, Value};

use crate::call::{Call, Result};
use crate::operators::opposed;
use crate::tensor::{Client, Tensor};

/// What a tensor is, as far as one of those ends could make use of it. Reshaping and casting keep it.
#[derive(Clone, Copy, PartialEq)]
pub enum Hint {
    /// Along the last axis.
    LogSumExp(Value),
    Sigmoid(Value),
    OneLessSigmoid(Value),
    Root(Value),
    /// Of a softmax along its axis, so 1.
    TotalShare,
    Comparison {
        larger: Value,
        smaller: Value,
        strictly: bool,
    },
}

/// Notes a hint on a node's result, or gives the client a way to it.
pub fn track(c: &mut Call, operator: &str, result: &mut Tensor) -> Result<()> {
    result.hint = None;
    let Ok(first) = c.tensor(0) else { return Ok(()) };
    let second = c.tensor(1).ok();
    let hints = (first.hint, second.as_ref().and_then(|second| second.hint));
    let shape = c.shape(0)?;
    let last = shape.len().saturating_sub(1);
    let last_step = first.then([]).steps.pop();
    let is_softmax = last_step == Some(Finish::Softmax(last));
    // One number for each row of the first input.
    let is_column =
        |c: &Call, value| shape.split_last().is_some_and(|(_, rows)| c.graph.shape(value) == [rows, &[1]].concat());
    match (operator, hints) {
        ("Cast" | "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze", (hint, _)) => result.hint = hint,
        ("Sigmoid", _) => result.hint = Some(Hint::Sigmoid(first.value)),
        ("Normalizer", (Some(Hint::Sigmoid(scores)), _)) if c.text("norm", "MAX") == "L1" => {
            let source = c.graph.reshape(scores, &shape)?;
            result.client = Some(Client { source, steps: vec![Finish::LogSigmoid, Finish::Softmax(last)] });
        }
        ("Sqrt", _) => result.hint = Some(Hint::Root(first.value)),
        ("Sub", (_, Some(Hint::Sigmoid(score)))) if c.scalar(0).is_ok_and(|x| x == Some(1.0)) => {
            result.hint = Some(Hint::OneLessSigmoid(score));
        }
        ("Concat", (Some(Hint::OneLessSigmoid(score)), Some(Hint::Sigmoid(same))))
            if score == same && c.input_count() == 2 && shape.last() == Some(&1) && c.axis(1)? == last =>
        {
            let column = c.graph.reshape(score, &shape)?;
            result.client = Some(Client { source: opposed(c, column, 0.5)?, steps: vec![Finish::Softmax(last)] });
        }
        ("ReduceLogSumExp", _) if reduces_only(c, last)? => result.hint = Some(Hint::LogSumExp(first.value)),
        ("Sub", (_, Some(Hint::LogSumExp(scores)))) if scores == first.value && is_column(c, c.value(1)?) => {
            result.client = Some(first.then([Finish::LogSoftmax(last)]));
        }
        ("Exp", _) if last_step == Some(Finish::LogSoftmax(last)) => {
            let mut client = first.then([]);
            client.steps.pop();
            client.steps.push(Finish::Softmax(last));
            result.client = Some(client);
        }
        ("Abs", (hint, _)) if is_softmax || matches!(hint, Some(Hint::Sigmoid(_))) => *result = first,
        ("ReduceSum", _) if is_softmax && reduces_only(c, last)? => result.hint = Some(Hint::TotalShare),
        ("Div", (_, Some(Hint::TotalShare))) if is_column(c, c.value(1)?) => *result = first,
        ("Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual", _) => {
            let [larger, smaller] = if operator.starts_with("Greater") { [0, 1] } else { [1, 0] };
            let (larger, smaller) = (c.value(larger)?, c.value(smaller)?);
            result.hint = Some(Hint::Comparison { larger, smaller, strictly: !operator.ends_with("OrEqual") });
        }
        _ => {}
    }
    Ok(())
}

fn reduces_only(c: &Call, axis: usize) -> Result<bool> {
    Ok(matches!(c.list("axes", 1)?.as_deref(), Some(&[only]) if only == -1 || only == axis as i64))
}

/// The client's way to a tensor that is a comparison: it picks 1 or 0 by the sign of the difference.
pub fn decision(c: &mut Call, tensor: &Tensor) -> Result<Option<Client>> {
    let Some(Hint::Comparison { larger, smaller, strictly }) = tensor.hint else { return Ok(None) };
    let difference = c.graph.sub(larger, smaller)?;
    let column = c.graph.reshape(difference, &[c.graph.size(difference), 1])?;
    let pick = Finish::Pick { axis: 1, smallest: false, last: !strictly };
    let steps = vec![pick, Finish::Reshape(c.graph.shape(tensor.value).to_vec())];
    Ok(Some(Client { source: opposed(c, column, 1.0)?, steps }))
}

/// The client's way to one of the model's outputs. It takes the root of a tensor that it gets for another of them.
pub fn ending(graph: &Graph, output: &Tensor, outputs: &[Tensor]) -> Client {
    let is_sent = |squares| outputs.iter().any(|other| other.is_picked() && other.then([]).source == squares);
    match output.hint {
        Some(Hint::Root(squares)) if is_sent(squares) => {
            Client { source: squares, steps: vec![Finish::Root, Finish::Reshape(graph.shape(output.value).to_vec())] }
        }
        _ => output.then([]),
    }
}
