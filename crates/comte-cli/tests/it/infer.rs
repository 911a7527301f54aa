//! `comte infer` and `comte demo`, on good input and bad.

use crate::command::{Folder, payload, top_classes};

const DIGITS: &str = "--calibrate calibration.npy --divide-by 16";
/// The plain model's answers for the first of the demo's digits, which are also their labels.
const LABELS: [usize; 3] = [2, 8, 2];

fn pixels(folder: &Folder) -> Vec<u8> {
    payload(&folder.read("images.npy"))[..3 * 64].to_vec()
}

#[test]
fn encrypted_digits_are_read_correctly() {
    let folder = Folder::new();
    let options = "--limit 3 --device cpu --insecure-ring 10 -o scores.json";
    let outcome = folder.succeed(&format!("infer digits.onnx images.npy {DIGITS} {options}"));
    assert_eq!(top_classes(&folder.json("scores.json")), LABELS);
    for words in ["device: ", "insecure", "same top class on 3 of 3", "wrote scores.json: scores, shape (3, 10)"] {
        assert!(outcome.stderr.to_lowercase().contains(words), "{words:?}\n{}", outcome.stderr);
    }
}

#[test]
fn samples_in_batches_keep_their_order_even_if_the_last_batch_is_not_full() {
    let folder = Folder::new();
    folder.succeed(&format!("infer digits.onnx images.npy {DIGITS} --limit 3 --batch 2 --simulate -o scores.json"));
    assert_eq!(top_classes(&folder.json("scores.json")), LABELS);
}

#[test]
fn a_batch_beyond_any_memory_is_refused_before_samples_are_joined() {
    Folder::new().refuse(&format!("compile digits.onnx {DIGITS} --batch 1000000000000 -o digits.comte"), &["elements"]);
}

#[test]
fn an_explanation_has_a_row_for_each_layer_whose_shares_add_up() {
    let outcome = Folder::new().succeed(&format!("compile digits.onnx {DIGITS} --explain -o digits.comte"));
    let rows: Vec<&str> = outcome.stdout.lines().filter(|line| line.ends_with('%')).collect();
    assert!(rows.iter().any(|row| row.contains("Relu") && row.contains("polynomial")), "{}", outcome.stdout);
    for column in [1, 3, 5] {
        let shares = rows.iter().map(|row| row.split_whitespace().nth_back(column).unwrap().parse::<f64>().unwrap());
        assert!((shares.sum::<f64>() - 100.0).abs() < 1.0, "{}", outcome.stdout);
    }
}

#[test]
fn every_kind_of_input_and_output_holds_the_same_scores() {
    let folder = Folder::new();
    let infer =
        |input: &str, rest: &str| folder.succeed(&format!("infer digits.onnx {input} {DIGITS} --simulate {rest}"));
    let pixels = pixels(&folder);
    let row = |row: &[u8]| row.iter().map(|pixel| format!("{pixel},0")).collect::<Vec<_>>().join(";") + "\r\n";
    folder.write("table.csv", "\u{feff}Digits\r\n\r\n".to_owned() + &pixels.chunks(64).map(row).collect::<String>());
    std::fs::create_dir(folder.path("pictures")).unwrap();
    for (index, picture) in pixels.chunks(64).enumerate() {
        let file = std::fs::File::create(folder.path(&format!("pictures/{index}.png"))).unwrap();
        png::Encoder::new(file, 8, 8).write_header().unwrap().write_image_data(picture).unwrap();
    }
    infer("images.npy", "--limit 3 -o out.json");
    infer("table.csv", "-o out.npy");
    infer("pictures", "-o out.CSV");

    let (json, npy, csv) = (folder.json("out.json"), folder.read("out.npy"), folder.read("out.CSV"));
    assert_eq!(top_classes(&json), LABELS);
    assert!(String::from_utf8_lossy(&npy[..128]).contains("'descr': '<f8', 'fortran_order': False, 'shape': (3, 10)"));
    let npy: Vec<f64> = payload(&npy).chunks(8).map(|bytes| f64::from_le_bytes(bytes.try_into().unwrap())).collect();
    let csv = String::from_utf8(csv).unwrap();
    assert!(csv.starts_with("scores_0,scores_1,"));
    let csv: Vec<f64> =
        csv.lines().skip(1).flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect();
    for other in [npy, csv] {
        assert_eq!(other.len(), 30);
        assert!(json.concat().iter().zip(other).all(|(a, b)| (a - b).abs() < 1e-9));
    }
}

