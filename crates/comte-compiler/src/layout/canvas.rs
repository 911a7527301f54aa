//! Layouts for all the images of one network, in which convolutions have few, short diagonals.
//!
//! Channels are the fastest axis, so a diagonal repeats with every pixel. Then come a row's pixels, and then rows, with
//! empty pixels after both to stand for padding. Rows are dealt to the ciphertexts in turn, as cards are.
//!
//! Every image covers the same canvas. One with half the width has pixels twice as wide, which hold twice the channels;
//! one with half the height takes half the ciphertexts. A stride or an enlargement therefore leaves each pixel where it
//! was, and images of one size can be added or joined as they are.

use comte_graph::{Convolution, Sliding};

use super::{Layout, Step, Tile, TiledAxis};

/// The widest pixel that is tried for the largest image, in slots.
const WIDEST_PIXEL: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Canvas {
    /// The largest image's height and width.
    height: usize,
    width: usize,
    /// The slots for one of its pixels, and for one of its rows with the padding.
    pixel_slots: usize,
    row_slots: usize,
    /// The ciphertexts that its rows are dealt to.
    hands: usize,
    /// The slots for one image with its padding. The images of a batch follow one another.
    image_slots: usize,
    slots: usize,
}

impl Canvas {
    /// A canvas for each width of pixel that has room for these convolutions and their padding.
    pub fn all(convolutions: &[&Convolution], slots: usize) -> Vec<Self> {
        let down: Vec<Sliding> = convolutions.iter().map(|convolution| convolution.y).collect();
        let across: Vec<Sliding> = convolutions.iter().map(|convolution| convolution.x).collect();
        let [height, width] =
            [&down, &across].map(|axis| axis.iter().map(|s| s.input.max(s.output)).max().unwrap_or(1));
        let coarsest = |axis: &[Sliding], full| axis.iter().map(|s| shrinking(full, s.output)).max().unwrap_or(1);
        let padded_widths = across.iter().map(|s| (s.input + reach(s)) * shrinking(width, s.input));
        let padded_width = padded_widths.max().unwrap_or(1).max(width).next_multiple_of(coarsest(&across, width));

        // Every stride must halve the hands, until one is left.
        let stride = coarsest(&down, height);
        let hands = (0..stride.ilog2()).map(|bits| 1 << bits).chain((1..=height.div_ceil(stride)).map(|n| n * stride));
        let is_batch = convolutions.iter().any(|convolution| convolution.batch > 1);
        let canvases = (0..=WIDEST_PIXEL.ilog2()).flat_map(|bits| {
            let row_slots = padded_width << bits;
            let mut fitting = hands.clone().filter_map(|hands| {
                let canvas = Self { height, width, pixel_slots: 1 << bits, row_slots, hands, image_slots: 0, slots };
                let image_slots = down.iter().map(|sliding| canvas.padded_slots(sliding)).max()?;
                (image_slots <= slots).then_some(Self { image_slots, ..canvas })
            });
            let fewest = fitting.next();
            // With too few hands, a stride leaves rows empty. With enough, a batch's images fill the ciphertexts in every layer.
            let leaves_rows_empty = fewest.as_ref().is_some_and(|canvas| is_batch && canvas.hands < stride);
            let filled = if leaves_rows_empty { fitting.find(|canvas| canvas.hands >= stride) } else { None };
            fewest.into_iter().chain(filled)
        });
        canvases.collect()
    }

    /// The layouts of a tensor whose last axes are an image, the likelier first: channels may come before or after.
    pub fn layouts(&self, shape: &[usize]) -> Vec<Layout> {
        let rank = if self.height == 1 { 2 } else { 3 };
        let Some((batch, image)) = shape.len().checked_sub(rank).map(|split| shape.split_at(split)) else {
            return Vec::new();
        };
        // What is left of an image after pooling would pass for a column or a row, with its channels at the other end.
        if rank == 3 && image.iter().filter(|&&length| length > 1).count() == 1 {
            return Vec::new();
        }
        let batch = batch.iter().product();
        let rows = |row: usize| if rank == 2 { 1 } else { image[row] };
        let mut layouts = [
            self.layout(batch, image[0], rows(1), image[rank - 1], false),
            self.layout(batch, image[rank - 1], rows(0), image[rank - 2], true),
        ];
        if image[rank - 1] < image[0] && image[rank - 2] == self.width && image[rank - 1] != self.width {
            layouts.reverse();
        }
        layouts.into_iter().flatten().collect()
    }

