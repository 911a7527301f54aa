//! Makes parameters from what a computation needs.

use std::sync::Arc;

use comte_math::chain::{Chain, Rung};
use comte_math::{Level, RingError, primes};

use super::{Description, MAX_AUXILIARY, Parameters, Security, require};
use crate::Result;
use crate::bootstrap::{BootstrapRequest, Design};

/// What a computation needs of its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// log2 N.
    pub log_degree: u32,
    /// log2 of the scale: 30, 35, 40, 45 or 50.
    pub scale_bits: u32,
    /// The multiplications that follow encryption, or that lie between two bootstraps.
    pub depth: usize,
    /// The bootstrap, if one is wanted.
    pub bootstrap: Option<BootstrapRequest>,
    /// The bound that every key keeps to.
    pub security: Security,
}

impl Parameters {
    /// Chooses the primes, the levels and the bootstrap's recipe.
    pub fn generate(request: &Request) -> Result<Arc<Self>> {
        let parameters = Self::designed(request, 1.0)?;
        // Where a lower level has more main primes than the top, the bootstrap must take those, which may be too small.
        match (&request.bootstrap, parameters.recipe()) {
            (Some(wanted), Some(recipe)) if recipe.noise(&parameters) > 1.05 * wanted.deviation() => {
                Self::designed(request, 0.6)
            }
            _ => Ok(parameters),
        }
    }

    fn designed(request: &Request, noise_share: f64) -> Result<Arc<Self>> {
        let &Request { log_degree, scale_bits, depth, security, .. } = request;
        if !(4..=17).contains(&log_degree) {
            return Err(RingError::Degree(log_degree).into());
        }
        require([30, 35, 40, 45, 50].contains(&scale_bits), || {
            format!("the scale is 2^{scale_bits}; choose 2^30, 2^35, 2^40, 2^45 or 2^50")
        })?;
        require(depth <= 120, || format!("a depth of {depth} is more than the 120 supported; bootstrap instead"))?;
        let base_bits = if scale_bits <= 40 { 50 } else { 60 };
        let design = request
            .bootstrap
            .as_ref()
            .map(|wanted| Design::new(wanted, log_degree, scale_bits, base_bits, noise_share))
            .transpose()?;
        let top = design.as_ref().map_or(Level::BASE, |design| design.recipe.input_level()) + depth;
        let mut rungs = Rung::ladder(base_bits, vec![scale_bits; top.0])?;
        for step in design.iter().flat_map(|design| &design.steps) {
            let mut counts = rungs[rungs.len() - 1].counts;
            counts.main += step.primes;
            rungs.push(Rung { counts, bits: step.bits });
        }
        // Refuse a hopeless request before searching for its primes.
        security.check(log_degree, rungs.iter().map(|rung| rung.bits).sum::<f64>() + 30.0, false)?;
        let chain = Chain::generate(log_degree, &rungs)?;
        let auxiliary = auxiliary_primes(log_degree, &chain);
        let bootstrap = design.map(|design| design.recipe);
        Self::new(Description { log_degree, security, scale_bits, chain, auxiliary, top, bootstrap, master: None })
    }
}

/// As many of the largest primes as a key over the chain could use.
pub fn auxiliary_primes(log_degree: u32, chain: &Chain) -> Vec<u32> {
    unused_primes(log_degree, chain).take(chain.layout().count().min(MAX_AUXILIARY)).collect()
}

/// The primes that P may have, from the largest down.
pub(crate) fn unused_primes(log_degree: u32, chain: &Chain) -> impl Iterator<Item = u32> {
    primes::between(log_degree, 1 << 30, 1 << 31).rev().filter(|prime| !chain.main.contains(prime))
}
