//! A kernel is a source file and the constants that specialise it.

use std::fmt::Write;

use crate::device::INLINE_BASES;

/// The shared memory that a block may have on every supported GPU.
pub(crate) const MAX_SHARED_BYTES: usize = 99 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Family {
    Rows,
    Columns,
    Convert,
    Matrix,
    Periodic,
    Stamp,
}

impl Family {
    /// The kernel's name.
    pub fn name(self) -> &'static str {
        self.file().0
    }

    fn file(self) -> (&'static str, &'static str) {
        match self {
            Self::Rows => ("rows", include_str!("../kernels/rows.cu")),
            Self::Columns => ("columns", include_str!("../kernels/columns.cu")),
            Self::Convert => ("convert", include_str!("../kernels/convert.cu")),
            Self::Matrix => {
                ("matrix", concat!(include_str!("../kernels/baby_step.cuh"), include_str!("../kernels/matrix.cu")))
            }
            Self::Periodic => {
                ("periodic", concat!(include_str!("../kernels/baby_step.cuh"), include_str!("../kernels/periodic.cu")))
            }
            Self::Stamp => ("stamp", include_str!("../kernels/stamp.cu")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Kernel {
    pub family: Family,
    pub constants: Vec<(&'static str, u32)>,
    /// The percentage of each multiprocessor's memory that is shared memory. Launches overlap only if it is the same.
    pub carveout: u32,
}

impl Kernel {
    pub const DEVICE_PRELUDE: &str = include_str!("../kernels/device.cuh");

    /// The whole text, given that of the target's primitives.
    pub fn source(&self, prelude: &str) -> String {
        let mut source = format!("#define INLINE_BASES {INLINE_BASES}\n");
        for (name, value) in &self.constants {
            writeln!(source, "#define {name} {value}").expect("writing to a string");
        }
        source.extend([prelude, include_str!("../kernels/job.cuh"), include_str!("../kernels/arithmetic.cuh")]);
        source + self.family.file().1
    }
}
