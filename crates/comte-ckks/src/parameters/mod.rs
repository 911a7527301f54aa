//! Parameters: a ring, a prime chain with its scales, and perhaps a bootstrap, validated once.

mod cost;
mod generate;
mod noise;
mod security;

use std::sync::{Arc, OnceLock};

use comte_cpu::Arithmetic;
use comte_math::chain::{Chain, Window};
use comte_math::{Level, PrimeIndex, Ring, Scale, Slots};
pub use cost::Costs;
pub(crate) use generate::unused_primes;
pub use generate::{Request, auxiliary_primes};
pub use noise::Noise;
pub use security::Security;
use serde::{Deserialize, Serialize};

use crate::bootstrap::{DftMatrices, Recipe};
use crate::keys::Gadget;
use crate::{Error, Result};

/// The most auxiliary primes, and the most primes that one rescaling drops: two rescalings and the division by P
/// then fit one base conversion.
pub(crate) const MAX_AUXILIARY: usize = 24;
const MAX_LEAVING: usize = 8;

/// Everything that defines a set of parameters, as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// log2 N.
    pub log_degree: u32,
    /// The bound that every key keeps to.
    pub security: Security,
    /// log2 of the scale at the base.
    pub scale_bits: u32,
    /// The primes of ciphertexts. The levels above `top` belong to the bootstrap.
    pub chain: Chain,
    /// The primes of P. Each key uses as many of the first ones as suits it.
    pub auxiliary: Vec<u32>,
    /// The level of fresh and of bootstrapped ciphertexts.
    pub top: Level,
    /// How to bootstrap.
    pub bootstrap: Option<Recipe>,
    /// The shape of master keys, if there is room for them. It gives no residue its meaning, so equality ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub master: Option<Gadget>,
}

/// Validated parameters.
pub struct Parameters {
    description: Description,
    ring: Arc<Ring>,
    scales: Vec<Scale>,
    capacities: Vec<f64>,
    arithmetic: OnceLock<Arithmetic>,
    dft_matrices: DftMatrices,
    loaded: bool,
}

impl Parameters {
    /// Checks a description: its primes, its levels, its security and its bootstrap.
    pub fn new(description: Description) -> Result<Arc<Self>> {
        Self::checked(description, false)
    }

    /// The same for a description that was read from a file, and so may be someone else's choice.
    pub fn loaded(description: Description) -> Result<Arc<Self>> {
        Self::checked(description, true)
    }

    fn checked(description: Description, loaded: bool) -> Result<Arc<Self>> {
        let Description { log_degree, scale_bits, chain, auxiliary, top, .. } = &description;
        let ring =
            Arc::new(Ring::new(*log_degree, &chain.layout().chain(auxiliary.iter().copied()).collect::<Vec<_>>())?);
        chain.validate()?;
        require((20..=60).contains(scale_bits), || format!("the scale is 2^{scale_bits}; choose 2^20 to 2^60"))?;
        require(*top <= chain.highest(), || format!("the top level {top} is beyond the chain's {}", chain.highest()))?;
        require((1..=MAX_AUXILIARY).contains(&auxiliary.len()), || {
            format!("{} auxiliary primes are listed; expected 1 to {MAX_AUXILIARY}", auxiliary.len())
        })?;
        let scales = chain.scales(Scale::from_bits(f64::from(*scale_bits)));
        let capacity = |(level, scale): (usize, &Scale)| {
            (chain.bits(chain.window(Level(level))).min(900.0) - 2.0 - scale.bits()).exp2()
        };
        let capacities = scales.iter().enumerate().map(capacity).collect();
        let parameters = Self {
            description,
            ring,
            scales,
            capacities,
            arithmetic: OnceLock::new(),
            dft_matrices: DftMatrices::default(),
            loaded,
        };
        parameters.validate_levels()?;
        if let Some(recipe) = parameters.recipe() {
            recipe.validate(&parameters)?;
        }
        parameters.validate_master_keys()?;
        Ok(Arc::new(parameters))
    }

    fn validate_levels(&self) -> Result<()> {
        for level in (0..=self.chain().highest().0).map(Level) {
            let window = self.window(level);
            let kept = window.intersection(self.window(Level(level.0.saturating_sub(1))));
            require(window.limbs() - kept.limbs() <= MAX_LEAVING, || format!("level {level} drops too many primes"))?;
            if level <= self.top() {
                let drift = self.scale(level).bits() - f64::from(self.description.scale_bits);
                require(drift.abs() < 2.0, || format!("the scale at level {level} is {drift:.1} bits off nominal"))?;
                require(self.capacity(level) >= 1.0, || format!("level {level} is too small for its scale"))?;
            }
            // One key must be able to serve every level up to the top.
            let keyed = if level <= self.top() { self.windows_between(Level::BASE, level) } else { window };
            self.security().check(self.log_degree(), self.key_bits(keyed, 1), false)?;
        }
        require(self.window(Level::BASE).limbs() <= MAX_LEAVING, || "the base has too many primes".into())
    }

    /// Whether they came from [`Self::loaded`]. Equality ignores this.
    pub fn is_loaded(&self) -> bool {
        self.loaded
    }

    /// The data that defines them.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// A hash of what gives a ciphertext's or a key's residues their meaning.
    pub fn fingerprint(&self) -> [u8; 32] {
        let Description { log_degree, scale_bits, chain, auxiliary, .. } = &self.description;
        let levels: Vec<u32> =
            chain.levels.iter().flat_map(|level| [level.main as u32, level.terminal as u32]).collect();
        let mut hasher = blake3::Hasher::new_derive_key("comte parameters 1");
        for list in [&vec![*log_degree, *scale_bits], &chain.terminal, &chain.main, auxiliary, &levels] {
            for word in std::iter::once(&(list.len() as u32)).chain(list) {
                hasher.update(&word.to_le_bytes());
            }
        }
        hasher.finalize().into()
    }

