//! A short way to reach many automorphisms, one master key's rotation at a time.
//!
//! This is a Steiner tree in the group's Cayley graph. It is grown greedily, always towards the target that is nearest to
//! any of its nodes.

use std::collections::VecDeque;

use comte_math::Galois;

use super::master::{automorphism, generators};

const GENERATORS: usize = 3;

/// An automorphism, and how it is reached.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub galois: Galois,
    /// The index of an earlier node, and the generator that leads here from it. The root, the identity, has none.
    pub origin: Option<(usize, Galois)>,
}

/// The shortest way to write each automorphism of one ring in its generators.
pub(super) struct Paths {
    log_degree: u32,
    generators: [Galois; GENERATORS],
    inverses: [Galois; GENERATORS],
    /// How often each generator is applied, by half the exponent.
    counts: Vec<Option<[u32; GENERATORS]>>,
}

/// A target that the tree has not reached, with the node that is nearest to it.
struct Pending {
    target: Galois,
    nearest: usize,
    counts: [u32; GENERATORS],
}

fn length(counts: [u32; GENERATORS]) -> u32 {
    counts.iter().sum()
}

fn place(galois: Galois) -> usize {
    galois.exponent() as usize / 2
}

impl Paths {
    pub fn new(log_degree: u32) -> Self {
        let steps = generators(log_degree);
        let generators = steps.map(|generator| automorphism(generator, log_degree));
        let inverses = steps.map(|(steps, conjugates)| automorphism((-steps, conjugates), log_degree));
        let mut counts = vec![None; 1 << log_degree];
        counts[place(Galois::IDENTITY)] = Some([0; GENERATORS]);
        let mut queue = VecDeque::from([(Galois::IDENTITY, [0; GENERATORS])]);
        while let Some((galois, own)) = queue.pop_front() {
            for (index, &generator) in generators.iter().enumerate() {
                let next = galois.then(generator, log_degree);
                if counts[place(next)].is_none() {
                    let mut longer = own;
                    longer[index] += 1;
                    counts[place(next)] = Some(longer);
                    queue.push_back((next, longer));
                }
            }
        }
        Self { log_degree, generators, inverses, counts }
    }

    fn counts(&self, galois: Galois) -> [u32; GENERATORS] {
        self.counts[place(galois)].expect("the generators reach every automorphism")
    }

    /// A tree that holds all the targets, with each node after its origin.
    pub fn tree(&self, targets: impl IntoIterator<Item = Galois>) -> Vec<Node> {
        let mut nodes = vec![Node { galois: Galois::IDENTITY, origin: None }];
        let mut inverses = vec![Galois::IDENTITY];
        let mut pending: Vec<Pending> =
            targets.into_iter().map(|target| Pending { target, nearest: 0, counts: self.counts(target) }).collect();
        while let Some(next) = (0..pending.len()).min_by_key(|&index| length(pending[index].counts)) {
            let Pending { mut nearest, counts, .. } = pending.swap_remove(next);
            // Long strides come first, so that the path passes places from which other targets are near.
            let strides = (0..GENERATORS).rev().flat_map(|index| std::iter::repeat_n(index, counts[index] as usize));
            for index in strides {
                let generator = self.generators[index];
                let galois = nodes[nearest].galois.then(generator, self.log_degree);
                nodes.push(Node { galois, origin: Some((nearest, generator)) });
                inverses.push(inverses[nearest].then(self.inverses[index], self.log_degree));
                nearest = nodes.len() - 1;
                for other in &mut pending {
                    let counts = self.counts(other.target.then(inverses[nearest], self.log_degree));
                    if length(counts) < length(other.counts) {
                        *other = Pending { target: other.target, nearest, counts };
                    }
                }
            }
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_automorphism_of_every_ring_is_a_few_steps_away() {
        for log_degree in 4..=17 {
            let paths = Paths::new(log_degree);
            let longest = paths.counts.iter().map(|counts| length(counts.unwrap())).max().unwrap();
            assert!(f64::from(longest) <= 4.0 * (f64::from(log_degree) / 3.0).exp2(), "{longest} at 2^{log_degree}");
        }
    }

    #[test]
    fn targets_on_one_path_share_it() {
        let rotation = |steps| Galois::rotation(steps, 16);
        let tree = Paths::new(16).tree([5, -1, 3, -11, -64].map(rotation));
        // Two strides back; five steps forwards; and from there one stride back and 26 steps forwards, past -11.
        assert_eq!(tree.len(), 1 + 2 + 5 + 27);
        for node in &tree[1..] {
            let (origin, generator) = node.origin.unwrap();
            assert_eq!(tree[origin].galois.then(generator, 16), node.galois);
        }
    }
}
