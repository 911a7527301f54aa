//! Einstein sums, as transpositions, sums and matrix products.

use std::collections::BTreeMap;

use crate::shape::{element_count, strides};
use crate::{Graph, Result, Value, invalid};

/// What names an axis. Those that `...` stands for sort first, as they come in a result that is not spelled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Index {
    /// Counted back from the last of them, which is -1.
    Unnamed(isize),
    Letter(char),
}

/// A tensor with an index for each axis. No index is repeated, and no axis has length 1.
struct Term {
    value: Value,
    indices: Vec<Index>,
}

type Lengths = BTreeMap<Index, usize>;

impl Graph {
    /// The sum that `subscripts` describes, by the rules of `numpy.einsum`.
    pub fn einsum(&mut self, subscripts: &str, operands: &[Value]) -> Result<Value> {
        let shapes: Vec<&[usize]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        let (inputs, output, lengths) = parse(subscripts, &shapes)
            .map_err(|problem| invalid!("the subscripts {subscripts:?} {problem}, for the shapes {shapes:?}"))?;
        let shape: Vec<usize> = output.iter().map(|index| lengths[index]).collect();
        if lengths.values().any(|&length| length == 0) {
            let zero = self.scalar(0.0);
            return self.broadcast_to(zero, &shape);
        }
        let terms = operands.iter().zip(&inputs).map(|(&operand, indices)| self.term(operand, indices));
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        let mut product = terms.remove(0);
        while !terms.is_empty() {
            // An operand that shares no index would make an outer product, so it waits.
            let shares = |term: &Term| term.indices.iter().any(|index| product.indices.contains(index));
            let next = terms.remove(terms.iter().position(shares).unwrap_or(0));
            let needed: Vec<Index> = terms.iter().flat_map(|term| &term.indices).chain(&output).copied().collect();
            product = self.contract(product, next, &needed, &lengths)?;
        }
        let product = self.keep_only(product, &output)?;
        let order: Vec<Index> = output.into_iter().filter(|index| product.indices.contains(index)).collect();
        let result = self.grouped(&product, &[&order], &lengths)?;
        self.reshape(result, &shape)
    }

    /// Takes the diagonal along axes with one index, and leaves out the axes of length 1, which broadcast.
    fn term(&mut self, x: Value, indices: &[Index]) -> Result<Term> {
        let from = self.shape(x).to_vec();
        let long: Vec<usize> = (0..from.len()).filter(|&axis| from[axis] > 1).collect();
        let first = long.iter().filter(|&&axis| !indices[..axis].contains(&indices[axis]));
        let (kept, shape): (Vec<Index>, Vec<usize>) = first.map(|&axis| (indices[axis], from[axis])).unzip();
        if kept.len() == long.len() {
            return Ok(Term { value: self.reshape(x, &shape)?, indices: kept });
        }
        let mut elements = vec![0];
        for (&index, &length) in kept.iter().zip(&shape) {
            let stride: usize =
                long.iter().filter(|&&axis| indices[axis] == index).map(|&axis| strides(&from)[axis]).sum();
            elements =
                elements.iter().flat_map(|&start| (0..length).map(move |i| start + (i * stride) as u32)).collect();
        }
        Ok(Term { value: self.gather(x, &shape, elements)?, indices: kept })
    }

    /// Sums over the other indices.
    fn keep_only(&mut self, term: Term, needed: &[Index]) -> Result<Term> {
        let axes: Vec<usize> = (0..term.indices.len()).filter(|&axis| !needed.contains(&term.indices[axis])).collect();
        if axes.is_empty() {
            return Ok(term);
        }
        let indices = term.indices.into_iter().filter(|index| needed.contains(index)).collect();
        Ok(Term { value: self.sum(term.value, &axes, false)?, indices })
    }

