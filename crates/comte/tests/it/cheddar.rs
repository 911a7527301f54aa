//! Cheddar's parameter files as prime chains.

use comte::ckks::{Evaluator, KeyRequest, Parameters, SecretKey};
use comte::{Device, ErrorKind, Result};

/// Three levels of the 25-30 system, in Cheddar's form.
fn file(log_degree: u32) -> String {
    let primes = |low: u32, count| comte_math::primes::between(13, low, 1 << 31).take(count).collect::<Vec<_>>();
    let file = serde_json::json!({
        "log_degree": log_degree, "log_default_scale": 40, "boot": false, "dense_hamming_weight": 256,
        "terminal_primes": primes(33_000_000, 4), "main_primes": primes(1 << 30, 3),
        "auxiliary_primes": primes(2_100_000_000, 1), "level_config": [[0, 2], [3, 0], [1, 4]],
    });
    file.to_string()
}

/// Squares at every level.
fn uses_every_level(parameters: &Parameters) -> Result<()> {
    let secret = SecretKey::generate(parameters)?;
    let server = Evaluator::new(&secret.evaluation_keys(&KeyRequest::new())?, &Device::cpu()?)?;
    let (mut x, mut expected) = (secret.encrypt([0.9], -1.0..=1.0)?, 0.9);
    while x.level() > 0 {
        x = server.add_plain(&server.multiply(&x, &x)?, -0.5)?.assume_range(-1.0..=1.0)?;
        expected = expected * expected - 0.5;
    }
    assert!((secret.decrypt(&x)?[0] - expected).abs() < 1e-5);
    Ok(())
}

#[test]
fn a_parameter_file_loads_under_the_same_security_check_as_any_other() -> Result<()> {
    // Its primes make 221 bits, and N = 2^13 allows 214.
    let error = Parameters::from_cheddar_json(&file(13)).unwrap_err();
    assert!(error.kind() == ErrorKind::Insecure && error.to_string().contains("allows 214"), "{error}");
    let parameters = Parameters::insecure_from_cheddar_json(&file(8))?;
    assert_eq!((parameters.top_level(), parameters.scale_bits(), parameters.security_bits()), (2, 40, None));
    uses_every_level(&parameters)?;
    assert_eq!(Parameters::from_cheddar_json("{}").unwrap_err().kind(), ErrorKind::Format);
    assert_eq!(Parameters::insecure_from_cheddar_json(&file(16)).unwrap_err().kind(), ErrorKind::Parameters);
    Ok(())
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn cheddars_own_files_with_data() -> Result<()> {
    let folder = std::path::PathBuf::from(std::env::var_os("COMTE_DATA").expect("COMTE_DATA")).join("parameters");
    let read = |name| Parameters::from_cheddar_json(&std::fs::read_to_string(folder.join(name)).unwrap());
    let error = read("bootparam_35.json").unwrap_err();
    assert!(error.kind() == ErrorKind::Insecure && error.to_string().contains("allows 1747"), "{error}");
    let parameters = read("bootparam_40.json")?;
    assert_eq!((parameters.log_degree(), parameters.top_level(), parameters.security_bits()), (16, 28, Some(128)));
    uses_every_level(&parameters)
}
