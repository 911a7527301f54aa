//! The rows in which a program's sequences lie, and the frames of its products of encrypted matrices.

use crate::contraction::{Contraction, Form};
use crate::layout::{Frame, Layout};
use crate::stage::{Kind, Lowered};

/// Without a product of encrypted matrices, rows are tried for layers with this many weights, or more.
const LARGE_LAYER: usize = 1 << 14;

/// Rows are made wider than the longest sequence allows, rather than have more than this many for each of their slots.
const MOST_ROWS_PER_LANE: usize = 8;

/// Beyond this many slots, rows follow the narrower side of each layer. A block of weights is as wide as the rows both
/// ways, so wider ones would be mostly zeros, and would need more keys.
const WIDE_ROW: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Sequences {
    /// The lengths of the axes that lie along rows.
    lengths: Vec<usize>,
    /// The slots in a row, and those of a head. All products share them, so that scores pass from one to another.
    width: usize,
    lanes: usize,
    slots: usize,
    pub has_products: bool,
}

impl Sequences {
    /// `None` if the program neither multiplies encrypted matrices, nor applies a large layer to several rows.
    pub fn of(lowered: &Lowered, slots: usize) -> Option<Self> {
        let mut products: Vec<Contraction> = Vec::new();
        let mut layers = Vec::new();
        for step in &lowered.steps {
            match &step.kind {
                Kind::MatrixProduct { contraction, .. } => products.push(*contraction),
                Kind::Linear { terms, .. } => layers.extend(terms.iter().filter_map(|term| term.map.as_convolution())),
                _ => {}
            }
        }
        layers.retain(|layer| layer.x.is_pointwise() && layer.x.input > 1 && layer.y.input == 1);
        let mut lengths: Vec<usize> = products.iter().flat_map(|product| [product.queries, product.keys]).collect();
        if products.is_empty() {
            let large = layers.iter().filter(|layer| layer.weights.len() >= LARGE_LAYER && layer.x.input < slots);
            lengths.extend(large.map(|layer| layer.x.input));
        }
        let longest = *lengths.iter().max()?;
        lengths.extend(layers.iter().map(|layer| layer.x.input).filter(|&tokens| tokens < longest));
        lengths.sort_unstable();
        lengths.dedup();
        let room = slots / longest.next_power_of_two();
        let narrowest = (slots / MOST_ROWS_PER_LANE).isqrt().next_power_of_two();
        let of_products = products.iter().map(|product| product.heads * product.channels.next_power_of_two());
        let of_layers = layers.iter().map(|layer| {
            let narrow_side = layer.inputs.min(layer.outputs).next_power_of_two();
            (layer.batch * narrow_side).max(layer.inputs.max(layer.outputs).min(WIDE_ROW))
        });
        let width = room.max(narrowest).min(of_layers.chain(of_products).max()?.next_power_of_two());
        let scores = products.iter().filter(|product| product.form == Form::Scores);
        let lanes = scores.map(|product| product.channels.min(product.keys).next_power_of_two());
        let lanes = lanes.fold(width.min(slots / width), usize::min);
        Some(Self { lengths, width, lanes, slots, has_products: !products.is_empty() })
    }

    pub fn frame(&self, contraction: Contraction) -> Frame {
        let rows = contraction.queries.max(contraction.keys).next_power_of_two().min(self.slots / self.width);
        Frame { width: self.width, lanes: self.lanes, rows, cycle: contraction.keys.next_power_of_two().min(rows) }
    }

    /// A layout for each axis that may be a sequence, slowest first.
    pub fn layouts(&self, shape: &[usize]) -> Vec<Layout> {
        let axes = (0..shape.len()).filter(|&axis| self.lengths.contains(&shape[axis]));
        axes.map(|axis| Layout::in_rows(shape, axis, self.width, self.slots)).collect()
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::Array;

    use super::*;
    use crate::testing::{graph, lowered};

    #[test]
    fn rows_are_as_wide_as_the_tokens_allow_and_long_sequences_take_several_ciphertexts() {
        let frame = |tokens: usize| {
            let lowered = lowered(&graph(&[8, tokens, 48], |g, x| {
                let transposed = g.transpose(x, &[0, 2, 1])?;
                g.matmul(x, transposed)
            }));
            let contraction = Contraction { form: Form::Scores, heads: 8, queries: tokens, keys: tokens, channels: 48 };
            Sequences::of(&lowered, 1 << 15).unwrap().frame(contraction)
        };
        assert_eq!(frame(16), Frame { width: 512, lanes: 16, rows: 16, cycle: 16 });
        assert_eq!(frame(197), Frame { width: 128, lanes: 64, rows: 256, cycle: 256 });
        assert_eq!(frame(1024), Frame { width: 64, lanes: 64, rows: 512, cycle: 512 });
    }

    #[test]
    fn rows_for_few_tokens_are_no_wider_than_a_layers_narrow_side() {
        let lowered = lowered(&graph(&[8, 384], |g, x| {
            let weights = g.constant(Array::new(&[384, 1536], vec![0.1; 384 * 1536])?);
            g.matmul(x, weights)
        }));
        assert_eq!(Sequences::of(&lowered, 1 << 15).unwrap().width, 512);
    }
}
