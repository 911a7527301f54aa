//! NumPy's `.npz` format: a zip archive of `.npy` files, here one for each of a model's inputs.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::Crc;
use flate2::read::DeflateDecoder;

use super::{Array, Wanted, check_shape, npy};

/// What starts each file of an archive.
pub const MAGIC: &[u8] = b"PK\x03\x04";

const DAMAGED: &str = "the archive is damaged or cut short; write it again with numpy.savez";
const STORED: u64 = 0;
const DEFLATED: u64 = 8;
/// The tag of the extra field that holds 64-bit lengths, which NumPy always writes.
const ZIP64: u64 = 1;
/// A long double has 16 bytes, and a `.npy` header at most 64 KiB.
const MOST_ELEMENT_BYTES: u64 = 16;
const MOST_HEADER_BYTES: u64 = 1 << 16;

struct Member<'a> {
    name: String,
    method: u64,
    checksum: u64,
    packed: &'a [u8],
}

/// Takes a little-endian number off the front.
fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(length).ok()?)
}

impl<'a> Member<'a> {
    /// Takes one file off the front, by its local header (PKWARE's APPNOTE, section 4.3.7).
    fn next(bytes: &mut &'a [u8]) -> Option<Self> {
        let [_magic, _version, _flags, method, _time, checksum, length, _unpacked, name, extra] =
            [4, 2, 2, 2, 4, 4, 4, 4, 2, 2].map(|width| number(bytes, width));
        let name = String::from_utf8_lossy(take(bytes, name?)?).into_owned();
        let mut extra = take(bytes, extra?)?;
        let mut length = length?;
        while length == u64::from(u32::MAX) {
            let (tag, size) = (number(&mut extra, 2)?, number(&mut extra, 2)?);
            let field = take(&mut extra, size)?;
            if tag == ZIP64 {
                length = number(&mut field.get(8..)?, 8)?;
            }
        }
        Some(Self { name, method: method?, checksum: checksum?, packed: take(bytes, length)? })
    }

    fn array(&self, wanted: Wanted) -> Result<Array> {
        let most = (wanted.max_elements as u64).saturating_mul(MOST_ELEMENT_BYTES).saturating_add(MOST_HEADER_BYTES);
        let mut bytes = Vec::new();
        match self.method {
            STORED => bytes.extend_from_slice(self.packed),
            DEFLATED => {
                _ = DeflateDecoder::new(self.packed).take(most).read_to_end(&mut bytes).ok().context(DAMAGED)?
            }
            _ => bail!("its compression is not supported; write it again with numpy.savez"),
        }
        ensure!(
            (bytes.len() as u64) < most,
            "it is beyond the limit of {} numbers; raise --max-elements",
            wanted.max_elements
        );
        let mut checksum = Crc::new();
        checksum.update(&bytes);
        ensure!(u64::from(checksum.sum()) == self.checksum, DAMAGED);
        let header = npy::Header::parse(&bytes)?;
        wanted.check_size(header.count())?;
        check_shape(&header.shape, wanted.shape)?;
        header.decode()
    }
}

/// The samples, each with its inputs flattened and joined. Arrays that the model does not take are ignored.
pub fn decode(mut bytes: &[u8], wanted: Wanted) -> Result<Array> {
    let mut members = Vec::new();
    while bytes.starts_with(MAGIC) {
        members.push(Member::next(&mut bytes).context(DAMAGED)?);
    }
    let names: Option<Vec<&str>> = members.iter().map(|member| member.name.strip_suffix(".npy")).collect();
    let names = names.context("this is a zip archive, such as .xlsx, and not NumPy's; save the sheet as CSV")?;
    let mut inputs = Vec::new();
    let mut elements = 0;
    for &(name, shape) in wanted.inputs {
        let is_only = wanted.inputs.len() == 1 && names.len() == 1;
        let Some(place) = names.iter().position(|&own| own == name || is_only) else {
            bail!("it has the arrays {names:?}, and the model also takes {name:?}; save each input under its name");
        };
        let array = members[place].array(Wanted { shape, ..wanted }).with_context(|| format!("array {name:?}"))?;
        elements += array.values.len();
        wanted.check_size(elements)?;
        inputs.push((array.values, shape.iter().product::<usize>()));
    }
    let counts: Vec<usize> = inputs.iter().map(|(values, size)| values.len() / size).collect();
    let count = counts.first().copied().unwrap_or(0);
    ensure!(counts.iter().all(|&own| own == count), "its arrays have {counts:?} samples; give the same number of each");
    let sample = |index: usize| inputs.iter().flat_map(move |(values, size)| &values[index * size..][..*size]);
    Ok(Array { shape: vec![count, wanted.size()], values: (0..count).flat_map(sample).copied().collect() })
}
