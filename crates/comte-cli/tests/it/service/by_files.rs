//! compile, keygen, encrypt, run, decrypt and inspect.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;

use comte::{Options, Stored};

use super::{Place, assert_close, contains, demo, program, secret_part};

const ENCRYPT: &str = "encrypt model.client input.csv --key keys/secret.key -o input.ct";
const RUN: &str = "run model.comte input.ct --keys keys/eval.keys -o output.ct --device cpu";

#[test]
fn many_samples_that_run_alone_bring_a_word_on_batches() {
    let place = Place::new();
    let options = format!("--calibrate {} --divide-by 16 --insecure-ring 8", demo("calibration.npy"));
    place.succeeds(&format!("compile {} {options} -o model.comte", demo("digits.onnx")));
    place.succeeds("keygen model.client -o keys");
    for (samples, is_named) in [(2, false), (32, true)] {
        let images = format!("{} --limit {samples}", demo("calibration.npy"));
        place.succeeds(&format!("encrypt model.client {images} --key keys/secret.key -o input.ct"));
        assert_eq!(place.succeeds(RUN).contains("--batch"), is_named);
    }
}

#[test]
fn a_model_runs_on_a_server_that_is_given_no_secret_key() {
    let (server, client) = (Place::new(), Place::new());
    let options = format!("--calibrate {} --divide-by 16 --insecure-ring 9", demo("calibration.npy"));
    let (model, images) = (demo("digits.onnx"), format!("{} --limit 3", demo("images.npy")));
    server.succeeds(&format!("compile {model} {options} -o model.comte"));
    client.write("model.client", server.read("model.client"));
    assert!(server.read("model.client").len() * 4 < server.read("model.comte").len());
    assert!(!contains(&client.read("model.client"), b"weights") && contains(&server.read("model.comte"), b"weights"));
    assert!(client.succeeds("keygen model.client -o keys").contains("INSECURE"));
    assert_eq!(client.names("keys"), ["eval.keys", "public.key", "secret.key"]);
    assert_eq!(client.at("keys/secret.key").metadata().unwrap().mode() & 0o777, 0o600);
    server.write("eval.keys", client.read("keys/eval.keys"));
    client.succeeds(&format!("infer {model} {images} {options} --simulate -o simulated.json"));
    for key in ["secret", "public"] {
        client.succeeds(&format!("encrypt model.client {images} --key keys/{key}.key -o {key}.ct"));
        server.write("input.ct", client.read(&format!("{key}.ct")));
        server.succeeds("run model.comte input.ct --keys eval.keys -o output.ct --device cpu");
        client.write("output.ct", server.read("output.ct"));
        client.succeeds("decrypt model.client output.ct --key keys/secret.key -o output.json");
        assert_close(&client.json("output.json").concat(), &client.json("simulated.json").concat(), 0.5);
    }
    let secret = client.read("keys/secret.key");
    assert!(server.names("").iter().all(|name| !contains(&server.read(name), secret_part(&secret))));
    assert!(client.read("secret.ct").len() * 19 < client.read("public.ct").len() * 10, "inputs are not seeded");
    for (file, words) in [
        ("model.client", "a model's client part"),
        ("keys/secret.key", "a secret key"),
        ("keys/public.key", "version     1"),
        ("keys/eval.keys", "log2 PQ up to"),
        ("secret.ct", "3, of inputs"),
        ("output.ct", "2 a sample, at levels [0"),
    ] {
        assert!(client.succeeds(&format!("inspect {file}")).contains(words), "{file}");
    }
    assert!(server.succeeds("inspect model.comte").contains("security    INSECURE"));
}

#[test]
fn inspect_holds_cheddars_parameter_files_to_the_security_bound() {
    let place = Place::new();
    let primes = |low: u32, count| comte_math::primes::between(14, low, 1 << 31).take(count).collect::<Vec<_>>();
    for log_degree in [13, 14] {
        let file = serde_json::json!({
            "log_degree": log_degree, "log_default_scale": 40, "level_config": [[0, 2], [3, 0], [1, 4]],
            "terminal_primes": primes(32_000_000, 4), "main_primes": primes(1 << 30, 3),
            "auxiliary_primes": primes(2_100_000_000, 1),
        });
        place.write(&format!("{log_degree}.json"), file.to_string());
    }
    place.fails("inspect 13.json", "128-bit security allows 214");
    assert!(place.succeeds("inspect 14.json").contains("security    128 bits"));
}

#[test]
fn every_command_that_reads_a_model_takes_its_limits() {
    let place = Place::small();
    let decrypt = "decrypt model.comte output.ct --key keys/secret.key -o output.json";
    for command in ["keygen model.client -o keys", ENCRYPT, RUN, decrypt, "inspect model.comte"] {
        place.fails(&format!("{command} --max-slots 10"), "exceeds the limit of 10; raise max-slots");
        place.succeeds(&format!("{command} --max-slots 100000"));
    }
    place.fails("serve model.comte --max-operations 1", "exceeds the limit of 1; raise max-operations");
    assert!(place.succeeds("inspect model.comte").contains("version     2"));
}

