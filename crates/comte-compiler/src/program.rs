//! A compiled program, as plain data.

use std::sync::Arc;

use comte_ckks::Parameters;
use comte_ckks::circuit::Circuit;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::array::Array;
use crate::batch::{LANES, interleave, sample};
use crate::emit::emit;
use crate::error::Result;
use crate::pack::Layout;
use crate::report::Report;
use crate::simulate::{Noise, Source, simulate};
use crate::spec::{ClientSpec, InputSpec};
use crate::step::{Kind, Steps};

/// Everything that decides what a server does: weights, layouts, polynomials, levels, bootstraps and keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The client's part.
    pub spec: ClientSpec,
    /// Its figures.
    pub report: Report,
    pub(crate) steps: Steps,
    pub(crate) layouts: Vec<Layout>,
}

/// One operation on a tensor, for listings and plots.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// `input`, `linear`, `multiply`, `polynomial` or `bootstrap`.
    pub kind: &'static str,
    /// The part of the model that it computes.
    pub name: Arc<str>,
    /// The level of its result.
    pub level: usize,
    /// The ciphertexts of its result.
    pub ciphertexts: usize,
    /// Its degree, if it is a polynomial.
    pub degree: Option<usize>,
    /// Its diagonals, if it is linear.
    pub diagonals: Option<usize>,
}

impl Program {
    /// The ciphertext operations. `parameters` are those that [`ClientSpec::parameters`] describes.
    pub fn circuit(&self, parameters: &Parameters) -> Circuit {
        emit(&self.steps, &self.layouts, parameters)
    }

    /// Its operations, in order.
    pub fn operations(&self) -> Vec<Operation> {
        let operation = |step: &crate::step::Step| {
            let (kind, degree, diagonals) = match &step.kind {
                Kind::Input(_) => ("input", None, None),
                Kind::Linear { terms, .. } => {
                    ("linear", None, Some(terms.iter().map(|term| term.route.diagonals()).sum()))
                }
                Kind::Multiply { .. } => ("multiply", None, None),
                Kind::Polynomial { polynomial, .. } => ("polynomial", Some(polynomial.degree()), None),
                Kind::Bootstrap(_) => ("bootstrap", None, None),
            };
            let ciphertexts = self.layouts[step.layout].ciphertexts;
            Operation { kind, name: step.name.clone(), level: step.level, ciphertexts, degree, diagonals }
        };
        self.steps.list.iter().map(operation).collect()
    }

    /// The outputs for each sample, with modelled noise if `parameters` are given, or why it would fail.
    pub fn simulate(&self, parameters: Option<&Parameters>, samples: &[Vec<Array>]) -> Vec<Result<Vec<Array>>> {
        let noise = parameters
            .map_or_else(Noise::default, |parameters| Noise::new(&self.steps, &self.layouts, parameters, &Source::ALL));
        let batch = |(seed, samples): (usize, &[Vec<Array>])| {
            let checked: Vec<_> =
                samples.iter().map(|sample| InputSpec::normalise_all(&self.spec.inputs, sample)).collect();
            let Some(spare) = checked.iter().flatten().next() else {
                return checked.into_iter().map(|refused| refused.map(|_| Vec::new())).collect();
            };
            let input = |index: usize| {
                let argument = &self.spec.arguments[index];
                let lanes: Vec<&[f64]> =
                    checked.iter().map(|sample| &sample.as_ref().unwrap_or(spare)[index][..]).collect();
                interleave(&lanes).into_iter().map(|values| values.map(|value| argument.scaling.slot(value))).collect()
            };

            let outcome = simulate(&self.steps, &noise, input, !(seed as u64), |_, _| ());
            let finish = |(lane, (checked, failure)): (usize, (Result<_>, Option<_>))| {
                checked.and(failure.map_or(Ok(()), Err))?;
                self.spec.finish(&outcome.results.iter().map(|result| sample(result, lane)).collect::<Vec<_>>())
            };
            checked.into_iter().zip(outcome.failures.clone()).enumerate().map(finish).collect::<Vec<_>>()
        };
        samples.par_chunks(LANES).enumerate().flat_map_iter(batch).collect()
    }
}
