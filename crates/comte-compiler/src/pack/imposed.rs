//! The layouts that are not packing's to choose.

use comte_graph::Picks;

use super::facts::Facts;
use super::sequences::Sequences;
use crate::layout::{Diagonals, Layout, Placement, Skewed};
use crate::map::Map;
use crate::method::layout_of_keys;
use crate::stage::{Kind, Lowered};

/// For the first step of each class, its layout if it has no choice: that of an input from another program, or one that a
/// product with an encrypted matrix needs. Lowering has given each such operand a class of its own.
///
/// A product of two matrices also gives its layouts to the families of its tensors, and to masks that heads share. In a
/// program with such products, an input that is transposed has its elements where they will be needed.
pub(super) fn imposed_layouts(
    lowered: &Lowered,
    Facts { classes, families, .. }: &Facts,
    sequences: Option<&Sequences>,
    slots: usize,
) -> Vec<Option<Layout>> {
    let mut layouts = vec![None; lowered.steps.len()];
    let mut of_families = layouts.clone();
    for given in &lowered.links.given {
        layouts[classes[given.input]] = Some(given.layout.clone());
    }
    for (index, step) in lowered.steps.iter().enumerate() {
        if let Kind::MatrixVector([matrix, vector]) = step.kind {
            let diagonals = Diagonals { rows: step.tensor.size(), columns: lowered.steps[vector.0].tensor.size() };
            for (step, layout) in [matrix.0, vector.0, index].into_iter().zip(diagonals.layouts(slots)) {
                layouts[classes[step]] = Some(layout);
            }
        }
        if let (&Kind::MatrixProduct { contraction, operands: [a, b], .. }, Some(sequences)) = (&step.kind, sequences) {
            for (step, layout) in [a.0, b.0, index].into_iter().zip(sequences.frame(contraction).layouts(contraction)) {
                of_families[families[step]].get_or_insert_with(|| layout.clone());
                layouts[classes[step]] = Some(layout);
            }
        }
    }
    for (index, step) in lowered.steps.iter().enumerate().rev() {
        let (Kind::Linear { terms, .. }, Some(sequences)) = (&step.kind, sequences) else { continue };
        let own = layouts[classes[index]].clone().or_else(|| of_families[families[index]].clone());
        let in_rows = || sequences.layouts(&step.tensor.shape).into_iter().next().filter(|_| sequences.has_products);
        let Some(layout) = own.or_else(in_rows) else { continue };
        for term in terms.iter().filter(|term| term.map.as_diagonal().is_none()) {
            let is_input = matches!(lowered.steps[term.source.0].kind, Kind::Input(_));
            let family = &mut of_families[families[term.source.0]];
            *family = family.take().or_else(|| before_broadcast(&term.map, &layout));
            *family = family.take().or_else(|| before_transposition(&term.map, &layout).filter(|_| is_input));
        }
    }
    for (&class, &family) in classes.iter().zip(families) {
        layouts[class] = layouts[class].take().or_else(|| of_families[family].clone());
    }
    layouts
}

/// The layout for a map's argument, if the map makes skewed scores by repeating one head's, or a number for each key.
fn before_broadcast(map: &Map, result: &Layout) -> Option<Layout> {
    let Placement::Skewed(skewed) = result.placement else { return None };
    if let Some(layout) = layout_of_keys(map, skewed) {
        return Some(layout);
    }
    let (last, others) = map.as_view()?.axes().split_last()?;
    let repeats = last.picks == Picks::Same && others.iter().all(|axis| axis.picks == Picks::Repeat);
    (repeats && last.length == skewed.queries * skewed.keys).then(|| Skewed { heads: 1, ..skewed }.layout())
}

/// The layout of a map's argument that has every element where the result has it, if the map only reorders axes.
fn before_transposition(map: &Map, result: &Layout) -> Option<Layout> {
    let mut strands = map.as_view().and(map.strands())?;
    strands.sort_by_key(|strand| std::cmp::Reverse(strand.input.stride));
    let mut axes = Vec::new();
    for strand in strands {
        axes.extend(result.digits(strand.output).filter(|_| strand.links.is_empty())?.into_axes());
    }
    Some(Layout::tiled(axes, result.period)).filter(|layout| layout.ciphertexts == result.ciphertexts)
}
