//! Sixteen lanes of AVX-512F.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each block needs only the instruction set, which `run` has")]

use std::arch::x86_64::*;

use super::{Kernel, Lanes, Vector};

#[target_feature(enable = "avx512f")]
pub(super) fn run(kernel: impl Kernel) {
    kernel.run::<Avx512>();
}

#[derive(Clone, Copy)]
struct Avx512(__m512i);

/// Copies each odd lane to the even one below it, where the wide multiplication reads.
#[inline(always)]
fn odd(a: __m512i) -> __m512i {
    unsafe { _mm512_castps_si512(_mm512_movehdup_ps(_mm512_castsi512_ps(a))) }
}

impl Vector for Avx512 {
    const WIDTH: usize = 16;

    /// The even lanes and the odd ones.
    type Wide = [__m512i; 2];

    #[inline(always)]
    fn splat(word: u32) -> Self {
        unsafe { Self(_mm512_set1_epi32(word as i32)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        unsafe { Self::load_repeated::<{ Self::WIDTH }>(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        unsafe { _mm512_storeu_si512(to.cast(), self.0) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        unsafe { Self(_mm512_add_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Self {
        unsafe { Self(_mm512_sub_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        unsafe { Self(_mm512_min_epu32(self.0, other.0)) }
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        unsafe { Self(_mm512_mullo_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        unsafe { Self(_mm512_srav_epi32(self.0, Self::splat(bits).0)) }
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        unsafe { [_mm512_setzero_si512(); 2] }
    }

    #[inline(always)]
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe {
            let products = (_mm512_mul_epu32(a.0, b.0), _mm512_mul_epu32(odd(a.0), odd(b.0)));
            [_mm512_add_epi64(total[0], products.0), _mm512_add_epi64(total[1], products.1)]
        }
    }

    #[inline(always)]
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe {
            let products = (_mm512_mul_epi32(a.0, b.0), _mm512_mul_epi32(odd(a.0), odd(b.0)));
            [_mm512_add_epi64(total[0], products.0), _mm512_add_epi64(total[1], products.1)]
        }
    }

    #[inline(always)]
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide {
        unsafe {
            let bound = Self(_mm512_slli_epi64::<32>(Self::splat(bound).0));
            [Self(wide[0]).correct(bound).0, Self(wide[1]).correct(bound).0]
        }
    }

    #[inline(always)]
    fn low(wide: Self::Wide) -> Self {
        unsafe { Self(_mm512_mask_shuffle_epi32::<_MM_PERM_CCAA>(wide[0], 0xaaaa, wide[1])) }
    }

    #[inline(always)]
    fn high(wide: Self::Wide) -> Self {
        unsafe { Self(_mm512_mask_shuffle_epi32::<_MM_PERM_DDBB>(wide[1], 0x5555, wide[0])) }
    }
}

impl Lanes for Avx512 {
    #[inline(always)]
    unsafe fn load_repeated<const COUNT: usize>(from: *const u32) -> Self {
        unsafe {
            Self(match COUNT {
                1 => _mm512_set1_epi32(from.read() as i32),
                2 => _mm512_set1_epi64(from.cast::<i64>().read_unaligned()),
                4 => _mm512_broadcast_i32x4(_mm_loadu_si128(from.cast())),
                8 => _mm512_broadcast_i64x4(_mm256_loadu_si256(from.cast())),
                _ => _mm512_loadu_si512(from.cast()),
            })
        }
    }

    #[inline(always)]
    fn permute(self, indices: Self) -> Self {
        unsafe { Self(_mm512_permutexvar_epi32(indices.0, self.0)) }
    }

    #[inline(always)]
    fn interleave(a: Self, b: Self) -> (Self, Self) {
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_epi32(a.0, low, b.0)), Self(_mm512_permutex2var_epi32(a.0, high, b.0)))
        }
    }

    #[inline(always)]
    fn deinterleave(a: Self, b: Self) -> (Self, Self) {
        unsafe {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            (Self(_mm512_permutex2var_epi32(a.0, even, b.0)), Self(_mm512_permutex2var_epi32(a.0, odd, b.0)))
        }
    }
}
