//! Puts the client's part and the report beside the decided steps.

use comte_ckks::Level;
use comte_ckks::circuit::Requirements;
use comte_graph::Result;

use super::allowance::Allowance;
use super::polynomials::Approximated;
use super::precision::Decided;
use super::study::Study;
use super::target::Profile;
use super::{advice, alarms, memory, unusual};
use crate::lower::Lowering;
use crate::program::{Alarm, ClientSpec, Encoding, OutputSpec, Program, Report, shares};
use crate::scaling::Scaling;
use crate::simulate::Source;
use crate::stage::{Kind, NodeId, Scheduled, StepId};

/// A result's bound is at least so many times its error, or decryption would take the noise of a constant for an overflow.
const ERROR_ROOM: f64 = 8.0;

/// What all the programs for one graph have in common.
pub(super) struct Assembly<'a> {
    pub study: &'a Study<'a>,
    pub profiles: &'a [Profile],
    pub allowance: &'a Allowance,
}

impl Assembly<'_> {
    /// `errors` has the error of each watched tensor.
    pub fn program(&self, approximated: &Approximated, mut decided: Decided, errors: &[f64]) -> Result<Program> {
        let Self { study, profiles, allowance } = *self;
        let lowering = &approximated.subject.lowering;
        let (of_outputs, of_arguments) = errors.split_at(profiles.len());
        let others = allowance.errors.iter().zip(profiles).map(|(allowed, profile)| allowed + profile.rounding);
        let mut errors: Vec<f64> = of_outputs.iter().zip(others).map(|(own, others)| own + others).collect();
        let alarms = alarms::install(study, lowering, &mut decided, of_arguments, allowance.count);
        let needs = memory::fit(&mut decided.scheduled, &decided.parameters, study.options.memory_limit)?;
        let spec = self.client_spec(lowering, &decided, &needs, &errors, alarms)?;
        let mut warnings: Vec<String> = advice::gap_warning(study).into_iter().collect();
        if study.options.target_error.is_none() {
            warnings.extend(advice::warnings(study, profiles, &errors));
            let unusual = unusual::errors(study, lowering, &decided).unwrap_or_default();
            errors.iter_mut().zip(unusual).for_each(|(error, unusual)| *error = error.max(unusual));
        }
        let report = Report {
            gaps: alarms::gap_widths(study, of_arguments),
            warnings,
            error_shares: error_shares(&decided, approximated),
            ..report(&decided, &needs, errors)
        };
        tracing::debug!(steps = decided.scheduled.steps.len(), "compiled");
        let program = Program { spec, report, scheduled: decided.scheduled };
        if tracing::enabled!(tracing::Level::TRACE) {
            program.operations(&decided.parameters).iter().for_each(|operation| tracing::trace!(?operation));
        }
        Ok(program)
    }

    fn client_spec(
        &self,
        lowering: &Lowering,
        Decided { parameters, scheduled, .. }: &Decided,
        needs: &Requirements,
        errors: &[f64],
        alarms: Vec<Alarm>,
    ) -> Result<ClientSpec> {
        let Study { graph, primitives, inputs, .. } = self.study;
        let arguments = inputs.iter().zip(&lowering.inputs).enumerate().map(|(index, (input, scaling))| {
            encoding(scheduled, StepId(index), &input.shape, scaling, scheduled.steps[index].level)
        });
        let results = lowering.results.iter().enumerate().map(|(index, (node, scaling))| {
            let output = primitives.outputs.iter().position(|output| output == node).expect("results are outputs");
            let grid = self.profiles[output].grid.filter(|grid| errors[output] < grid.step / 2.0);
            let shape = &primitives[*node].shape;
            let own = encoding(scheduled, scheduled.results[index], shape, scaling, scheduled.result_levels[index]);
            let bound = own.bound.max(ERROR_ROOM * errors[output] / scaling.scale.magnitude());
            Encoding { grid, bound, ..own }
        });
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
            alarms,
            links: self.study.declared.linkage(primitives, lowering),
        })
    }
}

fn encoding(scheduled: &Scheduled, step: StepId, shape: &[usize], scaling: &Scaling, level: Level) -> Encoding {
    let bound = scheduled.steps[step.0].tensor.bound.max(1.0);
    Encoding {
        shape: shape.to_vec(),
        layout: scheduled.layout(step).clone(),
        scaling: scaling.clone(),
        level,
        bound,
        grid: None,
    }
}

fn report(decided: &Decided, needs: &Requirements, errors: Vec<f64>) -> Report {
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
        memory_bytes: memory::server_bytes(needs),
        gpu_seconds: needs.calls.iter().map(|call| call.cost.seconds).sum(),
        cpu_seconds: needs.calls.iter().map(|call| call.cpu_seconds).sum(),
        errors,
        gaps: Vec::new(),
        warnings: Vec::new(),
        error_shares: Vec::new(),
    }
}

/// Each step's share of the outputs' mean square error: its noise, and for the first polynomial of a function, that
/// function's approximation.
fn error_shares(decided: &Decided, approximated: &Approximated) -> Vec<f64> {
    let sensitivities = &approximated.sensitivities;
    let mut unclaimed: Vec<(NodeId, f64)> = approximated.variances.clone();
    let noise = decided.noise(&Source::ALL);
    let steps = decided.scheduled.steps.iter().zip(&decided.origins).zip(&noise.steps);
    let variances = steps.map(|((step, origin), noise)| {
        let meaning = &approximated.subject.lowering.meanings[origin.0];
        let own = unclaimed
            .iter()
            .position(|&(node, _)| node == meaning.node && matches!(step.kind, Kind::Polynomial { .. }));
        let approximation = own.map_or(0.0, |index| unclaimed.swap_remove(index).1);
        let variance = approximation + (noise.absolute * sensitivities[meaning.node.0].to(&meaning.scale)).powi(2);
        if variance.is_finite() { variance } else { 0.0 }
    });
    shares(variances.collect())
}
