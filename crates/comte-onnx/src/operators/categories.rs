//! Encoders of categories, and the filling in of missing values. They need plain values, so the client runs them.

use std::collections::HashMap;
use std::fmt;

use super::constants::vector;
use crate::call::{Call, Result, axis, refuse, wrap};
use crate::tensor::{Kind, Tensor};

/// How exporters write the category of missing text, in the order in which they are tried.
const MISSING_TEXT: [&str; 3] = ["nan", "", "None"];

#[derive(Clone, PartialEq, Eq, Hash)]
enum Category {
    /// The bits of a double.
    Number(u64),
    Text(String),
    Missing,
}

impl Category {
    fn number(value: f64) -> Self {
        if value.is_nan() { Self::Missing } else { Self::Number((value + 0.0).to_bits()) }
    }

    /// The elements of a plain tensor.
    fn all(c: &Call, tensor: &Tensor) -> Result<Vec<Self>> {
        let Some(array) = c.graph.as_constant(tensor.value).filter(|_| tensor.origin.is_none()) else {
            refuse!("it encodes categories, which only the client can do, before the model's first layer");
        };
        let category = |&value: &f64| match tensor.kind {
            Kind::Text if !value.is_nan() => {
                tensor.classes.get(value as usize).cloned().map_or(Self::Missing, Self::Text)
            }
            _ => Self::number(value),
        };
        Ok(array.data().iter().map(category).collect())
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(bits) => write!(f, "{}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Missing => f.write_str("a missing value"),
        }
    }
}

/// The place of each element among the categories. If `is_strict`, one that has none is refused.
fn places(c: &Call, elements: &[Category], categories: Vec<Category>, is_strict: bool) -> Result<Vec<Option<usize>>> {
    let mut known: HashMap<Category, usize> =
        categories.into_iter().enumerate().rev().map(|(i, key)| (key, i)).collect();
    if let Some(&place) = MISSING_TEXT.iter().find_map(|&text| known.get(&Category::Text(text.into()))) {
        known.insert(Category::Missing, place);
    }
    let unknown = elements.iter().find(|element| !known.contains_key(element));
    if let Some(unknown) = unknown.filter(|_| is_strict && !c.source.is_probe) {
        refuse!("{unknown} is not a category that the model knows; give one that it was trained on");
    }
    Ok(elements.iter().map(|element| known.get(element).copied()).collect())
}

