//! Places the bootstraps, and gives every step the lowest level that serves.
//!
//! The steps are cut into *segments* that run without a bootstrap. At the start of a segment, exactly those earlier
//! values are bootstrapped that are too low for it. The cuts are a shortest path over positions, priced by the cost
//! model, and each position remembers how high the values are that its best path leaves alive.

mod ends;
mod splits;

use std::collections::BTreeMap;
use std::sync::Arc;

use comte_ckks::keys::selection::Sharing;
use comte_ckks::{Level, Parameters};

use self::ends::Ends;
pub(crate) use self::ends::{link_shortfall, linked_depth};
use self::splits::Splits;
use crate::method::{Method, Route};
use crate::price::Prices;
use crate::stage::{Alarms, COUNTER_LEVELS, Kind, LoweredId, Packed, PackedId, Scheduled, Step, StepId};

/// The most steps in a segment. A cut that needs no bootstrap is free, so this only blurs the prices.
const LONGEST_SEGMENT: usize = 64;

/// The share of a run's time that it is worth to keep bootstraps from adding as much noise as the target allows. One more
/// bit of their precision takes about a third of that, and removes three quarters of the noise's variance.
const NOISE_PRICE: f64 = 0.1;

/// A result up to this bound leaves at the lowest level. A larger one leaves where the modulus holds so many times its bound.
const LARGEST_LOWEST_RESULT: f64 = 32.0;
pub(crate) const RESULT_ROOM: f64 = 64.0;

/// A rough estimate of the factor in time that [`Placement::frugal`] costs. It slows only the linear steps.
const FRUGAL_SLOWDOWN: f64 = 1.1;

/// Where the bootstraps go.
#[derive(Clone)]
pub(crate) struct Placement {
    /// Whether rotations are made with few keys, rather than quickly.
    pub is_frugal: bool,
    /// The start of a segment, by the index of its first step.
    cuts: BTreeMap<usize, Cut>,
    ends: Ends,
    /// An estimate of one run on an H100, with the price of bootstrapping any fragile steps.
    pub seconds: f64,
}

/// What happens at the start of a segment.
#[derive(Clone, Default)]
struct Cut {
    bootstrapped: Vec<PackedId>,
    /// Whether its first step is a mask, and becomes a bootstrap that masks.
    absorbs_mask: bool,
}

/// The best way found to reach a position.
#[derive(Clone, Default)]
struct Path {
    seconds: f64,
    /// Of its last segment.
    start: usize,
    cut: Cut,
    /// The highest level at which each live value can be had.
    available: BTreeMap<PackedId, usize>,
}

/// The cheapest placement of bootstraps, or `None` if the steps do not fit the parameters.
pub(crate) fn place_bootstraps(packed: &Packed, parameters: &Parameters) -> Option<Placement> {
    Planner::new(packed, parameters).run()
}

/// The lowest level at which a result of this bound can leave.
fn result_level(bound: f64, parameters: &Parameters) -> Level {
    let holds = |&level: &Level| bound <= LARGEST_LOWEST_RESULT || RESULT_ROOM * bound <= parameters.capacity(level);
    (0..=parameters.top().0).map(Level).find(holds).unwrap_or(parameters.top() + 1)
}

/// For each step, the level that it must have for its own sake.
fn least_levels(packed: &Packed, parameters: &Parameters) -> Vec<usize> {
    let mut levels = vec![0; packed.steps.len()];
    for result in &packed.results {
        levels[result.0] = result_level(packed.steps[result.0].tensor.bound, parameters).0;
    }
    packed.counted.iter().for_each(|sign| levels[sign.0] = levels[sign.0].max(COUNTER_LEVELS));
    levels
}

struct Planner<'a> {
    packed: &'a Packed,
    prices: Prices<'a>,
    needs: Vec<Vec<(PackedId, usize)>>,
    /// The last step that reads each.
    last_use: Vec<usize>,
    ends: Ends,
    /// The seconds to bootstrap a tensor of each layout.
    bootstraps: Option<Vec<f64>>,
    /// What a bootstrap's noise costs in seconds, for a step whose fragility is 1.
    noise_price: f64,
    /// The level at which a bootstrap starts, and the one at which it ends.
    floor: usize,
    top: usize,
}

