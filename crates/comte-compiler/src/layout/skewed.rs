//! The layouts of a [contraction](crate::contraction)'s three tensors.
//!
//! The slots are cut into rows, one for each query or key, and each row into heads of a few lanes. Queries and keys have
//! their channels in those lanes. Scores are *skewed*: a query's row holds its score with the key that comes `e` after
//! it in lane `e`, as in Jiang, Kim, Lauter and Song (2018). Whatever does not fit goes to further ciphertexts.

use super::{Layout, Placement, Position, Step, Tile, TiledAxis};
use crate::contraction::{Contraction, Form};

/// How the slots are cut. All four are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    /// The slots in a row.
    pub width: usize,
    /// The slots of a head within a row. There are no more than `cycle`.
    pub lanes: usize,
    /// The queries in a ciphertext.
    pub rows: usize,
    /// The keys in a ciphertext, among which the skew counts. There are no more than `rows`.
    pub cycle: usize,
}

/// The placement of scores `[heads, queries, keys]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Skewed {
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub frame: Frame,
}

/// How a product divides the shifts within a head's lanes among its three tensors. Both are powers of two.
#[derive(Clone, Copy)]
pub(crate) struct Shifts {
    /// Queries and keys turn their lanes by its multiples, and scores by the amounts below it.
    pub span: usize,
    /// The queries are rotated by fewer rows than this, and the keys by its multiples below the span.
    pub query_rows: usize,
}

impl Frame {
    /// The shifts that make about as many copies of each tensor.
    pub fn shifts(self) -> Shifts {
        let span: usize = 1 << self.lanes.ilog2().div_ceil(2);
        Shifts { span, query_rows: span.min(1 << (span * self.bands()).ilog2().div_ceil(2)) }
    }

    /// The ciphertexts over which a query's scores with one ciphertext of keys are spread.
    pub fn bands(self) -> usize {
        self.cycle / self.lanes
    }

    /// The rotation that moves elements back by so many rows and lanes.
    pub fn rotation(self, rows: i64, lanes: i64) -> i64 {
        rows * self.width as i64 + lanes
    }

    /// The layouts of a contraction's operands and of its result.
    pub fn layouts(self, contraction: Contraction) -> [Layout; 3] {
        let Contraction { form, heads, queries, keys, channels } = contraction;
        let scores = Skewed { heads, queries, keys, frame: self }.layout();
        let [queries, keys] = [(queries, self.rows), (keys, self.cycle)].map(|(length, rows)| {
            let blocks = channels.div_ceil(self.lanes);
            let axes = vec![
                cut(length, rows, self.width, blocks * self.groups(heads)),
                cut(heads, self.width / self.lanes, self.lanes, blocks),
                cut(channels, self.lanes, 1, 1),
            ];
            Layout::tiled(axes, rows * self.width)
        });
        if form == Form::Scores { [queries, keys, scores] } else { [scores, keys, queries] }
    }

    /// The groups of heads that share ciphertexts.
    pub fn groups(self, heads: usize) -> usize {
        heads.div_ceil(self.width / self.lanes)
    }
}

/// An axis with up to `inside` positions `slots` apart, and the rest in ciphertexts that are `ciphertexts` apart.
pub(super) fn cut(length: usize, inside: usize, slots: usize, ciphertexts: usize) -> TiledAxis {
    let tiles = vec![
        Tile { size: inside.min(length), step: Step::Slots(slots) },
        Tile { size: length.div_ceil(inside), step: Step::Ciphertexts(ciphertexts) },
    ];
    TiledAxis { length, tiles }
}

impl Skewed {
    /// The placement of a product's scores, given the layouts of its first operand and of its result.
    pub fn of(contraction: Contraction, first: &Layout, result: &Layout) -> Self {
        match if contraction.form == Form::Scores { result } else { first }.placement {
            Placement::Skewed(skewed) => skewed,
            _ => unreachable!("packing skews a product's scores, and a stored program is checked for it"),
        }
    }

    /// The ciphertexts that it has along the groups of heads, the queries, the keys and the bands, slowest first.
    pub fn counts(self) -> [usize; 4] {
        let Self { heads, queries, keys, frame } = self;
        [frame.groups(heads), queries.div_ceil(frame.rows), keys.div_ceil(frame.cycle), frame.bands()]
    }

    pub fn layout(self) -> Layout {
        let period = self.frame.rows * self.frame.width;
        Layout { period, ciphertexts: self.counts().iter().product(), placement: Placement::Skewed(self) }
    }

    /// The ciphertexts that one query's scores lie in.
    pub fn parts(self) -> usize {
        self.counts()[2..].iter().product()
    }

    /// The first position of each head's and query's scores, in the tensor's order.
    pub fn starts(self) -> impl Iterator<Item = Position> {
        let Frame { width, lanes, rows, .. } = self.frame;
        let [blocks, parts, together] = [self.counts()[1], self.parts(), width / lanes];
        (0..self.heads).flat_map(move |head| {
            (0..self.queries).map(move |query| Position {
                ciphertext: (head / together * blocks + query / rows) * parts,
                slot: query % rows * width + head % together * lanes,
            })
        })
    }

    /// For each element, its ciphertext times the period, plus its slot.
    pub(super) fn positions(self) -> impl Iterator<Item = u32> {
        let Frame { width, lanes, rows, cycle } = self.frame;
        self.starts().flat_map(move |start| {
            (0..self.keys).map(move |key| {
                let place = (key & !(cycle - 1)) + (key.wrapping_sub(start.slot / width) & (cycle - 1));
                ((start.ciphertext + place / lanes) * rows * width + start.slot + place % lanes) as u32
            })
        })
    }

    /// The layout of so many rows of keys, each in ciphertexts of its own and in the first lane of the keys' rows.
    pub fn layout_of_keys(self, count: usize) -> Layout {
        let Frame { width, cycle, .. } = self.frame;
        Layout::tiled(vec![cut(count, 1, 1, self.counts()[2]), cut(self.keys, cycle, width, 1)], cycle * width)
    }

    /// The tiled layout that has each query's scores in the same lanes, in the keys' own order.
    pub fn straightened(self) -> Layout {
        let Frame { width, lanes, rows, .. } = self.frame;
        let parts = self.keys.div_ceil(lanes);
        let axes = vec![
            cut(self.heads, width / lanes, lanes, parts * self.counts()[1]),
            cut(self.queries, rows, width, parts),
            cut(self.keys, lanes, 1, 1),
        ];
        Layout::tiled(axes, rows * width)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use comte_graph::PAD;

    use super::*;

    #[test]
    fn a_row_of_scores_begins_with_its_own_key_and_goes_round() {
        let frame = Frame { width: 2, lanes: 2, rows: 4, cycle: 4 };
        let layout = Skewed { heads: 1, queries: 3, keys: 3, frame }.layout();
        let expected = [[0, 1, 4, 5, 8, PAD, PAD, PAD], [2, PAD, PAD, 3, 6, 7, PAD, PAD]];
        assert_eq!(layout.occupants(), expected.map(Arc::from));
    }

    #[test]
    fn twelve_heads_of_64_channels_lie_as_768_channels_do() {
        let frame = Frame { width: 256, lanes: 64, rows: 128, cycle: 128 };
        let layouts =
            frame.layouts(Contraction { form: Form::Scores, heads: 12, queries: 128, keys: 128, channels: 64 });
        assert_eq!(layouts[0].to_string(), "[128s256, 3c*4s64, 64s1]/32768");
        assert_eq!(layouts[2].ciphertexts, 6);
    }
}
