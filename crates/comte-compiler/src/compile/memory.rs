//! Keeps a program within the server's memory, and the compiler within its own machine's.

use std::collections::BTreeMap;

use comte_ckks::Parameters;
use comte_ckks::circuit::Requirements;
use comte_graph::{Error, Result};
use comte_math::Bytes;

use crate::emit::emit;
use crate::stage::{Kind, Node, Primitive, Primitives, Scheduled};

/// The least that an encrypted element takes: two words a slot, in two limbs of two polynomials.
const LEAST_ELEMENT_BYTES: u64 = 32;

/// The copies of the live tensors that the compiler holds at once, for each batch that is being simulated.
const WORKING_COPIES: usize = 5;

/// Refuses at once a job whose tensors alone cannot fit on the server, or be simulated here.
pub(super) fn check_tensors(primitives: &Primitives, lanes: usize, limit: Option<u64>) -> Result<()> {
    let largest = primitives.largest();
    let inputs: usize = primitives.inputs().map(Node::size).sum();
    let products = primitives
        .live()
        .into_iter()
        .filter(|&id| matches!(primitives[id].primitive, Primitive::Product(..) | Primitive::MatrixProduct(..)));
    let encrypted = products.chain(primitives.outputs.iter().copied()).map(|id| primitives[id].size());
    let least = LEAST_ELEMENT_BYTES * encrypted.fold(inputs, usize::max) as u64;
    if let Some(limit) = limit.filter(|&limit| least > limit) {
        return Err(Error::TooLarge(format!(
            "the encrypted tensors alone need at least {} of memory, above the limit of {}; raise the limit, or use \
             smaller tensors",
            Bytes(least),
            Bytes(limit)
        )));
    }
    let numbers = WORKING_COPIES * (primitives.most_live_elements() + largest) / 2 * lanes;
    Vec::<f64>::new().try_reserve_exact(numbers).map_err(|_| {
        let needed = Bytes(8 * numbers as u64);
        Error::TooLarge(format!(
            "compiling needs about {needed} of memory, which this machine refuses; use smaller tensors"
        ))
    })
}

pub(super) fn server_bytes(needs: &Requirements) -> u64 {
    2 * needs.key_bytes + needs.constant_bytes + needs.work_bytes
}

/// What the steps need. If that is above the limit, those with the largest weights are made to expand them on use.
pub(super) fn fit(scheduled: &mut Scheduled, parameters: &Parameters, limit: Option<u64>) -> Result<Requirements> {
    let mut needs = requirements(scheduled, parameters)?;
    while let Some(limit) = limit.filter(|&limit| server_bytes(&needs) > limit) {
        if !expand_weights(scheduled, &needs, server_bytes(&needs) - limit) {
            let [total, keys, constants, limit] =
                [server_bytes(&needs), 2 * needs.key_bytes, needs.constant_bytes, limit].map(Bytes);
            return Err(Error::TooLarge(format!(
                "the program needs about {total} of memory ({keys} of keys and {constants} of constants), above the \
                 limit of {limit}; raise the limit, allow a larger error, or use smaller tensors"
            )));
        }
        needs = requirements(scheduled, parameters)?;
    }
    Ok(needs)
}

fn requirements(scheduled: &Scheduled, parameters: &Parameters) -> Result<Requirements> {
    emit(scheduled, parameters).requirements(parameters).map_err(|error| Error::Infeasible(error.to_string()))
}

/// Marks steps until they should save `excess` bytes. Returns whether there were any.
fn expand_weights(scheduled: &mut Scheduled, needs: &Requirements, mut excess: u64) -> bool {
    // A call holds the steps from its own tag up to the next call's.
    let mut savings: BTreeMap<usize, u64> = BTreeMap::new();
    needs.calls.iter().for_each(|call| *savings.entry(call.tag).or_default() += call.expandable_bytes);
    let ends = savings.keys().skip(1).copied().chain([scheduled.steps.len()]);
    let mut groups: Vec<_> = savings.iter().zip(ends).map(|((&start, &bytes), end)| (bytes, start..end)).collect();
    groups.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
    let mut marked = false;
    for (bytes, steps) in groups.into_iter().take_while(|&(bytes, _)| bytes > 0) {
        let weighted = scheduled.steps[steps]
            .iter_mut()
            .filter(|step| matches!(step.kind, Kind::Linear { .. } | Kind::Polynomial { .. }));
        for step in weighted.filter(|step| !step.expands_weights) {
            tracing::trace!(step = &*step.tensor.name, "expands its weights on use");
            step.expands_weights = true;
            marked = true;
        }
        excess = excess.saturating_sub(bytes);
        if marked && excess == 0 {
            break;
        }
    }
    marked
}
