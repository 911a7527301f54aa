//! The models by name. Each has a newest version, and the replaced ones whose clients are still at work.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use comte::{ClientSpec, MessageBytes, PreparedProgram, Program, Stored};

use crate::lock;

/// A version's id is this many bytes from the end of its client part, where the checksum is.
const ID_BYTES: usize = 16;

/// A request also costs its checks and transfers, so none counts as less than this.
const LEAST_COST_SECONDS: f64 = 1e-3;

/// One compiled program, ready on the devices.
pub struct Version {
    pub id: String,
    pub spec: ClientSpec,
    pub client_part: Bytes,
    pub sizes: MessageBytes,
    /// What a request counts for in the shares of the devices' time. Only the ratios between models matter.
    pub cost: f64,
    /// For each device, unless it could not be prepared there.
    pub prepared: Vec<Option<PreparedProgram>>,
}

impl Version {
    pub fn new(program: &Program, prepared: Vec<Option<PreparedProgram>>) -> comte::Result<Self> {
        let spec = program.client_spec().clone();
        Ok(Self {
            id: Self::id_of(&spec)?,
            client_part: spec.to_bytes()?.into(),
            sizes: spec.message_bytes(),
            cost: program.report().gpu_seconds().max(LEAST_COST_SECONDS),
            prepared,
            spec,
        })
    }

    pub fn id_of(spec: &ClientSpec) -> comte::Result<String> {
        let file = spec.to_bytes()?;
        Ok(file[file.len() - ID_BYTES..].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// What one client's keys take on a device.
pub fn key_memory(spec: &ClientSpec) -> u64 {
    2 * spec.key_bytes()
}

struct Model {
    newest: Arc<Version>,
    /// The most recently replaced is first.
    replaced: Vec<Replaced>,
}

struct Replaced {
    version: Arc<Version>,
    last_used: Instant,
}

#[derive(Default)]
pub struct Catalogue(Mutex<BTreeMap<String, Model>>);

impl Model {
    fn versions(&self) -> impl Iterator<Item = &Arc<Version>> {
        std::iter::once(&self.newest).chain(self.replaced.iter().map(|replaced| &replaced.version))
    }
}

impl Catalogue {
    pub fn publish(&self, name: &str, version: Arc<Version>) {
        let mut models = lock(&self.0);
        let mut replaced = Vec::new();
        if let Some(old) = models.remove(name) {
            replaced.push(Replaced { version: old.newest, last_used: Instant::now() });
            replaced.extend(old.replaced);
            replaced.retain(|replaced| replaced.version.id != version.id);
        }
        models.insert(name.to_owned(), Model { newest: version, replaced });
    }

    pub fn withdraw(&self, name: &str) {
        // Freeing a model's weights must not hold up requests.
        let model = lock(&self.0).remove(name);
        drop(model);
    }

    /// A model's versions, newest first. There are none if there is no such model.
    pub fn versions(&self, name: &str) -> Vec<Arc<Version>> {
        lock(&self.0).get(name).into_iter().flat_map(Model::versions).cloned().collect()
    }

    /// A version of any model.
    pub fn find(&self, id: &str) -> Option<Arc<Version>> {
        lock(&self.0).values().flat_map(Model::versions).find(|version| version.id == id).cloned()
    }

    /// Each model's name, and the id of its newest version.
    pub fn list(&self) -> Vec<(String, String)> {
        lock(&self.0).iter().map(|(name, model)| (name.clone(), model.newest.id.clone())).collect()
    }

    pub fn count_versions(&self) -> usize {
        lock(&self.0).values().flat_map(Model::versions).count()
    }

    /// Notes that a version still has a client.
    pub fn touch(&self, version: &Version) {
        let mut models = lock(&self.0);
        let replaced = models.values_mut().flat_map(|model| &mut model.replaced);
        for replaced in replaced.filter(|replaced| replaced.version.id == version.id) {
            replaced.last_used = Instant::now();
        }
    }

    /// Drops the replaced versions that have been idle for too long, and returns the ids of all that are left.
    pub fn retire(&self, patience: Duration) -> HashSet<String> {
        let mut retired = Vec::new();
        let mut models = lock(&self.0);
        for (name, model) in models.iter_mut() {
            let idle = model.replaced.extract_if(.., |replaced| replaced.last_used.elapsed() >= patience);
            retired.extend(idle.map(|replaced| (name.clone(), replaced.version)));
        }
        let live = models.values().flat_map(Model::versions).map(|version| version.id.clone()).collect();
        drop(models);
        for (name, version) in retired {
            tracing::info!(model = ?name, version = %version.id, "retired");
        }
        live
    }
}