impl<'a> Planner<'a> {
    fn new(packed: &'a Packed, parameters: &'a Parameters) -> Self {
        let needs: Vec<_> = packed.steps.iter().map(|step| step.kind.needs()).collect();
        let mut last_use = vec![0; needs.len()];
        for (index, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|&(operand, _)| last_use[operand.0] = index);
        }
        let prices = Prices::new(parameters);
        let bootstraps = packed.layouts.iter().map(|layout| prices.bootstraps(layout)).collect();
        let floor = parameters.bootstrap_level().map_or(0, |level| level.0);
        let top = parameters.top().0;
        let ends = Ends::new(packed, least_levels(packed, parameters), floor, top);
        // Bootstraps take about as long as all the other steps.
        let run: f64 = packed.steps.iter().map(|step| 2.0 * step.work * prices.key_switch(&step.kind, top / 2)).sum();
        let noise_price = NOISE_PRICE * run * parameters.noise().bootstrap().unwrap_or(0.0).powi(2);
        Self { packed, prices, needs, last_use, ends, bootstraps, noise_price, floor, top }
    }

    fn run(&self) -> Option<Placement> {
        let count = self.packed.steps.len();
        let mut paths: Vec<Option<Path>> = vec![None; count + 1];
        paths[0] = Some(Path { seconds: self.bootstrap_seconds(&self.ends.refreshed)?, ..Path::default() });
        for start in 0..count {
            let Some(path) = paths[start].clone() else { continue };
            // The partial sums that a sum of lanes spills may be of any size, so no bootstrap may see them.
            if self.masks_partial_sums(start) {
                continue;
            }
            let may_absorb = self.bootstraps.is_some() && matches!(self.packed.steps[start].kind, Kind::Mask(_));
            for end in self.segment_ends(start) {
                for absorbs_mask in [false, true].into_iter().filter(|&absorbs| may_absorb || !absorbs) {
                    let Some((seconds, cut)) = self.segment(&path, start..end, absorbs_mask) else { continue };
                    if paths[end].as_ref().is_none_or(|best| seconds < best.seconds) {
                        let available = self.available(&path, &cut, start..end);
                        paths[end] = Some(Path { seconds, start, cut, available });
                    }
                }
            }
            paths[start].iter_mut().for_each(|path| path.available.clear());
        }
        let seconds = paths[count].as_ref()?.seconds;
        let mut placement = Placement { is_frugal: false, cuts: BTreeMap::new(), ends: self.ends.clone(), seconds };
        let mut end = count;
        while end > 0 {
            let path = paths[end].take()?;
            placement.cuts.insert(path.start, path.cut);
            end = path.start;
        }
        Some(placement)
    }

    fn masks_partial_sums(&self, step: usize) -> bool {
        let Kind::Mask(input) = self.packed.steps[step].kind else { return false };
        let Kind::Linear { terms, .. } = &self.packed.steps[input.0].kind else { return false };
        terms.iter().any(|term| term.route.method == Method::Rowwise && term.map.rows() < term.map.columns())
    }

    /// Where a segment from `start` may end. It stops once its own steps are deeper than the whole chain.
    fn segment_ends(&self, start: usize) -> std::ops::RangeInclusive<usize> {
        let count = self.packed.steps.len();
        if self.bootstraps.is_none() {
            return count..=count;
        }
        let mut depths: Vec<usize> = vec![0];
        for index in start + 1..count.min(start + LONGEST_SEGMENT) {
            let behind = |operand: PackedId| operand.0.checked_sub(start).map_or(0, |own| depths[own]);
            let depth = self.needs[index].iter().map(|&(operand, levels)| behind(operand) + levels).max().unwrap_or(0);
            if depth > self.top {
                break;
            }
            depths.push(depth);
        }
        start + 1..=start + depths.len()
    }

    /// The time after running some steps as low as possible, and what must be bootstrapped first.
    fn segment(&self, path: &Path, steps: std::ops::Range<usize>, absorbs_mask: bool) -> Option<(f64, Cut)> {
        let mut needed: BTreeMap<PackedId, usize> = BTreeMap::new();
        let mut seconds = path.seconds;
        for index in steps.clone().rev() {
            let step = &self.packed.steps[index];
            let least = if self.last_use[index] >= steps.end { self.floor } else { 0 };
            let level = needed.remove(&PackedId(index)).unwrap_or(0).max(least).max(self.ends.least[index]);
            (level <= self.highest(index)).then_some(())?;
            if absorbs_mask && index == steps.start {
                seconds += self.bootstrap_seconds(&[PackedId(index)])?;
                continue;
            }
            for &(operand, levels) in &self.needs[index] {
                let need = needed.entry(operand).or_default();
                *need = Some((*need).max(level + levels)).filter(|&need| need <= self.top)?;
            }
            seconds += step.work * self.prices.key_switch(&step.kind, level);
        }
        let too_low = needed.into_iter().filter(|(value, need)| path.available[value] < *need);
        let bootstrapped: Vec<PackedId> = too_low.map(|(value, _)| value).collect();
        Some((seconds + self.bootstrap_seconds(&bootstrapped)?, Cut { bootstrapped, absorbs_mask }))
    }

    /// `None` if there are values, and the parameters cannot bootstrap.
    fn bootstrap_seconds(&self, values: &[PackedId]) -> Option<f64> {
        let steps = values.iter().map(|value| &self.packed.steps[value.0]);
        steps
            .map(|step| Some(self.bootstraps.as_ref()?[step.layout.0] + self.noise_price * step.fragility.powi(2)))
            .sum()
    }

    /// The highest level that a step can have.
    fn highest(&self, step: usize) -> usize {
        self.ends.fixed_level(PackedId(step)).map_or(self.top, |level| level.min(self.top))
    }

    fn available(&self, path: &Path, cut: &Cut, steps: std::ops::Range<usize>) -> BTreeMap<PackedId, usize> {
        let mut available = path.available.clone();
        available.extend(cut.bootstrapped.iter().map(|&value| (value, self.top)));
        for index in steps.clone() {
            let needs = if cut.absorbs_mask && index == steps.start { &[][..] } else { &self.needs[index] };
            let levels = needs.iter().map(|(operand, levels)| available[operand] - levels);
            available.insert(PackedId(index), levels.min().unwrap_or(self.highest(index)));
        }
        available.retain(|value, _| self.last_use[value.0] >= steps.end);
        available
    }
}

