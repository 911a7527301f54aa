//! What the compiler decided for each step, and what that costs.

use std::sync::Arc;

use comte_ckks::Parameters;

use super::Program;
use crate::price::Prices;
use crate::stage::{Kind, StepId};

/// One operation on a tensor, for listings and plots.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// `input`, `linear`, `multiply`, `polynomial`, `mask` or `bootstrap`.
    pub kind: &'static str,
    /// The part of the model that it computes.
    pub name: Arc<str>,
    /// The methods of a linear step's terms, such as `periodic + elementwise`. Empty for other kinds.
    pub method: String,
    /// The layout of its result.
    pub layout: String,
    /// The level of its result.
    pub level: usize,
    /// The ciphertexts of its result.
    pub ciphertexts: usize,
    /// Its degree, if it is a polynomial.
    pub degree: Option<usize>,
    /// Its share of the estimated time.
    pub time_share: f64,
    /// Its share of the memory that encoded weights and coefficients take.
    pub memory_share: f64,
    /// Its share of the variance of the outputs' error, unless the program was stored without it.
    pub error_share: Option<f64>,
}

impl Program {
    /// Its operations, in order.
    pub fn operations(&self, parameters: &Parameters) -> Vec<Operation> {
        let prices = Prices::new(parameters);
        let ids = (0..self.scheduled.steps.len()).map(StepId);
        let times = shares(ids.clone().map(|id| prices.seconds(&self.scheduled, id)).collect());
        let memories = shares(ids.clone().map(|id| prices.weight_bytes(&self.scheduled, id)).collect());
        let operations = ids.zip(&self.scheduled.steps).map(|(id, step)| {
            let mut methods = Vec::new();
            let mut degree = None;
            let kind = match &step.kind {
                Kind::Input(_) => "input",
                Kind::Linear { terms, .. } => {
                    methods.extend(terms.iter().map(|term| term.route.route.method.name()));
                    methods.dedup();
                    "linear"
                }
                Kind::Multiply { .. } | Kind::MatrixVector(_) | Kind::MatrixProduct { .. } => "multiply",
                Kind::Polynomial { polynomial, .. } => {
                    degree = Some(polynomial.degree());
                    "polynomial"
                }
                Kind::Mask(_) => "mask",
                Kind::Bootstrap { .. } => "bootstrap",
            };
            let layout = self.scheduled.layout(id);
            Operation {
                kind,
                name: step.tensor.name.clone(),
                method: methods.join(" + "),
                layout: layout.to_string(),
                level: step.level.0,
                ciphertexts: layout.ciphertexts,
                degree,
                time_share: times[id.0],
                memory_share: memories[id.0],
                error_share: self.report.error_shares.get(id.0).copied(),
            }
        });
        operations.collect()
    }
}

/// Each amount as a share of them all.
pub(crate) fn shares(amounts: Vec<f64>) -> Vec<f64> {
    let total: f64 = amounts.iter().sum();
    amounts.into_iter().map(|amount| if total > 0.0 { amount / total } else { 0.0 }).collect()
}
