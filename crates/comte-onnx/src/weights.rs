//! Stored tensors, in the model or in a file beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use comte_graph::{Array, Graph};
use half::{bf16, f16};

use crate::tensor::{Kind, Tensor};
use crate::{Error, Options, proto};

/// Where tensors may come from, and how large they may be.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub model_file: Option<&'a Path>,
    pub options: &'a Options,
    /// Whether the inputs are zeros that only show the results' shapes, so that no category is unknown.
    pub is_probe: bool,
}

type Element = (usize, fn(u64) -> f64);

/// The bytes of an element, and its value from its bits.
fn element(data_type: i32) -> Option<Element> {
    Some(match data_type {
        1 => (4, |bits| f64::from(f32::from_bits(bits as u32))),
        2 | 9 => (1, |bits| f64::from(bits as u8)),
        3 => (1, |bits| f64::from(bits as i8)),
        4 => (2, |bits| f64::from(bits as u16)),
        5 => (2, |bits| f64::from(bits as i16)),
        6 => (4, |bits| f64::from(bits as i32)),
        7 => (8, |bits| bits as i64 as f64),
        10 => (2, |bits| f16::from_bits(bits as u16).to_f64()),
        11 => (8, f64::from_bits),
        12 => (4, |bits| f64::from(bits as u32)),
        13 => (8, |bits| bits as f64),
        16 => (2, |bits| bf16::from_bits(bits as u16).to_f64()),
        _ => return None,
    })
}

impl<'a> Source<'a> {
    pub fn new(model_file: Option<&'a Path>, options: &'a Options) -> Self {
        Self { model_file, options, is_probe: false }
    }

    /// Adds a stored tensor to the graph as a constant.
    pub fn load(&self, stored: &proto::Tensor, graph: &mut Graph) -> Result<Tensor, Error> {
        let name = &stored.name;
        let damaged = |what| Error::Invalid(format!("tensor {name:?} {what}; export the model again"));
        let shape: Result<Vec<usize>, _> = stored.dims.iter().map(|&length| usize::try_from(length)).collect();
        let shape = shape.map_err(|_| damaged("has a negative length"))?;
        let count = self.options.elements(&shape)?;
        let kind = Kind::of(stored.data_type.into()).ok_or_else(|| {
            let number = stored.data_type;
            Error::Invalid(format!("tensor {name:?} has the unsupported element type {number}; export it as float32"))
        })?;
        let values: Vec<f64> = match element(stored.data_type) {
            None => (0..stored.strings.len()).map(|place| place as f64).collect(),
            Some((width, convert)) if stored.location == 1 || !stored.raw.is_empty() => {
                let external = (stored.location == 1).then(|| self.external(stored, count * width)).transpose()?;
                let bytes = external.as_deref().unwrap_or(&stored.raw);
                let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                if bytes.len() != count * width {
                    return Err(damaged("has more or less data than its shape holds"));
                }
                bytes.chunks_exact(width).map(|bytes| convert(bits(bytes))).collect()
            }
            Some((_, convert)) => match stored.data_type {
                1 => stored.floats.iter().map(|&value| value.into()).collect(),
                11 => stored.doubles.clone(),
                7 => stored.int64s.iter().map(|&value| value as f64).collect(),
                12 | 13 => stored.uint64s.iter().map(|&bits| convert(bits)).collect(),
                _ => stored.int32s.iter().map(|&bits| convert(bits as u64)).collect(),
            },
        };
        let array = Array::new(&shape, values).map_err(|_| damaged("has more or less data than its shape holds"))?;
        let classes = stored.strings.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect();
        Ok(Tensor { classes, is_double: stored.data_type == proto::DOUBLE, ..Tensor::new(graph.constant(array), kind) })
    }

    fn external(&self, stored: &proto::Tensor, length: usize) -> Result<Vec<u8>, Error> {
        let entry = |key| stored.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let location = entry("location").unwrap_or_default();
        let unreadable = |error: &dyn std::fmt::Display| {
            Error::Io(format!("cannot read the weights in {location:?}: {error}; keep that file beside the model"))
        };
        let model_file = self.model_file.ok_or_else(|| unreadable(&"the model was not loaded from a file"))?;
        let path = beside(model_file, location).map_err(|error| unreadable(&error))?;
        let path = path.ok_or_else(|| unreadable(&"it is not a file inside the model's folder"))?;
        let number = |key, default: u64| entry(key).map_or(Some(default), |text| text.parse().ok());
        let (Some(offset), Some(declared)) = (number("offset", 0), number("length", length as u64)) else {
            return Err(unreadable(&"its offset or length is not a number"));
        };
        let mut bytes = Vec::new();
        let read = |mut file: File| {
            file.seek(SeekFrom::Start(offset))?;
            file.take(declared.min(length as u64 + 1)).read_to_end(&mut bytes)
        };
        match File::open(path).and_then(read) {
            Ok(read) if read < length && declared >= length as u64 => Err(unreadable(&"it is cut short")),
            Ok(_) => Ok(bytes),
            Err(error) => Err(unreadable(&error)),
        }
    }
}

/// The file that a model names, if it is in the model's folder. Links are resolved first, so that neither they nor
/// `..` lead elsewhere.
///
/// A model that is itself a link also has the folder in which it really lies. In Hugging Face's cache, the model and
/// its weights are both links into one folder of blobs.
fn beside(model_file: &Path, location: &str) -> std::io::Result<Option<PathBuf>> {
    let folder = model_file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = folder.canonicalize()?;
    let path = folder.join(location).canonicalize()?;
    let allowed = path.starts_with(&folder) || path.parent() == model_file.canonicalize()?.parent();
    Ok((allowed && path.is_file()).then_some(path))
}
