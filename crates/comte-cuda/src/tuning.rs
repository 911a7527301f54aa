//! The choices that change how fast a plan runs, and never its residues.

use std::fmt;
use std::ops::Index;
use std::str::FromStr;

/// Declares each setting with its name and its values, the default first.
macro_rules! settings {
    ($($(#[$about:meta])* $setting:ident: $name:literal, $values:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Setting {
            $($(#[$about])* $setting,)*
        }

        impl Setting {
            pub const ALL: &[Self] = &[$(Self::$setting,)*];

            pub fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            pub fn values(self) -> &'static [u32] {
                match self {
                    $(Self::$setting => &$values,)*
                }
            }
        }
    };
}

settings! {
    /// What a wave should write, in percent of what the card's limits suggest.
    WaveSize: "wave-size", [100, 50, 200];
    /// Whether a launch starts while the one before it ends.
    Overlap: "overlap", [1, 0];
    /// Whether terms that need nothing from the last wave run while it does.
    EarlyTerms: "early-terms", [1, 0];
    /// The most launches that are made one by one, and not as a graph.
    DirectLaunches: "direct-launches", [0, 8];
    /// How much of a multiprocessor's cache is shared memory, in KiB, where it has that much.
    SharedMemory: "shared-memory", [164, 196];
    /// The most blocks for each multiprocessor at which a launch is made to spread evenly.
    SpreadDepth: "spread-depth", [3, 0, 2];
    /// Whether the L2 cache is told of last reads.
    EvictionHints: "eviction-hints", [1, 0];
    /// Whether a halfway limb leaves the L2 cache unwritten once it has been read.
    Discard: "discard", [1, 0];
    /// The blocks on a multiprocessor, for rows with two sums.
    PairBlocks: "pair-blocks", [3, 2];
    /// The same, for rows with one.
    SingleBlocks: "single-blocks", [4, 3];
    /// The same, for rows that are only transformed.
    UnaryBlocks: "unary-blocks", [5, 4, 6];
    /// The most blocks for each multiprocessor at which rows load their factors early.
    RoomyDepth: "roomy-depth", [2, 0, 4];
    /// Which rows prefetch: none, those that load their factors early, or all.
    RowPrefetch: "row-prefetch", [1, 0, 2];
    /// The columns that a thread transforms.
    ColumnWidth: "column-width", [2, 1, 4];
    /// Whether conversions, and linear transforms with periodic diagonals, run on tensor cores.
    TensorCores: "tensor-cores", [1, 0];
    /// The warps on a multiprocessor, for conversions.
    ConvertWarps: "convert-warps", [16, 12, 8];
    /// Whether a conversion's constants are copied to shared memory.
    StagedConstants: "staged-constants", [1, 0];
    /// The registers for a thread's sums and operands in a linear transform.
    MatrixRegisters: "matrix-registers", [100, 56];
    /// How many baby steps ahead a linear transform prefetches.
    MatrixPrefetch: "matrix-prefetch", [1, 0, 2];
}

/// A value for each setting. As text, `name=value` pairs with commas between; those left out have their defaults,
/// which are the best on an H100 and valid on every supported GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning([u32; Setting::ALL.len()]);

impl Tuning {
    pub(crate) fn with(mut self, setting: Setting, value: u32) -> Self {
        self.0[setting as usize] = value;
        self
    }

    /// Each tuning that differs from this in one setting.
    pub fn neighbours(self) -> impl Iterator<Item = Self> {
        let all = Setting::ALL
            .iter()
            .flat_map(move |&setting| setting.values().iter().map(move |&value| self.with(setting, value)));
        all.filter(move |&other| other != self)
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self(std::array::from_fn(|index| Setting::ALL[index].values()[0]))
    }
}

impl Index<Setting> for Tuning {
    type Output = u32;

    fn index(&self, setting: Setting) -> &u32 {
        &self.0[setting as usize]
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changed = Setting::ALL.iter().filter(|&&setting| self[setting] != setting.values()[0]);
        let pairs: Vec<String> = changed.map(|&setting| format!("{}={}", setting.name(), self[setting])).collect();
        formatter.pad(&pairs.join(","))
    }
}

impl FromStr for Tuning {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').filter(|pair| !pair.is_empty()).try_fold(Self::default(), |tuning, pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let &setting = Setting::ALL.iter().find(|setting| setting.name() == name).ok_or_else(|| {
                let names: Vec<_> = Setting::ALL.iter().map(|setting| setting.name()).collect();
                format!("{name:?} is not a setting; choose from {}", names.join(", "))
            })?;
            let allowed = value.parse().ok().filter(|value| setting.values().contains(value));
            Ok(tuning.with(setting, allowed.ok_or(format!("{name} is {value:?}; choose from {:?}", setting.values()))?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips_and_only_listed_values_are_accepted() {
        for tuning in Tuning::default().neighbours().flat_map(Tuning::neighbours) {
            assert_eq!(tuning.to_string().parse(), Ok(tuning));
        }
        assert_eq!("column-width=3".parse::<Tuning>().unwrap_err(), "column-width is \"3\"; choose from [2, 1, 4]");
        assert!("width=2".parse::<Tuning>().unwrap_err().starts_with("\"width\" is not a setting"));
    }
}