    fn layout(
        &self,
        batch: usize,
        channels: usize,
        height: usize,
        width: usize,
        channels_last: bool,
    ) -> Option<Layout> {
        let pixel_slots = self.pixel_slots * shrinking(self.width, width);
        let (hands, row_slots) = self.rows(height);
        let rows_in_hand = height.div_ceil(hands);
        if height * width == 1 || width * pixel_slots > self.row_slots || rows_in_hand * row_slots > self.image_slots {
            return None;
        }
        let blocks = channels.div_ceil(pixel_slots);
        let images = batch.min(self.slots / self.image_slots);
        let axis = |length, tiles: &[(usize, Step)]| TiledAxis {
            length,
            tiles: tiles.iter().map(|&(size, step)| Tile { size, step }).collect(),
        };
        let across_images = Step::Ciphertexts(blocks * hands);
        let mut axes = vec![
            axis(batch, &[(images, Step::Slots(self.image_slots)), (batch.div_ceil(images), across_images)]),
            axis(channels, &[(channels.min(pixel_slots), Step::Slots(1)), (blocks, Step::Ciphertexts(hands))]),
            axis(height, &[(hands, Step::Ciphertexts(1)), (rows_in_hand, Step::Slots(row_slots))]),
            axis(width, &[(width, Step::Slots(pixel_slots))]),
        ];
        if channels_last {
            axes[1..].rotate_left(1);
        }
        Some(Layout::tiled(axes, (images * self.image_slots).next_power_of_two()))
    }

    /// The ciphertexts that the rows of an image of this height are dealt to, and the slots from one row to the next.
    fn rows(&self, height: usize) -> (usize, usize) {
        let shrinking = shrinking(self.height, height);
        ((self.hands / shrinking).clamp(1, height), self.row_slots * (shrinking / self.hands).max(1))
    }

    /// The slots that both images of a convolution need, with empty rows for its padding.
    fn padded_slots(&self, sliding: &Sliding) -> usize {
        let needs = [(sliding.input, reach(sliding)), (sliding.output, 0)].map(|(height, padding)| {
            let (hands, row_slots) = self.rows(height);
            (height.div_ceil(hands) + padding.div_ceil(hands)) * row_slots
        });
        needs[0].max(needs[1])
    }
}

/// The power of two nearest to how many times shorter than `full` an axis is.
fn shrinking(full: usize, length: usize) -> usize {
    (full as f64 / length as f64).log2().round().max(0.0).exp2() as usize
}

/// How far a kernel reads beyond either end of its input.
fn reach(sliding: &Sliding) -> usize {
    let end = (sliding.output - 1) * sliding.stride + (sliding.kernel - 1) * sliding.dilation + 1;
    sliding.padding.max(end.saturating_sub(sliding.padding + sliding.input))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convolution(input: usize, stride: usize) -> Convolution {
        let y = Sliding { input, output: input / stride, kernel: 3, stride, dilation: 1, padding: 1 };
        Convolution { batch: 1, groups: 1, inputs: 1, outputs: 1, y, x: y, weights: [0.0; 9].into() }
    }

    #[test]
    fn a_stride_widens_the_pixels_and_halves_the_ciphertexts() {
        let layers = [convolution(56, 2), convolution(28, 2), convolution(14, 2), convolution(7, 1)];
        let canvases = Canvas::all(&layers.each_ref(), 1 << 15);
        let canvas = canvases.iter().find(|canvas| canvas.pixel_slots == 64).unwrap();
        assert_eq!(canvas.layouts(&[1, 64, 56, 56])[0].to_string(), "[64s1, 7s4096*8c, 56s64]/32768");
        assert_eq!(canvas.layouts(&[1, 512, 28, 28])[0].to_string(), "[4c*128s1, 7s4096*4c, 28s128]/32768");
        assert_eq!(canvas.layouts(&[1, 512, 7, 7])[0].to_string(), "[512s1, 7s4096, 7s512]/32768");
    }

    #[test]
    fn a_batch_fills_the_ciphertexts_in_every_layer() {
        let layers =
            [convolution(32, 2), convolution(16, 2), convolution(8, 1)].map(|own| Convolution { batch: 6, ..own });
        let canvases = Canvas::all(&layers.each_ref(), 1 << 15);
        let canvas = canvases.iter().rfind(|canvas| canvas.pixel_slots == 16).unwrap();
        let shapes = [[6, 16, 32, 32], [6, 32, 16, 16], [6, 64, 8, 8]];
        assert_eq!(shapes.map(|shape| canvas.layouts(&shape)[0].ciphertexts), [4, 2, 1]);
    }

    #[test]
    fn pooled_channels_are_no_image() {
        let canvases = Canvas::all(&[&convolution(56, 1)], 1 << 15);
        assert!(canvases[0].layouts(&[1, 48, 1, 1]).is_empty());
        assert!(canvases[0].layouts(&[1, 1, 1, 48]).is_empty());
    }
}
