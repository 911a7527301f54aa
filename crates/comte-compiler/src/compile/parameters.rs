//! Chooses the ring and the length of the chain, for a given scale and bootstrap.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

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

/// A longer chain needs fewer bootstraps but larger keys, which every client must make and send. It is taken only
/// while they stay within this many bytes.
const KEY_BUDGET: f64 = 2.4e9;

/// Within that budget, keys of twice the size must save this factor in time.
const KEY_PRICE: f64 = 1.1;

/// Steps with everything decided.
#[derive(Clone)]
pub(super) struct Candidate {
    pub parameters: Arc<Parameters>,
    pub steps: Steps,
    pub layouts: Arc<Vec<Layout>>,
    seconds: f64,
}

pub(super) struct Chooser<'a> {
    steps: &'a Steps,
    options: &'a Options,
    packings: HashMap<u32, (Steps, Arc<Vec<Layout>>)>,
    /// Why the last parameters were refused.
    refusal: Option<comte_ckks::Error>,
}

impl<'a> Chooser<'a> {
    pub fn new(steps: &'a Steps, options: &'a Options) -> Self {
        Self { steps, options, packings: HashMap::new(), refusal: None }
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
                    .filter(|larger| key_bytes(&smaller) > CRAMPED * key_bytes(larger))
                    .unwrap_or(smaller));
            }
            if best.is_some() && ring == *RINGS.end() {
                break;
            }
            let small = leveled.is_some() && ring <= SMALLEST_BOOTSTRAPPED;
            let possible = ring >= SMALLEST_BOOTSTRAPPED || self.options.log_degree.is_some();
            let bootstrapped = if possible && !small { self.bootstrapped(ring, scale_bits, bootstrap) } else { None };
            best = [best, leveled, bootstrapped].into_iter().flatten().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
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
        let budget = self.options.memory_limit.map_or(KEY_BUDGET, |limit| KEY_BUDGET.min(limit as f64 / 5.0));
        let sized: Vec<(f64, Candidate)> = candidates.into_par_iter().map(|c| (key_bytes(&c), c)).collect();
        let price = |(bytes, candidate): &(f64, Candidate)| {
            (*bytes > budget, candidate.seconds * if *bytes > budget { *bytes } else { KEY_PRICE.powf(bytes.log2()) })
        };
        let cheapest = sized.into_iter().min_by(|a, b| price(a).partial_cmp(&price(b)).unwrap_or(Ordering::Equal));
        cheapest.map(|cheapest| cheapest.1)
    }
}

fn schedule((steps, layouts): &(Steps, Arc<Vec<Layout>>), parameters: Arc<Parameters>) -> Option<Candidate> {
    let (steps, seconds) = Scheduler::new(steps, layouts, &parameters).run()?;
    Some(Candidate { parameters, steps, layouts: layouts.clone(), seconds })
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
}

fn key_bytes(candidate: &Candidate) -> f64 {
    let mut candidate = candidate.clone();
    candidate.split();
    let Candidate { parameters, steps, layouts, .. } = &candidate;
    let keys = outline(steps, layouts, parameters).keys(parameters);
    keys.map_or(f64::INFINITY, |keys| keys.iter().map(|key| key.stored_bytes(parameters) as f64).sum())
}
