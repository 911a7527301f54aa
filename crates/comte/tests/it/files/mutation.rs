//! Every fixture is changed at random, given true checksums again, loaded and used.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::container::Parts;
use super::exercise::Companions;
use super::fixtures;
use super::mutant::{loads, mutant};

/// `COMTE_MUTATIONS` multiplies the rounds.
fn survives(names: &[&str], rounds: u64) {
    let rounds = rounds * std::env::var("COMTE_MUTATIONS").map_or(1, |factor| factor.parse().unwrap());
    let companions = Companions::load(&fixtures::folder()).unwrap();
    let mut panicked = Vec::new();
    for name in names {
        let original = Parts::of(&std::fs::read(fixtures::root().join(name)).unwrap()).unwrap();
        let mut loaded = 0;
        for seed in 0..rounds {
            let parts = mutant(&original, &mut Rng::with_seed(seed));
            match catch_unwind(AssertUnwindSafe(|| loads(&companions, parts))) {
                Ok(loads) => loaded += u64::from(loads),
                Err(_) => panicked.push((name, seed)),
            }
        }
        assert!((rounds / 50..rounds).contains(&loaded), "{loaded} of {rounds} mutants of {name} load");
    }
    assert!(panicked.is_empty(), "{panicked:?}");
}

#[test]
fn mutated_eager_objects_never_panic() {
    let names = ["parameters", "secret", "public", "keys", "seeded", "product", "polynomial", "matrix"];
    survives(&names.map(|name| format!("v1/eager.{name}")).each_ref().map(String::as_str), 200);
}

#[test]
fn mutated_bootstraps_never_panic() {
    survives(&["v1/bootstrap.parameters", "v1/bootstrap.keys"], 100);
}

#[test]
fn mutated_programs_of_version_1_never_panic() {
    survives(&["v1/model.comte"], 500);
    survives(&["v1/deep.comte"], 100);
}

#[test]
fn mutated_programs_of_version_2_never_panic() {
    survives(&["v2/table.comte", "v2/image.comte"], 400);
    survives(&["v2/deep.comte"], 100);
    survives(&["v2/attention.comte"], 30);
}

#[test]
fn mutated_client_parts_inputs_and_results_never_panic() {
    survives(&["v1/model.client", "v2/table.client", "v1/model.inputs", "v1/model.results"], 200);
}
