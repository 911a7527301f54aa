//! Chooses the ring and the length of the chain, for a given scale and bootstrap.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::Split;
use comte_ckks::{Level, Parameters, Request, Security};
use rayon::prelude::*;

use crate::emit::outline;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::pack::{Layout, pack};
use crate::schedule::Scheduler;
use crate::step::{Kind, Steps};

/// The rings that are tried, and the smallest in which a bootstrap is.
const RINGS: std::ops::RangeInclusive<u32> = 12..=17;
const SMALLEST_BOOTSTRAPPED: u32 = 15;

/// The most levels between bootstraps that are tried.
const LONGEST_CHAIN: usize = 32;

/// An insecure ring has no bound on its modulus, but beyond this many bits a bootstrap is faster.
const INSECURE_CHAIN_BITS: usize = 1200;

/// A ring whose modulus leaves little room for P needs many digits. If that makes its keys this many times as large as
/// the next ring's, the next ring is both smaller and faster.
const CRAMPED: f64 = 1.5;

/// Within the budget for keys, twice their size must save this factor in time.
const KEY_PRICE: f64 = 1.1;

/// Steps with everything decided.
#[derive(Clone)]
pub(super) struct Candidate {
    pub parameters: Arc<Parameters>,
    pub steps: Steps,
    pub layouts: Arc<Vec<Layout>>,
    seconds: f64,
    key_bytes: OnceLock<f64>,
}

pub(super) struct Chooser<'a> {
    steps: &'a Steps,
    options: &'a Options,
    key_budget: f64,
    packings: HashMap<u32, (Steps, Arc<Vec<Layout>>)>,
    /// Why the last parameters were refused.
    refusal: Option<comte_ckks::Error>,
}

impl<'a> Chooser<'a> {
    pub fn new(steps: &'a Steps, options: &'a Options, key_budget: f64) -> Self {
        Self { steps, options, key_budget, packings: HashMap::new(), refusal: None }
    }

    /// The smallest ring that needs no bootstrap; or, if that is a large one or there is none, whatever is fastest.
    pub fn best(&mut self, scale_bits: u32, bootstrap: &BootstrapRequest) -> Result<Candidate> {
        let rings = self.options.log_degree.map_or(RINGS, |ring| ring..=ring);
        let mut best: Option<Candidate> = None;
        for ring in rings {
            let leveled = self.leveled(ring, scale_bits);
            if let Some(smaller) =
                best.take_if(|best| best.parameters.recipe().is_none() && ring <= SMALLEST_BOOTSTRAPPED + 1)
            {
                return Ok(leveled
                    .filter(|larger| smaller.key_bytes() > CRAMPED * larger.key_bytes())
                    .unwrap_or(smaller));
            }
            if best.is_some() && ring == *RINGS.end() {
                break;
            }
            let small = leveled
                .as_ref()
                .is_some_and(|leveled| ring <= SMALLEST_BOOTSTRAPPED && leveled.key_bytes() <= self.key_budget);
            let possible = ring >= SMALLEST_BOOTSTRAPPED || self.options.log_degree.is_some();
            let bootstrapped = if possible && !small { self.bootstrapped(ring, scale_bits, bootstrap) } else { None };
            best = self.cheapest([best, leveled, bootstrapped].into_iter().flatten().collect());
        }
        best.ok_or_else(|| {
            let cause =
                self.refusal.take().map_or_else(|| "raise the limit on depth".into(), |refusal| refusal.to_string());
            let (depth, step) = (self.steps.depth(), self.deepest_step());
            Error::Infeasible(format!(
                "no parameters hold this program of depth {depth}, with {step} levels in one operation: {cause}"
            ))
        })
    }

    fn deepest_step(&self) -> usize {
        self.steps.list.iter().flat_map(|step| step.operands()).map(|operand| operand.1).max().unwrap_or(0).max(1)
    }

    fn request(&self, log_degree: u32, scale_bits: u32, depth: usize, bootstrap: Option<BootstrapRequest>) -> Request {
        let security = if self.options.insecure { Security::Insecure } else { Security::default() };
        Request { log_degree, scale_bits, depth, bootstrap, security }
    }

