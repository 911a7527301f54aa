//! Keeps the client from sending a tensor together with its normalised or reshaped form.
//!
//! Whether the server reads a tensor is known only once the whole model is imported. A transformer that normalises
//! before each layer, for example, also adds the embeddings to its first residual sum. So a step that the client
//! takes only as preparation is imported for the server too, and the choice between these twins is made at the end.

use std::collections::{HashMap, HashSet};

use comte_graph::{Graph, Value};

use super::placement::{Placement, RESHAPING};

/// Every normalisation has one of these, even if it is spelled out.
const NORMALISING: [&str; 3] = ["LayerNormalization", "RMSNormalization", "ReduceMean"];

/// The two ways to the first result of a step.
pub(super) struct Twin {
    pub step: usize,
    /// The graph's input, for the client to compute.
    pub sent: Value,
    /// The server's own result.
    pub computed: Value,
}

/// What lies between the tensors that the server gets anyway, and one that it could compute from them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Route {
    Reshaping,
    /// The client goes on doing this, which is then exact and free.
    Arithmetic,
    Normalisation,
}

impl Placement {
    /// Has the server compute those of its inputs that only normalise or reshape others.
    pub(super) fn spare_twins(&self, graph: &mut Graph) {
        let live: HashSet<usize> = graph.liveness().needed().collect();
        let is_read = |value: Value| live.contains(&value.index());
        let read = self.sent.iter().filter(|(value, _)| is_read(**value));
        let mut routes: HashMap<usize, Route> = read.map(|(_, &id)| (id, Route::Reshaping)).collect();
        let mut replaced = Vec::new();
        for twin in &self.twins {
            let step = &self.steps[twin.step];
            let own = match step.node.operator.as_str() {
                name if RESHAPING.contains(&name) => Route::Reshaping,
                name if NORMALISING.contains(&name) => Route::Normalisation,
                _ => Route::Arithmetic,
            };
            let mut sources = step.inputs.iter().flatten().filter_map(|tensor| tensor.origin);
            let Some(route) = sources.try_fold(own, |route, source| Some(route.max(*routes.get(&source.id)?))) else {
                continue;
            };
            routes.entry(step.outputs.start).or_insert(route);
            if route != Route::Arithmetic || !is_read(twin.sent) {
                replaced.push(twin);
            }
        }
        if replaced.iter().any(|twin| is_read(twin.sent)) {
            // The last comes first, since its replacement may be the input that stands for an earlier one.
            replaced.iter().rev().for_each(|twin| graph.replace(twin.sent, twin.computed));
        }
    }
}
