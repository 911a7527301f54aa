//! Runs the command in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A temporary folder that holds the demo's model and digits.
pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        ["digits.onnx", "calibration.npy", "images.npy"].iter().for_each(|name| folder.copy(&format!("demo/{name}")));
        folder
    }

    /// Copies in a file, named from this crate's folder.
    pub fn copy(&self, source: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
        std::fs::copy(&source, self.0.path().join(source.file_name().unwrap())).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Vec<Vec<f64>> {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    fn names(&self) -> std::collections::BTreeSet<PathBuf> {
        std::fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Runs `comte` with arguments that are separated by spaces.
    pub fn run(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_comte"));
        let output = command.args(arguments.split_whitespace()).current_dir(&self.0).env_remove("COMTE_DATA").output();
        let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> Outcome {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, Some(0), "comte {arguments}\n{}", outcome.stderr);
        outcome
    }

    /// The command must end in one line of error with these words, print no results and leave no file.
    #[track_caller]
    pub fn refuse(&self, arguments: &str, words: &[&str]) {
        let before = self.names();
        let Outcome { status, stdout, stderr } = self.run(arguments);
        let last = stderr.lines().last().unwrap_or_default();
        assert!(matches!(status, Some(1 | 2)), "comte {arguments} gave {status:?}\n{stderr}");
        assert!(last.starts_with("error: ") && words.iter().all(|word| last.contains(word)), "{words:?}\n{stderr}");
        assert_eq!((stdout.as_str(), self.names()), ("", before));
    }
}

pub fn top_classes(rows: &[Vec<f64>]) -> Vec<usize> {
    rows.iter().map(|row| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap()).collect()
}

/// What follows the header of a version 1 `.npy` file.
pub fn payload(npy: &[u8]) -> &[u8] {
    &npy[10 + usize::from(u16::from_le_bytes([npy[8], npy[9]]))..]
}
