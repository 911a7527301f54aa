//! Files of every kind, given true lengths, fingerprints and checksums, then loaded and used.
#![no_main]

#[path = "../../crates/comte/tests/it/files/container.rs"]
mod container;
#[path = "../../crates/comte/tests/it/files/exercise.rs"]
mod exercise;
#[path = "../../crates/comte/tests/it/files/mutant.rs"]
mod mutant;

use std::sync::LazyLock;

use container::Parts;
use exercise::Companions;

static COMPANIONS: LazyLock<Companions> = LazyLock::new(|| {
    Companions::load("crates/comte/tests/fixtures/v1".as_ref()).expect("it runs in the repository's root")
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Some(mut parts) = Parts::of(file) {
        parts.repair_fingerprint();
        mutant::loads(&COMPANIONS, parts);
    }
});

// Most changes to bytes only break the CBOR, so three in four are made to its values.
libfuzzer_sys::fuzz_mutator!(|file: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let parts = Parts::of(&file[..size]).filter(|_| random.u8(..4) > 0);
    match parts.map(|parts| mutant::mutant(&parts, &mut random).join()).filter(|changed| changed.len() <= most) {
        Some(changed) => {
            file[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(file, size, most),
    }
});
