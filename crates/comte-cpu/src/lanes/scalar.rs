//! One lane, for other processors and the smallest rings.

use super::{Lanes, Vector};

#[derive(Clone, Copy)]
pub(super) struct Scalar(u32);

impl Vector for Scalar {
    const WIDTH: usize = 1;

    type Wide = u64;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(word)
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        // SAFETY: the caller's.
        unsafe { Self::load_repeated::<{ Self::WIDTH }>(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        // SAFETY: the caller's.
        unsafe { to.write(self.0) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(std::hint::select_unpredictable(self.0 < other.0, self.0, other.0))
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        Self(self.0.wrapping_mul(other.0))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        Self((self.0 as i32 >> bits) as u32)
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        0
    }

    #[inline(always)]
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        total.wrapping_add(u64::from(a.0) * u64::from(b.0))
    }

    #[inline(always)]
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        total.wrapping_add_signed(i64::from(a.0 as i32) * i64::from(b.0 as i32))
    }

    #[inline(always)]
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide {
        let (less, borrowed) = wide.overflowing_sub(u64::from(bound) << 32);
        std::hint::select_unpredictable(borrowed, wide, less)
    }

    #[inline(always)]
    fn low(wide: Self::Wide) -> Self {
        Self(wide as u32)
    }

    #[inline(always)]
    fn high(wide: Self::Wide) -> Self {
        Self((wide >> 32) as u32)
    }
}

impl Lanes for Scalar {
    #[inline(always)]
    unsafe fn load_repeated<const COUNT: usize>(from: *const u32) -> Self {
        // SAFETY: the caller's.
        Self(unsafe { from.read() })
    }

    #[inline(always)]
    fn permute(self, _indices: Self) -> Self {
        self
    }

    #[inline(always)]
    fn interleave(a: Self, b: Self) -> (Self, Self) {
        (a, b)
    }

    #[inline(always)]
    fn deinterleave(a: Self, b: Self) -> (Self, Self) {
        (a, b)
    }
}