    fn generate(&mut self, request: &Request) -> Option<Arc<Parameters>> {
        let allowed = self.options.max_depth.is_none_or(|most| request.depth <= most);
        allowed.then(|| Parameters::generate(request))?.map_err(|refusal| self.refusal = Some(refusal)).ok()
    }

    fn packing(&mut self, ring: u32) -> &(Steps, Arc<Vec<Layout>>) {
        self.packings.entry(ring).or_insert_with(|| {
            let mut steps = self.steps.clone();
            let layouts = pack(&mut steps, 1 << (ring - 1));
            (steps, Arc::new(layouts))
        })
    }

    fn leveled(&mut self, ring: u32, scale_bits: u32) -> Option<Candidate> {
        if self.options.insecure && self.steps.depth() * scale_bits as usize > INSECURE_CHAIN_BITS {
            return None;
        }
        // Packing takes time, so first see whether even the hoped-for depth fits.
        self.generate(&self.request(ring, scale_bits, self.steps.depth(), None))?;
        let depth = self.packing(ring).0.depth();
        let parameters = self.generate(&self.request(ring, scale_bits, depth, None))?;
        schedule(self.packing(ring), parameters)
    }

    fn bootstrapped(&mut self, ring: u32, scale_bits: u32, bootstrap: &BootstrapRequest) -> Option<Candidate> {
        let shortest = self.request(ring, scale_bits, self.deepest_step(), Some(bootstrap.clone()));
        self.generate(&shortest)?;
        let longest = self.options.max_depth.unwrap_or(LONGEST_CHAIN);
        let packing = self.packing(ring);
        let candidate = |depth| schedule(packing, Parameters::generate(&Request { depth, ..shortest.clone() }).ok()?);
        let depths = shortest.depth..=longest.min(packing.0.depth());
        let mut candidates: Vec<Candidate> = depths.into_par_iter().filter_map(candidate).collect();
        candidates.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let limit = 1.6 * candidates.first()?.seconds;
        candidates.retain(|candidate| candidate.seconds <= limit);
        self.cheapest(candidates)
    }

    /// The fastest for its keys' size among those within the budget; failing that, the least product of the two.
    fn cheapest(&self, mut candidates: Vec<Candidate>) -> Option<Candidate> {
        if candidates.len() < 2 {
            return candidates.pop();
        }
        let price = |candidate: &Candidate| match candidate.key_bytes() {
            bytes if bytes > self.key_budget => (true, candidate.seconds * bytes),
            bytes => (false, candidate.seconds * KEY_PRICE.powf(bytes.max(1.0).log2())),
        };
        let priced = candidates.into_par_iter().map(|candidate| (price(&candidate), candidate));
        priced.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|cheapest| cheapest.1)
    }
}

fn schedule((steps, layouts): &(Steps, Arc<Vec<Layout>>), parameters: Arc<Parameters>) -> Option<Candidate> {
    let (steps, seconds) = Scheduler::new(steps, layouts, &parameters).run()?;
    Some(Candidate { parameters, steps, layouts: layouts.clone(), seconds, key_bytes: OnceLock::new() })
}

impl Candidate {
    /// Divides each matrix into baby and giant steps, now that its level is known.
    pub fn split(&mut self) {
        let mut alike: HashMap<(usize, Vec<i64>), Vec<&mut Split>> = HashMap::new();
        for step in &mut self.steps.list {
            let Kind::Linear { terms, .. } = &mut step.kind else { continue };
            for block in terms.iter_mut().filter(|term| !term.route.whole).flat_map(|term| &mut term.route.blocks) {
                alike.entry((step.level + 1, block.rotations.clone())).or_default().push(&mut block.split);
            }
        }
        alike.into_par_iter().for_each(|((level, rotations), splits)| {
            let chosen = Split::choose(&self.parameters, Level(level), &rotations);
            splits.into_iter().for_each(|split| *split = chosen);
        });
    }

    fn key_bytes(&self) -> f64 {
        if let Some(&known) = self.key_bytes.get() {
            return known;
        }
        let mut split = self.clone();
        split.split();
        let keys = outline(&split.steps, &self.layouts, &self.parameters).keys(&self.parameters);
        let bytes = keys.map(|keys| keys.iter().map(|key| key.stored_bytes(&self.parameters) as f64).sum());
        *self.key_bytes.get_or_init(|| bytes.unwrap_or(f64::INFINITY))
    }
}
