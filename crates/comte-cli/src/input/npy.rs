//! NumPy's `.npy` format, versions 1 to 3: any real type, byte order and axis order.
//!
//! The header is a Python literal, but for an array of numbers always a flat dictionary, so no Python is parsed.

use anyhow::{Context, Result, bail, ensure};

use super::Array;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// A checked header, with the bytes that it describes.
pub struct Header<'a> {
    pub shape: Vec<usize>,
    column_major: bool,
    big_endian: bool,
    width: usize,
    /// From the element's bits, zero-extended.
    convert: fn(u128) -> f64,
    data: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC).context("it is not a .npy file; write it with numpy.save")?;
        let damaged = "its .npy header is damaged or cut short; write it again with numpy.save";
        let (length, rest) = match rest {
            [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            _ => bail!(damaged),
        };
        let (text, data) = rest.split_at_checked(length as usize).context(damaged)?;
        let text = String::from_utf8_lossy(text).replace('"', "'").replace(' ', "");
        let field = |start: &str, end: &[char]| text.split_once(start)?.1.split(end).next();

        ensure!(!text.contains("'descr':["), "it is an array of records; save the numbers alone, as a plain array");
        let kind = field("'descr':'", &['\'']).context(damaged)?;
        let (width, convert) = element(kind.trim_start_matches(['<', '>', '|', '=']))
            .with_context(|| format!("its type {kind:?} is not a real number; convert it with astype(float)"))?;
        let column_major = match field("'fortran_order':", &[',', '}']) {
            Some("True") => true,
            Some("False") => false,
            _ => bail!(damaged),
        };
        let lengths = field("'shape':(", &[')']).context(damaged)?.split_terminator(',');
        let shape: Option<Vec<usize>> = lengths.map(|length| length.trim_end_matches('L').parse().ok()).collect();
        let shape = shape.context(damaged)?;
        let needed = shape.iter().try_fold(width, |bytes, &length| bytes.checked_mul(length)).context(damaged)?;
        ensure!(
            data.len() == needed,
            "its header announces {needed} bytes of data and {} follow; copy or save the file again",
            data.len()
        );
        Ok(Self { shape, column_major, big_endian: kind.starts_with('>'), width, convert, data })
    }

    pub fn count(&self) -> usize {
        self.data.len() / self.width
    }

    pub fn decode(self) -> Result<Array> {
        let mut values = Vec::new();
        values.try_reserve_exact(self.count()).context("it does not fit in memory; split it into smaller files")?;
        values.extend((0..self.count()).map(|index| {
            let bytes = self.data[self.position(index) * self.width..][..self.width].iter();
            let append = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
            (self.convert)(if self.big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
        }));
        Ok(Array { shape: self.shape, values })
    }

    /// Where the element with this row-major index is stored.
    fn position(&self, mut index: usize) -> usize {
        if !self.column_major {
            return index;
        }
        self.shape.iter().rev().fold(0, |position, length| {
            let coordinate = index % length;
            index /= length;
            position * length + coordinate
        })
    }
}

type Element = (usize, fn(u128) -> f64);

fn element(kind: &str) -> Option<Element> {
    Some(match kind {
        "b1" | "u1" => (1, |bits| f64::from(bits as u8)),
        "u2" => (2, |bits| f64::from(bits as u16)),
        "u4" => (4, |bits| f64::from(bits as u32)),
        "u8" => (8, |bits| bits as u64 as f64),
        "i1" => (1, |bits| f64::from(bits as i8)),
        "i2" => (2, |bits| f64::from(bits as i16)),
        "i4" => (4, |bits| f64::from(bits as i32)),
        "i8" => (8, |bits| bits as i64 as f64),
        "f2" => (2, |bits| half::f16::from_bits(bits as u16).to_f64()),
        "f4" => (4, |bits| f64::from(f32::from_bits(bits as u32))),
        "f8" => (8, |bits| f64::from_bits(bits as u64)),
        // A `longdouble` is whatever the machine's C compiler makes it, as it is for NumPy.
        "f16" if cfg!(target_arch = "x86_64") => (16, x87),
        _ => return None,
    })
}

/// Sign, 15 bits of exponent, and 64 of significand with the leading one written out.
fn x87(bits: u128) -> f64 {
    let exponent = (bits >> 64) as i32 & 0x7fff;
    let magnitude = bits as u64 as f64 / 2f64.powi(63) * 2f64.powi(exponent - 16383);
    if bits >> 79 & 1 == 1 { -magnitude } else { magnitude }
}
