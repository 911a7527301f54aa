//! A map's strands placed in two tiled layouts, which the separable and the periodic method both start from.
//!
//! A tiled layout adds up an offset for each axis. So an entry's rotation is the sum of a *shift* from each strand,
//! and its two ciphertexts are sums likewise. The pairs of one strand that join the same ciphertexts form a *bundle*.
//! A block is one bundle from each strand, and its diagonals are the sums of their shifts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, OnceLock};

use super::counts::Counts;
use super::diagonal::{Diagonals, block_diagonals};
use super::route::{Block, Method, Route, signed};
use crate::layout::{Digits, Layout, Position, Step, Tile};
use crate::map::{Link, Map, Matrix, Strand};
use crate::striped::Striped;

/// Layouts that give a map more combinations of shifts than this do not suit it.
const MOST_COMBINATIONS: f64 = 4e6;

/// A strand with the tiles that it has in each layout.
pub(super) struct Placed {
    pub strand: Strand,
    pub inputs: Digits,
    pub outputs: Digits,
}

/// The map's strands, if it has any and both layouts are additive along them.
pub(super) fn place(map: &Map, from: &Layout, to: &Layout) -> Option<Vec<Placed>> {
    let strands = map.strands()?.into_iter();
    let placed = strands
        .map(|strand| Some(Placed { inputs: from.digits(strand.input)?, outputs: to.digits(strand.output)?, strand }));
    placed.collect()
}

/// The factor of each of a map's columns.
pub(super) fn input_scale(map: &Map) -> Striped<f64> {
    if let Matrix::Layer(layer) = &map.matrix { layer.input_scale.clone() } else { Striped::one() }
}

impl Placed {
    fn scaled(&self, map: &Map) -> Scaled {
        Scaled {
            rows: self.strand.output.meets(map.scale.extent()),
            columns: self.strand.input.meets(input_scale(map).extent()),
        }
    }

    /// Whether its entries differ in more than their tap.
    pub fn is_weighted(&self, map: &Map) -> bool {
        let scaled = self.scaled(map);
        self.strand.has_channels() || scaled.rows || scaled.columns
    }

    pub fn is_plain_sum(&self, map: &Map) -> bool {
        matches!(self.strand.links[..], [Link::Sum(_)]) && !self.is_weighted(map)
    }

    pub fn is_plain_broadcast(&self, map: &Map) -> bool {
        matches!(self.strand.links[..], [Link::Repeat]) && !self.is_weighted(map)
    }
}

/// Whether a map's factors for rows, and those for columns, vary along a strand.
#[derive(Clone, Copy)]
struct Scaled {
    rows: bool,
    columns: bool,
}

/// All that decides what a pair puts on a diagonal. What makes no difference is zero.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    shift: u32,
    slot: u32,
    input_slot: u32,
    weight: u32,
    output: u32,
    input: u32,
}

/// An output position of a strand with one of its input positions.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    output: u32,
    input: u32,
    pub weight: u32,
    pub slot: u32,
    /// From the output's slot to the input's, modulo the cycle.
    pub shift: u32,
}

pub(super) struct Bundle {
    pub output: usize,
    pub input: usize,
    /// Each shift, and how many pairs have it.
    shifts: Vec<(usize, usize)>,
    /// The first bundle of the same strand that puts the same numbers on diagonals.
    content: usize,
    by_shift: OnceLock<BTreeMap<usize, Vec<Pair>>>,
}

/// A placed strand, without the pairs that a route's sums and copies stand for.
pub(super) struct Relation {
    pub placed: Placed,
    pub bundles: Vec<Bundle>,
    /// For each offset among ciphertexts, its output positions and their slots.
    outputs: BTreeMap<usize, Vec<(usize, usize)>>,
    inputs: Inputs,
    scaled: Scaled,
    /// The period within which one pair stands for all that are like it, if there is one.
    repeats: Option<usize>,
    cycle: usize,
}

enum Inputs {
    /// Every input's position, for the strand to choose from.
    All(Vec<Position>),
    /// The inputs that hold the partial sums.
    Summed(Vec<(usize, Position)>),
}

