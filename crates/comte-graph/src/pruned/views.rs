//! Follows an axis through a view, which sees only flattened tensors.

use super::{Kept, place_among};
use crate::{Extent, Graph, Node, Op, PAD, Picks, View, ViewAxis};

/// One axis of a view, with the axes of its result and of its source that it coincides with, if any.
struct Piece {
    axis: ViewAxis,
    result: Option<usize>,
    source: Option<usize>,
}

/// A view whose axes are cut where those of its source meet.
pub(super) struct Pieces {
    pieces: Vec<Piece>,
    source_rank: usize,
}

/// Cuts an axis that shows its source unchanged, at those of the source's axes that lie within it.
fn cut(axis: &ViewAxis, sources: &[Extent]) -> Vec<ViewAxis> {
    if axis.picks != Picks::Same {
        return vec![axis.clone()];
    }
    let whole = axis.source;
    let is_within = |stride: &usize| stride.is_multiple_of(whole.stride) && whole.span().is_multiple_of(*stride);
    let inner = sources.iter().map(|source| source.stride).filter(is_within);
    let mut cuts: Vec<usize> = [whole.span()].into_iter().chain(inner).chain([whole.stride]).collect();
    cuts.dedup();
    cuts.windows(2).map(|ends| ViewAxis::same(Extent { stride: ends[1], length: ends[0] / ends[1] })).collect()
}

impl Piece {
    /// The positions of the whole source that its kept positions show, with [`PAD`] for none.
    fn shown(&self, kept: &[Kept]) -> Vec<u32> {
        let pick = |position: usize| self.axis.pick(position).map_or(PAD, |source| source as u32);
        match self.result.and_then(|axis| kept[axis].as_ref()) {
            Some(positions) => positions.iter().map(|&position| pick(position as usize)).collect(),
            None => (0..self.axis.length).map(pick).collect(),
        }
    }

    fn is_narrowed(&self, kept: &[Kept]) -> bool {
        self.result.is_some_and(|axis| kept[axis].is_some())
    }
}

impl Pieces {
    /// `None` unless the node is a view.
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let Op::View { input, view } = &node.op else { return None };
        let sources = Extent::all(graph.shape(*input));
        let results = Extent::all(&node.shape);
        let axes: Vec<ViewAxis> = view.axes().iter().flat_map(|axis| cut(axis, &sources)).collect();
        let extents = Extent::all(&axes.iter().map(|axis| axis.length).collect::<Vec<_>>());
        let find = |axes: &[Extent], extent: Extent| axes.iter().position(|&axis| axis == extent && axis.length > 1);
        let piece = |(axis, extent): (ViewAxis, Extent)| Piece {
            result: find(&results, extent),
            source: find(&sources, axis.source),
            axis,
        };
        Some(Self { pieces: axes.into_iter().zip(extents).map(piece).collect(), source_rank: sources.len() })
    }

    /// Whether it can give only some positions along an axis of its result.
    pub fn can_narrow(&self, axis: usize) -> bool {
        self.pieces.iter().any(|piece| piece.result == Some(axis))
    }

    /// The positions that it reads along each axis of its source. Its own slices count only if `with_slices`.
    pub fn needs(&self, kept: &[Kept], with_slices: bool) -> Vec<Kept> {
        let mut needs = vec![None; self.source_rank];
        for piece in &self.pieces {
            let is_slice = with_slices && piece.axis.picks != Picks::Same;
            if let Some(source) = piece.source.filter(|_| is_slice || piece.is_narrowed(kept)) {
                needs[source] = Some(piece.shown(kept).into_iter().filter(|&position| position != PAD).collect());
            }
        }
        needs
    }

    /// The view from the kept positions of its source to the kept positions of its result.
    pub fn narrowed(&self, kept: &[Kept], kept_of_source: &[Kept]) -> View {
        let available = |piece: &Piece| piece.source.and_then(|axis| kept_of_source[axis].clone());
        let length = |piece: &Piece| available(piece).map_or(piece.axis.source.length, |positions| positions.len());
        View::new(self.pieces.iter().map(|piece| {
            let faster = self.pieces.iter().filter(|other| other.axis.source.stride < piece.axis.source.stride);
            let source = Extent { stride: faster.map(length).product(), length: length(piece) };
            let available = available(piece);
            if available.is_none() && !piece.is_narrowed(kept) {
                return ViewAxis { source, ..piece.axis.clone() };
            }
            let place = |position| if position == PAD { PAD } else { place_among(&available, position) };
            ViewAxis::listed(source, piece.shown(kept).into_iter().map(place).collect())
        }))
    }
}
