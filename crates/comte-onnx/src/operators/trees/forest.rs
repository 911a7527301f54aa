//! Reads an ensemble's nodes, and describes each leaf by the keys that each feature must have to reach it.

use std::collections::{BTreeMap, HashMap};

use super::digits::{Key, MISSING, Precision};
use crate::call::{Call, Result, refuse};

/// Nodes may share children. This many visits for each node end the walk through a cycle, or through too many paths.
const VISITS_FOR_A_NODE: usize = 64;

/// The features on one path. The product that finds a leaf has a factor for every two of them.
const MOST_FEATURES: usize = 128;

/// The elements that the description of one range of keys is counted as, towards the limit on a tensor.
const RANGE_ELEMENTS: usize = 16;

/// A set of keys, as ranges that ascend, include both ends, and do not touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys(pub Vec<(Key, Key)>);

impl Keys {
    fn between(first: Key, last: Key) -> Self {
        Self(Vec::from_iter((first <= last).then_some((first, last))))
    }

    fn or(&self, other: &Self) -> Self {
        let mut ranges = [&self.0[..], &other.0].concat();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(ranges)
    }

    fn not(&self, precision: Precision) -> Self {
        let mut gaps = Vec::new();
        let mut start = Some(0);
        for &(first, last) in &self.0 {
            gaps.extend(start.filter(|&start| start < first).map(|start| (start, first - 1)));
            start = (last < precision.largest_key()).then(|| last + 1);
        }
        gaps.extend(start.map(|start| (start, precision.largest_key())));
        Self(gaps)
    }

    fn and(&self, other: &Self, precision: Precision) -> Self {
        self.not(precision).or(&other.not(precision)).not(precision)
    }
}

pub struct Leaf {
    /// By feature.
    pub conditions: BTreeMap<usize, Keys>,
    /// What it adds to which target.
    pub weights: Vec<(usize, f64)>,
}

pub struct Forest {
    /// The leaves of each tree that some input reaches.
    pub trees: Vec<Vec<Leaf>>,
    pub targets: usize,
    pub precision: Precision,
}

/// The names under which an operator lists what its leaves hold.
pub struct LeafAttributes {
    pub trees: &'static str,
    pub nodes: &'static str,
    pub targets: &'static str,
    pub weights: [&'static str; 2],
}

/// A tree, and a node in it.
type NodeId = (i64, i64);

#[derive(Clone)]
struct Split {
    feature: usize,
    /// The keys that go to the first child.
    keys: Keys,
    children: [NodeId; 2],
}

/// The nodes of all trees. A leaf has no split.
struct Nodes {
    splits: HashMap<NodeId, Option<Split>>,
    roots: Vec<NodeId>,
    precision: Precision,
}

impl Forest {
    pub fn read(
        c: &mut Call,
        names: &LeafAttributes,
        features: usize,
        targets: usize,
        precision: Precision,
    ) -> Result<Self> {
        let nodes = Nodes::read(c, features, precision)?;
        let weights = leaf_weights(c, names, targets)?;
        let mut visits = 0;
        let mut ranges = 0;
        let mut trees = Vec::new();
        for &root in &nodes.roots {
            let mut leaves = Vec::new();
            let mut pending = vec![(root, BTreeMap::<usize, Keys>::new())];
            while let Some((node, conditions)) = pending.pop() {
                ranges += conditions.values().map(|keys| keys.0.len()).sum::<usize>();
                c.reserve(&[ranges, RANGE_ELEMENTS])?;
                if conditions.len() > MOST_FEATURES {
                    refuse!("a path compares more than {MOST_FEATURES} features");
                }
                let Some(Split { feature, keys, children }) = nodes.joined_split(node, &mut visits)? else {
                    leaves.push(Leaf { conditions, weights: weights.get(&node).cloned().unwrap_or_default() });
                    continue;
                };
                for (child, keys) in [(children[1], keys.not(precision)), (children[0], keys)] {
                    let mut conditions = conditions.clone();
                    let keys = conditions.get(&feature).map_or(keys.clone(), |known| known.and(&keys, precision));
                    if !keys.0.is_empty() {
                        conditions.insert(feature, keys);
                        pending.push((child, conditions));
                    }
                }
            }
            trees.push(leaves);
        }
        Ok(Self { trees, targets, precision })
    }

    pub fn weights(&self) -> impl Iterator<Item = &(usize, f64)> {
        self.trees.iter().flatten().flat_map(|leaf| &leaf.weights)
    }