#[test]
fn a_classifier_shows_its_labels_and_writes_its_probabilities() {
    let folder = Folder::new();
    folder.copy("../comte-onnx/tests/exports/skl2onnx_logistic_named.onnx");
    folder.write("rows.csv", "3,0,0,0\n0,0,3,0\n");
    let infer = "infer skl2onnx_logistic_named.onnx rows.csv --bounds -4,4 --device cpu";
    let table = folder.succeed(infer).stdout;
    let labels: Vec<_> = table.lines().skip(2).map(|line| line.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(labels, ["ash", "oak"], "{table}");
    folder.succeed(&format!("{infer} -o out.json"));
    let rows = folder.json("out.json");
    assert_eq!(top_classes(&rows), [0, 2]);
    assert!(rows.iter().all(|row| (row.iter().sum::<f64>() - 1.0).abs() < 1e-9));
}

#[test]
fn bad_files_are_refused_with_the_cause_and_leave_nothing() {
    let folder = Folder::new();
    folder.write("short.onnx", &folder.read("digits.onnx")[..5000]);
    folder.write("short.npy", &folder.read("images.npy")[..500]);
    folder.write("narrow.csv", "1,2,3\n");
    folder.write("nan.csv", "1,".repeat(63) + "NaN\n");
    let mut looping = folder.read("digits.onnx");
    while let Some(at) = looping.windows(4).position(|word| word == b"Relu") {
        looping[at..at + 4].copy_from_slice(b"Loop");
    }
    folder.write("loop.onnx", looping);
    let cases: [(&str, &[&str]); 8] = [
        ("none.onnx images.npy", &["none.onnx", "check the path"]),
        ("short.onnx images.npy", &["short.onnx", "cut short"]),
        ("images.npy digits.onnx", &["images.npy", "not an ONNX model"]),
        ("loop.onnx images.npy", &["Loop \"relu1\"", "Loop \"relu2\""]),
        ("digits.onnx none.npy", &["none.npy", "check the path"]),
        ("digits.onnx short.npy", &["short.npy", "1280 bytes"]),
        ("digits.onnx narrow.csv", &["narrow.csv", "3 columns", "64 values"]),
        ("digits.onnx nan.csv", &["nan.csv", "row 1, column 64", "NaN"]),
    ];
    for (files, words) in cases {
        folder.refuse(&format!("infer {files} {DIGITS} -o out.npy"), words);
    }
}

#[test]
fn bad_options_are_refused_with_the_remedy() {
    let folder = Folder::new();
    let cases: [(&str, &[&str]); 11] = [
        ("-o out.txt", &["out.txt", ".npy"]),
        ("-o none/out.npy", &["none/out.npy", "folder"]),
        ("-o images.npy", &["also an input"]),
        ("--device tpu", &["tpu", "cuda:N"]),
        ("--device cuda:99", &[]),
        ("--limit 0", &["--limit"]),
        ("--simulat", &["--simulate"]),
        ("--std 0", &["std"]),
        ("--mean 1,2,3 --simulate", &["3"]),
        ("--max-nodes 2", &["max-nodes"]),
        ("--max-memory 1kB --simulate", &["memory"]),
    ];
    for (options, words) in cases {
        folder.refuse(&format!("infer digits.onnx images.npy {DIGITS} {options}"), words);
    }
    folder.refuse("infer digits.onnx images.npy", &["--calibrate"]);
}

#[test]
fn input_out_of_range_is_named_and_an_old_output_is_kept() {
    let folder = Folder::new();
    folder.write("bright.csv", "1,".repeat(63) + "1\n" + &"1,".repeat(63) + "4000\n");
    folder.write("out.json", "old");
    let infer = format!("infer digits.onnx bright.csv {DIGITS} -o out.json");
    folder.refuse(&format!("{infer} --device cpu"), &["sample 1", "63", "4000"]);
    assert_eq!(folder.read("out.json"), b"old");
    folder.succeed(&format!("{infer} --simulate --bounds 0,16 --clip"));
    assert_eq!(folder.json("out.json").len(), 2);
}

#[test]
fn the_demo_reads_its_digits_at_full_security_with_a_bootstrap() {
    let outcome = Folder::new().succeed("demo --simulate");
    assert!(outcome.stdout.contains("as 8; its label is 8"), "{}", outcome.stdout);
    assert!(outcome.stderr.contains("128-bit") && outcome.stderr.contains("bootstraps: "), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs several GiB of memory"]
fn the_demo_reads_an_encrypted_digit() {
    assert!(Folder::new().succeed("demo --limit 1").stdout.contains("read as 2; its label is 2"));
}
