//! Samples from the files that people have: NumPy arrays and archives, pictures, folders of pictures, and tables of text.
//!
//! A file's kind is told by its content, not its name. What comes out has the model's shape. It is finite, unless the
//! model has steps on the client, which may take text and missing values.

mod header;
mod npy;
mod npz;
mod number;
mod orientation;
mod picture;
mod records;
mod table;

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use comte::Port;
use encoding_rs::Encoding;

use crate::show;

/// Numbers in row-major order.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// How much of a file to read.
#[derive(Clone, Copy, clap::Args)]
pub struct InputArgs {
    /// Take only the first N samples of INPUT
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// The numbers in an input file, or in a tensor of the model
    #[arg(long, value_name = "N", default_value_t = Self::default().max_elements, help_heading = "Limits")]
    pub max_elements: usize,
}

impl Default for InputArgs {
    fn default() -> Self {
        Self { limit: None, max_elements: 1 << 28 }
    }
}

pub struct Samples {
    /// For each sample, an array for each input. There is at least one.
    pub samples: Vec<Vec<comte::Array>>,
    /// The column names, if they came from a table with a header.
    pub columns: Vec<String>,
}

/// What a table has besides its numbers.
#[derive(Debug, Default)]
struct Notes {
    /// The column names, if it has a header.
    columns: Vec<String>,
    /// Where it could have been meant another way than it was read.
    warnings: Vec<String>,
    /// Its cells of text. The value of such a cell is its place here.
    texts: Vec<String>,
}

/// What the client's steps take in one place of a sample.
#[derive(Clone, Copy)]
enum Column<'a> {
    Numbers,
    /// With the categories that the model knows.
    Text(&'a [String]),
}

impl<'a> Column<'a> {
    fn of(port: &'a Port) -> Self {
        if port.is_text() { Self::Text(port.classes()) } else { Self::Numbers }
    }
}

/// What a model takes, and how much to read.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    /// The shape of the model's input.
    shape: &'a [usize],
    /// The name and the shape of each of its inputs.
    inputs: &'a [(&'a str, &'a [usize])],
    /// If a table's header has all these names, those columns are taken, in this order.
    columns: &'a [String],
    /// For a model with steps on the client, what each element of a sample is. Any may be missing.
    plain: &'a [Column<'a>],
    /// Read only this many samples.
    limit: Option<usize>,
    /// Refuse a file of more numbers than this.
    max_elements: usize,
    /// No result is matched to a row, so leaving one out shifts nothing.
    for_calibration: bool,
}

impl Wanted<'_> {
    fn size(&self) -> usize {
        self.shape.iter().product()
    }

    fn has_text(&self) -> bool {
        self.plain.iter().any(|column| matches!(column, Column::Text(_)))
    }

    fn check_size(&self, elements: usize) -> Result<()> {
        let most = self.max_elements;
        ensure!(elements <= most, "it holds {elements} numbers and the limit is {most}; raise --max-elements");
        Ok(())
    }
}

/// Reads samples for a model's inputs from a file of any supported kind, or from a folder of pictures.
///
/// With several inputs, a sample in the file is all of them, flattened and joined, unless it is an `.npz` file
/// with an array for each. If a table's header has all the
/// names in `columns`, or else those of the inputs, these columns are taken, in that order.
pub fn read(path: &Path, ports: &[Port], columns: &[String], args: &InputArgs) -> Result<Samples> {
    read_samples(path, ports, columns, args, false)
}

/// The same for all the samples of a file, to calibrate on.
pub fn read_calibration(path: &Path, ports: &[Port], args: &InputArgs) -> Result<Samples> {
    read_samples(path, ports, &[], &InputArgs { limit: None, ..*args }, true)
}

fn read_samples(
    path: &Path,
    ports: &[Port],
    columns: &[String],
    args: &InputArgs,
    for_calibration: bool,
) -> Result<Samples> {
    let joined = [1, ports.iter().map(size).sum()];
    let shape = if let [port] = ports { port.shape() } else { &joined };
    let names: Vec<String> = ports.iter().map(|port| port.name().to_owned()).collect();
    let columns = if columns.is_empty() && ports.len() == joined[1] { &names } else { columns };
    let limit = args.limit.map(NonZeroUsize::get);
    let plain = ports.iter().filter(|port| port.is_plain()).flat_map(|port| vec![Column::of(port); size(port)]);
    let plain = &plain.collect::<Vec<_>>();
    let inputs = &ports.iter().map(|port| (port.name(), port.shape())).collect::<Vec<_>>();
    let wanted = Wanted { shape, inputs, columns, plain, limit, max_elements: args.max_elements, for_calibration };
    let (values, notes) = read_values(path, wanted)?;
    for warning in &notes.warnings {
        show::note(show::inert(&format!("warning: {}: {warning}", path.display())));
    }
    Ok(Samples { samples: split_with_texts(&values, &notes.texts, ports)?, columns: notes.columns })
}

fn size(port: &Port) -> usize {
    port.shape().iter().product()
}

/// Cuts numbers into samples, and each sample into an array for each input.
pub fn split(values: &[f64], ports: &[Port]) -> Result<Vec<Vec<comte::Array>>> {
    split_with_texts(values, &[], ports)
}