impl Relation {
    fn new(placed: Placed, map: &Map, route: &Route, cycle: usize) -> Self {
        let is_copied = placed.is_plain_broadcast(map);
        let mut outputs: BTreeMap<usize, Vec<(usize, usize)>> = BTreeMap::new();
        for output in placed.outputs.indices(|tile| if is_copied { spacing(tile, &route.copied, &[]) } else { 1 }) {
            let at = placed.outputs.position(output);
            outputs.entry(at.ciphertext).or_default().push((output, at.slot));
        }
        let inputs = if placed.is_plain_sum(map) {
            let kept = placed.inputs.indices(|tile| spacing(tile, &route.summed, &route.added));
            Inputs::Summed(kept.into_iter().map(|input| (input, placed.inputs.position(input))).collect())
        } else {
            Inputs::All((0..placed.strand.input.length).map(|input| placed.inputs.position(input)).collect())
        };
        let repeats = match route.method {
            Method::Periodic(period) if !placed.is_weighted(map) => Some(period),
            _ => None,
        };
        let scaled = placed.scaled(map);
        let mut relation = Self { placed, bundles: Vec::new(), outputs, inputs, scaled, repeats, cycle };
        relation.bundles = relation.bundle();
        relation
    }

    /// Visits the input's offset among ciphertexts, and the pair, for each pair whose output has this offset.
    fn for_each_pair(&self, ciphertext: usize, mut visit: impl FnMut(usize, Pair)) {
        for &(output, slot) in &self.outputs[&ciphertext] {
            let mut found = |input: usize, at: Position, weight: usize| {
                let shift = at.slot.wrapping_sub(slot) & (self.cycle - 1);
                let [output, input, weight, shift] = [output, input, weight, shift].map(|number| number as u32);
                visit(at.ciphertext, Pair { output, input, weight, slot: slot as u32, shift });
            };
            match &self.inputs {
                Inputs::All(all) => {
                    self.placed.strand.row(output, &mut |input, weight| found(input, all[input], weight))
                }
                Inputs::Summed(kept) => kept.iter().for_each(|&(input, at)| found(input, at, 0)),
            }
        }
    }

    fn bundle(&self) -> Vec<Bundle> {
        let mut bundles = Vec::new();
        let mut contents = HashMap::new();
        let has_own_weights = self.placed.strand.has_channels();
        for &output in self.outputs.keys() {
            let mut found: BTreeMap<usize, Found> = BTreeMap::new();
            self.for_each_pair(output, |input, pair| {
                let found = found.entry(input).or_default();
                found.counts.add(pair.shift as usize, 1);
                if !has_own_weights {
                    found.add(self.key(pair), self.repeats.is_some());
                }
            });
            for (input, Found { counts, fingerprint, .. }) in found {
                let (own, shifts) = (bundles.len(), counts.finish());
                let likeness = (fingerprint, shifts.iter().map(|&(shift, _)| shift).collect::<Vec<_>>());
                let content = if has_own_weights { own } else { *contents.entry(likeness).or_insert(own) };
                bundles.push(Bundle { output, input, shifts, content, by_shift: OnceLock::new() });
            }
        }
        bundles
    }

    fn key(&self, pair: Pair) -> Key {
        let Pair { shift, slot, weight, .. } = pair;
        let output = if self.scaled.rows { pair.output } else { 0 };
        let input = if self.scaled.columns { pair.input } else { 0 };
        match self.repeats {
            Some(period) => Key { shift, slot: slot % period as u32, weight, ..Key::default() },
            None => Key { shift, slot, input_slot: self.input_slot(pair) as u32, weight, output, input },
        }
    }

    fn input_slot(&self, pair: Pair) -> usize {
        match &self.inputs {
            Inputs::All(all) => all[pair.input as usize].slot,
            Inputs::Summed(_) => self.placed.inputs.position(pair.input as usize).slot,
        }
    }

    /// A bundle's pairs that differ in what they put on diagonals, each with the number that it stands for.
    pub fn distinct_pairs(&self, bundle: &Bundle) -> Vec<(Pair, usize)> {
        let mut pairs = Vec::new();
        self.for_each_pair(bundle.output, |input, pair| pairs.extend((input == bundle.input).then_some((pair, 1))));
        if self.repeats.is_none() {
            return pairs;
        }
        pairs.sort_by_key(|&(pair, _)| self.key(pair));
        pairs.chunk_by(|a, b| self.key(a.0) == self.key(b.0)).map(|alike| (alike[0].0, alike.len())).collect()
    }

    fn by_shift(&self, bundle: usize) -> &BTreeMap<usize, Vec<Pair>> {
        let bundle = &self.bundles[bundle];
        bundle.by_shift.get_or_init(|| {
            let mut by_shift: BTreeMap<usize, Vec<Pair>> = BTreeMap::new();
            for (pair, _) in self.distinct_pairs(bundle) {
                by_shift.entry(pair.shift as usize).or_default().push(pair);
            }
            by_shift
        })
    }
}

/// A relation's pairs that have one shift.
type Chosen<'a> = (&'a Relation, &'a [Pair]);

