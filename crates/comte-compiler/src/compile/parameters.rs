//! Chooses the ring, the length of the chain and whether to leave room for master keys, for a given scale and bootstrap.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::parameters::Description;
use comte_ckks::{Parameters, Request, Security};
use comte_graph::{Error, Result, invalid};
use rayon::prelude::*;

use crate::emit::outline;
use crate::options::Options;
use crate::pack::{Memory, pack};
use crate::schedule::{Placement, link_shortfall, linked_depth, place_bootstraps};
use crate::stage::{COUNTER_LEVELS, Lowered, LoweredId, Packed, Scheduled};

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

/// A longer chain needs fewer bootstraps but larger keys, which every client must make and send. While memory is ample,
/// it is taken only if they stay within this many bytes.
const KEY_BUDGET: f64 = 2.4e9;

/// Within the budget for keys, twice their size must save this factor in time.
const KEY_PRICE: f64 = 1.1;

/// A chain that is this many times slower than the fastest is not worth having its keys counted.
const MOST_SLOWDOWN: f64 = 1.6;

/// Keys above this many bytes are worth a search among [frugal](Placement::frugal) programs, which may be so many times
/// slower than the fastest. It is made only if frugality leaves at most this share of the keys.
const LARGE_KEYS: f64 = 3e9;
const MOST_FRUGAL_SLOWDOWN: f64 = 2.0;
const FRUGAL_SHARE: f64 = 0.8;

/// With two tensors in one bootstrap, a smaller ratio would let its failure probability rise above 2^-128.
const LEAST_PAIRED_RATIO_BITS: u32 = 5;

/// Room for master keys may cost this factor in time.
const MASTER_KEY_PRICE: f64 = 1.1;

/// Parameters, with the steps placed in their chain.
#[derive(Clone)]
pub(super) struct Candidate {
    pub parameters: Arc<Parameters>,
    packed: Arc<Packed>,
    placement: Placement,
    key_bytes: OnceLock<f64>,
}

impl Candidate {
    fn new(packed: &Arc<Packed>, parameters: Arc<Parameters>) -> Option<Self> {
        let placement = place_bootstraps(packed, &parameters)?;
        Some(Self { parameters, packed: packed.clone(), placement, key_bytes: OnceLock::new() })
    }

    /// The same, with fewer keys and more time.
    fn frugal(&self) -> Self {
        Self { placement: self.placement.frugal(), key_bytes: OnceLock::new(), ..self.clone() }
    }

    /// Whether its keys are large, and frugality would make them much smaller.
    fn needs_frugality(&self) -> bool {
        self.key_bytes() > LARGE_KEYS && self.frugal().key_bytes() <= FRUGAL_SHARE * self.key_bytes()
    }

    /// The same chain, with room for master keys.
    fn with_room(&self) -> Option<Self> {
        let roomy = Self::new(&self.packed, self.parameters.with_room_for_master_keys().ok()?)?;
        Some(if self.placement.is_frugal { roomy.frugal() } else { roomy })
    }

    /// Its steps, and the lowered step behind each.
    pub fn schedule(&self) -> (Scheduled, Vec<LoweredId>) {
        let (mut scheduled, origins) = self.placement.apply(&self.packed, &self.parameters);
        let may_pair = self.parameters.recipe().is_none_or(|recipe| recipe.ratio_bits >= LEAST_PAIRED_RATIO_BITS);
        scheduled.pairs_bootstraps = may_pair || scheduled.layouts.iter().all(|layout| layout.ciphertexts == 1);
        (scheduled, origins)
    }

    /// Whether a value is carried without a bootstrap.
    pub fn has_a_total(&self) -> bool {
        self.placement.refreshed_inputs() < self.packed.links.carried.len()
    }

    fn seconds(&self) -> f64 {
        self.placement.seconds
    }

    fn key_bytes(&self) -> f64 {
        if let Some(&known) = self.key_bytes.get() {
            return known;
        }
        let keys = outline(&self.schedule().0, &self.parameters).keys(&self.parameters);
        let bytes = keys.map(|keys| keys.iter().map(|key| key.stored_bytes(&self.parameters) as f64).sum());
        *self.key_bytes.get_or_init(|| bytes.unwrap_or(f64::INFINITY))
    }

    /// Whether its room for master keys costs little beside `other`, which has none. Without a bootstrap, the time on a
    /// GPU is mostly launches, so the size of the keys stands for the time on a CPU.
    fn is_worth_its_room(&self, other: &Self) -> bool {
        let may_grow = other.parameters.recipe().is_some() && self.key_bytes() <= LARGE_KEYS;
        self.seconds() <= MASTER_KEY_PRICE * other.seconds()
            && (may_grow || self.key_bytes() <= MASTER_KEY_PRICE * other.key_bytes())
    }
}

pub(super) struct Chooser<'a> {
    lowered: &'a Lowered,
    options: &'a Options,
    memory: Memory,
    packings: HashMap<u32, Arc<Packed>>,
    /// Whether the search is among parameters with room for master keys.
    leaves_room: bool,
    /// Why the last parameters were refused.
    refusal: Option<comte_ckks::Error>,
}

