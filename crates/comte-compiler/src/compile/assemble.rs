//! Puts the client's part and the report beside the decided steps.

use comte_ckks::Level;
use comte_ckks::circuit::Requirements;
use comte_graph::{Graph, Result};

use super::memory::server_bytes;
use super::polynomials::Approximated;
use super::precision::Decided;
use crate::lower::Lowering;
use crate::program::{ClientSpec, Encoding, InputSpec, OutputSpec, Report, shares};
use crate::scaling::Scaling;
use crate::simulate::Source;
use crate::stage::{Kind, NodeId, Primitives, Scheduled, StepId};

pub(super) fn client_spec(
    (graph, primitives): (&Graph, &Primitives),
    inputs: &[InputSpec],
    lowering: &Lowering,
    Decided { parameters, scheduled, .. }: &Decided,
    needs: &Requirements,
) -> Result<ClientSpec> {
    let arguments = inputs.iter().zip(&lowering.inputs).enumerate().map(|(index, (input, scaling))| {
        encoding(scheduled, StepId(index), &input.shape, scaling, scheduled.steps[index].level)
    });
    let results = scheduled
        .results
        .iter()
        .zip(&lowering.results)
        .map(|(&step, (node, scaling))| encoding(scheduled, step, &primitives[*node].shape, scaling, Level::BASE));
    let outputs = graph.outputs().iter().zip(&primitives.outputs).map(|(output, &node)| {
        Ok(OutputSpec {
            name: output.name.clone(),
            shape: graph.finished_shape(output)?,
            finish: output.finish.clone(),
            classes: output.classes.clone(),
            result: lowering.result_of(node),
        })
    });
    Ok(ClientSpec {
        parameters: parameters.description().clone(),
        keys: needs.keys.clone(),
        inputs: inputs.to_vec(),
        outputs: outputs.collect::<Result<_>>()?,
        columns: Vec::new(),
        client_steps: None,
        arguments: arguments.collect(),
        results: results.collect(),
    })
}

fn encoding(scheduled: &Scheduled, step: StepId, shape: &[usize], scaling: &Scaling, level: Level) -> Encoding {
    let bound = scheduled.steps[step.0].tensor.bound.max(1.0);
    Encoding { shape: shape.to_vec(), layout: scheduled.layout(step).clone(), scaling: scaling.clone(), level, bound }
}

pub(super) fn report(decided: &Decided, needs: &Requirements, errors: Vec<f64>, error_shares: Vec<f64>) -> Report {
    let Decided { parameters, scheduled, .. } = decided;
    let bootstraps = scheduled.steps.iter().filter(|step| matches!(step.kind, Kind::Bootstrap { .. }));
    Report {
        log_degree: parameters.log_degree(),
        scale_bits: parameters.description().scale_bits,
        log_pq: needs.modulus_bits.max(parameters.key_bits(parameters.window(parameters.top()), 0)),
        security_bits: parameters.security().bits(),
        depth: scheduled.depth(),
        levels: parameters.top().0 - parameters.bootstrap_level().unwrap_or_default().0,
        bootstraps: bootstraps.map(|step| scheduled.layouts[step.layout.0].ciphertexts).sum(),
        keys: needs.keys.len(),
        key_bytes: needs.key_bytes,
        memory_bytes: server_bytes(needs),
        gpu_seconds: needs.calls.iter().map(|call| call.cost.seconds).sum(),
        cpu_seconds: needs.calls.iter().map(|call| call.cpu_seconds).sum(),
        errors,
        error_shares,
    }
}

/// Each step's share of the outputs' mean square error: its noise, and for the first polynomial of a function, that
/// function's approximation.
pub(super) fn error_shares(decided: &Decided, approximated: &Approximated, sensitivities: &[f64]) -> Vec<f64> {
    let mut unclaimed: Vec<(NodeId, f64)> = approximated.variances.clone();
    let noise = decided.noise(&Source::ALL);
    let steps = decided.scheduled.steps.iter().zip(&decided.origins).zip(&noise.steps);
    let variances = steps.map(|((step, origin), noise)| {
        let meaning = approximated.lowering.meanings[origin.0];
        let own = unclaimed
            .iter()
            .position(|&(node, _)| node == meaning.node && matches!(step.kind, Kind::Polynomial { .. }));
        let approximation = own.map_or(0.0, |index| unclaimed.swap_remove(index).1);
        let variance = approximation + (noise.absolute * meaning.scale * sensitivities[meaning.node.0]).powi(2);
        if variance.is_finite() { variance } else { 0.0 }
    });
    shares(variances.collect())
}