#[test]
fn each_wrong_file_has_its_own_error_and_leaves_no_output() {
    let place = Place::small();
    let other = program(-3.0, Options::new().insecure_ring(8));
    other.save(place.at("other.comte")).unwrap();
    program(2.0, Options::new().insecure_ring(7)).client_spec().save(place.at("smaller.client")).unwrap();
    for step in
        ["keygen model.client -o keys", "keygen model.client -o others", "keygen smaller.client -o smaller", ENCRYPT]
    {
        place.succeeds(step);
    }
    place.fails(&RUN.replace("keys/", "others/"), "the keys differ");
    place.fails(&RUN.replace("keys/", "smaller/"), "keys were made for another model");
    place.fails(&RUN.replace("model.comte", "other.comte"), "input.ct: it belongs to another model");
    place.fails(&RUN.replace("model.comte", "model.client"), "holds a model's client part, not a compiled model");
    place.fails(&RUN.replace("eval.keys", "secret.key"), "holds a secret key, not evaluation keys");
    place.fails(&RUN.replace("output.ct", "input.ct"), "is also an input");
    place.fails(&RUN.replace("output.ct", "keys/secret.key"), "it holds a secret key");
    place.fails(&ENCRYPT.replace("keys/", "smaller/"), "key was made for another model");
    place.fails(&ENCRYPT.replace("secret.key", "eval.keys"), "holds evaluation keys, not a secret key");
    place.fails("keygen model.client -o keys", "--force");
    for name in ["model.comte", "input.ct", "keys/eval.keys"] {
        let good = place.read(name);
        let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
        for (bad, words) in [
            (good[..good.len() - 1].to_vec(), "truncated"),
            (changed(good.len() - 40, good[good.len() - 40] ^ 1), "damaged"),
            (changed(8, 3), "format version 3"),
            (changed(95, 0x40), "impossible length"),
        ] {
            place.write(name, bad);
            place.fails(RUN, words);
            place.fails(&format!("inspect {name}"), words);
        }
        place.write(name, good);
    }
    place.succeeds(RUN);
    let decrypt = "decrypt model.client output.ct --key keys/secret.key -o output.json";
    place.fails(&decrypt.replace("keys/", "others/"), "the keys differ");
    place.fails(&decrypt.replace("model.client", "other.comte"), "belongs to another model");
    place.fails(&decrypt.replace("output.ct", "input.ct"), "holds inputs, not results");
    place.fails(&format!("{decrypt} --flood 0.001"), "no precision");
    place.succeeds(decrypt);
    place.assert_right_results("output.json");
}

/// At a limit on file size, a process is killed in the middle of its write. If it ignores that signal, the write
/// fails as on a full disk.
#[test]
fn a_killed_writer_or_a_full_disk_leaves_no_part_of_a_file_and_every_old_one() {
    let place = Place::small();
    for step in ["keygen model.client -o keys", ENCRYPT, RUN] {
        place.succeeds(step);
    }
    let files = ["keys/secret.key", "keys/public.key", "keys/eval.keys", "input.ct", "output.ct"];
    let state = || (place.names(""), place.names("keys"), files.map(|name| place.read(name)));
    let before = state();
    // In blocks of 512 bytes. The first stops only the last of the three keys.
    let blocks = place.read("keys/public.key").len() / 512 + 1;
    for (blocks, step) in [(blocks, "keygen model.client -o keys --force"), (2, ENCRYPT), (2, RUN)] {
        place.fails_after(&format!("ulimit -f {blocks}; trap '' XFSZ"), step, "cannot write it");
        if cfg!(target_os = "linux") {
            let killed = place.command(&format!("ulimit -c 0; ulimit -f {blocks}"), step).output().unwrap();
            assert!(killed.status.signal().is_some());
        }
        assert!(state() == before, "{step}");
    }
    place.succeeds("keygen model.client -o keys --force");
    assert!(place.read(files[0]) != before.2[0]);
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn resnet20s_keys_stay_under_2500_mb_and_are_made_and_read_in_1_gib_with_data() {
    let (place, data) = (Place::new(), std::env::var("COMTE_DATA").expect("COMTE_DATA names the data folder"));
    std::os::unix::fs::symlink(std::fs::canonicalize(data).unwrap(), place.at("data")).unwrap();
    place.succeeds(
        "compile data/resnet20/resnet20.onnx --calibrate data/cifar10/calibration.npy -o model.comte \
         --divide-by 255 --mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010",
    );
    for step in ["keygen model.client -o keys", "inspect keys/eval.keys"] {
        let output = place.command("ulimit -d 1048576; export RAYON_NUM_THREADS=2", step).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(place.at("keys/eval.keys").metadata().unwrap().len() < 2_500_000_000);
}
