//! The forms that a program takes between passes. Each has its own type of step and of id.
//!
//! | stage | made by | what a step has gained |
//! | --- | --- | --- |
//! | [`Primitives`] | `expand` | (nodes, not steps: affine maps, products and functions) |
//! | [`Lowered`] | `lower` | polynomials, merged linear maps and a scale |
//! | [`Packed`] | `pack` | a layout, and a route for each map |
//! | [`Scheduled`] | `schedule` | a level, and baby and giant steps |

mod alarms;
mod links;
mod primitives;
mod step;

use std::borrow::Borrow;
use std::sync::Arc;

use comte_ckks::Level;
use comte_ckks::circuit::Split;
use comte_ckks::keys::selection::Sharing;

pub(crate) use self::alarms::{Alarms, COUNTER_LEVELS, Counted, MOST_DOUBLINGS, watched_power};
pub(crate) use self::links::{Carried, Given, Links};
pub(crate) use self::primitives::{Fact, Margin, Node, NodeId, Primitive, Primitives, Test};
pub(crate) use self::step::{Depth, Kind, Polynomial, Tensor, Term};
use crate::layout::Layout;
use crate::method::{Route, whole_number};

/// The place of a step, or of a layout, in its list.
pub(crate) trait Id: Copy {
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) struct $name(pub usize);

        impl Id for $name {
            fn index(self) -> usize {
                self.0
            }
        }
    )*};
}

ids!(LoweredId, PackedId, StepId, LayoutId);

/// Steps in order, beginning with the inputs.
#[derive(Clone, Debug)]
pub(crate) struct Lowered {
    pub links: Links<usize>,
    pub steps: Vec<LoweredStep>,
    /// The steps whose ciphertexts go back to the client.
    pub results: Vec<LoweredId>,
    /// The signs whose undecided elements are counted under encryption.
    pub counted: Vec<LoweredId>,
}

#[derive(Clone, Debug)]
pub(crate) struct LoweredStep {
    pub kind: Kind<LoweredId, ()>,
    pub tensor: Tensor,
    /// The share of the target error that its bootstrap would take, for each unit of a bootstrap's noise. It is zero in a
    /// program whose steps are all about equally sensitive.
    pub fragility: f64,
}

/// Before there are layouts, a view with whole factors may need no level. This never counts too many.
impl Depth for Term<LoweredId, ()> {
    fn depth(&self) -> usize {
        let is_whole = self.map.scale.values().iter().all(|&factor| whole_number(factor).is_some());
        usize::from(!(is_whole && self.map.as_view().is_some()))
    }
}

impl Lowered {
    /// The levels on the longest path, or slightly fewer.
    pub fn depth(&self) -> usize {
        longest_path(self.steps.iter().map(|step| &step.kind))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Packed {
    pub links: Links<usize>,
    pub steps: Vec<PackedStep>,
    pub results: Vec<PackedId>,
    pub counted: Vec<PackedId>,
    pub layouts: Vec<Layout>,
}

#[derive(Clone, Debug)]
pub(crate) struct PackedStep {
    pub kind: Kind<PackedId, Arc<Route>>,
    pub tensor: Tensor,
    pub layout: LayoutId,
    /// The step whose value it has.
    pub origin: LoweredId,
    /// Its time, in key switches.
    pub work: f64,
    /// As for its lowered step.
    pub fragility: f64,
}

impl<I> Depth for Term<I, Arc<Route>> {
    fn depth(&self) -> usize {
        self.route.depth()
    }
}

impl Packed {
    pub fn layout(&self, step: PackedId) -> &Layout {
        &self.layouts[self.steps[step.0].layout.0]
    }
}

/// Everything that decides what a server does. This is what a program stores.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scheduled {
    pub steps: Vec<Step>,
    pub results: Vec<StepId>,
    /// The level at which each result leaves.
    pub result_levels: Vec<Level>,
    pub alarms: Alarms,
    pub layouts: Vec<Layout>,
    /// The bits of a rotate-and-sum that one hoisted key switch covers: 1 or 2.
    pub radix_bits: usize,
    /// The period with which every bootstrap runs, so that all of them share their keys and diagonals.
    pub bootstrap_period: usize,
    /// Whether the ciphertexts of a step are bootstrapped two at a time, which takes one more key.
    pub pairs_bootstraps: bool,
    /// How the keys are chosen. Only compiling reads it, since a stored program lists its keys.
    pub key_sharing: Sharing,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub kind: Kind<StepId, SplitRoute>,
    pub tensor: Tensor,
    pub layout: LayoutId,
    /// The level of its result.
    pub level: Level,
    /// Whether its weights are stored small, and expanded on the device each time that they are used.
    pub expands_weights: bool,
}

/// A route, with the baby and giant steps of each of its blocks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SplitRoute {
    pub route: Arc<Route>,
    pub splits: Vec<Split>,
}

impl Borrow<Route> for SplitRoute {
    fn borrow(&self) -> &Route {
        &self.route
    }
}

impl Depth for Term<StepId, SplitRoute> {
    fn depth(&self) -> usize {
        self.route.route.depth()
    }
}

impl Scheduled {
    pub fn layout(&self, step: StepId) -> &Layout {
        &self.layouts[self.steps[step.0].layout.0]
    }

    /// The levels on the longest path.
    pub fn depth(&self) -> usize {
        longest_path(self.steps.iter().map(|step| &step.kind))
    }
}

fn longest_path<'a, I: Id + 'a, R: 'a>(kinds: impl Iterator<Item = &'a Kind<I, R>>) -> usize
where
    Term<I, R>: Depth,
{
    let mut depths: Vec<usize> = Vec::new();
    for kind in kinds {
        depths.push(kind.needs().iter().map(|&(operand, levels)| depths[operand.index()] + levels).max().unwrap_or(0));
    }
    depths.into_iter().max().unwrap_or(0)
}
