//! Resize and Upsample, an axis at a time: each output is a weighted sum of the inputs near its place.
//!
//! Lengths and places are computed in 32-bit floats, as PyTorch and onnxruntime compute them. A scale such as 2/3 or
//! 1.3 is stored rounded, and exact arithmetic on it would fall just short of the whole numbers that they reach.

use comte_graph::Value;

use super::upsampling::spread;
use crate::call::{Call, Result, axes, refuse};
use crate::tensor::Tensor;

/// onnxruntime takes a place that is this near to halfway between two inputs for a tie.
const TIE_TOLERANCE: f32 = 1e-6;

/// How one axis changes.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    scale: f32,
}

/// How much an input counts towards an output, by their distance.
#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    /// Keys's cubic, with its coefficient `a`.
    Cubic(f64),
}

impl Kernel {
    /// The distance from which the weight is zero.
    fn reach(self) -> f64 {
        match self {
            Self::Linear => 1.0,
            Self::Cubic(_) => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let d = distance.abs();
        match self {
            _ if d >= self.reach() => 0.0,
            Self::Linear => 1.0 - d,
            Self::Cubic(a) if d < 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Self::Cubic(a) => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
        }
    }
}

struct Filter {
    kernel: Kernel,
    /// Whether the kernel widens as an axis shrinks.
    antialias: bool,
    /// Whether places beyond the ends count for nothing. Otherwise they repeat the end.
    exclude_outside: bool,
}

pub fn resize(c: &mut Call) -> Result<Vec<Tensor>> {
    let before_opset_11 = c.opset < 11;
    let rounding = c.text("nearest_mode", if before_opset_11 { "outwards" } else { "round_prefer_floor" });
    let mapping = c.text("coordinate_transformation_mode", if before_opset_11 { "asymmetric" } else { "half_pixel" });
    let cubic = Kernel::Cubic(c.float("cubic_coeff_a", -0.75));
    let antialias = c.flag("antialias", false);
    let exclude_outside = c.flag("exclude_outside", false);
    // This matters only to the coordinates of tf_crop_and_resize, which are refused.
    c.attribute("extrapolation_value");
    let kernel = match c.text("mode", "nearest").as_str() {
        "nearest" => None,
        "linear" => Some(Kernel::Linear),
        "cubic" => Some(cubic),
        other => refuse!("the mode {other:?} is not supported"),
    };

    let mut x = c.value(0)?;
    let stretches = stretches(c)?;
    let same_shape = stretches.iter().all(|stretch| stretch.new == stretch.old);
    for stretch in stretches {
        let places = places(&mapping, stretch)?;
        // In these cases onnxruntime and PyTorch both copy, even at a scale a little above 1.
        if stretch.scale == 1.0 || same_shape || (antialias && stretch.new == stretch.old) {
            continue;
        }
        x = match kernel {
            None => nearest(c, x, stretch, &places, &rounding)?,
            Some(kernel) => interpolate(c, x, stretch, &places, &Filter { kernel, antialias, exclude_outside })?,
        };
    }
    c.done(x)
}

fn stretches(c: &Call) -> Result<Vec<Stretch>> {
    let shape = c.shape(0)?;
    let axes = c.ints("axes").map_or(Ok((0..shape.len()).collect()), |list| axes(&list, shape.len()))?;
    if c.text("keep_aspect_ratio_policy", "stretch") != "stretch" {
        refuse!("keeping the aspect ratio is not supported");
    }
    let sized = c.has(3);
    let targets = match c.floats("scales") {
        Some(scales) => scales,
        None => c.constant(if sized { 3 } else { 2 - usize::from(c.opset < 11) })?.data().to_vec(),
    };
    let repeated = (1..axes.len()).any(|place| axes[..place].contains(&axes[place]));
    if targets.len() != axes.len() || repeated || shape.contains(&0) {
        refuse!("it needs one scale or size for each axis");
    }
    let stretch = |(axis, target): (usize, f64)| {
        let old = shape[axis];
        let scale = if sized { target as f32 / old as f32 } else { target as f32 };
        let new = if sized { target as usize } else { (old as f32 * scale) as usize };
        Ok(Stretch { axis, old, new: c.reserve(&[new])?, scale })
    };
    axes.into_iter().zip(targets).map(stretch).collect()
}

/// The place of each output among the inputs.
fn places(mapping: &str, Stretch { old, new, scale, .. }: Stretch) -> Result<Vec<f32>> {
    let (old_length, new_length) = (old as f32, new as f32);
    let centring = old_length / 2.0 * (1.0 - new_length / (scale * old_length));
    let place: &dyn Fn(f32) -> f32 = match mapping {
        "align_corners" | "pytorch_half_pixel" if new == 1 => &|_| 0.0,
        "half_pixel" | "pytorch_half_pixel" => &|i| (i + 0.5) / scale - 0.5,
        // onnxruntime rounds this one only once, which decides ties.
        "half_pixel_symmetric" => &|i| (f64::from(centring) + (f64::from(i) + 0.5) / f64::from(scale) - 0.5) as f32,
        "tf_half_pixel_for_nn" => &|i| (i + 0.5) / scale,
        "asymmetric" => &|i| i / scale,
        "align_corners" => &|i| i * (old_length - 1.0) / (new_length - 1.0),
        other => refuse!("the coordinates {other:?} are not supported"),
    };
    Ok((0..new).map(|i| place(i as f32)).collect())
}

fn is_tie(place: f32) -> bool {
    (place - place.floor() - 0.5).abs() <= TIE_TOLERANCE
}

fn nearest(c: &mut Call, x: Value, stretch: Stretch, places: &[f32], rounding: &str) -> Result<Value> {
    let round: fn(f32) -> f32 = match rounding {
        "outwards" if stretch.scale < 1.0 => f32::ceil,
        "outwards" | "floor" => f32::floor,
        "ceil" => f32::ceil,
        "round_prefer_floor" => |place| if is_tie(place) { place.floor() } else { place.round() },
        "round_prefer_ceil" => |place| if is_tie(place) { place.ceil() } else { place.round() },
        other => refuse!("the rounding {other:?} is not supported"),
    };
    let sources: Vec<_> = places.iter().map(|&place| Some((round(place) as usize).min(stretch.old - 1))).collect();
    spread(c, x, stretch.axis, &sources)
}

/// Adds up one shifted and weighted copy of `x` for each input that the kernel covers.
fn interpolate(c: &mut Call, x: Value, stretch: Stretch, places: &[f32], filter: &Filter) -> Result<Value> {
    if places.is_empty() {
        return spread(c, x, stretch.axis, &[]);
    }
    let widening = if filter.antialias { 1.0 / f64::from(stretch.scale).min(1.0) } else { 1.0 };
    let copies = (2.0 * widening * filter.kernel.reach()).ceil() as usize;
    let mut shape = c.graph.shape(x).to_vec();
    shape[stretch.axis] = stretch.new;
    c.reserve(&[c.reserve(&shape)?, copies])?;

    let taps: Vec<_> = places.iter().map(|&place| taps(place.into(), stretch.old, copies, widening, filter)).collect();
    let column = [&[stretch.new][..], &vec![1; shape.len() - stretch.axis - 1]].concat();
    let weighted_copy = |c: &mut Call, copy: usize| -> Result<Value> {
        let sources: Vec<_> = taps.iter().map(|taps| Some(taps[copy].source)).collect();
        let shifted = spread(c, x, stretch.axis, &sources)?;
        let weights = c.array(&column, taps.iter().map(|taps| taps[copy].weight))?;
        Ok(c.graph.mul(shifted, weights)?)
    };
    let mut sum = weighted_copy(c, 0)?;
    for copy in 1..copies {
        let term = weighted_copy(c, copy)?;
        sum = c.graph.add(sum, term)?;
    }
    Ok(sum)
}

/// One input's part in one output.
struct Tap {
    source: usize,
    weight: f64,
}

/// The `count` inputs around a place on an axis of this length, with weights that add up to 1.
fn taps(place: f64, length: usize, count: usize, widening: f64, filter: &Filter) -> Vec<Tap> {
    // The unwidened linear kernel holds the end's value beyond it, whether or not the outside counts.
    let last = length as f64 - 1.0;
    let place = if count == 2 { place.clamp(0.0, last) } else { place };
    let first = (place - widening * filter.kernel.reach()).floor() + 1.0;
    let tap = |offset: usize| {
        let at = first + offset as f64;
        let source = at.clamp(0.0, last);
        let excluded = filter.exclude_outside && source != at;
        Tap {
            source: source as usize,
            weight: if excluded { 0.0 } else { filter.kernel.weight((at - place) / widening) },
        }
    };
    let mut taps: Vec<Tap> = (0..count).map(tap).collect();
    let total: f64 = taps.iter().map(|tap| tap.weight).sum();
    taps.iter_mut().for_each(|tap| tap.weight /= total);
    taps
}
