//! Requests that change the same file take turns, so that two which add to one running total lose neither amount.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::lock;

/// The next request goes on when this is dropped.
pub type Turn = tokio::sync::OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Turns(Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    /// Turns are given in the order of asking.
    pub async fn wait(&self, file: &Path) -> Turn {
        self.line_for(file).lock_owned().await
    }

    fn line_for(&self, file: &Path) -> Arc<tokio::sync::Mutex<()>> {
        let mut lines = lock(&self.0);
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(file).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(file.to_owned(), Arc::downgrade(&line));
        line
    }
}
