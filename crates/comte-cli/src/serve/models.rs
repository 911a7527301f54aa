//! The compiled models that the command line names, each known by its file's name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use comte::{LoadOptions, Program, Stored};

use crate::{files, input};

/// Of the files in a folder, these are served.
const EXTENSION: &str = "comte";

pub struct ModelFiles {
    /// Files and folders. There is at least one.
    given: Vec<PathBuf>,
    limits: LoadOptions,
}

impl ModelFiles {
    pub fn new(given: Vec<PathBuf>, limits: LoadOptions) -> Self {
        Self { given, limits }
    }

    /// The model of the routes that name none. A folder has none, as its files may come and go.
    pub fn default_model(&self) -> Option<String> {
        (!self.given[0].is_dir()).then(|| name(&self.given[0]))
    }

    pub fn default_store(&self) -> Result<PathBuf> {
        let first = &self.given[0];
        // Such as `.`, which has no name of its own.
        let named = if first.file_name().is_none() { first.canonicalize()? } else { first.components().collect() };
        Ok(named.with_extension("store"))
    }

    /// Each model's file by its name, as the folders are now.
    pub fn list(&self) -> Result<BTreeMap<String, PathBuf>> {
        let mut models = BTreeMap::new();
        for given in &self.given {
            for file in if given.is_dir() { models_in(given)? } else { vec![given.clone()] } {
                if let Some(other) = models.insert(name(&file), file.clone()).filter(|other| *other != file) {
                    bail!("{} and {} would be served under one name; rename one", other.display(), file.display());
                }
            }
        }
        Ok(models)
    }

    pub fn load(&self, file: &Path) -> Result<Program> {
        let program = Program::load_with(file, &self.limits)?;
        files::warn_if_insecure(&program.client_spec().parameters());
        Ok(program)
    }

    pub fn load_all(&self) -> Result<Vec<(String, Program)>> {
        let models = self.list()?;
        ensure!(
            !models.is_empty(),
            "{} holds no file that ends in .{EXTENSION}; compile a model into it",
            self.given[0].display()
        );
        models.into_iter().map(|(name, file)| Ok((name, self.load(&file)?))).collect()
    }
}

fn name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Hidden files are left out, since tools that copy make them.
fn models_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |error| anyhow!("cannot read it: {error}; check its permissions");
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<PathBuf> = paths.map_err(unreadable).with_context(|| folder.display().to_string())?;
    Ok(paths.into_iter().filter(|path| input::extension(path) == EXTENSION && !name(path).starts_with('.')).collect())
}
