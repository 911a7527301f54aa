//! A client and a server as separate processes: by files, and by HTTP on loopback.
#![cfg(unix)]

mod by_files;
mod by_http;
mod clients;
mod data;
mod description;
mod devices;
mod guards;
mod kept;
mod models;
mod parts;
mod running;
mod state;
mod visitor;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use comte::{Array, Options, Program, Stored, Trace};

/// That of `model.comte`.
const WEIGHT: f64 = 3.0;

/// A folder to run the command in.
struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `model.comte`, `model.client` and two samples in `input.csv`.
    fn with_model(options: Options) -> Self {
        let (place, program) = (Self::new(), program(WEIGHT, options));
        program.save(place.at("model.comte")).unwrap();
        program.client_spec().save(place.at("model.client")).unwrap();
        place.write("input.csv", "a,b,c,d\n0.5,-0.25,1,0\n-1,0.75,0.5,0.125\n");
        place
    }

    /// The same on a tiny ring.
    fn small() -> Self {
        Self::with_model(Options::new().insecure_ring(8))
    }

    /// Writes or replaces a model on a tiny ring.
    fn compile(&self, name: &str, weight: f64) {
        program(weight, Options::new().insecure_ring(8)).save(self.at(name)).unwrap();
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.at(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.at(name), bytes).unwrap();
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.at(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The command, started by a shell after `setup`.
    fn command(&self, setup: &str, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{setup}\nexec \"$0\" {arguments}")).arg(env!("CARGO_BIN_EXE_comte"));
        command.current_dir(self.0.path()).env_remove("COMTE_TOKEN");
        command
    }

    /// All that it says.
    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command("", arguments).output().unwrap();
        let said = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert!(status.success(), "{arguments}: {said}");
        said
    }

    /// It ends with one line of error that holds `words`, and leaves the folder as it was.
    #[track_caller]
    fn fails(&self, arguments: &str, words: &str) {
        self.fails_after("", arguments, words);
    }

    #[track_caller]
    fn fails_after(&self, setup: &str, arguments: &str, words: &str) {
        let before = self.names("");
        let output = self.command(setup, arguments).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let last = said.lines().last().unwrap_or_default();
        assert!(
            output.status.code() == Some(1) && last.starts_with("error: ") && last.contains(words),
            "{arguments}: {said}"
        );
        assert_eq!(self.names(""), before);
    }

    fn json(&self, name: &str) -> Vec<Vec<f64>> {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    #[track_caller]
    fn assert_right_results(&self, name: &str) {
        let samples = [[0.5, -0.25, 1.0, 0.0], [-1.0, 0.75, 0.5, 0.125]];
        assert_close(&self.json(name).concat(), samples.map(|x| expected(WEIGHT, x)).as_flattened(), 1e-3);
    }
}

/// It multiplies and rotates, so it needs keys of both kinds.
fn program(weight: f64, options: Options) -> Program {
    let trace = Trace::new();
    let x = trace.input("x", &[4], -1.0..=1.0);
    trace.finish(&[("y", &(&x * &x.roll(0, -1) + &x * weight))]).unwrap().compile(&options).unwrap()
}

fn expected(weight: f64, x: [f64; 4]) -> [f64; 4] {
    std::array::from_fn(|index| x[index] * x[(index + 1) % 4] + weight * x[index])
}

fn sample(x: [f64; 4]) -> [Array; 1] {
    [x.into()]
}

#[track_caller]
fn assert_close(values: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(values.len(), expected.len());
    assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{values:?} is not {expected:?}");
}

fn demo(name: &str) -> String {
    format!("'{}'", Path::new(env!("CARGO_MANIFEST_DIR")).join("demo").join(name).display())
}

/// Some coefficients of the secret key in a file, as they are stored.
fn secret_part(secret_file: &[u8]) -> &[u8] {
    &secret_file[secret_file.len() - 96..][..64]
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
