//! The largest secure moduli.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The work that the best known attack must take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Security {
    #[default]
    Bits128,
    Bits192,
    Bits256,
    /// No bound: for tests on small rings.
    Insecure,
}

impl Security {
    /// The security level in bits; 0 for [`Self::Insecure`].
    pub fn bits(self) -> u32 {
        match self {
            Self::Bits128 => 128,
            Self::Bits192 => 192,
            Self::Bits256 => 256,
            Self::Insecure => 0,
        }
    }

    /// The largest log2(PQ) under a uniform ternary secret, from Bossuat et al., "Security Guidelines for
    /// Implementing Homomorphic Encryption" (2024). `None` is no bound.
    pub fn modulus_limit(self, log_degree: u32) -> Option<u32> {
        let from_degree_2048: [u32; 7] = match self {
            Self::Bits128 => [53, 106, 214, 430, 868, 1747, 3523],
            Self::Bits192 => [36, 73, 147, 297, 597, 1199, 2411],
            Self::Bits256 => [27, 56, 114, 230, 462, 929, 1866],
            Self::Insecure => return None,
        };
        Some(log_degree.checked_sub(11).and_then(|row| from_degree_2048.get(row as usize)).copied().unwrap_or(0))
    }

    /// The same under the bootstrap's secret of weight 32. It is known only for 128 bits.
    pub fn sparse_modulus_limit(self, log_degree: u32) -> Option<u32> {
        match (self, log_degree) {
            (Self::Insecure, _) => None,
            (Self::Bits128, 14) => Some(77),
            (Self::Bits128, 15) => Some(164),
            (Self::Bits128, 16..) => Some(349),
            _ => Some(0),
        }
    }

    /// Refuses a modulus of `bits` under the dense or the sparse secret.
    pub fn check(self, log_degree: u32, bits: f64, sparse: bool) -> Result<()> {
        match if sparse { self.sparse_modulus_limit(log_degree) } else { self.modulus_limit(log_degree) } {
            Some(limit) if bits > f64::from(limit) => {
                Err(Error::Insecure { bits: bits.ceil(), limit, security: self.bits(), log_degree })
            }
            _ => Ok(()),
        }
    }
}
