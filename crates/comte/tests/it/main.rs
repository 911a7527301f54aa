//! The public interface, as a user calls it.

mod eager;
