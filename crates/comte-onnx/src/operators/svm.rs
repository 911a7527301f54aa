//! Support vector machines. The server finds a score for each pair of classes, and the client counts the votes.

use comte_graph::{Finish, Function, Pairwise, Value};

use super::classes::{self, Labels};
use super::layers::linear_scores;
use super::reductions::sum_of_squares;
use crate::call::{Call, Result, lengths, refuse};
use crate::tensor::{Kind, Tensor};

/// The kernel of each row of input 0 with each of `count` support vectors, times `weights`, which has a row for each.
fn weighted_kernels(c: &mut Call, count: usize, weights: Value) -> Result<Value> {
    let vectors = c.floats("support_vectors").unwrap_or_default();
    let features = c.shape(0)?.last().copied().unwrap_or(1);
    if vectors.is_empty() || count.checked_mul(features) != Some(vectors.len()) {
        refuse!("its support vectors do not match its features");
    }
    let parameters = c.floats("kernel_params").unwrap_or_default();
    let [gamma, constant, degree] = [0, 1, 2].map(|index| parameters.get(index).copied().unwrap_or(0.0));
    let rows = c.graph.size(c.value(0)?) / features;
    c.reserve(&[rows.max(c.graph.shape(weights)[1]), count.max(features)])?;
    let x = c.graph.reshape(c.value(0)?, &[rows, features])?;
    let vectors = c.array(&[count, features], vectors)?;
    let vectors = c.graph.transpose(vectors, &[1, 0])?;
    let kernel = c.text("kernel_type", "LINEAR");
    let graph = &mut *c.graph;
    if kernel == "LINEAR" {
        let direct = graph.matmul(vectors, weights)?;
        return Ok(graph.matmul(x, direct)?);
    }
    let products = graph.matmul(x, vectors)?;
    let line = graph.scale(products, gamma, constant)?;
    let kernels = match kernel.as_str() {
        "POLY" => graph.pow(line, degree)?,
        "SIGMOID" => graph.apply(Function::Tanh, line)?,
        "RBF" => {
            let own = sum_of_squares(graph, x, &[1], true)?;
            let theirs = sum_of_squares(graph, vectors, &[0], true)?;
            let norms = graph.add(own, theirs)?;
            let twice = graph.scale(products, 2.0, 0.0)?;
            let distances = graph.sub(norms, twice)?;
            let distances = graph.assume(distances, 0.0, f32::MAX.into())?;
            let exponents = graph.scale(distances, -gamma, 0.0)?;
            graph.apply(Function::Exp, exponents)?
        }
        other => refuse!("the kernel {other:?} is not supported"),
    };
    Ok(graph.matmul(kernels, weights)?)
}

/// An attribute that has a number for each of `count` columns.
fn row(c: &mut Call, name: &'static str, count: usize) -> Result<Value> {
    match c.floats(name).filter(|values| values.len() == count) {
        Some(values) => c.array(&[count], values),
        None => refuse!("it needs {count} numbers in {name:?}"),
    }
}

fn refuse_transform(c: &Call) -> Result<()> {
    match c.text("post_transform", "NONE").as_str() {
        "NONE" => Ok(()),
        other => refuse!("the transform {other:?} is not supported"),
    }
}

pub fn regressor(c: &mut Call) -> Result<Vec<Tensor>> {
    refuse_transform(c)?;
    if c.flag("one_class", false) {
        refuse!("a one-class machine is not supported");
    }
    let (count, coefficients) = (lengths(&[c.int("n_supports", 0)])?[0], c.floats("coefficients").unwrap_or_default());
    let sums = if count == 0 {
        linear_scores(c, coefficients, Vec::new())?
    } else {
        let weights = c.array(&[count, 1], coefficients)?;
        weighted_kernels(c, count, weights)?
    };
    let intercept = row(c, "rho", 1)?;
    Ok(vec![Tensor::real(c.graph.add(sums, intercept)?)])
}

/// For each support vector, its weight in each pair of classes. LIBSVM lists those for the classes other than its own.
fn pair_weights(c: &mut Call, counts: &[usize]) -> Result<Value> {
    let (classes, total) = (counts.len(), counts.iter().sum::<usize>());
    let coefficients = c.floats("coefficients").unwrap_or_default();
    if classes < 2 || total == 0 || coefficients.len() != c.reserve(&[classes - 1, total])? {
        refuse!("its coefficients do not match its classes and support vectors");
    }
    let shape = [total, classes * (classes - 1) / 2];
    c.reserve(&shape)?;
    let owners = counts.iter().enumerate().flat_map(|(class, &count)| std::iter::repeat_n(class, count));
    let weights = owners.enumerate().flat_map(|(vector, own)| {
        let pairs = (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)));
        let coefficients = &coefficients;
        pairs.map(move |(first, second)| match own {
            _ if own == first => coefficients[(second - 1) * total + vector],
            _ if own == second => coefficients[first * total + vector],
            _ => 0.0,
        })
    });
    c.array(&shape, weights)
}

pub fn classifier(c: &mut Call) -> Result<Vec<Tensor>> {
    refuse_transform(c)?;
    let labels = Labels::of(c, "classlabels_ints");
    let counts = lengths(&c.ints("vectors_per_class").unwrap_or_default())?;
    if counts.len() != labels.count() {
        refuse!("it needs support vectors for each class");
    }
    let weights = pair_weights(c, &counts)?;
    let &[total, pairs] = c.graph.shape(weights) else { unreachable!("the weights are a matrix") };
    let sums = weighted_kernels(c, total, weights)?;
    let intercepts = row(c, "rho", pairs)?;
    let scores = Tensor::real(c.graph.add(sums, intercepts)?);
    let label = labels.pick(c, &scores, Some(Finish::Pairwise(Pairwise::Votes)))?;
    let second = if c.floats("prob_a").is_some_and(|slopes| !slopes.is_empty()) {
        let (slopes, offsets) = (row(c, "prob_a", pairs)?, row(c, "prob_b", pairs)?);
        let scaled = c.graph.mul(scores.value, slopes)?;
        let against = c.graph.add(scaled, offsets)?;
        let log_odds = Tensor::real(c.graph.scale(against, -1.0, 0.0)?);
        labels.named(c.on_client(log_odds.then([Finish::Pairwise(Pairwise::Probabilities)]), Kind::Real)?)
    } else if pairs == 1 {
        c.attribute("prob_b");
        Tensor::real(classes::opposed(c, scores.value, 1.0)?)
    } else {
        c.attribute("prob_b");
        scores
    };
    Ok(vec![label, second])
}

/// scikit-learn's score for each class, from those of the pairs.
pub fn decisions(c: &mut Call) -> Result<Vec<Tensor>> {
    Ok(vec![c.on_client(c.tensor(0)?.then([Finish::Pairwise(Pairwise::Decisions)]), Kind::Real)?])
}
