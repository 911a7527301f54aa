//! The descriptions of format 2. The names of all fields and variants are part of the format.

use comte_ckks::circuit::Split;
use comte_ckks::keys::KeySpec;
use serde::{Deserialize, Serialize};

use super::lists::{Contents, IndexList, NumberList, RotationList};

/// The description of a [`Client`] part or of a [`Program`].
#[derive(Serialize, Deserialize)]
pub struct Description<T> {
    pub(super) object: T,
    pub(super) stripes: Vec<Stripes>,
    /// The lists in the file's data.
    pub lists: Contents,
}

/// Values that each stand for `run` neighbouring elements, and then repeat.
#[derive(Serialize, Deserialize)]
pub(super) struct Stripes {
    pub run: usize,
    pub values: NumberList,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Values {
    Uniform(f64),
    /// An index in [`Description::stripes`].
    Striped(usize),
}

/// A client part.
#[derive(Serialize, Deserialize)]
pub struct Client {
    pub(super) parameters: comte_ckks::parameters::Description,
    pub(super) keys: Vec<KeySpec>,
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<Output>,
    pub(super) columns: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) client_steps: Option<ClientSteps>,
    pub(super) arguments: Vec<Encoding>,
    pub(super) results: Vec<Encoding>,
    pub(super) alarms: Vec<Alarm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) sources: Vec<Source>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) reusable: Vec<Reusable>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    pub input: usize,
    pub output: String,
    pub model: Option<[u8; 16]>,
    pub levels: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reusable {
    pub output: usize,
    pub range: [f64; 2],
}

#[derive(Serialize, Deserialize)]
pub(super) struct ClientSteps {
    pub onnx: serde_bytes::ByteBuf,
    pub batch: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Input {
    pub name: String,
    pub shape: Vec<usize>,
    pub low: Values,
    pub high: Values,
    pub step: Values,
    pub likely_step: Values,
    pub clip: bool,
    pub factor: Values,
    pub offset: Values,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Alarm {
    Ranges { period: usize, limit: f64 },
    Gaps { period: usize, limit: f64, unit: f64, allowance: usize },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Grid {
    pub step: f64,
    pub origin: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    pub name: String,
    pub shape: Vec<usize>,
    pub finish: Vec<Finish>,
    pub classes: Vec<String>,
    pub result: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Finish {
    Softmax(usize),
    LogSoftmax(usize),
    Pick { axis: usize, smallest: bool, last: bool },
    Order(usize),
    Lookup(Vec<f64>),
    Reshape(Vec<usize>),
    Tie(f64),
    Votes,
    Decisions,
    Probabilities,
    Root,
    LogSigmoid,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Encoding {
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub scale: Values,
    pub offset: Values,
    pub level: usize,
    pub bound: f64,
    pub grid: Option<Grid>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub period: usize,
    pub ciphertexts: usize,
    pub placement: Placement,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Placement {
    Tiled(Vec<TiledAxis>),
    Listed(IndexList),
    Diagonals { rows: usize, columns: usize },
    Skewed { heads: usize, queries: usize, keys: usize, width: usize, lanes: usize, rows: usize, cycle: usize },
}

#[derive(Serialize, Deserialize)]
pub(super) struct TiledAxis {
    pub length: usize,
    pub tiles: Vec<Tile>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tile {
    pub size: usize,
    pub step: TileStep,
}

#[derive(Serialize, Deserialize)]
pub(super) enum TileStep {
    Slots(usize),
    Ciphertexts(usize),
}

/// A program. Its steps name layouts, and whatever else they may share, by an index in one of its tables.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub(super) spec: Client,
    pub(super) report: Report,
    pub(super) steps: Vec<Step>,
    pub(super) results: Vec<usize>,
    pub(super) alarms: Alarms,
    pub(super) radix_bits: usize,
    pub(super) bootstrap_period: usize,
    pub(super) pairs_bootstraps: bool,
    pub(super) layouts: Vec<Layout>,
    pub(super) polynomials: Vec<Polynomial>,
    pub(super) convolutions: Vec<Convolution>,
    pub(super) matrices: Vec<Sparse>,
    pub(super) routes: Vec<Route>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub log_degree: u32,
    pub scale_bits: u32,
    pub log_pq: f64,
    pub security_bits: u32,
    pub depth: usize,
    pub levels: usize,
    pub bootstraps: usize,
    pub keys: usize,
    pub key_bytes: u64,
    pub memory_bytes: u64,
    pub gpu_seconds: f64,
    pub cpu_seconds: f64,
    pub errors: Vec<f64>,
    pub gaps: Vec<Gap>,
    pub warnings: Vec<String>,
    pub error_shares: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Gap {
    pub name: String,
    pub narrowest: f64,
    pub widest: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Alarms {
    pub watched: Vec<usize>,
    pub terms: usize,
    pub comparisons: Vec<Counted>,
    pub has_counter: bool,
    pub allowance: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Counted {
    pub argument: usize,
    pub radius: f64,
    pub sign: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub kind: Kind,
    pub shape: Vec<usize>,
    pub bound: f64,
    pub name: String,
    pub layout: usize,
    pub level: usize,
    pub expands_weights: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Kind {
    Input(usize),
    Linear {
        terms: Vec<Term>,
        offset: Values,
    },
    Multiply {
        factor: i64,
        operands: [usize; 2],
    },
    Polynomial {
        input: usize,
        polynomial: usize,
    },
    MatrixVector([usize; 2]),
    MatrixProduct {
        form: Form,
        heads: usize,
        queries: usize,
        keys: usize,
        channels: usize,
        factor: f64,
        operands: [usize; 2],
    },
    Mask(usize),
    Bootstrap {
        input: usize,
        masks: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Form {
    Scores,
    Mixtures,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Polynomial {
    /// The neighbouring elements that each of `channels` stands for.
    pub run: usize,
    pub channels: IndexList,
    pub degree: usize,
    /// All the series, one after another.
    pub series: NumberList,
    /// The two ends of each one's interval.
    pub intervals: NumberList,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doublings: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Term {
    pub source: usize,
    pub matrix: Matrix,
    pub scale: Values,
    pub route: usize,
    /// One for each of the route's blocks.
    pub splits: Vec<Split>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Matrix {
    View(Vec<ViewAxis>),
    Layer { input_scale: Values, before: Vec<ViewAxis>, kernel: Kernel, after: Vec<ViewAxis> },
    Sparse(usize),
}

/// `stride` and `length` are those of its source.
#[derive(Serialize, Deserialize)]
pub(super) struct ViewAxis {
    pub stride: usize,
    pub length: usize,
    pub picks: Picks,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Picks {
    Same,
    /// This many times.
    Repeat(usize),
    Listed(IndexList),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Kernel {
    Convolution(usize),
    Sum { rows: usize, length: usize },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Convolution {
    pub batch: usize,
    pub groups: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub y: Sliding,
    pub x: Sliding,
    pub weights: NumberList,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sliding {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sparse {
    pub width: usize,
    /// The number of entries in each row.
    pub counts: IndexList,
    pub columns: IndexList,
    pub weights: NumberList,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Route {
    pub method: Method,
    pub added: Vec<usize>,
    pub summed: Vec<usize>,
    pub blocks: Vec<Block>,
    pub copied: Vec<usize>,
    pub whole: bool,
    pub spills: bool,
    pub stored_diagonals: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Method {
    Elementwise,
    Separable,
    Periodic(usize),
    Paired(usize),
    Rowwise,
    Skewing(usize),
    Table,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    pub output: usize,
    pub input: usize,
    pub rotations: RotationList,
    pub factors: Vec<i64>,
}
