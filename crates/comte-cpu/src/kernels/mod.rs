//! The loops, written once over [`Lanes`](crate::lanes::Lanes).
#![expect(clippy::needless_range_loop, reason = "indexed loops over a few vectors unroll into registers")]

pub(crate) mod convert;
pub(crate) mod gather;
pub(crate) mod modular;
pub(crate) mod ntt;
pub(crate) mod slices;
pub(crate) mod sums;

/// Words between tiles of scratch space, so that equal positions fall in different cache sets.
const PADDING: usize = 16;
