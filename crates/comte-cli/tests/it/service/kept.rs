//! Keys that are made once, and data that stays on the server, by files.

use comte::{Options, Stored, Trace};

use super::{Place, assert_close, demo};

#[test]
fn master_keys_and_the_secret_key_outlive_a_model() {
    let place = Place::new();
    let model = demo("digits.onnx");
    let calibrated = format!("--calibrate {}", demo("calibration.npy"));
    let images = format!("{} --limit 2", demo("images.npy"));
    let report = place.succeeds(&format!(
        "compile {model} {calibrated} --divide-by 16 --insecure-ring 9 --master-keys -o first.comte"
    ));
    assert!(report.contains("of master keys"), "{report}");
    place.succeeds("keygen first.client -o keys --master");
    assert_eq!(place.names("keys"), ["master.keys", "public.key", "secret.key"]);
    assert!(place.succeeds("inspect keys/master.keys").contains("version     2"));

    let second = format!("{calibrated} --divide-by 17 --parameters first.client");
    assert!(place.succeeds(&format!("compile {model} {second} -o second.comte")).contains("INSECURE"));
    place.succeeds("keygen second.client -o keys --keep-secret");
    place.succeeds(&format!("infer {model} {images} {second} --simulate -o simulated.json"));
    place.succeeds(&format!("encrypt second.client {images} --key keys/secret.key -o input.ct"));
    for keys in ["master.keys", "eval.keys"] {
        place.succeeds(&format!("run second.comte input.ct --keys keys/{keys} -o output.ct --device cpu"));
        place.succeeds("decrypt second.client output.ct --key keys/secret.key -o output.json");
        assert_close(&place.json("output.json").concat(), &place.json("simulated.json").concat(), 0.5);
    }
    place.succeeds("keygen second.client -o keys --force");
    assert_eq!(place.names("keys"), ["eval.keys", "public.key", "secret.key"]);
}

#[test]
fn keygen_refuses_master_keys_without_room_and_a_secret_key_that_is_not_there() {
    let place = Place::with_model(Options::new().insecure_ring(8).master_keys(false));
    place.fails("keygen model.client -o keys --master", "compile it with --master-keys");
    place.fails("keygen model.client -o keys --keep-secret", "secret.key");
}

#[test]
fn inputs_that_were_encrypted_apart_are_joined_by_run() {
    let place = Place::new();
    let trace = Trace::new();
    let product = trace.input("weights", &[2], -4.0..=4.0) * trace.input("x", &[2], -1.0..=1.0);
    let program = trace.finish(&[("y", &product)]).unwrap().compile(&Options::new().insecure_ring(8)).unwrap();
    program.save(place.at("model.comte")).unwrap();
    place.write("weights.csv", "a,b\n2,-3\n");
    place.write("x.csv", "a,b\n0.5,1\n-1,0.25\n");
    place.succeeds("keygen model.comte -o keys");
    place.succeeds("encrypt model.comte weights.csv --only weights --key keys/public.key -o weights.ct");
    place.succeeds("encrypt model.comte x.csv --only x --key keys/secret.key -o x.ct");
    assert!(place.succeeds("inspect x.ct").contains("\"x\", within [-1, 1]"));
    place.fails(
        "encrypt model.comte weights.csv --only x --key keys/secret.key -o x.ct",
        "sample 0: input \"x\" holds 2",
    );
    place.fails("encrypt model.comte x.csv --only z --key keys/secret.key -o z.ct", "no input \"z\"");

    let run = "run model.comte x.ct --keys keys/eval.keys -o y.ct --device cpu";
    place.fails(run, "\"weights\" is missing");
    place.succeeds(&format!("{run} --with weights.ct"));
    place.succeeds("decrypt model.comte y.ct --key keys/secret.key -o y.json");
    assert_close(&place.json("y.json").concat(), &[1.0, -3.0, -2.0, -0.75], 1e-3);
}
