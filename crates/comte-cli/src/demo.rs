//! `comte demo`: a small classifier reads encrypted digits. `demo/train.py` makes the files that are built in.

use anyhow::{Result, ensure};
use comte::{Model, Normalisation, OnnxOptions, Options};

use crate::device::DeviceArgs;
use crate::model::Loaded;
use crate::output::top_class;
use crate::{infer, input, show};

const SIDE: usize = 8;
const BRIGHTEST: f64 = 16.0;
/// The model would fit in one long chain of levels. This is short enough to show a bootstrap.
const LEVELS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// How many digits to read
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=20))]
    limit: u8,
    /// Run the compiled program on plain numbers, with modelled noise: quick, and with no keys
    #[arg(long)]
    simulate: bool,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: &Args) -> Result<()> {
    show::note(
        "A client encrypts handwritten digits, and a server that cannot see them runs a neural network on them.",
    );
    let model = Model::from_onnx_bytes(include_bytes!("../demo/digits.onnx"), &OnnxOptions::new())?;
    let samples = |bytes| input::split(&input::decode_array(bytes)?.values, &model.inputs());
    let (calibration, images) =
        (samples(include_bytes!("../demo/calibration.npy"))?, samples(include_bytes!("../demo/images.npy"))?);
    let (images, labels) = (&images[..args.limit.into()], input::decode_array(include_bytes!("../demo/labels.npy"))?);

    let normalisation = Normalisation::new(BRIGHTEST, &[], &[])?;
    let options = Options::new().samples(calibration).bounds(0.0, BRIGHTEST).max_depth(LEVELS);
    let loaded = Loaded::new(model, options, normalisation);
    let device = (!args.simulate).then(|| args.device.open()).transpose()?;
    let results = infer::evaluate(&loaded, images, device.as_ref())?;

    for ((image, scores), label) in images.iter().zip(&results).zip(labels.values) {
        let (digit, plain) = (top_class(scores[0].data()), top_class(loaded.exact(image)?[0].data()));
        ensure!(digit == plain, "a {label} was read as {digit}, and the plain model reads {plain}; run `comte doctor`");
        let verdict =
            format!("  {} as {digit}; its label is {label}", if args.simulate { "simulated" } else { "read" });
        show::line("")?;
        for (index, row) in image[0].data().chunks(SIDE).enumerate() {
            let shade = |pixel: &f64| ["  ", "..", "++", "##", "@@"][(pixel / BRIGHTEST * 4.0).round() as usize];
            let row: String = row.iter().map(shade).collect();
            show::line(format!("{row}{}", if index == SIDE / 2 { &verdict } else { "" }).trim_end())?;
        }
    }
    Ok(())
}
