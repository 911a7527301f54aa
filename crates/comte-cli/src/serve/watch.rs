//! `--watch`: passes changes of the models' files and of the file of clients on to the running service.
//!
//! Files are polled, which works alike on network drives and on the volumes of containers. A file that cannot be used
//! is logged, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use comte_server::Service;

use super::models::ModelFiles;
use super::tokens::TokenSources;
use crate::show;

const PAUSE: Duration = Duration::from_millis(500);

/// What changes when a file is written or replaced.
#[derive(Clone, PartialEq)]
struct Stamp {
    /// Where links lead.
    target: PathBuf,
    length: u64,
    modified: Option<SystemTime>,
    /// Set by the system alone, so it also tells apart two files that a build has given the same time.
    #[cfg(unix)]
    changed: (i64, i64),
}

type Models = BTreeMap<String, (PathBuf, Option<Stamp>)>;

/// A state that is taken up only once it has been seen twice in a row, and so is no longer being written.
struct Settling<T> {
    taken: T,
    seen: T,
}

/// Both hold the files' state from before they were first read, so that no change is missed.
pub struct Watcher {
    /// The list, or why there is none.
    models: Settling<Result<Models, String>>,
    clients: Settling<Option<Stamp>>,
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self {
            target: file.canonicalize().ok()?,
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            changed: {
                use std::os::unix::fs::MetadataExt;
                (metadata.ctime(), metadata.ctime_nsec())
            },
        })
    }
}

impl<T: Clone + PartialEq> Settling<T> {
    fn new(state: T) -> Self {
        Self { taken: state.clone(), seen: state }
    }

    /// Waits for the next state that has settled.
    fn next(&mut self, look: impl Fn() -> T) -> &T {
        loop {
            std::thread::sleep(PAUSE);
            let before = std::mem::replace(&mut self.seen, look());
            if self.seen == before && self.seen != self.taken {
                self.taken = before;
                return &self.taken;
            }
        }
    }
}

impl Watcher {
    pub fn new(files: &ModelFiles, tokens: &TokenSources) -> Self {
        Self { models: Settling::new(stamp_models(files)), clients: Settling::new(tokens.file().and_then(Stamp::of)) }
    }

    /// It never returns. The clients have a thread of their own, so that revoking a token waits for no model.
    pub fn follow(&mut self, files: &ModelFiles, tokens: &TokenSources, service: &Service) {
        std::thread::scope(|scope| {
            if let Some(file) = tokens.file() {
                scope.spawn(|| follow_clients(&mut self.clients, file, tokens, service));
            }
            follow_models(&mut self.models, files, service);
        });
    }
}

fn stamp_models(files: &ModelFiles) -> Result<Models, String> {
    let stamp = |(name, file): (String, PathBuf)| (name, (file.clone(), Stamp::of(&file)));
    Ok(files.list().map_err(|error| format!("{error:#}"))?.into_iter().map(stamp).collect())
}

fn follow_clients(state: &mut Settling<Option<Stamp>>, file: &Path, tokens: &TokenSources, service: &Service) {
    loop {
        state.next(|| Stamp::of(file));
        match tokens.read() {
            Ok(tokens) => {
                service.set_tokens(tokens);
                tracing::info!("the file of clients has been read again");
            }
            Err(error) => unchanged("the clients", error),
        }
    }
}

fn follow_models(state: &mut Settling<Result<Models, String>>, files: &ModelFiles, service: &Service) {
    let mut known = state.taken.clone().unwrap_or_default();
    loop {
        let models = match state.next(|| stamp_models(files)) {
            Ok(models) => models,
            Err(error) => {
                unchanged("the models", error);
                continue;
            }
        };
        known.keys().filter(|name| !models.contains_key(*name)).for_each(|name| service.withdraw(name));
        for (name, (file, _)) in models.iter().filter(|(name, model)| known.get(*name) != Some(model)) {
            if let Err(error) = files.load(file).and_then(|program| service.offer(name, &program)) {
                unchanged(&format!("model {name:?}"), error);
            }
        }
        known.clone_from(models);
    }
}

fn unchanged(what: &str, error: impl std::fmt::Display) {
    tracing::error!("no change to {what}: {}", show::inert(&format!("{error:#}")));
}
