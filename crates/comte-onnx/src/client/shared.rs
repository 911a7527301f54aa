//! What the client's steps tell a client about the model. It is worked out from the steps themselves.

use std::borrow::Borrow;
use std::collections::HashSet;

use super::steps::Steps;
use crate::proto;
use crate::tensor::Kind;

/// The names that a list shows before it counts the rest.
const SHOWN: usize = 8;

const ENCODERS: [&str; 4] = ["Categories", "CategoryMapper", "LabelEncoder", "OneHotEncoder"];

pub(super) fn listed(names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl Steps {
    /// A phrase for each thing that is shared.
    pub fn shared(&self) -> Vec<String> {
        let mut phrases = Vec::new();
        let encoders = self.nodes.iter().filter(|node| ENCODERS.contains(&node.operator.as_str()));
        let encoded = self.inputs_behind(encoders.flat_map(|node| &node.inputs));
        if !encoded.is_empty() {
            phrases.push(format!("the categories of {}, with their codes", self.quoted(encoded.into_iter())));
        }

        let mut counted = HashSet::new();
        let mut numbers = 0;
        let mut holders: Vec<String> = Vec::new();
        for node in &self.nodes {
            let mut count = numbers_in_attributes(node);
            for (place, name) in node.inputs.iter().enumerate().filter(|(_, name)| counted.insert(*name)) {
                let Some(constant) = self.constants.get(name).filter(|tensor| tensor.kind == Kind::Real) else {
                    continue;
                };
                match self.graph.shape(constant.value) {
                    [rows, columns] if node.operator == "Gather" && place == 0 => {
                        phrases.push(format!("a look-up table of {rows} x {columns} numbers"));
                    }
                    _ => count += self.graph.size(constant.value),
                }
            }
            numbers += count;
            let holder = if node.name.is_empty() { &node.operator } else { &node.name };
            holders.extend((count > 0).then(|| holder.escape_debug().to_string()));
        }
        let mut named = HashSet::new();
        holders.retain(|holder| named.insert(holder.clone()));
        if numbers > 0 {
            let plural = if numbers == 1 { "" } else { "s" };
            phrases.push(format!("{numbers} number{plural} in {}", listed(&holders)));
        }
        if self.nodes.iter().any(|node| node.operator == "Digits") {
            phrases.push("which features the trees compare and roughly how often, but no threshold or leaf".into());
        }
        if phrases.is_empty() {
            phrases.push("the steps themselves, which hold no weights".into());
        }
        phrases
    }
}

/// An encoder's numbers are its categories and codes.
fn numbers_in_attributes(node: &proto::Node) -> usize {
    let lists = node.attributes.iter().filter(|_| !ENCODERS.contains(&node.operator.as_str()));
    let is_data = |list: &&proto::Attribute| !list.floats.is_empty() || list.name == "imputed_value_int64s";
    lists.filter(is_data).map(|list| list.floats.len() + list.ints.len()).sum()
}