/// A step between the placing of bootstraps and the choice of levels.
struct Placed {
    kind: Kind<StepId, Arc<Route>>,
    /// The step whose tensor and layout it has.
    value: PackedId,
}

impl Placement {
    /// The same placement, with rotations that take fewer keys and more time.
    pub fn frugal(&self) -> Self {
        Self { is_frugal: true, seconds: FRUGAL_SLOWDOWN * self.seconds, ..self.clone() }
    }

    /// How many carried inputs are bootstrapped as they arrive.
    pub fn refreshed_inputs(&self) -> usize {
        self.ends.refreshed.len()
    }

    /// The scheduled steps, and for each the lowered step whose value it has.
    pub fn apply(&self, packed: &Packed, parameters: &Parameters) -> (Scheduled, Vec<LoweredId>) {
        let (placed, first) = self.insert(packed);
        let mut least = vec![Level::BASE; placed.len()];
        first.iter().zip(&self.ends.least).for_each(|(step, &level)| least[step.0] = Level(level));
        let levels = levels(&placed, least, parameters);
        let result_levels = packed.results.iter().zip(&self.ends.departures).map(|(result, &departure)| {
            result_level(packed.steps[result.0].tensor.bound, parameters).max(Level(departure))
        });
        let mut splits = Splits::new(packed, parameters, self.is_frugal);
        let steps = placed.iter().zip(levels).map(|(Placed { kind, value }, level)| Step {
            kind: kind.advanced(|operand| operand, |term| splits.split(&term.route, level + 1)),
            tensor: packed.steps[value.0].tensor.clone(),
            layout: packed.steps[value.0].layout,
            level,
            expands_weights: false,
        });
        let bootstraps = placed.iter().filter(|step| matches!(step.kind, Kind::Bootstrap { .. }));
        let scheduled = Scheduled {
            steps: steps.collect(),
            results: packed.results.iter().map(|result| first[result.0]).collect(),
            result_levels: result_levels.collect(),
            alarms: Alarms::default(),
            layouts: packed.layouts.clone(),
            // Two bits at a time are faster but take half as many keys again, which matters unless a bootstrap dwarfs them.
            radix_bits: if parameters.recipe().is_some() && !self.is_frugal { 2 } else { 1 },
            bootstrap_period: bootstraps.map(|step| packed.layout(step.value).period).max().unwrap_or(1),
            pairs_bootstraps: true,
            key_sharing: if self.is_frugal { Sharing::Frugal } else { Sharing::Narrow },
        };
        (scheduled, placed.iter().map(|step| packed.steps[step.value.0].origin).collect())
    }

    /// The steps with their bootstraps, and the place of each packed step among them.
    fn insert(&self, packed: &Packed) -> (Vec<Placed>, Vec<StepId>) {
        let mut placed = Vec::new();
        let mut first: Vec<StepId> = Vec::new();
        let mut newest: Vec<StepId> = Vec::new();
        let inputs = packed.steps.iter().take_while(|step| matches!(step.kind, Kind::Input(_))).count();
        for (index, step) in packed.steps.iter().enumerate() {
            // A carried value is masked too, or the noise in its empty slots could grow from run to run.
            for &value in self.ends.refreshed.iter().filter(|_| index == inputs) {
                let input = std::mem::replace(&mut newest[value.0], StepId(placed.len()));
                placed.push(Placed { kind: Kind::Bootstrap { input, masks: true }, value });
            }
            let cut = self.cuts.get(&index).cloned().unwrap_or_default();
            for value in cut.bootstrapped {
                let input = std::mem::replace(&mut newest[value.0], StepId(placed.len()));
                placed.push(Placed { kind: Kind::Bootstrap { input, masks: false }, value });
            }
            let kind = match step.kind.advanced(|operand| newest[operand.0], |term| term.route.clone()) {
                Kind::Mask(input) if cut.absorbs_mask => Kind::Bootstrap { input, masks: true },
                kind => kind,
            };
            first.push(StepId(placed.len()));
            newest.push(StepId(placed.len()));
            placed.push(Placed { kind, value: PackedId(index) });
        }
        (placed, first)
    }
}

