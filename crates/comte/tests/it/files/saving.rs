//! What saving keeps, and what it never replaces.

use std::path::Path;
use std::process::Command;

use comte::ErrorKind::Io;
use comte::ckks::{Ciphertext, Evaluator, KeyRequest, Parameters, SecretKey};
use comte::{Device, Result, Stored};

use super::{assert_close, assert_refused, fixtures};

/// A product, a plain product that only rescales, a bootstrap and a product again.
fn stage(server: &Evaluator, x: &Ciphertext, stage: usize) -> Result<Ciphertext> {
    match stage {
        1 => server.multiply_plain(x, 0.75),
        2 => server.bootstrap(x),
        _ => server.multiply(x, x),
    }
}

#[test]
fn a_computation_saved_midway_goes_on_in_a_new_process_with_identical_residues() -> Result<()> {
    if let Some(folder) = std::env::var_os("COMTE_TEST_RESUME") {
        let file = |name: String| Path::new(&folder).join(name);
        let server = Evaluator::new(&Stored::load(file("keys".into()))?, &Device::cpu()?)?;
        return (1..4).try_for_each(|index| {
            let saved = Ciphertext::load(file(format!("saved{}", index - 1)))?;
            stage(&server, &saved, index)?.save(file(format!("resumed{index}")))
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let file = |name: String| folder.path().join(name);
    let secret = SecretKey::generate(&Parameters::builder().insecure_ring(8).depth(2).bootstrap(16).build()?)?;
    let keys = secret.evaluation_keys(&KeyRequest::new().bootstrap(2))?;
    keys.save(file("keys".into()))?;
    let (server, mut x) = (Evaluator::new(&keys, &Device::cpu()?)?, secret.encrypt([1.0, -0.5], -1.0..=1.0)?);
    for index in 0..4 {
        x = stage(&server, &x, index)?;
        x.save(file(format!("saved{index}")))?;
    }
    let mut resume = Command::new(std::env::current_exe().unwrap());
    assert!(resume.arg("saved_midway").env("COMTE_TEST_RESUME", folder.path()).output().unwrap().status.success());
    for index in 1..4 {
        let [saved, resumed] = ["saved", "resumed"].map(|name| std::fs::read(file(format!("{name}{index}"))).unwrap());
        assert!(saved == resumed, "stage {index} differs");
    }
    assert_close(&secret.decrypt(&Ciphertext::load(file("resumed3".into()))?)?, &[0.5625, 0.03515625], 1e-4);
    Ok(())
}

#[test]
fn a_secret_key_is_private_and_is_replaced_only_by_force() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["secret.key", "other"].map(|name| folder.path().join(name));
    let parameters: Parameters = fixtures::load("eager.parameters");
    let [first, second] = [1, 2].map(|seed| SecretKey::insecure_from_seed(&parameters, seed));
    first.save(&path)?;
    (0..2).try_for_each(|_| parameters.save(&other))?;
    assert_refused(second.save(&path), Io, "holds a secret key");
    assert_refused(parameters.save(&path), Io, "holds a secret key");
    assert_refused(second.save(&other), Io, "it exists");
    assert_refused(parameters.save(folder.path()), Io, "not an ordinary file");
    assert_refused(parameters.save(folder.path().join("no/folder")), Io, "cannot write it");
    assert!(std::fs::read(&path).unwrap() == first.to_bytes()?);
    second.force_save(&other)?;
    assert!(std::fs::read(&other).unwrap() == second.to_bytes()?);
    for entry in std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap()) {
        assert!([&path, &other].contains(&&entry.path()));
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&entry.metadata().unwrap()) & 0o777, 0o600);
    }
    Ok(())
}

#[test]
fn secret_key_encryptions_take_half_the_room_and_objects_follow_each_other_in_a_stream() -> Result<()> {
    let secret = SecretKey::generate(&Parameters::builder().depth(4).build()?)?;
    let mut stream = Vec::new();
    secret.encrypt([1.0], 0.0..=2.0)?.write_to(&mut stream)?;
    let seeded = stream.len();
    secret.public_key()?.encrypt([2.0], 0.0..=2.0)?.write_to(&mut stream)?;
    assert!((stream.len() as f64 / seeded as f64 - 3.0).abs() < 0.01);
    let mut source = std::io::Cursor::new(stream);
    for expected in [1.0, 2.0] {
        assert_close(&secret.decrypt(&Ciphertext::read_from(&mut source)?)?, &[expected], 1e-6);
    }
    Ok(())
}
