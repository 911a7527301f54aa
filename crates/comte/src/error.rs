//! The one error type.

use std::fmt;
use std::path::Path;

use comte_plan::BackendError;

use crate::text::inert;

/// The result of any of Comte's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument has the wrong shape, length or value.
    Input,
    /// A value is, or could be, outside the range that it must stay in.
    Range,
    /// Too few levels are left.
    Depth,
    /// No parameters fit the request.
    Parameters,
    /// The parameters are below their security level.
    Insecure,
    /// A key is missing, or belongs to another set.
    Keys,
    /// A model uses something that Comte cannot compute.
    Unsupported,
    /// Stored or received data is damaged, of another kind, or too new.
    Format,
    /// Reading or writing failed.
    Io,
    /// A device is missing or has failed.
    Device,
    /// There is too little memory. The device stays usable.
    OutOfMemory,
    /// A server cannot be reached, or has refused.
    Remote,
}

/// An error, whose one-line message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: inert(&message.into()) }
    }

    /// The same, said of a file.
    pub(crate) fn about(self, path: &Path) -> Self {
        self.about_name(path.display())
    }

    pub(crate) fn about_name(self, name: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{name}: {}", self.message))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        let kind =
            if matches!(error, BackendError::OutOfMemory { .. }) { ErrorKind::OutOfMemory } else { ErrorKind::Device };
        Self::new(kind, error.to_string())
    }
}

#[doc(hidden)]
impl From<comte_ckks::Error> for Error {
    fn from(error: comte_ckks::Error) -> Self {
        use comte_ckks::Error as Scheme;
        let kind = match error {
            Scheme::Backend(error) => return error.into(),
            Scheme::Ring(_) | Scheme::Chain(_) | Scheme::Parameters(_) => ErrorKind::Parameters,
            Scheme::Insecure { .. } => ErrorKind::Insecure,
            Scheme::Unencodable { .. } | Scheme::Overflow { .. } => ErrorKind::Range,
            Scheme::SlotCount { .. } | Scheme::Circuit(_) => ErrorKind::Input,
            Scheme::KeySet(_) | Scheme::MissingKey { .. } => ErrorKind::Keys,
            Scheme::Malformed(..) => ErrorKind::Format,
            Scheme::Randomness(_) => ErrorKind::Io,
        };
        Self::new(kind, error.to_string())
    }
}

#[doc(hidden)]
impl From<comte_graph::Error> for Error {
    fn from(error: comte_graph::Error) -> Self {
        match error {
            comte_graph::Error::Invalid(message) => Self::new(ErrorKind::Input, message),
            comte_graph::Error::Range(message) => Self::new(ErrorKind::Range, message),
            comte_graph::Error::Unsupported(message) => Self::new(ErrorKind::Unsupported, message),
            comte_graph::Error::Infeasible(message) => Self::new(ErrorKind::Parameters, message),
            comte_graph::Error::TooLarge(message) => Self::new(ErrorKind::OutOfMemory, message),
        }
    }
}
