//! Files of each format version, which every release must open and use.
//!
//! With `COMTE_WRITE_FIXTURES` set, those that are missing are written first, if this release still writes their
//! version. Released ones are never replaced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Once;

use ciborium::Value;
use comte::ckks::{
    Ciphertext, EvaluationKeys, Evaluator, KeyRequest, Matrix, Parameters, Polynomial, PublicKey, SecretKey,
};
use comte::{Device, Program, Result, Stored};

use super::container::Parts;
use super::{assert_close, version_2};

const VALUES: [f64; 4] = [0.5, -0.25, 1.0, 0.125];

/// The folder of version 1.
pub fn folder() -> PathBuf {
    root().join("v1")
}

/// The folder that has one for each version.
pub fn root() -> PathBuf {
    static WRITTEN: Once = Once::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    if std::env::var_os("COMTE_WRITE_FIXTURES").is_some() {
        type Write = fn(&Path) -> Result<()>;
        let groups: [(&str, Write); 4] = [
            ("v1/eager.secret", write_eager),
            ("v1/bootstrap.secret", write_bootstrap),
            ("v2/table.client", version_2::write_fixtures),
            ("v2/total.results", version_2::write_total),
        ];
        WRITTEN.call_once(|| {
            for (last_file, write) in groups.into_iter().filter(|(last_file, _)| !folder.join(last_file).exists()) {
                let place = folder.join(last_file).with_file_name("");
                std::fs::create_dir_all(&place).unwrap();
                write(&place).unwrap();
            }
        });
    }
    folder
}

fn write_eager(folder: &Path) -> Result<()> {
    let parameters = Parameters::builder().insecure_ring(5).depth(3).build()?;
    let secret = SecretKey::insecure_from_seed(&parameters, 1);
    let matrix = Matrix::from_rows([[1.0, 2.0, 0.0, 0.0], [0.0, 0.0, 3.0, 4.0], [1.0, 0.0, 0.0, -1.0]])?;
    let keys = secret.evaluation_keys(&KeyRequest::new().rotations([1]).conjugation().matrix(&matrix))?;
    let x = secret.encrypt(VALUES, -1.0..=1.0)?;
    parameters.save(folder.join("eager.parameters"))?;
    secret.public_key()?.save(folder.join("eager.public"))?;
    keys.save(folder.join("eager.keys"))?;
    x.save(folder.join("eager.seeded"))?;
    Evaluator::new(&keys, &Device::cpu()?)?.multiply(&x, &x)?.save(folder.join("eager.product"))?;
    Polynomial::chebyshev(&[0.5, 0.0, 0.5], -1.0..=1.0)?.save(folder.join("eager.polynomial"))?;
    matrix.save(folder.join("eager.matrix"))?;
    secret.save(folder.join("eager.secret"))
}

fn write_bootstrap(folder: &Path) -> Result<()> {
    let parameters = Parameters::builder().insecure_ring(7).scale_bits(30).bootstrap(10).build()?;
    let secret = SecretKey::insecure_from_seed(&parameters, 2);
    parameters.save(folder.join("bootstrap.parameters"))?;
    secret.evaluation_keys(&KeyRequest::new().bootstrap(4))?.save(folder.join("bootstrap.keys"))?;
    secret.encrypt(VALUES, -1.0..=1.0)?.save(folder.join("bootstrap.ciphertext"))?;
    secret.save(folder.join("bootstrap.secret"))
}

/// Loads a fixture of version 1, which this release must also write byte for byte.
pub fn load<T: Stored>(name: &str) -> T {
    load_exactly(&folder().join(name))
}

pub fn load_exactly<T: Stored>(path: &Path) -> T {
    let object = T::load(path).unwrap();
    assert!(object.to_bytes().unwrap() == std::fs::read(path).unwrap(), "{path:?} is written differently");
    object
}

/// Programs are no longer written in version 1.
pub fn old_program(name: &str) -> Program {
    Program::load(folder().join(name)).unwrap()
}

/// The bytes of each fixture, after its version.
fn all() -> impl Iterator<Item = (u8, Vec<u8>)> {
    [1, 2].into_iter().flat_map(|version| {
        let entries = std::fs::read_dir(root().join(format!("v{version}"))).unwrap();
        entries.map(move |entry| (version, std::fs::read(entry.unwrap().path()).unwrap()))
    })
}

#[test]
fn every_fixture_follows_the_specified_container_and_fingerprint() {
    for (version, file) in all() {
        let mut parts = Parts::of(&file).unwrap();
        parts.start[16..48].fill(0);
        parts.repair_fingerprint();
        assert!(file.starts_with(b"\x89COMTE\r\n") && file[8..12] == [version, 0, 0, 0] && parts.join() == file);
    }
}

#[test]
fn every_field_of_every_fixture_is_in_the_specification() {
    fn names(value: &Value, found: &mut BTreeSet<String>) {
        for (name, field) in value.as_map().into_iter().flatten() {
            found.extend(name.as_text().map(str::to_owned));
            names(field, found);
        }
        value.as_array().into_iter().flatten().for_each(|item| names(item, found));
    }
    let mut found = BTreeSet::new();
    for (_, file) in all() {
        let parts = Parts::of(&file).unwrap();
        names(&ciborium::from_reader(&parts.description[..]).unwrap(), &mut found);
    }
    let specification = include_str!("../../../../../docs/formats.md");
    let missing: Vec<_> = found.iter().filter(|name| !specification.contains(&format!(" {name}: "))).collect();
    assert!(found.len() > 100 && missing.is_empty(), "docs/formats.md lacks {missing:?} of {}", found.len());
}

#[test]
fn eager_fixtures_give_their_values() -> Result<()> {
    let (secret, x): (SecretKey, Ciphertext) = (load("eager.secret"), load("eager.seeded"));
    let server = Evaluator::new(&load("eager.keys"), &Device::cpu()?)?;
    assert_eq!(load::<Parameters>("eager.parameters"), secret.parameters());
    let squares = VALUES.map(|value| value * value);
    let cases: [(Ciphertext, &[f64]); 7] = [
        (x.clone(), &VALUES),
        (load::<PublicKey>("eager.public").encrypt(VALUES, -1.0..=1.0)?, &VALUES),
        (server.multiply(&load("eager.product"), &x)?, &VALUES.map(|value| value.powi(3))),
        (server.rotate(&x, 1)?, &[-0.25, 1.0, 0.125, 0.5]),
        (server.conjugate(&x)?, &VALUES),
        (server.polynomial(&x, &load("eager.polynomial"))?, &squares),
        (server.transform(&load("eager.matrix"), &x)?, &[0.0, 3.5, 0.375]),
    ];
    cases.iter().try_for_each(|(result, expected)| secret.decrypt(result).map(|v| assert_close(&v, expected, 1e-8)))
}

#[test]
fn stored_keys_bootstrap_by_their_stored_recipe() -> Result<()> {
    let keys: EvaluationKeys = load("bootstrap.keys");
    assert_eq!(load::<Parameters>("bootstrap.parameters"), keys.parameters());
    let (server, x) = (Evaluator::new(&keys, &Device::cpu()?)?, load("bootstrap.ciphertext"));
    let fresh = server.bootstrap(&server.multiply(&x, &x)?)?;
    assert_eq!(fresh.level(), keys.parameters().top_level());
    assert_close(&load::<SecretKey>("bootstrap.secret").decrypt(&fresh)?, &VALUES.map(|value| value * value), 1e-3);
    Ok(())
}