impl<'a> Chooser<'a> {
    pub fn new(lowered: &'a Lowered, options: &'a Options, memory: Memory) -> Self {
        Self { lowered, options, memory, packings: HashMap::new(), leaves_room: false, refusal: None }
    }

    /// Whether [`Self::best`] depends on its arguments.
    pub fn has_a_choice(&self) -> bool {
        self.options.parameters.is_none()
    }

    /// The given parameters, or the cheapest. Unless the options decide, those leave room for master keys if that costs little.
    pub fn best(&mut self, scale_bits: u32, bootstrap: &BootstrapRequest) -> Result<Candidate> {
        if let Some(given) = &self.options.parameters {
            return self.under(given);
        }
        self.leaves_room = self.options.master_keys == Some(true);
        let best = self.search(scale_bits, bootstrap)?;
        if self.options.master_keys.is_some() || self.memory == Memory::Short {
            return Ok(best);
        }
        let mut roomy = best.with_room().filter(|roomy| roomy.is_worth_its_room(&best));
        if roomy.is_none() && best.parameters.recipe().is_some() {
            self.leaves_room = true;
            roomy = self.search(scale_bits, bootstrap).ok().filter(|roomy| roomy.is_worth_its_room(&best));
        }
        Ok(roomy.unwrap_or(best))
    }

    /// The steps under parameters that the user gave.
    fn under(&mut self, given: &Arc<Parameters>) -> Result<Candidate> {
        let log_degree = given.log_degree();
        let levels = given.top().0 - given.bootstrap_level().unwrap_or_default().0;
        if let Some(ring) = self.options.log_degree.filter(|&ring| ring != log_degree) {
            return Err(invalid!("the ring is to be 2^{ring}, and the given parameters' is 2^{log_degree}; drop one"));
        }
        if let Some(most) = self.options.max_depth.filter(|&most| most < levels) {
            return Err(invalid!(
                "the limit on depth is {most}, and the given parameters have {levels} levels; drop one"
            ));
        }
        let parameters = match (self.options.master_keys, &given.description().master) {
            (Some(true), None) => {
                return Err(invalid!("the given parameters have no room for master keys; drop one of the two options"));
            }
            (Some(false), Some(_)) => Parameters::new(Description { master: None, ..given.description().clone() })
                .map_err(|refusal| Error::Infeasible(refusal.to_string()))?,
            _ => given.clone(),
        };
        let packed = self.packing(log_degree);
        let found = Candidate::new(&packed, parameters);
        found.map(|found| if found.needs_frugality() { found.frugal() } else { found }).ok_or_else(|| {
            if let Some(shortfall) = link_shortfall(&packed, given) {
                return Error::Infeasible(shortfall);
            }
            let shortfall = match given.recipe() {
                Some(_) => format!("between bootstraps, and one operation needs {}", self.deepest_step()),
                None => format!("and no bootstrap, and the program needs {}", linked_depth(&packed)),
            };
            Error::Infeasible(format!(
                "the given parameters have {levels} levels {shortfall}; allow a larger error, or compile without them and \
                 make new keys"
            ))
        })
    }

    /// The smallest ring that needs no bootstrap; or, if that is a large one or there is none, whatever is fastest.
    fn search(&mut self, scale_bits: u32, bootstrap: &BootstrapRequest) -> Result<Candidate> {
        let mut best: Option<Candidate> = None;
        for ring in self.options.log_degree.map_or(RINGS, |ring| ring..=ring) {
            if let Some(smaller) =
                best.take_if(|best| best.parameters.recipe().is_none() && ring <= SMALLEST_BOOTSTRAPPED + 1)
            {
                let larger = self.leveled(ring, scale_bits);
                return Ok(larger
                    .filter(|larger| smaller.key_bytes() > CRAMPED * larger.key_bytes())
                    .unwrap_or(smaller));
            }
            if best.is_some() && ring == *RINGS.end() {
                break;
            }
            let leveled = self.leveled(ring, scale_bits);
            let suffices =
                ring <= SMALLEST_BOOTSTRAPPED && leveled.as_ref().is_some_and(|found| self.is_within_budget(found));
            let is_possible = ring >= SMALLEST_BOOTSTRAPPED || self.options.log_degree.is_some();
            let bootstrapped =
                if is_possible && !suffices { self.bootstrapped(ring, scale_bits, bootstrap) } else { None };
            best = self.cheapest([best, leveled, bootstrapped].into_iter().flatten().collect());
        }
        best.ok_or_else(|| {
            let cause =
                self.refusal.take().map_or_else(|| "raise the limit on depth".into(), |refusal| refusal.to_string());
            Error::Infeasible(format!(
                "no parameters hold this program of depth {}, with {} levels in one operation: {cause}",
                self.lowered.depth(),
                self.deepest_step()
            ))
        })
    }

    fn deepest_step(&self) -> usize {
        let needs = self.lowered.steps.iter().flat_map(|step| step.kind.needs());
        needs.map(|(_, levels)| levels).max().unwrap_or(0).max(1)
    }

