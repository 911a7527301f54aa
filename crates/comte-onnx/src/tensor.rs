//! What an ONNX name stands for during import.

use comte_graph::{Finish, Value};

use crate::client::Origin;
use crate::tails::Hint;

/// ONNX's element types, as far as they change what an operator means. All are held as reals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Real,
    Integer,
    Truth,
    /// The elements are places in [`Tensor::classes`].
    Text,
}

impl Kind {
    /// From `TensorProto.DataType`.
    pub fn of(data_type: i64) -> Option<Self> {
        match data_type {
            1 | 10 | 11 | 16 => Some(Self::Real),
            2..=7 | 12 | 13 => Some(Self::Integer),
            8 => Some(Self::Text),
            9 => Some(Self::Truth),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Tensor {
    /// For what only the client can compute, a constant that has the right shape and no meaning.
    pub value: Value,
    pub kind: Kind,
    /// Whether a real has 64 bits. That matters only in the client's plain steps, and to trees.
    pub is_double: bool,
    pub classes: Vec<String>,
    /// How the client gets this tensor, should it turn out to be an output.
    pub client: Option<Client>,
    pub hint: Option<Hint>,
    /// None for a constant.
    pub origin: Option<Origin>,
}

/// Steps after decryption, which cost no levels and add no error.
#[derive(Clone, Debug)]
pub struct Client {
    pub source: Value,
    pub steps: Vec<Finish>,
}

impl Tensor {
    pub fn new(value: Value, kind: Kind) -> Self {
        Self { value, kind, is_double: false, classes: Vec::new(), client: None, hint: None, origin: None }
    }

    pub fn real(value: Value) -> Self {
        Self::new(value, Kind::Real)
    }

    /// Whether it is a class that the client picks or a count of votes, which the server cannot compute with.
    pub fn is_picked(&self) -> bool {
        self.client
            .iter()
            .flat_map(|client| &client.steps)
            .any(|step| matches!(step, Finish::Pick { .. } | Finish::Pairwise(_)))
    }

    /// Whether the client picks it from whole numbers.
    pub fn is_class(&self) -> bool {
        let steps = self.client.iter().flat_map(|client| &client.steps);
        let mut is_class = false;
        for step in steps {
            is_class = match step {
                Finish::Pick { .. } => true,
                Finish::Lookup(labels) => labels.iter().all(|label| label.fract() == 0.0),
                Finish::Reshape(_) => is_class,
                _ => false,
            };
        }
        is_class
    }

    /// The client's way to this tensor, and then further steps.
    pub fn then(&self, steps: impl IntoIterator<Item = Finish>) -> Client {
        let mut client = self.client.clone().unwrap_or(Client { source: self.value, steps: Vec::new() });
        client.steps.extend(steps);
        client
    }
}
