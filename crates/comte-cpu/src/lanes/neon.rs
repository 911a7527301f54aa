//! Four lanes of NEON.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each block needs only the instruction set, which `run` has")]

use std::arch::aarch64::*;

use super::{Kernel, Lanes, Vector};

#[target_feature(enable = "neon")]
pub(super) fn run(kernel: impl Kernel) {
    kernel.run::<Neon>();
}

#[derive(Clone, Copy)]
struct Neon(uint32x4_t);

impl Vector for Neon {
    const WIDTH: usize = 4;

    /// The first two lanes and the last two.
    type Wide = [uint64x2_t; 2];

    #[inline(always)]
    fn splat(word: u32) -> Self {
        unsafe { Self(vdupq_n_u32(word)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        unsafe { Self::load_repeated::<{ Self::WIDTH }>(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32) {
        unsafe { vst1q_u32(to, self.0) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        unsafe { Self(vaddq_u32(self.0, other.0)) }
    }

    #[inline(always)]
    fn subtract(self, other: Self) -> Self {
        unsafe { Self(vsubq_u32(self.0, other.0)) }
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        unsafe { Self(vminq_u32(self.0, other.0)) }
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        unsafe { Self(vmulq_u32(self.0, other.0)) }
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        unsafe { Self(vreinterpretq_u32_s32(vshlq_s32(vreinterpretq_s32_u32(self.0), vdupq_n_s32(-(bits as i32))))) }
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        unsafe { [vdupq_n_u64(0); 2] }
    }

    #[inline(always)]
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe { [vmlal_u32(total[0], vget_low_u32(a.0), vget_low_u32(b.0)), vmlal_high_u32(total[1], a.0, b.0)] }
    }

    #[inline(always)]
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide {
        unsafe {
            let (a, b) = (vreinterpretq_s32_u32(a.0), vreinterpretq_s32_u32(b.0));
            let first = vmlal_s32(vreinterpretq_s64_u64(total[0]), vget_low_s32(a), vget_low_s32(b));
            let last = vmlal_high_s32(vreinterpretq_s64_u64(total[1]), a, b);
            [vreinterpretq_u64_s64(first), vreinterpretq_u64_s64(last)]
        }
    }

    #[inline(always)]
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide {
        unsafe {
            let bound = Self(vreinterpretq_u32_u64(vdupq_n_u64(u64::from(bound) << 32)));
            let first = Self(vreinterpretq_u32_u64(wide[0])).correct(bound);
            let last = Self(vreinterpretq_u32_u64(wide[1])).correct(bound);
            [vreinterpretq_u64_u32(first.0), vreinterpretq_u64_u32(last.0)]
        }
    }

    #[inline(always)]
    fn low(wide: Self::Wide) -> Self {
        unsafe { Self(vuzp1q_u32(vreinterpretq_u32_u64(wide[0]), vreinterpretq_u32_u64(wide[1]))) }
    }

    #[inline(always)]
    fn high(wide: Self::Wide) -> Self {
        unsafe { Self(vuzp2q_u32(vreinterpretq_u32_u64(wide[0]), vreinterpretq_u32_u64(wide[1]))) }
    }
}

impl Lanes for Neon {
    #[inline(always)]
    unsafe fn load_repeated<const COUNT: usize>(from: *const u32) -> Self {
        unsafe {
            Self(match COUNT {
                1 => vld1q_dup_u32(from),
                2 => vcombine_u32(vld1_u32(from), vld1_u32(from)),
                _ => vld1q_u32(from),
            })
        }
    }

    #[inline(always)]
    fn permute(self, indices: Self) -> Self {
        unsafe {
            let bytes = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), vandq_u32(indices.0, vdupq_n_u32(3)), 0x0404_0404);
            Self(vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(self.0), vreinterpretq_u8_u32(bytes))))
        }
    }

    #[inline(always)]
    fn interleave(a: Self, b: Self) -> (Self, Self) {
        unsafe { (Self(vzip1q_u32(a.0, b.0)), Self(vzip2q_u32(a.0, b.0))) }
    }

    #[inline(always)]
    fn deinterleave(a: Self, b: Self) -> (Self, Self) {
        unsafe { (Self(vuzp1q_u32(a.0, b.0)), Self(vuzp2q_u32(a.0, b.0))) }
    }
}