#[derive(Default)]
struct Found {
    counts: Counts,
    /// The sum of the hashes of its distinct keys, which takes no memory however many they are.
    fingerprint: u64,
    repeating: HashSet<Key>,
}

impl Found {
    fn add(&mut self, key: Key, repeats: bool) {
        if !repeats || self.repeating.insert(key) {
            // One write is several times quicker than one for each field.
            let Key { shift, slot, input_slot, weight, output, input } = key;
            let mut hasher = DefaultHasher::new();
            hasher.write([shift, slot, input_slot, weight, output, input].map(u32::to_le_bytes).as_flattened());
            let hash = hasher.finish();
            self.fingerprint = self.fingerprint.wrapping_add(hash);
        }
    }
}

/// The values of a tile's digit that one stands for, when rotations by `amounts` and the ciphertexts `added` are summed.
fn spacing(tile: Tile, amounts: &[usize], added: &[usize]) -> usize {
    match tile.step {
        Step::Ciphertexts(stride) if added.contains(&stride) => tile.size,
        Step::Ciphertexts(_) => 1,
        Step::Slots(stride) => {
            let bits = 0..tile.size.next_power_of_two().ilog2();
            1 << bits.take_while(|bit| amounts.contains(&(stride << bit))).count()
        }
    }
}

/// One bundle of each relation.
#[derive(Clone, Default)]
pub(super) struct Combination {
    pub output: usize,
    pub input: usize,
    pub bundles: Vec<usize>,
}

/// Every way to take one bundle from each relation.
pub(super) fn combinations<'a>(relations: impl IntoIterator<Item = &'a Relation>) -> Vec<Combination> {
    let mut all = vec![Combination::default()];
    for relation in relations {
        let extended = all.iter().flat_map(|known| {
            relation.bundles.iter().enumerate().map(|(index, bundle)| Combination {
                output: known.output + bundle.output,
                input: known.input + bundle.input,
                bundles: [&known.bundles[..], &[index]].concat(),
            })
        });
        all = extended.collect();
    }
    all
}

/// A map as relations, for one choice of method, sums and copies.
pub(super) struct Factored {
    pub relations: Vec<Relation>,
    map: Map,
    input_scale: Striped<f64>,
    cycle: usize,
    period: usize,
    folds: bool,
}

/// The blocks of a factored map.
pub(super) struct Survey {
    pub blocks: Vec<Block>,
    /// For each block, the entries on each of its diagonals.
    pub entries: Vec<Arc<[usize]>>,
    pub stored_diagonals: usize,
}

/// The part of an entry that some of the relations have decided.
#[derive(Clone, Copy, Default)]
struct Partial {
    row: usize,
    column: usize,
    weight: usize,
    slot: usize,
}

impl Factored {
    /// The route's blocks are not looked at.
    pub fn new(placed: Vec<Placed>, route: &Route, map: &Map, from: &Layout, to: &Layout) -> Self {
        let cycle = from.period.min(to.period);
        Self {
            relations: placed.into_iter().map(|placed| Relation::new(placed, map, route, cycle)).collect(),
            map: map.clone(),
            input_scale: input_scale(map),
            cycle,
            period: route.diagonal_period(from, to),
            folds: from.period > to.period,
        }
    }

    /// Its blocks, unless the layouts scatter it over too many diagonals.
    pub fn survey(&self) -> Option<Survey> {
        let shifts =
            self.relations.iter().map(|relation| relation.bundles.iter().map(|b| b.shifts.len()).sum::<usize>());
        if shifts.map(|count| count as f64).product::<f64>() > MOST_COMBINATIONS {
            return None;
        }
        let mut survey = Survey { blocks: Vec::new(), entries: Vec::new(), stored_diagonals: 0 };
        let mut known = HashMap::new();
        let mut all = combinations(&self.relations);
        all.sort_by_key(|combination| (combination.output, combination.input));
        for combination in all {
            let (rotations, entries) = known.entry(self.contents(&combination)).or_insert_with(|| {
                let (rotations, entries): (Vec<i64>, Vec<usize>) = self.tally(&combination).into_iter().unzip();
                survey.stored_diagonals += rotations.len();
                (Arc::<[i64]>::from(rotations), Arc::<[usize]>::from(entries))
            });
            let Combination { output, input, .. } = combination;
            survey.blocks.push(Block { output, input, rotations: rotations.clone(), factors: Vec::new() });
            survey.entries.push(entries.clone());
        }
        Some(survey)
    }

