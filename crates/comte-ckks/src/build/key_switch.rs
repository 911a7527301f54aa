//! Hybrid key switching, in the pieces that hoisting rearranges: raise the digits, multiply by a key, divide by P.

use comte_math::chain::Window;
use comte_math::{Galois, Level, PrimeIndex};
use comte_plan::{Conversion, Direction, Limb, Operand, Term};

use super::{Binding, Builder, Cipher, Halves};
use crate::circuit::Plain;
use crate::keys::{Gadget, KeyKind, KeySpec};
use crate::{Error, Parameters, Result};

/// Keys that share one gadget over one level's window.
///
/// A switch may leave out some of the keys' auxiliary primes, with product `R`. Modulo the others a key encrypts
/// `R P s'`, so the polynomial that is switched is first divided by `R` modulo Q.
pub struct Switch<'a> {
    /// The keys' digits, and the auxiliary primes that are used.
    pub gadget: Gadget,
    /// The window's primes, then those of P.
    pub primes: Vec<PrimeIndex>,
    /// The primes of `R`.
    unused: Vec<PrimeIndex>,
    keys: Vec<&'a KeySpec>,
}

impl<'a> Switch<'a> {
    /// A master key, over a part of its window.
    pub fn with_master_key(parameters: &Parameters, key: &'a KeySpec, window: Window) -> Self {
        let primes = window.primes().chain(key.gadget.auxiliary_primes(parameters).primes()).collect();
        Self { gadget: key.gadget.restrict(window), primes, unused: Vec::new(), keys: vec![key] }
    }

    /// How many of its primes belong to the chain.
    pub fn limbs(&self) -> usize {
        self.gadget.window().limbs()
    }
}

/// A ciphertext ready for any number of key switches: `c0`, and the digits of `c1` over the primes of a [`Switch`].
pub struct Raised {
    /// Over the chain's primes, or `P c0` over all the switch's.
    pub first: Vec<Limb>,
    pub digits: Vec<Vec<Limb>>,
}

