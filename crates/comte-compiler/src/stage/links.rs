//! How tensors pass from one run to another without being decrypted.

use comte_ckks::Level;

use crate::layout::Layout;
use crate::scaling::Scaling;

/// `R` names a result: by its node among primitives, and by its place in the list of results among steps.
#[derive(Clone, Debug)]
pub(crate) struct Links<R> {
    pub carried: Vec<Carried<R>>,
    pub given: Vec<Given>,
    /// The levels that every result keeps for a later program, if any may follow.
    pub spare_levels: Option<usize>,
}

/// A result that comes back as an input of the next run. The two have one layout, scaling and level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Carried<R> {
    pub input: usize,
    pub result: R,
}

/// An input that another program has made.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub input: usize,
    pub layout: Layout,
    pub scaling: Scaling,
    pub level: Level,
}

impl<R> Default for Links<R> {
    fn default() -> Self {
        Self { carried: Vec::new(), given: Vec::new(), spare_levels: None }
    }
}

impl<R: Copy> Links<R> {
    /// Whether no earlier run supplies this input. One that does may have left its bounds unseen.
    pub fn is_checked_by_client(&self, input: usize) -> bool {
        self.carried.iter().all(|carried| carried.input != input) && self.given.iter().all(|given| given.input != input)
    }

    /// The same, with new names for the results.
    pub fn renamed<S>(&self, rename: impl Fn(R) -> S) -> Links<S> {
        let carried = self.carried.iter().map(|&Carried { input, result }| Carried { input, result: rename(result) });
        Links { carried: carried.collect(), given: self.given.clone(), spare_levels: self.spare_levels }
    }
}