    fn contents(&self, combination: &Combination) -> Vec<usize> {
        self.relations
            .iter()
            .zip(&combination.bundles)
            .map(|(relation, &index)| relation.bundles[index].content)
            .collect()
    }

    /// Each rotation of a block, ascending, with the entries on its diagonal.
    fn tally(&self, combination: &Combination) -> Vec<(i64, usize)> {
        let mut diagonals = vec![(0, 1)];
        for (relation, &bundle) in self.relations.iter().zip(&combination.bundles) {
            let mut sums = Counts::default();
            for &(shift, pairs) in &relation.bundles[bundle].shifts {
                for &(rotation, entries) in &diagonals {
                    sums.add((rotation + shift) & (self.cycle - 1), entries * pairs);
                }
            }
            diagonals = sums.finish();
        }
        let mut diagonals: Vec<_> =
            diagonals.into_iter().map(|(shift, entries)| (signed(shift, self.cycle), entries)).collect();
        diagonals.sort();
        diagonals
    }

    /// One period of the diagonal with this rotation, in the block of these bundles.
    fn diagonal(&self, bundles: &[usize], rotation: i64) -> Vec<f64> {
        let mut choices: Vec<_> =
            self.relations.iter().zip(bundles).map(|(r, &bundle)| (r, r.by_shift(bundle))).collect();
        // The last relation's shift is looked up, and not searched for.
        choices.sort_by_key(|(_, by_shift)| by_shift.len());
        let mut values = vec![0.0; self.period];
        let start = if self.folds { rotation.wrapping_neg() as usize } else { 0 };
        self.choose(&choices, rotation as usize, &mut Vec::new(), &mut |chosen| {
            self.fill(chosen, Partial { slot: start, ..Partial::default() }, &mut values);
        });
        values
    }

    /// Visits each way to take one shift from every relation so that they add up to `rotation`.
    fn choose<'a>(
        &self,
        choices: &[(&'a Relation, &'a BTreeMap<usize, Vec<Pair>>)],
        rotation: usize,
        chosen: &mut Vec<Chosen<'a>>,
        visit: &mut dyn FnMut(&[Chosen<'a>]),
    ) {
        let rotation = rotation & (self.cycle - 1);
        let Some((&(relation, by_shift), others)) = choices.split_first() else {
            return if rotation == 0 {
                visit(chosen)
            };
        };
        for (&shift, pairs) in by_shift.range(if others.is_empty() { rotation..=rotation } else { 0..=self.cycle }) {
            chosen.push((relation, pairs));
            self.choose(others, rotation.wrapping_sub(shift), chosen, visit);
            chosen.pop();
        }
    }

    /// Writes the entry for each way to take one pair from every list. An entry lies in its output's slot; or, where
    /// the products will be folded, in the slot to which the rotation takes its input.
    fn fill(&self, chosen: &[Chosen], entry: Partial, values: &mut [f64]) {
        let Some((&(relation, pairs), others)) = chosen.split_first() else {
            let weight = self.map.as_convolution().map_or(1.0, |convolution| convolution.weights[entry.weight]);
            values[entry.slot & (self.period - 1)] =
                self.map.scale.at(entry.row) * weight * self.input_scale.at(entry.column);
            return;
        };
        let Strand { output, input, .. } = relation.placed.strand;
        for &pair in pairs {
            let extended = Partial {
                row: entry.row + pair.output as usize * output.stride,
                column: entry.column + pair.input as usize * input.stride,
                weight: entry.weight + pair.weight as usize,
                slot: entry.slot.wrapping_add(if self.folds { relation.input_slot(pair) } else { pair.slot as usize }),
            };
            self.fill(others, extended, values);
        }
    }
}

pub(super) fn diagonals(route: &Route, map: &Map, from: &Layout, to: &Layout) -> Vec<Diagonals> {
    let placed = place(map, from, to).expect("the method suits the map");
    let factored = Arc::new(Factored::new(placed, route, map, from, to));
    let all = combinations(&factored.relations);
    let contents: HashMap<_, _> =
        all.iter().map(|found| ((found.output, found.input), factored.contents(found))).collect();
    let mut known = HashMap::new();
    let diagonals = route.blocks.iter().map(|block| {
        let bundles = contents.get(&(block.output, block.input)).cloned();
        let entry = known.entry((bundles.clone(), block.rotations.clone()));
        let diagonals = entry.or_insert_with(|| {
            let factored = factored.clone();
            block_diagonals(&block.rotations, factored.period, move |rotation| match &bundles {
                Some(bundles) => factored.diagonal(bundles, rotation),
                None => vec![0.0; factored.period],
            })
        });
        diagonals.clone()
    });
    diagonals.collect()
}
