use comte_cpu::{Arithmetic, InstructionSet};
use comte_math::{PrimeIndex, Ring, bit_reverse};
use comte_plan::testing;

/// Calls `test` for every instruction set and kind of prime, with a source of residues that are often extreme.
fn for_each_prime(test: impl Fn(&Arithmetic, &Ring, PrimeIndex, &mut dyn FnMut(usize) -> Vec<u32>)) {
    let (ring, mut rng) = (testing::ring(10, 4), fastrand::Rng::with_seed(7));
    for instructions in InstructionSet::available() {
        let arithmetic = Arithmetic::with_instructions(ring.clone(), instructions);
        for prime in ring.primes() {
            let q = ring.modulus(prime).value();
            let mut residue = || [0, q - 1, rng.u32(0..q), rng.u32(0..q)][rng.usize(0..4)];
            test(&arithmetic, &ring, prime, &mut |length| (0..length).map(|_| residue()).collect());
        }
    }
}

#[test]
fn a_transform_of_any_length_evaluates_in_the_subring() {
    for_each_prime(|arithmetic, ring, prime, residues| {
        let q = ring.modulus(prime);
        for bits in 0..=ring.log_degree() {
            let coefficients = residues(1 << bits);
            let mut words = coefficients.clone();
            arithmetic.forward(prime, &mut words);
            let root = q.power(ring.root(prime), 1 << (ring.log_degree() - bits));
            for (position, &word) in words.iter().enumerate() {
                let point = q.power(root, 2 * bit_reverse(position, bits) as u64 + 1);
                assert_eq!(word, coefficients.iter().rev().fold(0, |value, &c| q.add(q.multiply(value, point), c)));
            }
            arithmetic.inverse(prime, &mut words);
            assert_eq!(words, coefficients);
        }
    });
}

#[test]
fn element_wise_work_of_any_length_matches_wide_arithmetic() {
    for_each_prime(|arithmetic, ring, prime, residues| {
        let q = ring.modulus(prime);
        for length in [0, 1, 16, 203] {
            let (start, a, b, constant) = (residues(length), residues(length), residues(length), residues(1)[0]);
            let words: Vec<u32> = b.iter().map(|b| !b).collect();
            let mut total = start.clone();
            arithmetic.multiply_add(prime, &mut total, &a, &b);
            arithmetic.scale_add(prime, &mut total, &words, constant);
            let expected = |i: usize| q.add(q.add(start[i], q.multiply(a[i], b[i])), q.multiply(words[i], constant));
            assert_eq!(total, (0..length).map(expected).collect::<Vec<_>>());

            let value = |i: usize| [(1 << 62) - 1, i64::from(a[i]) * i64::from(b[i]), 1][i % 3] * [1, -1][i % 2];
            let values: Vec<i64> = (0..length).map(value).collect();
            arithmetic.reduce(prime, &mut total, &values);
            assert_eq!(total, values.iter().map(|&value| q.reduce(value)).collect::<Vec<_>>());
            arithmetic.reduce_add(prime, &mut total, &values, constant);
            assert!(total.iter().zip(&values).all(|(&x, &value)| x == q.multiply(q.reduce(value), constant + 1)));
        }
    });
}