/// The list that a node gives in one of these attributes: of text, of integers, of floats, or a tensor.
fn list(c: &mut Call, [texts, integers, floats, tensor]: [&'static str; 4]) -> Result<Tensor> {
    let given = (c.texts(texts), c.ints(integers), c.floats(floats), c.stored(tensor)?);
    match given {
        (Some(classes), ..) if !classes.is_empty() => {
            let places = vector(c, (0..classes.len()).map(|place| place as f64).collect(), Kind::Text)?;
            Ok(Tensor { classes, ..places })
        }
        (_, Some(integers), ..) => vector(c, integers.into_iter().map(|n| n as f64).collect(), Kind::Integer),
        (.., Some(floats), _) => vector(c, floats, Kind::Real),
        (.., Some(tensor)) => Ok(tensor),
        _ => refuse!("it lists no categories"),
    }
}

/// A row for each element, with a 1 in its place.
fn flags(c: &mut Call, places: &[Option<usize>], count: usize) -> Result<comte_graph::Value> {
    let shape = [c.shape(0)?, vec![count]].concat();
    c.reserve(&shape)?;
    c.array(&shape, places.iter().flat_map(|&place| (0..count).map(move |own| f64::from(place == Some(own)))))
}

pub fn one_hot_encoder(c: &mut Call) -> Result<Vec<Tensor>> {
    let mut elements = Category::all(c, &c.tensor(0)?)?;
    for element in &mut elements {
        if let Category::Number(bits) = *element {
            *element = Category::number(f64::from_bits(bits).trunc());
        }
    }
    let categories = list(c, ["cats_strings", "cats_int64s", "", ""])?;
    let categories = Category::all(c, &categories)?;
    let count = categories.len();
    let places = places(c, &elements, categories, !c.flag("zeros", true))?;
    Ok(vec![Tensor::real(flags(c, &places, count)?)])
}

pub fn one_hot(c: &mut Call) -> Result<Vec<Tensor>> {
    let (indices, depth, values) = (c.constant(0)?, c.scalar(1)?.unwrap_or(0.0) as usize, c.constant(2)?);
    let &[off, on] = values.data() else { refuse!("it needs two values") };
    let place = |&index: &f64| wrap(index as i64, depth).filter(|_| !index.is_nan());
    let flags = flags(c, &indices.data().iter().map(place).collect::<Vec<_>>(), depth)?;
    let rank = indices.shape().len();
    let mut order: Vec<usize> = (0..rank).collect();
    order.insert(axis(c.int("axis", -1), rank + 1)?, rank);
    let flags = c.graph.transpose(flags, &order)?;
    Ok(vec![Tensor::new(c.graph.scale(flags, on - off, off)?, c.tensor(2)?.kind)])
}

/// Replaces each key with its value. If `is_strict`, any other element is refused, and otherwise it takes the default.
pub fn label_encoder(c: &mut Call, is_strict: bool) -> Result<Vec<Tensor>> {
    let keys = list(c, ["keys_strings", "keys_int64s", "keys_floats", "keys_tensor"])?;
    let values = list(c, ["values_strings", "values_int64s", "values_floats", "values_tensor"])?;
    encode(c, &keys, values, is_strict)
}

/// From text to integers, or back.
pub fn category_mapper(c: &mut Call) -> Result<Vec<Tensor>> {
    let (texts, integers) = (list(c, ["cats_strings", "", "", ""])?, list(c, ["", "cats_int64s", "", ""])?);
    if c.tensor(0)?.kind == Kind::Text {
        encode(c, &texts, integers, false)
    } else {
        encode(c, &integers, texts, false)
    }
}

fn encode(c: &mut Call, keys: &Tensor, mut values: Tensor, is_strict: bool) -> Result<Vec<Tensor>> {
    let (elements, keys) = (Category::all(c, &c.tensor(0)?)?, Category::all(c, keys)?);
    let data = |c: &Call, tensor: &Tensor| c.graph.as_constant(tensor.value).map_or(Vec::new(), |x| x.data().to_vec());
    let table = data(c, &values);
    if table.len() != keys.len() {
        refuse!("it needs a value for each key");
    }
    let defaults = (c.text("default_string", "_Unused"), c.int("default_int64", -1), c.float("default_float", -0.0));
    let default = match (values.kind, c.stored("default_tensor")?) {
        (Kind::Text, stored) => {
            values.classes.push(stored.and_then(|mut stored| stored.classes.pop()).unwrap_or(defaults.0));
            (values.classes.len() - 1) as f64
        }
        (_, Some(stored)) => data(c, &stored).first().copied().unwrap_or(f64::NAN),
        (Kind::Real, None) => defaults.2,
        (_, None) => defaults.1 as f64,
    };
    let places = places(c, &elements, keys, is_strict)?;
    let value = c.array(&c.shape(0)?, places.into_iter().map(|place| place.map_or(default, |place| table[place])))?;
    Ok(vec![Tensor { value, ..values }])
}

pub fn imputer(c: &mut Call) -> Result<Vec<Tensor>> {
    let fills = list(c, ["", "imputed_value_int64s", "imputed_value_floats", ""])?;
    let replaced = [c.float("replaced_value_int64", 0.0), c.float("replaced_value_float", 0.0)];
    let replaced = replaced[usize::from(fills.kind == Kind::Real)];
    if replaced.is_nan() && !c.is_constant(0) {
        // NaN cannot be encrypted, so on the server there is nothing to replace.
        return c.done(c.value(0)?);
    }
    let x = c.constant(0)?;
    let fills = c.graph.broadcast_to(fills.value, x.shape())?;
    let fills = c.graph.as_constant(fills).map_or(Vec::new(), |fills| fills.data().to_vec());
    let is_missing = |value: f64| value == replaced || (value.is_nan() && replaced.is_nan());
    let filled = x.data().iter().zip(fills).map(|(&value, fill)| if is_missing(value) { fill } else { value });
    let filled = c.array(x.shape(), filled)?;
    c.done(filled)
}
