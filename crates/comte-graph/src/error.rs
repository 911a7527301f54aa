//! What can go wrong between building a graph and reading its results.

/// A result with an [`Error`].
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
    /// An operation cannot be done on such values.
    #[error("{0}")]
    Unsupported(String),
    /// No secure parameters give the accuracy asked for within the limits.
    #[error("{0}")]
    Infeasible(String),
    /// The program needs more memory than it may have.
    #[error("{0}")]
    TooLarge(String),
}

impl Error {
    /// The same error, with where it arose put before its message.
    pub fn within(mut self, context: &str) -> Self {
        let (Self::Invalid(message)
        | Self::Range(message)
        | Self::Unsupported(message)
        | Self::Infeasible(message)
        | Self::TooLarge(message)) = &mut self;
        *message = format!("{context}: {message}");
        self
    }
}

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
