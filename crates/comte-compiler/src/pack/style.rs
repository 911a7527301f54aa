//! A style is one way to lay out a whole program: it fixes the inputs' layouts, and offers layouts for the other steps.

use comte_graph::Convolution;

use super::sequences::Sequences;
use crate::layout::{Canvas, Layout, Order};
use crate::stage::{Kind, Lowered};

#[derive(Clone, Debug)]
pub(super) enum Style {
    /// Inputs have their axes in this order.
    Ordered(Order),
    /// Every image lies on this canvas.
    Images(Canvas),
    /// Every token has a row of slots.
    Rows(Sequences),
}

impl Style {
    /// The styles that differ for a program, the likeliest first: canvases, from the widest pixels down, and rows.
    pub fn all(lowered: &Lowered, sequences: Option<&Sequences>, slots: usize) -> Vec<Self> {
        let mut sliding: Vec<&Convolution> = Vec::new();
        let mut inputs = Vec::new();
        for step in &lowered.steps {
            match &step.kind {
                Kind::Input(_) => inputs.push(&step.tensor.shape),
                Kind::Linear { terms, .. } => {
                    let convolutions = terms.iter().filter_map(|term| term.map.as_convolution());
                    sliding.extend(convolutions.filter(|c| !(c.y.is_pointwise() && c.x.is_pointwise())));
                }
                _ => {}
            }
        }
        let canvases = if sliding.is_empty() { Vec::new() } else { Canvas::all(&sliding, slots) };
        let mut styles: Vec<Self> = canvases.into_iter().rev().map(Self::Images).collect();
        styles.extend(sequences.cloned().map(Self::Rows));
        // Products of encrypted matrices have their tensors in rows, so any other order would only add permutations.
        if sequences.is_some_and(|sequences| sequences.has_products) {
            return styles;
        }
        let mut known: Vec<Vec<Layout>> = Vec::new();
        for order in Order::ALL {
            let layouts: Vec<Layout> = inputs.iter().map(|shape| order.layout(shape, slots)).collect();
            if !known.iter().any(|others| others.iter().zip(&layouts).all(|(a, b)| a.places_like(b))) {
                known.push(layouts);
                styles.push(Self::Ordered(order));
            }
        }
        styles
    }

    /// The layouts for an image or a sequence of this shape. There are none for any other tensor.
    pub fn layouts(&self, shape: &[usize]) -> Vec<Layout> {
        match self {
            Self::Ordered(_) => Vec::new(),
            Self::Images(canvas) => canvas.layouts(shape),
            Self::Rows(sequences) => sequences.layouts(shape),
        }
    }

    /// The layout of an input.
    pub fn layout(&self, shape: &[usize], slots: usize) -> Layout {
        let order = if let Self::Ordered(order) = self { *order } else { Order::RowMajor };
        self.layouts(shape).into_iter().next().unwrap_or_else(|| order.layout(shape, slots))
    }
}