    fn request(&self, log_degree: u32, scale_bits: u32, depth: usize, bootstrap: Option<BootstrapRequest>) -> Request {
        let security = if self.options.insecure { Security::Insecure } else { Security::default() };
        Request { log_degree, scale_bits, depth, bootstrap, security }
    }

    fn generate(&mut self, request: &Request) -> Option<Arc<Parameters>> {
        let allowed = self.options.max_depth.is_none_or(|most| request.depth <= most);
        allowed.then(|| self.parameters(request))?.map_err(|refusal| self.refusal = Some(refusal)).ok()
    }

    fn parameters(&self, request: &Request) -> comte_ckks::Result<Arc<Parameters>> {
        let parameters = Parameters::generate(request)?;
        if self.leaves_room { parameters.with_room_for_master_keys() } else { Ok(parameters) }
    }

    fn packing(&mut self, ring: u32) -> Arc<Packed> {
        self.packings.entry(ring).or_insert_with(|| Arc::new(pack(self.lowered, 1 << (ring - 1), self.memory))).clone()
    }

    fn leveled(&mut self, ring: u32, scale_bits: u32) -> Option<Candidate> {
        if self.options.insecure && self.lowered.depth() * scale_bits as usize > INSECURE_CHAIN_BITS {
            return None;
        }
        // Packing takes time, so first see whether even the least possible depth fits.
        self.generate(&self.request(ring, scale_bits, self.lowered.depth(), None))?;
        let packed = self.packing(ring);
        let least = linked_depth(&packed);
        let mut depths = least..=least + COUNTER_LEVELS;
        // A counter, or a large result, may need the last steps higher.
        depths.find_map(|depth| Candidate::new(&packed, self.generate(&self.request(ring, scale_bits, depth, None))?))
    }

    fn bootstrapped(&mut self, ring: u32, scale_bits: u32, bootstrap: &BootstrapRequest) -> Option<Candidate> {
        let mut shortest = self.request(ring, scale_bits, self.deepest_step(), Some(bootstrap.clone()));
        self.generate(&shortest)?;
        let packed = self.packing(ring);
        if packed.layouts.iter().any(|layout| layout.ciphertexts > 1) {
            let ratio_bits = bootstrap.ratio_bits.max(Some(LEAST_PAIRED_RATIO_BITS));
            shortest.bootstrap = Some(BootstrapRequest { ratio_bits, ..bootstrap.clone() });
        }
        let needed = linked_depth(&packed) + if packed.counted.is_empty() { 0 } else { COUNTER_LEVELS };
        let longest = self.options.max_depth.unwrap_or(LONGEST_CHAIN).min(needed);
        let candidates = (shortest.depth..=longest)
            .into_par_iter()
            .filter_map(|depth| Candidate::new(&packed, self.parameters(&Request { depth, ..shortest.clone() }).ok()?));
        let candidates: Vec<Candidate> = candidates.collect();
        let fastest = candidates.iter().map(Candidate::seconds).fold(f64::INFINITY, f64::min);
        let fast = candidates.iter().filter(|found| found.seconds() <= MOST_SLOWDOWN * fastest);
        let best = self.cheapest(fast.cloned().collect())?;
        if !best.needs_frugality() {
            return Some(best);
        }
        let frugal = candidates.par_iter().map(Candidate::frugal);
        let frugal = frugal.filter(|found| found.seconds() <= MOST_FRUGAL_SLOWDOWN * fastest);
        let (small, large): (Vec<_>, Vec<_>) = frugal.partition(|found| found.key_bytes() <= LARGE_KEYS);
        least_priced(small, KEY_PRICE.log2()).or_else(|| least_priced(large, 1.0))
    }

    fn is_within_budget(&self, candidate: &Candidate) -> bool {
        candidate.key_bytes() <= if self.memory == Memory::Ample { KEY_BUDGET } else { 0.0 }
    }

    /// The fastest for its keys' size among those within the budget; failing that, the least product of the two.
    fn cheapest(&self, mut candidates: Vec<Candidate>) -> Option<Candidate> {
        if candidates.len() < 2 {
            return candidates.pop();
        }
        let (within, beyond): (Vec<_>, Vec<_>) =
            candidates.into_par_iter().partition(|found| self.is_within_budget(found));
        least_priced(within, KEY_PRICE.log2()).or_else(|| least_priced(beyond, 1.0))
    }
}

/// The one with the least product of its time and a power of its keys' size.
fn least_priced(candidates: Vec<Candidate>, exponent: f64) -> Option<Candidate> {
    for candidate in &candidates {
        let (ring, top) = (candidate.parameters.log_degree(), candidate.parameters.top().0);
        tracing::trace!(ring, top, seconds = candidate.seconds(), key_bytes = candidate.key_bytes(), "a chain");
    }
    let price = |candidate: &Candidate| candidate.seconds() * candidate.key_bytes().max(1.0).powf(exponent);
    candidates.into_iter().min_by(|a, b| price(a).total_cmp(&price(b)))
}