/// Raises the least level of each step to what its readers need, from the results backwards.
fn levels(placed: &[Placed], mut levels: Vec<Level>, parameters: &Parameters) -> Vec<Level> {
    for (index, step) in placed.iter().enumerate().rev() {
        let mut level = levels[index];
        if matches!(step.kind, Kind::Bootstrap { .. }) {
            levels[index] = parameters.top();
            level = parameters.bootstrap_level().unwrap_or_default();
        }
        for (operand, depth) in step.kind.needs() {
            levels[operand.0] = levels[operand.0].max(level + depth);
        }
    }
    levels
}

#[cfg(test)]
mod tests {
    use comte_ckks::bootstrap::BootstrapRequest;
    use comte_ckks::{Request, Security};
    use comte_graph::{Array, Graph, Window};

    use super::*;
    use crate::pack::{Memory, pack};
    use crate::testing::{graph, lowered};

    /// Each step's kind, by its first letter, if the graph fits. A bootstrap that masks is in capitals.
    fn kinds(graph: &Graph, depth: usize, bootstrap: Option<BootstrapRequest>) -> Option<String> {
        let request = Request { log_degree: 12, scale_bits: 30, depth, bootstrap, security: Security::Insecure };
        let parameters = Parameters::generate(&request).unwrap();
        let packed = pack(&lowered(graph), 1 << 11, Memory::Short);
        let (scheduled, _) = place_bootstraps(&packed, &parameters)?.apply(&packed, &parameters);
        crate::emit::emit(&scheduled, &parameters).validate(&parameters).unwrap();
        let letters = scheduled.steps.iter().map(|step| match step.kind {
            Kind::Bootstrap { masks: true, .. } => 'B',
            Kind::Bootstrap { .. } => 'b',
            Kind::Multiply { .. } => '*',
            Kind::Mask(_) => 'm',
            Kind::Linear { .. } => 'l',
            _ => 'i',
        });
        Some(letters.collect())
    }

    #[test]
    fn a_chain_of_products_is_bootstrapped_as_seldom_as_its_levels_allow() {
        let graph = graph(&[4], |g, x| (0..8).try_fold(x, |y, _| g.mul(y, y)));
        assert_eq!(kinds(&graph, 8, None).unwrap(), "i********");
        assert_eq!(kinds(&graph, 7, None), None);
        assert_eq!(kinds(&graph, 4, Some(BootstrapRequest::with_precision(8))).unwrap().matches('b').count(), 1);
    }

    #[test]
    fn a_bootstrap_after_a_convolution_does_the_work_of_its_mask() {
        let graph = graph(&[1, 8, 14, 14], |g, x| {
            let weights =
                g.constant(Array::new(&[8, 8, 3, 3], (0..576).map(|i| f64::from(i % 7) / 999.0).collect::<Vec<_>>())?);
            (0..6).try_fold(x, |y, _| {
                let y = g.conv(y, weights, 1, &Window { pads: vec![(1, 1); 2], ..Window::default() })?;
                g.mul(y, y)
            })
        });
        let kinds = kinds(&graph, 2, Some(BootstrapRequest::with_precision(8))).unwrap();
        assert!(kinds.contains("lB*lB*"), "{kinds}");
    }

    #[test]
    fn a_frugal_placement_of_dense_layers_has_much_smaller_keys() {
        let graph = graph(&[1, 256], |g, x| {
            let weights = (0..256 * 256).map(|i| f64::from(i % 7 + 1) / 9999.0).collect::<Vec<_>>();
            let weights = g.constant(Array::new(&[256, 256], weights)?);
            (0..6).try_fold(x, |y, _| g.matmul(y, weights).and_then(|y| g.mul(y, y)))
        });
        let bootstrap = Some(BootstrapRequest::with_precision(8));
        let request = Request { log_degree: 16, scale_bits: 30, depth: 12, bootstrap, security: Security::default() };
        let parameters = Parameters::generate(&request).unwrap();
        let packed = pack(&lowered(&graph), 1 << 15, Memory::Ample);
        let fast = place_bootstraps(&packed, &parameters).unwrap();
        let [frugal, fast] = [fast.frugal(), fast].map(|placement| {
            let circuit = crate::emit::emit(&placement.apply(&packed, &parameters).0, &parameters);
            circuit.requirements(&parameters).unwrap().key_bytes as f64
        });
        assert!(frugal < 0.7 * fast, "{frugal} against {fast}");
    }
}
