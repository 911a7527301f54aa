//! PNG and JPEG pictures, as values from 0 to 255 whatever their bit depth. Transparency is ignored.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::{Array, Wanted, extension, read_bytes, squeezed};
use crate::show;

pub const EXTENSIONS: [&str; 3] = ["png", "jpg", "jpeg"];

pub fn recognises(bytes: &[u8]) -> bool {
    matches!(image::guess_format(bytes), Ok(ImageFormat::Png | ImageFormat::Jpeg))
}

/// How a model lays out its pixels.
#[derive(Clone, Copy)]
enum Layout {
    Grey,
    ChannelsFirst,
    ChannelsLast,
}

fn layout(height: usize, width: usize, wanted: &[usize]) -> Result<Layout> {
    let shape = squeezed(wanted);
    let layouts: [(&[usize], Layout); 4] = [
        (&[3, height, width], Layout::ChannelsFirst),
        (&[height, width, 3], Layout::ChannelsLast),
        (&[height, width], Layout::Grey),
        (&[height.saturating_mul(width)], Layout::Grey),
    ];
    if let Some((_, layout)) = layouts.iter().find(|(candidate, _)| squeezed(candidate) == shape) {
        return Ok(*layout);
    }
    match shape[..] {
        [3, rows, columns] | [rows, columns, 3] | [rows, columns] => {
            bail!("the picture is {width}x{height} pixels and the model takes {columns}x{rows}; resize it")
        }
        _ => bail!(
            "the picture is {width}x{height} pixels and the model's input has shape {}; give a .npy file of that shape",
            show::shape(wanted)
        ),
    }
}

pub fn decode(bytes: &[u8], wanted: Wanted) -> Result<Array> {
    let damaged = |error| anyhow!("it is not a whole PNG or JPEG picture ({error}); save it again");
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    wanted.check_size((width as usize).saturating_mul(height as usize))?;
    // The JPEG decoder would fill in what a cut-off file lacks. These markers cannot occur inside a scan.
    if matches!(image::guess_format(bytes), Ok(ImageFormat::Jpeg)) {
        let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xff, marker]);
        let first_scan = bytes.windows(2).position(|pair| pair == [0xff, 0xda]);
        ensure!(last(0xd9) > first_scan, "the JPEG picture is cut short; copy or save it again");
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    picture.apply_orientation(orientation);

    let layout = layout(picture.height() as usize, picture.width() as usize, wanted.shape)?;
    let pixels = picture.into_rgb16();
    let level = |value: u16| f64::from(value) / 257.0;
    let values = match layout {
        Layout::ChannelsLast => pixels.iter().map(|&value| level(value)).collect(),
        Layout::ChannelsFirst => (0..3).flat_map(|c| pixels.pixels().map(move |pixel| level(pixel[c]))).collect(),
        // ITU-R BT.601 luma, in integers so that a grey pixel keeps its exact value.
        Layout::Grey => (pixels.pixels().map(|pixel| pixel.0.map(u32::from)))
            .map(|[red, green, blue]| f64::from(299 * red + 587 * green + 114 * blue) / 257_000.0)
            .collect(),
    };
    Ok(Array { shape: wanted.shape.to_vec(), values })
}

/// The pictures in a folder, in the order of their names.
pub fn read_folder(folder: &Path, wanted: Wanted) -> Result<Array> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = entries.context("cannot list the folder")?;
    names.retain(|name| {
        !name.as_encoded_bytes().starts_with(b".") && EXTENSIONS.contains(&extension(name.as_ref()).as_str())
    });
    ensure!(!names.is_empty(), "it is a folder with no PNG or JPEG pictures; name a file instead");
    names.sort();
    names.truncate(wanted.limit.unwrap_or(usize::MAX));
    wanted.check_size(names.len().saturating_mul(wanted.size()))?;
    let mut values = Vec::new();
    for name in &names {
        let picture = read_bytes(&folder.join(name), wanted.max_elements).and_then(|bytes| decode(&bytes, wanted));
        values.extend(picture.with_context(|| name.display().to_string())?.values);
    }
    Ok(Array { shape: vec![names.len(), wanted.size()], values })
}
