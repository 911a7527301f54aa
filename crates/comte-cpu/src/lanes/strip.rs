//! Four vectors as one, so that each operation is issued four times before the next. Processors do not look far
//! enough ahead to overlap chains of multiplications that are written one after another.

use super::Vector;

/// An array of an expression for `i` from 0 to 3. A closure would lose the instruction set.
macro_rules! each {
    ($i:ident => $value:expr) => {
        [each!($i = 0, $value), each!($i = 1, $value), each!($i = 2, $value), each!($i = 3, $value)]
    };
    ($i:ident = $index:literal, $value:expr) => {{
        let $i: usize = $index;
        $value
    }};
}

#[derive(Clone, Copy)]
pub(crate) struct Strip<V>(pub [V; 4]);

impl<V: Vector> Vector for Strip<V> {
    const WIDTH: usize = 4 * V::WIDTH;

    type Wide = [V::Wide; 4];

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self([V::splat(word); 4])
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        // SAFETY: the caller's.
        unsafe { Self(each!(i => V::load(from.add(i * V::WIDTH)))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        // SAFETY: the caller's.
        unsafe { each!(i => self.0[i].store(to.add(i * V::WIDTH))) };
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(each!(i => self.0[i].add(other.0[i])))
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Self {
        Self(each!(i => self.0[i].subtract(other.0[i])))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(each!(i => self.0[i].min(other.0[i])))
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        Self(each!(i => self.0[i].multiply(other.0[i])))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        Self(each!(i => self.0[i].shift_right(bits)))
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        [V::wide_zero(); 4]
    }

    #[inline(always)]
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        each!(i => V::multiply_add(total[i], a.0[i], b.0[i]))
    }

    #[inline(always)]
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        each!(i => V::multiply_add_signed(total[i], a.0[i], b.0[i]))
    }

    #[inline(always)]
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide {
        each!(i => V::correct_high(wide[i], bound))
    }

    #[inline(always)]
    fn low(wide: Self::Wide) -> Self {
        Self(each!(i => V::low(wide[i])))
    }

    #[inline(always)]
    fn high(wide: Self::Wide) -> Self {
        Self(each!(i => V::high(wide[i])))
    }
}