    /// Makes all weights add to one target.
    pub fn join_targets(&mut self) {
        self.trees.iter_mut().flatten().flat_map(|leaf| &mut leaf.weights).for_each(|(target, _)| *target = 0);
        self.targets = 1;
    }
}

fn leaf_weights(c: &mut Call, names: &LeafAttributes, count: usize) -> Result<HashMap<NodeId, Vec<(usize, f64)>>> {
    let [trees, nodes, targets] =
        [names.trees, names.nodes, names.targets].map(|name| c.ints(name).unwrap_or_default());
    let weights = c.numbers(names.weights)?;
    if count == 0 || [trees.len(), nodes.len(), targets.len()] != [weights.len(); 3] {
        refuse!("it needs a tree, a leaf and a target for each weight");
    }
    let mut leaves: HashMap<NodeId, Vec<(usize, f64)>> = HashMap::new();
    for (index, weight) in weights.into_iter().enumerate() {
        let Some(target) = usize::try_from(targets[index]).ok().filter(|&target| target < count) else {
            refuse!("a leaf adds to target {} of {count}", targets[index]);
        };
        leaves.entry((trees[index], nodes[index])).or_default().push((target, weight));
    }
    Ok(leaves)
}

impl Nodes {
    fn read(c: &mut Call, feature_count: usize, precision: Precision) -> Result<Self> {
        let lists = ["nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"];
        let lists = lists.map(|name| c.ints(name).unwrap_or_default());
        let modes = c.texts("nodes_modes").unwrap_or_default();
        let thresholds = c.numbers(["nodes_values", "nodes_values_as_tensor"])?;
        let missing_is_true = c.ints("nodes_missing_value_tracks_true").unwrap_or_default();
        // These only advise on speed.
        c.numbers(["nodes_hitrates", "nodes_hitrates_as_tensor"])?;
        if modes.is_empty() || lists.iter().map(Vec::len).chain([thresholds.len()]).any(|count| count != modes.len()) {
            refuse!("its lists of nodes are empty, or differ in length");
        }
        let [trees, ids, features, if_true, if_false] = lists;
        let mut nodes = Self { splits: HashMap::new(), roots: Vec::new(), precision };
        let mut roots = BTreeMap::new();
        for (index, mode) in modes.iter().enumerate() {
            let tree = trees[index];
            roots.entry(tree).or_insert((tree, ids[index]));
            let split = if mode == "LEAF" {
                None
            } else {
                let Some(feature) = usize::try_from(features[index]).ok().filter(|&feature| feature < feature_count)
                else {
                    refuse!("it compares feature {} of {feature_count}", features[index]);
                };
                let takes_missing = missing_is_true.get(index).is_some_and(|&flag| flag != 0);
                let keys = passing(mode, thresholds[index], takes_missing, precision)?;
                Some(Split { feature, keys, children: [(tree, if_true[index]), (tree, if_false[index])] })
            };
            nodes.splits.insert((tree, ids[index]), split);
        }
        nodes.roots = roots.into_values().collect();
        Ok(nodes)
    }

    /// A node's split, joined with those below it that test the same feature and lead to its other child. That is how
    /// a test for a set of categories is written.
    fn joined_split(&self, node: NodeId, visits: &mut usize) -> Result<Option<Split>> {
        let Some(split) = self.splits.get(&node) else { refuse!("tree {} has no node {}", node.0, node.1) };
        let mut joined = split.clone();
        loop {
            *visits += 1;
            if *visits > VISITS_FOR_A_NODE * self.splits.len() {
                refuse!("its nodes do not form trees");
            }
            let Some(Split { feature, keys, children }) = &mut joined else { return Ok(None) };
            let next = self.splits.get(&children[1]).and_then(Option::as_ref);
            match next.filter(|next| next.feature == *feature && next.children.contains(&children[0])) {
                Some(next) if next.children[0] == children[0] => {
                    (*keys, children[1]) = (keys.or(&next.keys), next.children[1])
                }
                Some(next) => (*keys, children[1]) = (keys.or(&next.keys.not(self.precision)), next.children[0]),
                None => return Ok(joined),
            }
        }
    }
}

/// The keys that pass a node's test.
fn passing(mode: &str, threshold: f64, takes_missing: bool, precision: Precision) -> Result<Keys> {
    if threshold.is_nan() {
        refuse!("a threshold is NaN");
    }
    let (below, at_most, last) = (precision.below(threshold), precision.at_most(threshold), precision.largest_key());
    let keys = match mode {
        "BRANCH_LEQ" => Keys::between(MISSING + 1, at_most),
        "BRANCH_LT" => Keys::between(MISSING + 1, below),
        "BRANCH_GTE" => Keys::between(below + 1, last),
        "BRANCH_GT" => Keys::between(at_most + 1, last),
        "BRANCH_EQ" => Keys::between(below + 1, at_most),
        "BRANCH_NEQ" => Keys::between(below + 1, at_most).not(precision),
        other => refuse!("the test {other:?} is not supported"),
    };
    Ok(if takes_missing { keys.or(&Keys::between(MISSING, MISSING)) } else { keys })
}
