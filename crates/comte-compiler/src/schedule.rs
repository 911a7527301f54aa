//! Places the bootstraps, and gives every step the lowest level that serves.
//!
//! The steps are cut into *segments* that run without a bootstrap. At the start of a segment, exactly those earlier
//! values are bootstrapped that are too low for it. The cuts are a shortest path over positions, priced by the cost
//! model, and each position remembers how high the values are that its best path leaves alive.

use std::collections::BTreeMap;

use comte_ckks::{Level, Parameters};
use comte_math::chebyshev;

use crate::pack::Layout;
use crate::step::{Kind, Step, Steps};

/// The most steps in a segment. A cut that needs no bootstrap is free, so this only blurs the prices.
const LONGEST_SEGMENT: usize = 64;

/// The best way found to reach a position.
#[derive(Clone)]
struct Path {
    seconds: f64,
    /// Where its last segment starts, and what is bootstrapped there.
    start: usize,
    refreshed: Vec<usize>,
    /// The highest level at which each live value can be had.
    available: BTreeMap<usize, usize>,
}

pub(crate) struct Scheduler<'a> {
    steps: &'a Steps,
    layouts: &'a [Layout],
    operands: Vec<Vec<(usize, usize)>>,
    /// The last step that reads each.
    last_use: Vec<usize>,
    /// Each step's work, in key switches.
    work: Vec<f64>,
    /// The seconds for a key switch at each level.
    switch: Vec<f64>,
    bootstrap: Option<f64>,
    /// The level at which a bootstrap starts, and the one at which it ends.
    floor: usize,
    top: usize,
}

impl<'a> Scheduler<'a> {
    pub fn new(steps: &'a Steps, layouts: &'a [Layout], parameters: &Parameters) -> Self {
        let operands: Vec<_> = steps.list.iter().map(Step::operands).collect();
        let mut last_use = vec![0; steps.list.len()];
        for (index, operands) in operands.iter().enumerate() {
            operands.iter().for_each(|&(operand, _)| last_use[operand] = index);
        }
        let work = |step: &Step| {
            let layout = &layouts[step.layout];
            match &step.kind {
                Kind::Input(_) | Kind::Bootstrap(_) => 0.0,
                Kind::Linear { terms, .. } => terms
                    .iter()
                    .map(|term| term.route.rotations(&layouts[steps.list[term.source].layout], layout))
                    .sum(),
                Kind::Multiply { .. } => layout.ciphertexts as f64,
                Kind::Polynomial { polynomial, .. } => {
                    1.6 * (polynomial.degree() as f64).sqrt() * layout.ciphertexts as f64
                }
            }
        };
        let (costs, top) = (parameters.costs(), parameters.top().0);
        Self {
            work: steps.list.iter().map(work).collect(),
            switch: (0..=top).map(|level| costs.key_switch(Level(level))).collect(),
            bootstrap: costs.bootstrap(true),
            floor: parameters.bootstrap_level().map_or(0, |level| level.0),
            steps,
            layouts,
            operands,
            last_use,
            top,
        }
    }

    /// The steps with their bootstraps and levels, and about how long they take. `None` if they do not fit.
    pub fn run(&self) -> Option<(Steps, f64)> {
        let count = self.steps.list.len();
        let mut paths: Vec<Option<Path>> = vec![None; count + 1];
        paths[0] = Some(Path { seconds: 0.0, start: 0, refreshed: Vec::new(), available: BTreeMap::new() });
        let longest = if self.bootstrap.is_some() { LONGEST_SEGMENT } else { count };
        for start in 0..count {
            let Some(path) = paths[start].clone() else { continue };
            let first = if self.bootstrap.is_some() { start + 1 } else { count };
            for (end, best) in paths.iter_mut().enumerate().take(start + longest + 1).skip(first) {
                let Some((seconds, refreshed)) = self.segment(&path, start, end) else { continue };
                if best.as_ref().is_none_or(|best| seconds < best.seconds) {
                    let available = self.available(&path, &refreshed, start, end);
                    *best = Some(Path { seconds, start, refreshed, available });
                }
            }
            paths[start].iter_mut().for_each(|path| path.available.clear());
        }
        let (mut refreshed, mut end) = (vec![Vec::new(); count], count);
        while end > 0 {
            let path = paths[end].as_ref()?;
            (refreshed[path.start], end) = (path.refreshed.clone(), path.start);
        }
        Some((self.insert(&refreshed), paths[count].as_ref()?.seconds))
    }

    /// The time after running `start..end` as low as possible, and the values that must be bootstrapped first.
    fn segment(&self, path: &Path, start: usize, end: usize) -> Option<(f64, Vec<usize>)> {
        let mut needed: BTreeMap<usize, usize> = BTreeMap::new();
        let mut seconds = path.seconds;
        for index in (start..end).rev() {
            let least = if self.last_use[index] >= end { self.floor } else { 0 };
            let level = needed.remove(&index).unwrap_or(0).max(least);
            for &(operand, levels) in &self.operands[index] {
                let need = needed.entry(operand).or_default();
                *need = Some((*need).max(level + levels)).filter(|&need| need <= self.top)?;
            }
            let middle = match &self.steps.list[index].kind {
                Kind::Polynomial { polynomial, .. } => level + chebyshev::depth(polynomial.degree()).div_ceil(2),
                _ => self.top.min(level + 1),
            };
            seconds += self.work[index] * self.switch[middle];
        }
        let refreshed: Vec<usize> =
            needed.into_iter().filter(|(value, need)| path.available[value] < *need).map(|n| n.0).collect();
        for &value in &refreshed {
            seconds += self.bootstrap? * self.layouts[self.steps.list[value].layout].ciphertexts as f64;
        }
        Some((seconds, refreshed))
    }

    fn available(&self, path: &Path, refreshed: &[usize], start: usize, end: usize) -> BTreeMap<usize, usize> {
        let mut available = path.available.clone();
        available.extend(refreshed.iter().map(|&value| (value, self.top)));
        for index in start..end {
            let levels = self.operands[index].iter().map(|(operand, levels)| available[operand] - levels);
            available.insert(index, levels.min().unwrap_or(self.top));
        }
        available.retain(|&value, _| self.last_use[value] >= end);
        available
    }

    /// Inserts the bootstraps listed before each step, then sets the levels from the results backwards.
    fn insert(&self, refreshed: &[Vec<usize>]) -> Steps {
        let (mut list, mut newest) = (Vec::<Step>::new(), Vec::new());
        let mut first = Vec::new();
        for (step, refreshed) in self.steps.list.iter().zip(refreshed) {
            for &value in refreshed {
                let Step { shape, name, .. } = &self.steps.list[value];
                let (kind, shape, name) = (Kind::Bootstrap(newest[value]), shape.clone(), name.clone());
                list.push(Step { kind, shape, name, ..list[newest[value]] });
                newest[value] = list.len() - 1;
            }
            let mut step = step.clone();
            step.operands_mut().into_iter().for_each(|operand| *operand = newest[*operand]);
            newest.push(list.len());
            first.push(list.len());
            list.push(step);
        }
        for index in (0..list.len()).rev() {
            let mut level = list[index].level;
            if matches!(list[index].kind, Kind::Bootstrap(_)) {
                (list[index].level, level) = (self.top, self.floor);
            }
            for (operand, levels) in list[index].operands() {
                list[operand].level = list[operand].level.max(level + levels);
            }
        }
        Steps { list, results: self.steps.results.iter().map(|&result| first[result]).collect() }
    }
}
