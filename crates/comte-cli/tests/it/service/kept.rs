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
    assert!(place.succeeds("keygen first.client -o keys --keep-secret").contains("eval-2.keys"));
    place.fails("keygen first.client -o keys --keep-secret --master", "master.keys exists");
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

/// An ONNX model of `sum = total + day`, each of two elements.
fn adding() -> Vec<u8> {
    let field =
        |number: u8, parts: &[&[u8]]| [&[number << 3 | 2, parts.concat().len() as u8], &parts.concat()[..]].concat();
    let two_floats = field(2, &[&field(1, &[&[8, 1], &field(2, &[&field(1, &[&[8, 2]])])])]);
    let port = |number, name: &[u8]| field(number, &[&field(1, &[name]), &two_floats]);
    let node = field(1, &[&field(1, &[b"total"]), &field(1, &[b"day"]), &field(2, &[b"sum"]), &field(4, &[b"Add"])]);
    let graph = field(7, &[&node, &port(11, b"total"), &port(11, b"day"), &port(12, b"sum")]);
    [&[8, 8], &graph[..], &field(8, &[&[16, 13]])].concat()
}

#[test]
fn a_total_is_carried_through_the_samples_and_then_given_to_another_model() {
    let place = Place::new();
    place.write("add.onnx", adding());
    place.write("zero.csv", "a,b\n0,0\n");
    place.write("days.csv", "a,b\n1,2\n3,4\n5,6\n");
    let compile = "compile add.onnx --bounds 0,100";
    place.fails(&format!("{compile} --carry total,day -o add.comte"), "no output is left for \"day\"");
    place.fails(&format!("{compile} --carry total=total -o add.comte"), "no output \"total\"");
    place.succeeds(&format!("{compile} --carry total -o add.comte"));
    place.succeeds("keygen add.client -o keys");
    place.succeeds("encrypt add.client zero.csv --only total --key keys/secret.key -o zero.ct");
    place.succeeds("encrypt add.client days.csv --only day --key keys/public.key -o days.ct");
    let keys = "--keys keys/eval.keys --device cpu";
    place.succeeds(&format!("run add.comte days.ct --with zero.ct --loop {keys} -o first.ct"));
    place.succeeds(&format!("run add.comte days.ct --with first.ct --loop {keys} -o second.ct"));
    place.succeeds("decrypt add.client second.ct --key keys/secret.key -o total.json");
    assert_close(&place.json("total.json").concat(), &[18.0, 24.0], 1e-2);

    place.succeeds(&format!("{compile} --input-from day=sum:add.client -o next.comte"));
    place.succeeds("encrypt next.client days.csv --only total --key keys/secret.key -o totals.ct");
    place.succeeds(&format!("run next.comte totals.ct --with first.ct {keys} -o sums.ct"));
    place.succeeds("decrypt next.client sums.ct --key keys/secret.key -o sums.json");
    assert_close(&place.json("sums.json").concat(), &[10.0, 14.0, 12.0, 16.0, 14.0, 18.0], 1e-2);
    place.fails(&format!("{compile} --input-from day:next.client -o last.comte"), "can only be decrypted");
}
