//! Eight lanes of AVX2.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each block needs only the instruction set, which `run` has")]

use std::arch::x86_64::*;

use super::{Kernel, Lanes, Vector};

#[target_feature(enable = "avx2")]
pub(super) fn run(kernel: impl Kernel) {
    kernel.run::<Avx2>();
}

#[derive(Clone, Copy)]
struct Avx2(__m256i);

/// Copies each odd lane to the even one below it, where the wide multiplication reads.
#[inline(always)]
fn odd(a: __m256i) -> __m256i {
    unsafe { _mm256_castps_si256(_mm256_movehdup_ps(_mm256_castsi256_ps(a))) }
}

/// Hides where a value came from. The compiler otherwise turns a sum of deinterleaved lanes into a slow `vphaddd`.
#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut a: __m256i) -> __m256i {
    unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) a, options(pure, nomem, nostack, preserves_flags)) };
    a
}

impl Vector for Avx2 {
    const WIDTH: usize = 8;

    /// The even lanes and the odd ones.
    type Wide = [__m256i; 2];

    #[inline(always)]
    fn splat(word: u32) -> Self {
        unsafe { Self(_mm256_set1_epi32(word as i32)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        unsafe { Self::load_repeated::<{ Self::WIDTH }>(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        unsafe { _mm256_storeu_si256(to.cast(), self.0) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        unsafe { Self(_mm256_add_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Self {
        unsafe { Self(_mm256_sub_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        unsafe { Self(_mm256_min_epu32(self.0, other.0)) }
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        unsafe { Self(_mm256_mullo_epi32(self.0, other.0)) }
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        unsafe { Self(_mm256_srav_epi32(self.0, Self::splat(bits).0)) }
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        unsafe { [_mm256_setzero_si256(); 2] }
    }

    #[inline(always)]
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe {
            let products = (_mm256_mul_epu32(a.0, b.0), _mm256_mul_epu32(odd(a.0), odd(b.0)));
            [_mm256_add_epi64(total[0], products.0), _mm256_add_epi64(total[1], products.1)]
        }
    }

    #[inline(always)]
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe {
            let products = (_mm256_mul_epi32(a.0, b.0), _mm256_mul_epi32(odd(a.0), odd(b.0)));
            [_mm256_add_epi64(total[0], products.0), _mm256_add_epi64(total[1], products.1)]
        }
    }

    #[inline(always)]
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide {
        unsafe {
            let bound = Self(_mm256_slli_epi64::<32>(Self::splat(bound).0));
            [Self(wide[0]).correct(bound).0, Self(wide[1]).correct(bound).0]
        }
    }

    #[inline(always)]
    fn low(wide: Self::Wide) -> Self {
        unsafe { Self(_mm256_blend_epi32::<0xaa>(wide[0], _mm256_slli_epi64::<32>(wide[1]))) }
    }

    #[inline(always)]
    fn high(wide: Self::Wide) -> Self {
        unsafe { Self(_mm256_blend_epi32::<0xaa>(odd(wide[0]), wide[1])) }
    }
}

impl Lanes for Avx2 {
    #[inline(always)]
    unsafe fn load_repeated<const COUNT: usize>(from: *const u32) -> Self {
        unsafe {
            Self(match COUNT {
                1 => _mm256_set1_epi32(from.read() as i32),
                2 => _mm256_set1_epi64x(from.cast::<i64>().read_unaligned()),
                4 => _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast())),
                _ => _mm256_loadu_si256(from.cast()),
            })
        }
    }

    #[inline(always)]
    fn permute(self, indices: Self) -> Self {
        unsafe { Self(_mm256_permutevar8x32_epi32(self.0, indices.0)) }
    }

    #[inline(always)]
    fn interleave(a: Self, b: Self) -> (Self, Self) {
        unsafe {
            let (low, high) = (_mm256_unpacklo_epi32(a.0, b.0), _mm256_unpackhi_epi32(a.0, b.0));
            (Self(_mm256_permute2x128_si256::<0x20>(low, high)), Self(_mm256_permute2x128_si256::<0x31>(low, high)))
        }
    }

    #[inline(always)]
    fn deinterleave(a: Self, b: Self) -> (Self, Self) {
        unsafe {
            let low = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x20>(a.0, b.0));
            let high = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x31>(a.0, b.0));
            let (even, odd) = (_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high));
            (Self(opaque(_mm256_castps_si256(even))), Self(_mm256_castps_si256(odd)))
        }
    }
}
