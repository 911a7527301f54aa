//! Vectors of 32-bit words, and the choice of instruction set.
//!
//! The SIMD types are private to this module, and only [`InstructionSet::run`] names them, after the processor has been
//! asked. That is why their methods are safe. All code over [`Lanes`] must be `#[inline(always)]` and free of
//! closures, or it is compiled without the instruction set and every operation becomes a call.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;
mod strip;

use std::fmt;

pub(crate) use strip::Strip;

/// The most lanes of any instruction set.
pub(crate) const MAX_WIDTH: usize = 16;

/// `0, 1, 2, ...`
pub(crate) const LANE_NUMBERS: [u32; MAX_WIDTH] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Words side by side. Arithmetic goes lane by lane, wraps, and takes the same time for all values.
pub(crate) trait Vector: Copy {
    /// The number of lanes: a power of two.
    const WIDTH: usize;

    /// 64 bits for each lane.
    type Wide: Copy;

    fn splat(word: u32) -> Self;

    /// # Safety
    /// `WIDTH` words must be readable.
    unsafe fn load(from: *const u32) -> Self;

    /// # Safety
    /// `WIDTH` words must be writable.
    unsafe fn store(self, to: *mut u32);

    fn add(self, other: Self) -> Self;

    fn subtract(self, other: Self) -> Self;

    /// The unsigned minimum.
    fn min(self, other: Self) -> Self;

    /// The low half of the product.
    fn multiply(self, other: Self) -> Self;

    /// The arithmetic shift, by fewer than 32 bits.
    fn shift_right(self, bits: u32) -> Self;

    fn wide_zero() -> Self::Wide;

    /// `total + a b`, unsigned.
    fn multiply_add(total: Self::Wide, a: Self, b: Self) -> Self::Wide;

    /// `total + a b`, signed.
    fn multiply_add_signed(total: Self::Wide, a: Self, b: Self) -> Self::Wide;

    /// Takes `bound` from each high half that is at least that.
    fn correct_high(wide: Self::Wide, bound: u32) -> Self::Wide;

    fn low(wide: Self::Wide) -> Self;

    fn high(wide: Self::Wide) -> Self;

    /// The first `WIDTH` words of a slice.
    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        // SAFETY: slicing checks the length.
        unsafe { Self::load(words[..Self::WIDTH].as_ptr()) }
    }

    /// Overwrites the first `WIDTH` words of a slice.
    #[inline(always)]
    fn write(self, words: &mut [u32]) {
        // SAFETY: slicing checks the length.
        unsafe { self.store(words[..Self::WIDTH].as_mut_ptr()) }
    }

    /// The high half of the unsigned product.
    #[inline(always)]
    fn multiply_high(self, other: Self) -> Self {
        Self::high(Self::multiply_add(Self::wide_zero(), self, other))
    }

    /// Takes `bound` from each lane that is at least that: from `[0, 2 bound)` to `[0, bound)`.
    #[inline(always)]
    fn correct(self, bound: Self) -> Self {
        self.min(self.subtract(bound))
    }

    /// Adds `bound` to each negative lane: from `[-bound, bound)` to `[0, bound)`.
    #[inline(always)]
    fn lift(self, bound: Self) -> Self {
        self.min(self.add(bound))
    }
}

/// One register of an instruction set, whose lanes can also be rearranged.
pub(crate) trait Lanes: Vector {
    /// Lane `i` is word `i % COUNT`, for a power of two `COUNT`.
    ///
    /// # Safety
    /// `min(COUNT, WIDTH)` words must be readable.
    unsafe fn load_repeated<const COUNT: usize>(from: *const u32) -> Self;

    /// Lane `i` is lane `indices[i] % WIDTH`.
    fn permute(self, indices: Self) -> Self;

    /// `a0 b0 a1 b1 ...`, across two vectors.
    fn interleave(a: Self, b: Self) -> (Self, Self);

    /// Undoes [`Self::interleave`].
    fn deinterleave(a: Self, b: Self) -> (Self, Self);
}

/// Asks for the cache lines of `words` words ahead of their use. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(from: *const u32, words: usize) {
    for line in 0..words / crate::memory::LINE {
        let address = from.wrapping_add(line * crate::memory::LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
        };
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }
}

/// Work that is written once for all lanes.
pub(crate) trait Kernel {
    fn run<L: Lanes>(self);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl InstructionSet {
    /// One word at a time, on any processor.
    pub const SCALAR: Self = Self(Kind::Scalar);

    /// All that this processor has, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let kinds = [
            (Kind::Scalar, true),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, is_x86_feature_detected!("avx2")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, std::arch::is_aarch64_feature_detected!("neon")),
        ];
        kinds.into_iter().filter_map(|(kind, present)| present.then_some(Self(kind)))
    }

    /// The fastest that this processor has.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::SCALAR)
    }

    /// Itself, unless `length` words are too few for the kernels' blocks of vectors.
    pub(crate) fn for_length(self, length: usize) -> Self {
        if length < MAX_WIDTH * MAX_WIDTH { Self::SCALAR } else { self }
    }

    /// The number of lanes.
    pub(crate) fn width(self) -> usize {
        struct Width<'a>(&'a mut usize);
        impl Kernel for Width<'_> {
            fn run<L: Lanes>(self) {
                *self.0 = L::WIDTH;
            }
        }
        let mut width = 1;
        self.run(Width(&mut width));
        width
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            Kind::Scalar => kernel.run::<scalar::Scalar>(),
            // SAFETY: only `available` makes this kind, when the processor has it.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe { avx2::run(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe { avx512::run(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => unsafe { neon::run(kernel) },
        }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.0 {
            Kind::Scalar => "scalar",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "AVX-512",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "NEON",
        })
    }
}
