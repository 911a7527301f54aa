//! A plain matrix times each row of a tensor, with two real diagonals in one complex one.
//!
//! Where a row has `w` slots, a block has `2 w - 1` diagonals of period `w`, since a rotation cannot go round within a
//! row. But the diagonals `d` and `d - w` never have a weight in the same slot. So the argument is given its own rotation
//! by `-w` as an imaginary part, the second diagonal is multiplied by `-i` and added to the first, and the real part of
//! the product is the result. That halves the products and the weights' memory, for a key switch at each end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use comte_ckks::circuit::{Plain, SlotVector};
use comte_ckks::{Complex, Slots};
use comte_graph::{PAD, Sliding};

use super::diagonal::{Crossing, Diagonals};
use super::factored::{Placed, input_scale, place};
use super::route::{Block, Method, Route};
use crate::layout::{Digits, Layout, Position};
use crate::map::{Link, Map};

/// Narrower rows have too few diagonals to repay the two key switches.
const NARROWEST: usize = 16;

/// A channel of the convolution, and the factor that the map gives it.
type Channel = Option<(usize, f64)>;

/// For each offset among ciphertexts, the channel in each slot of a row.
type Lanes = BTreeMap<usize, Arc<[Channel]>>;

/// A map that multiplies each row by one matrix, and leaves it in its slots.
struct Dense {
    width: usize,
    inputs: Lanes,
    outputs: Lanes,
    /// For each ciphertext's worth of rows, what it adds to the number of the output and of the input ciphertext.
    bands: Vec<[usize; 2]>,
}

pub(super) fn route(&Crossing { map, from, to, clean }: &Crossing) -> Option<Route> {
    let dense = Dense::new(map, from, to).filter(|_| clean)?;
    let mut blocks = Vec::new();
    let mut stored_diagonals = 0;
    let every: Arc<[i64]> = (0..dense.width as i64).collect();
    for (output, rows) in &dense.outputs {
        for (input, columns) in &dense.inputs {
            let is_used = |&rotation: &i64| {
                let column = |lane: usize| columns[(lane + rotation as usize) % dense.width];
                rows.iter().enumerate().any(|(lane, row)| row.is_some() && column(lane).is_some())
            };
            let rotations: Arc<[i64]> = every.iter().copied().filter(is_used).collect();
            let rotations = if rotations == every { every.clone() } else { rotations };
            stored_diagonals += rotations.len();
            blocks.extend(dense.bands.iter().map(|band| Block {
                output: output + band[0],
                input: input + band[1],
                rotations: rotations.clone(),
                factors: Vec::new(),
            }));
        }
    }
    blocks.sort_by_key(|block| (block.output, block.input));
    Some(Route { stored_diagonals, ..Route::new(Method::Paired(dense.width), blocks) })
}

pub(super) fn suits(width: usize, map: &Map, from: &Layout, to: &Layout) -> bool {
    Dense::new(map, from, to).is_some_and(|dense| dense.width == width)
}

pub(super) fn diagonals(route: &Route, map: &Map, from: &Layout, to: &Layout) -> Vec<Diagonals> {
    let dense = Dense::new(map, from, to).expect("the method suits the map");
    let convolution = map.as_convolution().expect("the method suits the map");
    let mut known = HashMap::new();
    let diagonals = route.blocks.iter().map(|block| {
        let ends = dense.bands.iter().find_map(|band| {
            let offsets = [block.output.checked_sub(band[0])?, block.input.checked_sub(band[1])?];
            Some((offsets, dense.outputs.get(&offsets[0])?, dense.inputs.get(&offsets[1])?))
        });
        let Some((offsets, rows, columns)) = ends else {
            return vec![Plain::Constant(0.0); block.rotations.len()].into();
        };
        let shared: &mut Diagonals = known.entry((offsets, block.rotations.clone())).or_insert_with(|| {
            let weights = Arc::new(Weights {
                all: convolution.weights.clone(),
                inputs: convolution.inputs,
                rows: rows.clone(),
                columns: columns.clone(),
            });
            let diagonal = |&rotation: &i64| {
                let rotation = rotation.rem_euclid(dense.width as i64) as usize;
                Plain::Vector(Arc::new(Diagonal { weights: weights.clone(), rotation }))
            };
            block.rotations.iter().map(diagonal).collect()
        });
        shared.clone()
    });
    diagonals.collect()
}