    /// The product of two terms, summed over the indices that are not `needed`.
    fn contract(&mut self, a: Term, b: Term, needed: &[Index], lengths: &Lengths) -> Result<Term> {
        let a = self.keep_only(a, &[needed, &b.indices].concat())?;
        let b = self.keep_only(b, &[needed, &a.indices].concat())?;
        let (shared, rows): (Vec<Index>, Vec<Index>) = a.indices.iter().partition(|index| b.indices.contains(index));
        let (batch, summed): (Vec<Index>, Vec<Index>) = shared.iter().partition(|index| needed.contains(index));
        let columns: Vec<Index> = b.indices.iter().copied().filter(|index| !shared.contains(index)).collect();
        let left = self.grouped(&a, &[&batch, &rows, &summed], lengths)?;
        let right = self.grouped(&b, &[&batch, &summed, &columns], lengths)?;
        let product = if summed.is_empty() { self.mul(left, right)? } else { self.matmul(left, right)? };
        let indices = [batch, rows, columns].concat();
        let shape: Vec<usize> = indices.iter().map(|index| lengths[index]).collect();
        Ok(Term { value: self.reshape(product, &shape)?, indices })
    }

    /// The term with one axis for each group of its indices.
    fn grouped(&mut self, term: &Term, groups: &[&[Index]], lengths: &Lengths) -> Result<Value> {
        let axis = |index: &Index| term.indices.iter().position(|own| own == index);
        let order: Vec<usize> = groups.iter().copied().flatten().filter_map(axis).collect();
        let size = |group: &&[Index]| element_count(&group.iter().map(|index| lengths[index]).collect::<Vec<_>>());
        let shape = groups.iter().map(size).collect::<Result<Vec<_>>>()?;
        let transposed = self.transpose(term.value, &order)?;
        self.reshape(transposed, &shape)
    }
}

type Parsed = (Vec<Vec<Index>>, Vec<Index>, Lengths);

/// The indices of each operand and of the result, and the length of each index.
fn parse(subscripts: &str, shapes: &[&[usize]]) -> std::result::Result<Parsed, String> {
    let text = subscripts.replace(' ', "");
    let (inputs, output) = text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    if inputs.split(',').count() != shapes.len() {
        return Err("list another number of operands than there are".into());
    }
    let mut lengths = Lengths::new();
    let mut operands = Vec::new();
    for (part, shape) in inputs.split(',').zip(shapes) {
        let letters = part.chars().filter(char::is_ascii_alphabetic).count();
        let indices = indices(part, shape.len().saturating_sub(letters))?;
        if indices.len() != shape.len() {
            return Err(format!("give {part:?} for an operand of {} axes", shape.len()));
        }
        for (axis, (&index, &length)) in indices.iter().zip(*shape).enumerate() {
            let known = lengths.entry(index).or_insert(length);
            let is_skew = (0..axis).any(|other| indices[other] == index && shape[other] != length);
            if is_skew || (*known != length && *known != 1 && length != 1) {
                return Err("give one name to axes of different lengths".into());
            }
            *known = if length == 1 { *known } else { length };
        }
        operands.push(indices);
    }
    let is_unnamed = |index: &Index| matches!(index, Index::Unnamed(_));
    let occurs_once = |index: &Index| operands.iter().flatten().filter(|other| *other == index).count() == 1;
    let output = match output {
        Some(part) => indices(part, lengths.keys().copied().filter(is_unnamed).count())?,
        None => lengths.keys().copied().filter(|index| is_unnamed(index) || occurs_once(index)).collect(),
    };
    if (0..output.len()).any(|axis| !lengths.contains_key(&output[axis]) || output[..axis].contains(&output[axis])) {
        return Err("name an axis of the result twice, or one that no operand has".into());
    }
    Ok((operands, output, lengths))
}

/// The indices that one part spells, where `...` stands for `unnamed` axes.
fn indices(part: &str, unnamed: usize) -> std::result::Result<Vec<Index>, String> {
    let (before, after, unnamed) = part.split_once("...").map_or((part, "", 0), |(a, b)| (a, b, unnamed as isize));
    if let Some(other) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        return Err(format!("have {other:?} where a letter must be"));
    }
    let middle = (-unnamed..0).map(Index::Unnamed);
    Ok(before.chars().map(Index::Letter).chain(middle).chain(after.chars().map(Index::Letter)).collect())
}
