//! What can go wrong between building a graph and reading its results.

/// A result with the compiler's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is one line that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A shape, an axis, an option or a number makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A value lies outside the range that the program was compiled for, or has no finite range.
    #[error("{0}")]
    Range(String),
    /// No secure parameters give the accuracy asked for within the limits.
    #[error("{0}")]
    Infeasible(String),
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;
