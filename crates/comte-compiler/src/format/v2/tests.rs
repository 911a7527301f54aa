//! A program that is read back equals the one that was written, and shares what it shared.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::{Parameters, Request, Security};
use comte_graph::{Array, Function, Graph, Result, Value, Window};

use super::{Description, Listing, Lists};
use crate::layout::Placement;
use crate::map::{Kernel, Matrix};
use crate::pack::{Memory, pack};
use crate::schedule::place_bootstraps;
use crate::stage::{Kind, Scheduled};
use crate::testing::{graph, lowered, random_values};
use crate::{Normalisation, Options, Program, compile};

fn weights(shape: &[usize]) -> Array {
    Array::new(shape, random_values(&mut fastrand::Rng::with_seed(1), shape.iter().product())).unwrap()
}

fn through_bytes<T>(description: &Description<T>, listing: &Listing) -> Lists {
    let mut data = Vec::new();
    listing.write(|bytes| data.write_all(bytes)).unwrap();
    let mut rest = &data[..];
    description.lists.read(|buffer| rest.read_exact(buffer)).unwrap()
}

fn read_back(program: &Program) -> Program {
    let (description, listing) = Description::of_program(program);
    let lists = through_bytes(&description, &listing);
    description.into_program(lists).unwrap()
}

/// Convolutions with the same weights, each followed by a square, and then a mean of each channel.
fn network(graph: &mut Graph, mut x: Value) -> Result<Value> {
    let kernel = graph.constant(weights(&[8, 8, 3, 3]));
    for _ in 0..3 {
        x = graph.conv(x, kernel, 1, &Window { pads: vec![(1, 1); 2], ..Window::default() })?;
        x = graph.scale(x, 0.01, 0.1)?;
        x = graph.mul(x, x)?;
    }
    graph.mean(x, &[2, 3], false)
}

/// A gather, two products that merge into one matrix, and a function.
fn irregular(graph: &mut Graph, x: Value) -> Result<Value> {
    let square = graph.mul(x, x)?;
    let mut y = graph.gather(square, &[2, 3], vec![5, 0, 7, 5, 2, 1])?;
    for shape in [[3, 4], [4, 2]] {
        let matrix = graph.constant(weights(&shape));
        y = graph.matmul(y, matrix)?;
    }
    let y = graph.apply(Function::Tanh, y)?;
    graph.scale(y, 3.0, 1.0)
}

fn compiled() -> Program {
    let normalisation = Some(Normalisation::new(1.0, &[], &[1.0, 1000.0]).unwrap());
    let options = Options { log_degree: Some(5), insecure: true, normalisation, ..Options::default() };
    compile(&graph(&[1, 2, 4], irregular), &options).unwrap()
}

/// The network's steps, packed as if memory were short.
fn scheduled(depth: usize, bootstrap: Option<BootstrapRequest>) -> Scheduled {
    let request = Request { log_degree: 11, scale_bits: 30, depth, bootstrap, security: Security::Insecure };
    let parameters = Parameters::generate(&request).unwrap();
    let packed = pack(&lowered(&graph(&[1, 8, 14, 14], network)), parameters.slots().count(), Memory::Short);
    let (mut scheduled, _) = place_bootstraps(&packed, &parameters).unwrap().apply(&packed, &parameters);
    scheduled.steps[1].expands_weights = true;
    let last = scheduled.layouts.last_mut().unwrap();
    last.placement = Placement::Listed(last.positions());
    scheduled
}

/// The names of the features that a program uses.
fn features(Program { scheduled, .. }: &Program) -> Vec<&'static str> {
    let mut features = Vec::new();
    for step in &scheduled.steps {
        let layout = &scheduled.layouts[step.layout.0];
        features.push(if matches!(layout.placement, Placement::Tiled(_)) { "tiled" } else { "listed" });
        match &step.kind {
            Kind::Mask(_) => features.push("mask"),
            Kind::Bootstrap { masks, .. } => {
                features.extend(masks.then_some("masking bootstrap"));
                features.extend((scheduled.pairs_bootstraps && layout.ciphertexts > 1).then_some("paired bootstrap"));
            }
            Kind::Linear { terms, .. } => features.extend(terms.iter().flat_map(|term| {
                let matrix = match &term.map.matrix {
                    Matrix::View(_) => "view",
                    Matrix::Sparse(_) => "sparse",
                    Matrix::Layer(layer) if matches!(layer.kernel, Kernel::Sum { .. }) => "sum",
                    Matrix::Layer(_) => "convolution",
                };
                [matrix, term.route.route.method.name()]
            })),
            Kind::Polynomial { .. } => features.push("polynomial"),
            Kind::Input(_) | Kind::Multiply { .. } | Kind::MatrixVector(_) | Kind::MatrixProduct { .. } => {}
        }
    }
    features
}

/// For each list of weights or of rotations in turn, the first that lies at the same address.
fn sharing(program: &Program) -> Vec<usize> {
    let mut addresses = Vec::new();
    for step in &program.scheduled.steps {
        let Kind::Linear { terms, .. } = &step.kind else { continue };
        for term in terms {
            addresses.extend(term.map.as_convolution().map(|convolution| Arc::as_ptr(&convolution.weights).addr()));
            addresses.extend(term.route.route.blocks.iter().map(|block| Arc::as_ptr(&block.rotations).addr()));
        }
    }
    addresses.iter().filter_map(|address| addresses.iter().position(|other| other == address)).collect()
}

#[test]
fn a_client_part_comes_back_equal() {
    let spec = compiled().spec;
    let (description, listing) = Description::of_spec(&spec);
    let lists = through_bytes(&description, &listing);
    assert_eq!(description.into_spec(lists).unwrap(), spec);
}

#[test]
fn programs_with_every_feature_come_back_equal_and_shared() {
    let compiled = compiled();
    let bootstrapped = scheduled(2, Some(BootstrapRequest::with_precision(8)));
    let mut seen = BTreeSet::new();
    for scheduled in [compiled.scheduled.clone(), scheduled(12, None), bootstrapped] {
        let program = Program { scheduled, ..compiled.clone() };
        let loaded = read_back(&program);
        assert!(loaded == program);
        assert_eq!(sharing(&loaded), sharing(&program));
        seen.extend(features(&program));
        seen.extend(sharing(&program).iter().enumerate().any(|(index, &first)| first < index).then_some("sharing"));
    }
    let expected = "tiled, listed, mask, masking bootstrap, paired bootstrap, polynomial, view, sparse, sum, \
                    convolution, elementwise, separable, periodic, table, sharing";
    assert_eq!(seen, expected.split(", ").collect());
}
