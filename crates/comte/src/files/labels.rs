//! The labels of encrypted tensors, as a file holds them.

use std::collections::HashSet;

use comte_compiler::Label;
use comte_graph::Interval;
use serde::{Deserialize, Serialize};

use super::malformed;
use crate::Result;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredLabel {
    name: String,
    first: usize,
    count: usize,
    layout: [u8; 16],
    scaling: [u8; 16],
    range: [f64; 2],
}

impl StoredLabel {
    pub fn of(Label { name, ciphertexts, layout, scaling, range }: &Label) -> Self {
        Self {
            name: name.clone(),
            first: ciphertexts.start,
            count: ciphertexts.len(),
            layout: *layout,
            scaling: *scaling,
            range: [range.low, range.high],
        }
    }

    /// Checks the labels of a sample of so many ciphertexts.
    pub fn checked(labels: Vec<Self>, ciphertexts: usize) -> Result<Vec<Label>> {
        if labels.iter().map(|label| &label.name).collect::<HashSet<_>>().len() < labels.len() {
            return Err(malformed("it names a tensor twice"));
        }
        let checked = labels.into_iter().map(|Self { name, first, count, layout, scaling, range: [low, high] }| {
            if count == 0 || first.saturating_add(count) > ciphertexts {
                return Err(malformed("a tensor is not among its ciphertexts"));
            }
            if low.partial_cmp(&high).is_none_or(|order| order.is_gt()) {
                return Err(malformed("a tensor's range is none"));
            }
            Ok(Label { name, ciphertexts: first..first + count, layout, scaling, range: Interval { low, high } })
        });
        checked.collect()
    }
}
