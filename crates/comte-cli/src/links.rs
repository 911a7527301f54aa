//! The options that pass a model's outputs on to later runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use comte::{Model, Options};

use crate::files::{self, LimitArgs};

#[derive(clap::Args)]
#[command(next_help_heading = "State")]
pub struct LinkArgs {
    /// Take an output back as this input in the next run [default: the outputs in order]
    #[arg(long, value_name = "INPUT[=OUTPUT],...", value_delimiter = ',')]
    carry: Vec<String>,
    /// Take this input from the results of another compiled model, and compile under its parameters. It may be repeated
    #[arg(long, value_name = "INPUT[=OUTPUT]:FILE", value_parser = origin)]
    input_from: Vec<(String, PathBuf)>,
    /// Let other models take the results, and leave them this many levels
    #[arg(long, value_name = "N")]
    spare_levels: Option<usize>,
}

fn origin(text: &str) -> Result<(String, PathBuf)> {
    // Names in ONNX often have a colon and digits at their end, and paths on Windows a colon near their start.
    let is_separator = |&(at, _): &(usize, &str)| Path::new(&text[at + 1..]).is_file();
    let (at, _) = text
        .match_indices(':')
        .find(is_separator)
        .context("write an input and a file that exists, as in x:first.client")?;
    Ok((text[..at].to_owned(), text[at + 1..].into()))
}

/// An input, and the output that it takes if that is named.
fn names(text: &str) -> (&str, Option<&str>) {
    text.split_once('=').map_or((text, None), |(input, output)| (input, Some(output)))
}

impl LinkArgs {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.input_from.iter().map(|(_, path)| path.as_path())
    }

    pub fn add_to(&self, mut options: Options, model: &Model) -> Result<Options> {
        let outputs = model.outputs();
        for (index, (input, output)) in self.carry.iter().map(|text| names(text)).enumerate() {
            let output = output.or_else(|| Some(outputs.get(index)?.name()));
            options =
                options.carry(input, output.with_context(|| format!("no output is left for {input:?} to carry"))?);
        }
        for (text, path) in &self.input_from {
            let spec = files::client_part(path, &LimitArgs::default())?;
            let ((input, output), outputs) = (names(text), spec.outputs());
            ensure!(
                output.is_some() || outputs.len() == 1,
                "{} has several outputs; write {input}=OUTPUT",
                path.display()
            );
            options = options.input_from(input, &spec, output.unwrap_or(outputs[0].name()));
        }
        Ok(self.spare_levels.into_iter().fold(options, Options::spare_levels))
    }
}
