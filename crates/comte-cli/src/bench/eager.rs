//! `eager`: a matrix product and a polynomial as plain loops of rotations, products and sums, each beside the built-in
//! operation on the same data. N = 2^16, with 13 levels of 40 bits.

use std::time::Instant;

use anyhow::{Result, ensure};
use comte::ckks::{Ciphertext, Evaluator, KeyRequest, Matrix, Parameters, Polynomial, SecretKey, Values};

use super::{Bench, Record, precision};

pub const PARTS: &[&str] = &["eager/matrix", "eager/polynomial"];

const LEVELS: usize = 13;
/// The matrix's rows and columns.
const SIZE: usize = 128;
const DEGREE: usize = 63;
/// The polynomial's terms are summed in blocks of this many.
const BLOCK: usize = 8;
/// The worst slot of a right result has more bits than this.
const LEAST_BITS: f64 = 18.0;

/// One computation, written in two ways.
struct Contest<'a> {
    name: &'static str,
    keys: KeyRequest,
    input: Vec<f64>,
    expected: Vec<f64>,
    by_loops: &'a dyn Fn(&Evaluator, &Ciphertext) -> comte::Result<Ciphertext>,
    built_in: &'a dyn Fn(&Evaluator, &Ciphertext) -> comte::Result<Ciphertext>,
}

pub fn run(bench: &Bench) -> Result<()> {
    let parameters = Parameters::builder().log_degree(16).scale_bits(40).depth(LEVELS).build()?;
    if bench.wants("eager/matrix") {
        matrix(bench, &parameters)?;
    }
    if bench.wants("eager/polynomial") {
        polynomial(bench, &parameters)?;
    }
    Ok(())
}

fn random(count: usize) -> Vec<f64> {
    (0..count).map(|_| 2.0 * fastrand::f64() - 1.0).collect()
}

fn matrix(bench: &Bench, parameters: &Parameters) -> Result<()> {
    let rows: Vec<Vec<f64>> = (0..SIZE).map(|_| random(SIZE)).collect();
    let diagonals: Vec<Values> = (0..SIZE).map(|steps| diagonal(&rows, steps).into()).collect();
    let matrix = Matrix::from_rows(&rows)?;
    let input = random(SIZE);
    let contest = Contest {
        name: "eager/matrix",
        keys: KeyRequest::new().rotations(1..SIZE as i64).matrix(&matrix),
        expected: rows.iter().map(|row| row.iter().zip(&input).map(|(a, b)| a * b).sum()).collect(),
        input,
        by_loops: &|server, x| product_by_diagonals(server, x, &diagonals),
        built_in: &|server, x| server.transform(&matrix, x),
    };
    contest.run(bench, parameters)
}

fn diagonal(rows: &[Vec<f64>], steps: usize) -> Vec<f64> {
    rows.iter().enumerate().map(|(index, row)| row[(index + steps) % row.len()]).collect()
}

fn product_by_diagonals(server: &Evaluator, x: &Ciphertext, diagonals: &[Values]) -> comte::Result<Ciphertext> {
    let mut sum = server.multiply_plain(x, diagonals[0].clone())?;
    for (steps, diagonal) in (0..).zip(diagonals).skip(1) {
        sum = server.add(&sum, &server.multiply_plain(&server.rotate(x, steps)?, diagonal.clone())?)?;
    }
    Ok(sum)
}

fn polynomial(bench: &Bench, parameters: &Parameters) -> Result<()> {
    // They fall as a Taylor series' do. Otherwise the slope near 1 would magnify the noise a few hundred times.
    let coefficients: Vec<f64> = random(DEGREE + 1).iter().zip(1..).map(|(c, k)| c / f64::from(k)).collect();
    let evaluate = |x: f64| coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient);
    let polynomial = Polynomial::approximate(evaluate, -1.0..=1.0, DEGREE)?;
    let input = random(parameters.slots());
    let contest = Contest {
        name: "eager/polynomial",
        keys: KeyRequest::new(),
        expected: input.iter().copied().map(evaluate).collect(),
        input,
        by_loops: &|server, x| polynomial_by_blocks(server, x, &coefficients),
        built_in: &|server, x| server.polynomial(x, &polynomial),
    };
    contest.run(bench, parameters)
}

/// Paterson and Stockmeyer's method: a sum of the first powers for each block of coefficients, and then a tree that
/// joins the blocks.
fn polynomial_by_blocks(server: &Evaluator, x: &Ciphertext, coefficients: &[f64]) -> comte::Result<Ciphertext> {
    // Entry k is x^(k + 1).
    let mut powers = vec![x.clone()];
    for exponent in 2..=BLOCK {
        powers.push(server.multiply(&powers[exponent / 2 - 1], &powers[exponent.div_ceil(2) - 1])?);
    }
    let mut parts = Vec::new();
    for block in coefficients.chunks(BLOCK) {
        let mut sum = server.add_plain(&server.multiply_plain(x, block[1])?, block[0])?;
        for (power, &coefficient) in powers[1..].iter().zip(&block[2..]) {
            sum = server.add(&sum, &server.multiply_plain(power, coefficient)?)?;
        }
        parts.push(sum);
    }
    let mut power = powers[BLOCK - 1].clone();
    while parts.len() > 1 {
        let join = |pair: &[Ciphertext]| server.add(&pair[0], &server.multiply(&pair[1], &power)?);
        parts = parts.chunks(2).map(join).collect::<comte::Result<_>>()?;
        if parts.len() > 1 {
            power = server.multiply(&power, &power)?;
        }
    }
    Ok(parts.swap_remove(0))
}

impl Contest<'_> {
    fn run(&self, bench: &Bench, parameters: &Parameters) -> Result<()> {
        let start = Instant::now();
        let secret = SecretKey::generate(parameters)?;
        let keys = secret.evaluation_keys(&self.keys)?;
        let server = Evaluator::new(&keys, &bench.device)?;
        let x = secret.encrypt(&self.input, -1.0..=1.0)?;
        let warm = [(self.by_loops)(&server, &x)?, (self.built_in)(&server, &x)?];
        bench.device.synchronize()?;
        drop(warm);
        let setup_seconds = start.elapsed().as_secs_f64();
        let worst_bits = |output: &Ciphertext| {
            let (_, bits) = precision(secret.decrypt(output)?.iter().zip(&self.expected).map(|(a, b)| (a - b).abs()));
            ensure!(bits >= LEAST_BITS, "{} gave a wrong result: its worst slot has {bits:.1} bits", self.name);
            Ok(bits)
        };
        let (timing, output) = bench.time(|| Ok((self.by_loops)(&server, &x)?))?;
        let (built_in, built_in_output) = bench.time(|| Ok((self.built_in)(&server, &x)?))?;
        let ratio = timing.seconds / built_in.seconds;
        let record = Record::new(self.name, timing, setup_seconds, keys.stored_bytes())
            .with("worst_bits", worst_bits(&output)?)
            .with("built_in_seconds", built_in.seconds)
            .with("built_in_worst_bits", worst_bits(&built_in_output)?);
        bench.report(record.with("ratio", ratio))
    }
}