impl Dense {
    fn new(map: &Map, from: &Layout, to: &Layout) -> Option<Self> {
        let convolution =
            map.as_convolution().filter(|c| c.groups == 1 && c.x.is_pointwise() && c.y == Sliding::pointwise(1))?;
        (from.period == to.period).then_some(())?;
        let (weighted, others): (Vec<_>, Vec<_>) =
            place(map, from, to)?.into_iter().partition(|strand| strand.is_weighted(map));
        let [Placed { strand, inputs, outputs }] = &weighted[..] else { return None };
        let middle = strand.links.iter().position(|link| matches!(link, Link::Channels { .. }))?;

        let mut rows = Vec::new();
        for output in 0..strand.output.length {
            let channel = picked(&strand.links[..middle], output)?;
            rows.extend(channel.map(|channel| (output, channel, map.scale.at(output * strand.output.stride))));
        }
        let mut columns = Vec::new();
        let input_scale = input_scale(map);
        for channel in 0..convolution.inputs {
            let input = picked(&strand.links[middle + 1..], channel)?;
            columns.extend(input.map(|input| (input, channel, input_scale.at(input * strand.input.stride))));
        }
        let last_slot = |digits: &Digits, length: usize| (0..length).map(|index| digits.position(index).slot).max();
        let last = last_slot(outputs, strand.output.length).max(last_slot(inputs, strand.input.length))?;
        let width = Some((last + 1).next_power_of_two()).filter(|width| (NARROWEST..to.period).contains(width))?;
        let bands = bands(&others, width)?;
        Some(Self { width, inputs: lanes(&columns, inputs, width), outputs: lanes(&rows, outputs, width), bands })
    }
}

/// Where some links take a position, if anywhere. `None` unless they all pick.
fn picked(links: &[Link], position: usize) -> Option<Option<usize>> {
    links.iter().try_fold(Some(position), |position, link| {
        let Link::Pick(picks) = link else { return None };
        Some(position.map(|position| picks[position]).filter(|&pick| pick != PAD).map(|pick| pick as usize))
    })
}

/// `channels` has an index along the strand, and the channel that lies there with its factor.
fn lanes(channels: &[(usize, usize, f64)], digits: &Digits, width: usize) -> Lanes {
    let mut lanes: BTreeMap<usize, Vec<Channel>> = BTreeMap::new();
    for &(index, channel, factor) in channels {
        let Position { ciphertext, slot } = digits.position(index);
        lanes.entry(ciphertext).or_insert_with(|| vec![None; width])[slot] = Some((channel, factor));
    }
    lanes.into_iter().map(|(ciphertext, lanes)| (ciphertext, lanes.into())).collect()
}

/// The ciphertexts that the strands without weights join, if they leave every row in its slots. A ciphertext of the
/// argument must go to one of the result as a whole, since the diagonals are the same in all rows.
fn bands(strands: &[Placed], width: usize) -> Option<Vec<[usize; 2]>> {
    let mut bands = vec![[0, 0]];
    for Placed { strand, inputs, outputs } in strands {
        strand.links.is_empty().then_some(())?;
        let mut joined: [BTreeMap<usize, usize>; 2] = Default::default();
        for index in 0..strand.output.length {
            let [output, input] = [outputs, inputs].map(|digits| digits.position(index));
            let is_alone = *joined[0].entry(output.ciphertext).or_insert(input.ciphertext) == input.ciphertext
                && *joined[1].entry(input.ciphertext).or_insert(output.ciphertext) == output.ciphertext;
            (is_alone && output.slot == input.slot && output.slot.is_multiple_of(width)).then_some(())?;
        }
        let own = &joined[0];
        bands = bands.iter().flat_map(|band| own.iter().map(|(a, b)| [band[0] + a, band[1] + b])).collect();
    }
    Some(bands)
}

/// The weights of one block.
struct Weights {
    all: Arc<[f64]>,
    /// The weights in each row of `all`.
    inputs: usize,
    rows: Arc<[Channel]>,
    columns: Arc<[Channel]>,
}

struct Diagonal {
    weights: Arc<Weights>,
    rotation: usize,
}

impl SlotVector for Diagonal {
    fn slots(&self) -> Slots {
        Slots::from_log(self.weights.rows.len().ilog2())
    }

    /// They are halved, since the product is added to its conjugate.
    fn values(&self) -> Vec<Complex> {
        let Weights { all, inputs, rows, columns } = &*self.weights;
        let values = rows.iter().zip(self.rotation..).map(|(row, source)| {
            let ends = row.zip(columns[source % columns.len()]);
            let weight = ends.map_or(0.0, |((row, a), (column, b))| 0.5 * a * all[row * inputs + column] * b);
            if source < columns.len() { Complex::new(weight, 0.0) } else { Complex::new(0.0, -weight) }
        });
        values.collect()
    }
}
