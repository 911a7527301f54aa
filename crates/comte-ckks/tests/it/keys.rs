//! The moduli of keys, at real sizes.

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::client::SecretKey;
use comte_ckks::keys::{Gadget, KeyKind, KeySpec, selection};
use comte_ckks::{Error, Level, Parameters, Request, Security};

fn secure(
    log_degree: u32,
    scale_bits: u32,
    depth: usize,
    precision: Option<u32>,
) -> Result<std::sync::Arc<Parameters>, Error> {
    let bootstrap = precision.map(BootstrapRequest::with_precision);
    Parameters::generate(&Request { log_degree, scale_bits, depth, bootstrap, security: Security::Bits128 })
}

#[test]
fn every_key_of_the_deepest_parameters_is_within_its_bound() {
    for (log_degree, limit) in [(13, 214.0), (14, 430.0), (15, 868.0), (16, 1747.0)] {
        for (scale_bits, precision) in [(30, None), (45, None), (30, Some(10)), (40, Some(20))] {
            let deepest = (0..60).rev().find_map(|depth| secure(log_degree, scale_bits, depth, precision).ok());
            assert!(deepest.is_some() || precision.is_some() && log_degree < 16);
            let Some(parameters) = deepest else { continue };
            let mut uses: Vec<_> =
                (0..=parameters.top().0).map(|level| (KeyKind::Relinearization, Level(level))).collect();
            uses.extend(
                parameters.recipe().iter().flat_map(|recipe| recipe.key_uses(&parameters, parameters.slots(), false)),
            );
            let mut specs = selection::for_uses(&parameters, &uses.into_iter().collect()).unwrap();
            specs.push(selection::for_all_levels(&parameters, KeyKind::Automorphism(5)).unwrap());
            for spec in specs {
                let bits: f64 = spec
                    .gadget
                    .primes(&parameters)
                    .into_iter()
                    .map(|prime| parameters.ring().modulus(prime).bits())
                    .sum();
                assert!(bits <= if spec.kind == KeyKind::ToSparse { 113.0 } else { limit }, "{spec:?} has {bits} bits");
            }
        }
    }
}

#[test]
fn a_key_beyond_its_bound_is_never_made() {
    let parameters = secure(16, 40, 13, Some(20)).unwrap();
    let (secret, top) = (SecretKey::generate(parameters.clone()).unwrap(), parameters.window(parameters.top()));
    let maker = secret.key_maker().unwrap();
    let sparse = KeySpec { kind: KeyKind::ToSparse, gadget: Gadget::whole(top, 2) };
    assert!(matches!(maker.make(&sparse), Err(Error::Malformed(..))));
    let highest = Gadget::best(&parameters, parameters.window(parameters.chain().highest())).unwrap();
    let wide = KeySpec { kind: KeyKind::Relinearization, gadget: Gadget { auxiliary: 20, ..highest } };
    assert!(matches!(maker.make(&wide), Err(Error::Insecure { limit: 1747, .. })));
}