impl<'a> Builder<'a> {
    /// The cheapest keys of these kinds that can share raised digits at a level. There is at least one kind.
    pub fn switch(&self, kinds: &[KeyKind], level: Level) -> Result<Switch<'a>> {
        self.switch_before_division(kinds, level, 1.0)
    }

    /// The same for a result that is then divided by `divisor`. That divides the keys' error too, so P can be smaller.
    pub fn switch_before_division(&self, kinds: &[KeyKind], level: Level, divisor: f64) -> Result<Switch<'a>> {
        let window = self.window(level);
        let serving = |kind: KeyKind| {
            self.catalogue.iter().filter(move |key| key.kind == kind && key.gadget.window().covers(window))
        };
        let complete = serving(kinds[0]).map(|key| key.gadget.restrict(window)).filter_map(|gadget| {
            let keys = kinds.iter().map(|&kind| serving(kind).find(|key| key.gadget.restrict(window) == gadget));
            let keys = keys.collect::<Option<_>>()?;
            let mut primes = gadget.primes(self.parameters);
            let auxiliary = gadget.auxiliary_needed(self.parameters, divisor);
            let unused = primes.split_off(window.limbs() + auxiliary);
            Some(Switch { gadget: Gadget { auxiliary, ..gadget }, primes, unused, keys })
        });
        complete.min_by(|a, b| a.gadget.work().total_cmp(&b.gadget.work())).ok_or_else(|| {
            let missing = kinds.iter().find(|&&kind| serving(kind).next().is_none()).unwrap_or(&kinds[0]);
            Error::MissingKey { key: missing.describe(self.parameters.log_degree()), level }
        })
    }

    /// `1/R` modulo one of the chain's primes.
    fn unused_inverse(&self, switch: &Switch, prime: PrimeIndex) -> u32 {
        self.modulus(prime).invert(self.parameters.product(switch.unused.iter().copied(), prime))
    }

    /// The digits of a polynomial in evaluation form. Each keeps its own limbs and is converted to the other primes.
    pub(super) fn raise(&mut self, limbs: &[Limb], switch: &Switch) -> Vec<Vec<Limb>> {
        let window = switch.gadget.window();
        let divided = |(&limb, prime)| self.scaled_limb(self.unused_inverse(switch, prime), limb);
        let limbs: Vec<Limb> = limbs.iter().zip(window.primes()).map(divided).collect();
        let digit = |digit: Window| {
            let start = usize::from(digit.start - window.start);
            let own = &limbs[start..][..digit.limbs()];
            let coefficients: Vec<_> =
                own.iter().map(|&limb| vec![Term::scaled(1, self.plan.transform(Direction::Inverse, limb))]).collect();
            let others: Vec<PrimeIndex> =
                switch.primes.iter().copied().filter(|&prime| digit.position(prime).is_none()).collect();
            let mut raised = self.extend(coefficients, digit, &others, false);
            raised.splice(start..start, own.iter().copied());
            raised
        };
        switch.gadget.digits().map(digit).collect()
    }

    /// The digits of a polynomial over the switch's primes, divided by P. The quotient stays in coefficient form,
    /// which saves a round of transforms.
    pub(super) fn divide_and_raise(&mut self, limbs: &[Limb], switch: &Switch) -> Vec<Vec<Limb>> {
        let mut quotient = Vec::new();
        for (kept, correction) in self.quotient_parts(limbs, 1.0, &switch.primes[..switch.limbs()]) {
            let prime = self.plan.prime(correction);
            let inverse = self.unused_inverse(switch, prime);
            let kept = kept.map(|term| {
                let constant = self.modulus(prime).multiply(term.constant, inverse);
                Term::scaled(constant, self.plan.transform(Direction::Inverse, term.first.limb))
            });
            quotient.push(kept.into_iter().chain([Term::scaled(inverse, correction)]).collect());
        }
        let mut quotient = quotient.into_iter();
        let digit =
            |digit: Window| self.extend(quotient.by_ref().take(digit.limbs()).collect(), digit, &switch.primes, false);
        switch.gadget.digits().map(digit).collect()
    }

    /// Carries coefficients from the primes of `source`, where each is a sum of terms, to `target`, in evaluation form.
    ///
    /// If `exact`, the result is the centred representative. Otherwise it is off by a few multiples of the modulus.
    pub fn extend(
        &mut self,
        coefficients: Vec<Vec<Term>>,
        source: Window,
        target: &[PrimeIndex],
        exact: bool,
    ) -> Vec<Limb> {
        let (parameters, primes): (_, Vec<PrimeIndex>) = (self.parameters, source.primes().collect());
        let mut inputs = Vec::new();
        for (mut terms, &prime) in coefficients.into_iter().zip(&primes) {
            let inverse = parameters.cofactor_inverse(&primes, prime);
            terms.iter_mut().for_each(|term| term.constant = self.modulus(prime).multiply(term.constant, inverse));
            inputs.push(match terms[..] {
                [only] => self.scaled_limb(only.constant, only.first.limb),
                _ => self.plan.sum(prime, 0, terms),
            });
        }
        self.lift(inputs, &primes, target, exact)
    }

    /// The same, from a limb for each prime of `source` that is already multiplied by its inverse cofactor.
    pub(super) fn lift(
        &mut self,
        inputs: Vec<Limb>,
        source: &[PrimeIndex],
        target: &[PrimeIndex],
        exact: bool,
    ) -> Vec<Limb> {
        let parameters = self.parameters;
        let cofactor =
            |prime, omitted| parameters.product(source.iter().copied().filter(|&other| other != omitted), prime);
        let matrix =
            target.iter().flat_map(|&prime| source.iter().map(move |&omitted| cofactor(prime, omitted))).collect();
        let minus_modulus = |&prime| self.modulus(prime).negate(parameters.product(source.iter().copied(), prime));
        let rounding = exact.then(|| target.iter().map(minus_modulus).collect());
        let converted = self.convert(inputs, target, Conversion { matrix, rounding });
        converted.into_iter().map(|limb| self.plan.transform(Direction::Forward, limb)).collect()
    }

    /// P modulo a prime.
    pub(super) fn auxiliary_product(&self, switch: &Switch, prime: PrimeIndex) -> u32 {
        self.parameters.product(switch.primes[switch.limbs()..].iter().copied(), prime)
    }

    /// Both halves of the permuted digits times one of the switch's keys, modulo its prime at `index`.
    pub(super) fn key_terms(
        &mut self,
        switch: &Switch,
        kind: KeyKind,
        digits: &[Vec<Limb>],
        index: usize,
    ) -> [Vec<Term>; 2] {
        let key = switch.keys.iter().find(|key| key.kind == kind).expect("the switch was made for this kind");
        let galois = kind.galois(self.parameters.log_degree()).expect("kinds in use are valid");
        let (buffer, prime) = (self.buffer(Binding::Key((*key).clone())), switch.primes[index]);
        let (window, degree) = (key.gadget.window(), self.parameters.degree());
        let position = window.position(prime).unwrap_or_else(|| window.limbs() + index - switch.limbs());
        let skipped = key.gadget.digits().take_while(|digit| digit.end <= switch.gadget.window().start).count();
        [0, 1].map(|half| {
            let term = |(digit, raised): (usize, &Vec<Limb>)| {
                let row = half * key.gadget.digits().len() + skipped + digit;
                let offset = (row * (window.limbs() + key.gadget.auxiliary) + position) * degree;
                let limb = *self
                    .key_limbs
                    .entry((buffer, offset))
                    .or_insert_with(|| self.plan.input(buffer, offset, prime, 0));
                Term::product(1, Operand { limb: raised[index], galois }, limb)
            };
            digits.iter().enumerate().map(term).collect()
        })
    }

    /// Both halves of P times a switched ciphertext, modulo the switch's prime at `index`.
    pub(super) fn switched_terms(
        &mut self,
        switch: &Switch,
        kind: KeyKind,
        raised: &Raised,
        index: usize,
    ) -> [Vec<Term>; 2] {
        let mut terms = self.key_terms(switch, kind, &raised.digits, index);
        let galois = terms[0][0].first.galois;
        terms[0].extend(self.first_term(switch, raised, galois, index));
        terms
    }

    /// P times the permuted `c0`, modulo the switch's prime at `index`, unless that is zero.
    fn first_term(&self, switch: &Switch, raised: &Raised, galois: Galois, index: usize) -> Option<Term> {
        let is_undivided = raised.first.len() > switch.limbs();
        let constant = if is_undivided { 1 } else { self.auxiliary_product(switch, switch.primes[index]) };
        raised.first.get(index).map(|&limb| Term::scaled(constant, Operand { limb, galois }))
    }

    /// Both halves of P times a ciphertext, modulo the switch's prime at `index`.
    pub(super) fn unswitched_terms(&self, switch: &Switch, cipher: &Cipher, index: usize) -> [Vec<Term>; 2] {
        let p = self.auxiliary_product(switch, switch.primes[index]);
        cipher.halves.each_ref().map(|half| half.get(index).map(|&limb| Term::scaled(p, limb)).into_iter().collect())
    }

    /// The sum of some automorphisms of a ciphertext, with one raise and one division.
    pub fn automorphisms(&mut self, cipher: &Cipher, automorphisms: &[Galois]) -> Result<Cipher> {
        let kinds: Vec<KeyKind> = automorphisms
            .iter()
            .filter(|&&galois| galois != Galois::IDENTITY)
            .map(|&galois| KeyKind::of(galois))
            .collect();
        self.switched_sum(cipher, &kinds, automorphisms.len() - kinds.len())
    }

    /// The sum of a ciphertext switched by each kind of key, and of `copies` of itself.
    ///
    /// Where such sums follow one another, as in a sum of slots, `c0` stays modulo PQ from one to the next. The divisions
    /// between them then have no reader, and the passes drop them.
    pub fn switched_sum(&mut self, cipher: &Cipher, kinds: &[KeyKind], copies: usize) -> Result<Cipher> {
        if kinds.is_empty() {
            return Ok(self.add(&[(Plain::Constant(copies as f64), cipher)], None));
        }
        let switch = self.switch(kinds, cipher.level)?;
        let [mut first, second] = cipher.halves.clone();
        let has_same_primes =
            |limbs: &&Vec<Limb>| limbs.iter().map(|&limb| self.plan.prime(limb)).eq(switch.primes.iter().copied());
        if let Some(undivided) = self.undivided.get(&first).filter(has_same_primes) {
            first.clone_from(undivided);
        }
        let raised = Raised { first, digits: self.raise(&second, &switch) };
        let mut total = Halves::default();
        for (index, &prime) in switch.primes.iter().enumerate() {
            let mut terms = [vec![], vec![]];
            for &kind in kinds {
                append(&mut terms, self.switched_terms(&switch, kind, &raised, index));
            }
            let [_, second] = self.unswitched_terms(&switch, cipher, index);
            let copy = [self.first_term(&switch, &raised, Galois::IDENTITY, index).into_iter().collect(), second];
            (0..copies).for_each(|_| append(&mut terms, copy.clone()));
            self.append_pair(prime, terms, &mut total);
        }
        let result = self.divide(&total, cipher.level, cipher.scale, None);
        self.undivided.insert(result.halves[0].clone(), total[0].clone());
        Ok(result)
    }
}

/// Adds one pair of term lists to another.
pub(super) fn append(terms: &mut [Vec<Term>; 2], more: [Vec<Term>; 2]) {
    terms.iter_mut().zip(more).for_each(|(terms, more)| terms.extend(more));
}