fn split_with_texts(values: &[f64], texts: &[String], ports: &[Port]) -> Result<Vec<Vec<comte::Array>>> {
    let text = |&place: &f64| texts.get(place as usize).filter(|_| !place.is_nan()).map(String::as_str);
    let sample = |mut rest: &[f64]| {
        let mut array = |port: &Port| match rest.split_off(..size(port)).unwrap_or_default() {
            places if port.is_text() => {
                comte::Array::of_text(port.shape(), &places.iter().map(text).collect::<Vec<_>>())
            }
            numbers => comte::Array::new(port.shape(), numbers),
        };
        ports.iter().map(&mut array).collect()
    };
    Ok(values.chunks(ports.iter().map(size).sum()).map(sample).collect::<comte::Result<_>>()?)
}

fn read_values(path: &Path, wanted: Wanted) -> Result<(Vec<f64>, Notes)> {
    let (array, notes) = read_any(path, wanted).with_context(|| path.display().to_string())?;
    let size = wanted.size();
    let mut values = array.values;
    values.truncate(wanted.limit.map_or(usize::MAX, |limit| limit.saturating_mul(size)));
    if let Some(at) = values.iter().position(|value| value.is_infinite() || (value.is_nan() && wanted.plain.is_empty()))
    {
        let index = show::index(at, &array.shape);
        bail!("{}: element {index} is {}; replace it with a finite number", path.display(), values[at]);
    }
    Ok((values, notes))
}

/// Decodes a `.npy` file of any shape.
pub fn decode_array(bytes: &[u8]) -> Result<Array> {
    npy::Header::parse(bytes)?.decode()
}

fn read_any(path: &Path, wanted: Wanted) -> Result<(Array, Notes)> {
    let takes_numbers = || {
        ensure!(!wanted.has_text(), "it holds only numbers, and the model takes text too; give a CSV or TSV table");
        Ok(())
    };
    if path.is_dir() {
        takes_numbers()?;
        return Ok((picture::read_folder(path, wanted)?, Notes::default()));
    }
    let bytes = read_bytes(path, wanted.max_elements)?;
    ensure!(!bytes.is_empty(), "the file is empty; export it again");
    if bytes.starts_with(npz::MAGIC) {
        takes_numbers()?;
        return Ok((npz::decode(&bytes, wanted)?, Notes::default()));
    }
    let extension = extension(path);
    if bytes.starts_with(npy::MAGIC) || extension == "npy" {
        takes_numbers()?;
        let header = npy::Header::parse(&bytes)?;
        wanted.check_size(header.count())?;
        check_shape(&header.shape, wanted.shape)?;
        Ok((header.decode()?, Notes::default()))
    } else if picture::recognises(&bytes) || picture::EXTENSIONS.contains(&extension.as_str()) {
        takes_numbers()?;
        Ok((picture::decode(&bytes, wanted)?, Notes::default()))
    } else {
        table::parse(&decode_text(&bytes), wanted)
    }
}

/// The text of a file, in the encoding that a browser would take it to have on a Western European site.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    Encoding::decode(detector.guess(Some(b"fr"), Utf8Detection::Allow), bytes).0
}

/// A file's extension in lower case, or nothing.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn read_bytes(path: &Path, max_elements: usize) -> Result<Vec<u8>> {
    use std::io::Read;
    // No format spends more on a number than text at full precision does.
    let most = (max_elements as u64).saturating_mul(32).saturating_add(1 << 20);
    let unreadable = |error| anyhow::anyhow!("cannot read it: {error}; check the path and its permissions");
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let too_long = || format!("it is too long for the limit of {max_elements} numbers; raise --max-elements");
    ensure!(file.metadata().map_err(unreadable)?.len() < most, too_long());
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes).map_err(unreadable)?;
    ensure!((bytes.len() as u64) < most, too_long());
    Ok(bytes)
}

fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length != 1).collect()
}

/// Whether an array is one sample or a stack of them. Axes of length 1 do not count, and a sample may be flat.
fn fits(found: &[usize], wanted: &[usize]) -> bool {
    let is_sample = |shape: &[usize]| {
        let shape = squeezed(shape);
        shape == squeezed(wanted) || shape == [wanted.iter().product::<usize>()]
    };
    let whole_batches = match (found, wanted) {
        ([count, rest @ ..], [batch, sample @ ..]) => count % batch == 0 && squeezed(rest) == squeezed(sample),
        _ => false,
    };
    is_sample(found) || found.get(1..).is_some_and(is_sample) || whole_batches
}

fn check_shape(found: &[usize], wanted: &[usize]) -> Result<()> {
    ensure!(!found.contains(&0), "it holds no samples (its shape is {}); give at least one", show::shape(found));
    if fits(found, wanted) {
        return Ok(());
    }
    let sample = wanted.strip_prefix(&[1]).unwrap_or(wanted);
    let sorted = |shape: &[usize]| {
        let mut shape = squeezed(shape);
        shape.sort_unstable();
        shape
    };
    let permuted = sorted(found) == sorted(sample) || found.get(1..).map(sorted) == Some(sorted(sample));
    let remedy =
        if permuted { "put its axes in that order with numpy.transpose" } else { "the first axis may count samples" };
    bail!("its shape is {} and the model takes samples of shape {}; {remedy}", show::shape(found), show::shape(sample))
}

#[cfg(test)]
mod tests;