    /// The chain's primes in the inverted-terminal layout, then the auxiliary ones.
    pub fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    /// log2 N.
    pub fn log_degree(&self) -> u32 {
        self.description.log_degree
    }

    /// N.
    pub fn degree(&self) -> usize {
        self.ring.degree()
    }

    /// N/2.
    pub fn slots(&self) -> Slots {
        Slots::from_log(self.log_degree() - 1)
    }

    /// The bound that every key keeps to.
    pub fn security(&self) -> Security {
        self.description.security
    }

    /// The prime chain.
    pub fn chain(&self) -> &Chain {
        &self.description.chain
    }

    /// The level of fresh and of bootstrapped ciphertexts.
    pub fn top(&self) -> Level {
        self.description.top
    }

    /// How to bootstrap, if these parameters can.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.description.bootstrap.as_ref()
    }

    /// The lowest level from which a ciphertext can be bootstrapped.
    pub fn bootstrap_level(&self) -> Option<Level> {
        self.recipe().map(Recipe::input_level)
    }

    /// The largest bound that a bootstrap takes without losing precision relative to it; 0 without a bootstrap.
    pub fn bootstrap_bound(&self) -> f64 {
        self.recipe().map_or(0.0, |recipe| recipe.largest_bound(self))
    }

    /// The primes of a level.
    pub fn window(&self, level: Level) -> Window {
        self.chain().window(level)
    }

    /// The smallest window that covers the levels from `low` to `high`.
    pub fn windows_between(&self, low: Level, high: Level) -> Window {
        (low.0..high.0).map(|level| self.window(Level(level))).fold(self.window(high), Window::union)
    }

    /// The scale of every ciphertext at a level.
    pub fn scale(&self, level: Level) -> Scale {
        self.scales[level.0]
    }

    /// The largest magnitude of a slot at a level. It leaves one bit spare, by which decryption notices overflow.
    pub fn capacity(&self, level: Level) -> f64 {
        self.capacities[level.0]
    }

    /// The words in a ciphertext at a level.
    pub fn ciphertext_words(&self, level: Level) -> usize {
        2 * self.window(level).limbs() * self.degree()
    }

    /// All the primes of the chain.
    pub(crate) fn chain_primes(&self) -> Window {
        Window { start: 0, end: (self.chain().terminal.len() + self.chain().main.len()) as u16 }
    }

    /// The first `count` auxiliary primes.
    pub fn auxiliary(&self, count: usize) -> Window {
        let start = self.chain_primes().end;
        Window { start, end: start + count as u16 }
    }

    /// The largest log2(PQ) of a key. Without a bound it follows that of N = 2^16, so that small rings exercise the same
    /// shapes.
    pub(crate) fn modulus_limit(&self) -> f64 {
        let limit = self.security().modulus_limit(self.log_degree()).or(Security::Bits128.modulus_limit(16));
        limit.map_or(0.0, f64::from)
    }

    /// A window's primes and then `auxiliary` auxiliary ones.
    pub fn extended(&self, window: Window, auxiliary: usize) -> Vec<PrimeIndex> {
        window.primes().chain(self.auxiliary(auxiliary).primes()).collect()
    }

    /// log2(PQ) for a window and a number of auxiliary primes.
    pub fn key_bits(&self, window: Window, auxiliary: usize) -> f64 {
        self.extended(window, auxiliary).into_iter().map(|prime| self.ring.modulus(prime).bits()).sum()
    }

    /// The product of `primes` modulo `prime`.
    pub(crate) fn product(&self, primes: impl IntoIterator<Item = PrimeIndex>, prime: PrimeIndex) -> u32 {
        self.ring.modulus(prime).product(primes.into_iter().map(|factor| self.ring.modulus(factor).value()))
    }

    /// `(D/d)^-1` modulo `d`, for one of the primes whose product is `D`.
    pub(crate) fn cofactor_inverse(&self, primes: &[PrimeIndex], prime: PrimeIndex) -> u32 {
        self.ring.modulus(prime).invert(self.product(primes.iter().copied().filter(|&other| other != prime), prime))
    }

    /// Estimates of each operation's time.
    pub fn costs(&self) -> Costs<'_> {
        Costs(self)
    }

    /// Estimates of each operation's noise.
    pub fn noise(&self) -> Noise<'_> {
        Noise(self)
    }

    pub(crate) fn dft_matrices(&self) -> &DftMatrices {
        &self.dft_matrices
    }

    pub(crate) fn arithmetic(&self) -> &Arithmetic {
        self.arithmetic.get_or_init(|| Arithmetic::new(self.ring.clone()))
    }
}

impl std::fmt::Debug for Parameters {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.description.fmt(formatter)
    }
}

impl PartialEq for Parameters {
    fn eq(&self, other: &Self) -> bool {
        let Description { log_degree, security, scale_bits, chain, auxiliary, top, bootstrap, master: _ } =
            &self.description;
        let other = &other.description;
        (log_degree, security, scale_bits, top) == (&other.log_degree, &other.security, &other.scale_bits, &other.top)
            && (chain, auxiliary, bootstrap) == (&other.chain, &other.auxiliary, &other.bootstrap)
    }
}

/// Turns a broken rule into [`Error::Parameters`].
pub(crate) fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Parameters(reason())) }
}
