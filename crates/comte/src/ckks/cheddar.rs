//! The JSON parameter files of Cheddar, the reference implementation of the 25-30 prime system.

use comte_ckks::Security;
use comte_ckks::parameters::Description;
use comte_math::Level;
use comte_math::chain::{Chain, Counts};
use serde::Deserialize;

use super::Parameters;
use crate::{Error, ErrorKind, Result};

#[derive(Deserialize)]
struct File {
    log_degree: u32,
    log_default_scale: u32,
    #[serde(default)]
    terminal_primes: Vec<u32>,
    main_primes: Vec<u32>,
    auxiliary_primes: Vec<u32>,
    /// The main and the terminal primes of each level, from the bottom.
    level_config: Vec<(usize, usize)>,
    #[serde(default)]
    additional_base: (usize, usize),
}

impl Parameters {
    /// The ring, scale, primes and levels of one of Cheddar's JSON parameter files.
    ///
    /// All its primes together must be within the 128-bit bound. Every level serves for multiplication: the file's
    /// bootstrap is not taken over, nor are its secrets' weights, as Comte's secret is always uniform ternary.
    pub fn from_cheddar_json(json: &str) -> Result<Self> {
        parse(json, Security::Bits128)
    }

    /// As [`Self::from_cheddar_json`], giving up all security.
    pub fn insecure_from_cheddar_json(json: &str) -> Result<Self> {
        parse(json, Security::Insecure)
    }
}

fn parse(json: &str, security: Security) -> Result<Parameters> {
    let file: File = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        Error::new(ErrorKind::Format, format!("it is not a Cheddar parameter file: {error}; compare it with one"))
    })?;
    if file.additional_base != (0, 0) {
        return Err(Error::new(ErrorKind::Parameters, "additional_base is not supported; count it in level_config"));
    }
    let levels: Vec<Counts> = file.level_config.iter().map(|&(main, terminal)| Counts { main, terminal }).collect();
    let parameters = comte_ckks::Parameters::new(Description {
        log_degree: file.log_degree,
        security,
        scale_bits: file.log_default_scale,
        top: Level(levels.len().saturating_sub(1)),
        chain: Chain { terminal: file.terminal_primes, main: file.main_primes, levels },
        auxiliary: file.auxiliary_primes,
        bootstrap: None,
        master: None,
    })?;
    let ring = parameters.ring();
    security.check(file.log_degree, ring.primes().map(|prime| ring.modulus(prime).bits()).sum(), false)?;
    Ok(Parameters(parameters))
}
