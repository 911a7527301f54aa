//! What an encrypted tensor says of itself, so that it can meet the other inputs of a run on the server.

use std::ops::Range;

use comte_ckks::client::Wiped;
use comte_ckks::{Complex, Level};
use comte_graph::{Array, Error, Interval, Result, invalid};

use super::{ClientSpec, Encoding, InputSpec};
use crate::layout::{Diagonals, Layout, Placement, Step};
use crate::striped::Striped;

/// Up to this size a layout is known by its positions, which are all that a client part in version 1 keeps of it.
const MOST_LISTED_ELEMENTS: usize = 1 << 20;

/// A short hash. It finds mistakes, and authenticates nothing.
pub type Digest = [u8; 16];

/// One tensor among the ciphertexts of a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// The name of its input or output.
    pub name: String,
    /// Its place among the ciphertexts.
    pub ciphertexts: Range<usize>,
    /// Of its shape, and of where each element lies.
    pub layout: Digest,
    /// Of the numbers that turn a value into a slot.
    pub scaling: Digest,
    /// What its values stay within.
    pub range: Interval,
}

impl ClientSpec {
    /// The index of an input.
    pub fn input_named(&self, name: &str) -> Result<usize> {
        self.inputs.iter().position(|input| input.name == name).ok_or_else(|| {
            let names: Vec<&String> = self.inputs.iter().map(|input| &input.name).collect();
            invalid!("there is no input {name:?}; the inputs are {names:?}")
        })
    }

    /// As [`Self::encode`], for one input.
    pub fn encode_input(&self, index: usize, array: &Array) -> Result<Vec<(Wiped<Vec<Complex>>, Level)>> {
        let values = InputSpec::normalise_all(&self.inputs[index..=index], std::slice::from_ref(array))?;
        Ok(values.into_iter().flat_map(|values| self.arguments[index].slots(values)).collect())
    }

    /// The level of each ciphertext of an input.
    pub fn input_levels(&self, index: usize) -> Vec<Level> {
        vec![self.arguments[index].level; self.arguments[index].layout.ciphertexts]
    }

    /// The label of an input whose ciphertexts start at `first`.
    pub fn input_label(&self, index: usize, first: usize) -> Label {
        let InputSpec { name, factor, offset, step, low: lows, high: highs, .. } = &self.inputs[index];
        // The label's range says nothing of a grid, or of bounds that differ between elements.
        let rules = [lows, highs].into_iter().filter(|ends| ends.as_uniform().is_none());
        let rules = rules.chain(self.inputs[index].has_a_step().then_some(step));
        let lists: Vec<&Striped<f64>> = [factor, offset].into_iter().chain(rules).collect();
        let (low, high) = self.inputs[index].bounds();
        self.arguments[index].label(name, first, &lists, Interval { low, high })
    }
}

impl Encoding {
    /// `normalisation` has the numbers that a value meets before its own scaling.
    pub(super) fn label(&self, name: &str, first: usize, normalisation: &[&Striped<f64>], range: Interval) -> Label {
        let lists = normalisation.iter().copied().chain([&self.scaling.scale, &self.scaling.offset]);
        let shape = [self.shape.len()].into_iter().chain(self.shape.iter().copied());
        Label {
            name: name.into(),
            ciphertexts: first..first + self.layout.ciphertexts,
            layout: digest("comte layout 2", shape.chain(layout_words(&self.layout)).map(|word| word as u64)),
            scaling: digest("comte scaling 2", lists.flat_map(striped_words)),
            range,
        }
    }
}

impl Label {
    /// Refuses a tensor from another program that `input`, the label of an input, would misread.
    pub fn check_suits(&self, input: &Self) -> Result<()> {
        let Self { name, range, .. } = self;
        let target = &input.name;
        let remedy = "encrypt it with this program's client part, or compile this program to take it as an input";
        if self.layout != input.layout {
            return Err(invalid!("{name:?} has another shape or layout than input {target:?}; {remedy}"));
        }
        if !(input.range.low <= range.low && range.high <= input.range.high) {
            let bounds = input.range;
            let message = format!("{name:?} has the range {range}, beyond the bounds {bounds} of input {target:?}");
            return Err(Error::Range(format!("{message}; {remedy}")));
        }
        if self.scaling != input.scaling {
            return Err(Error::Range(format!("{name:?} is scaled for another range than input {target:?}; {remedy}")));
        }
        Ok(())
    }
}

fn layout_words(layout: &Layout) -> Vec<usize> {
    let mut words = vec![layout.period, layout.ciphertexts];
    match &layout.placement {
        Placement::Tiled(axes) if layout.size() > MOST_LISTED_ELEMENTS => {
            for axis in axes {
                words.extend([axis.length, axis.tiles.len()]);
                words.extend(axis.tiles.iter().flat_map(|tile| match tile.step {
                    Step::Slots(slots) => [tile.size, slots],
                    Step::Ciphertexts(ciphertexts) => [tile.size, ciphertexts * layout.period],
                }));
            }
        }
        Placement::Diagonals(Diagonals { rows, columns }) => words.extend([*rows, *columns]),
        _ => words.extend(layout.positions().iter().map(|&position| position as usize)),
    }
    words
}

fn striped_words(list: &Striped<f64>) -> impl Iterator<Item = u64> {
    let lengths = [list.extent().stride, list.values().len()].map(|length| length as u64);
    // Adding zero gives both zeros the same bits.
    lengths.into_iter().chain(list.values().iter().map(|value| (value + 0.0).to_bits()))
}

fn digest(context: &str, words: impl Iterator<Item = u64>) -> Digest {
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    let hash = blake3::derive_key(context, &bytes);
    std::array::from_fn(|index| hash[index])
}
