//! The work in networks of ResNet-20's and ResNet-18's shape, and in a layer of BERT's, by the cost model, so that a slower
//! program shows without a GPU.

use comte_ckks::Parameters;
use comte_compiler::{Options, compile};
use comte_graph::{Array, Function, Graph, Result, Value, Window};
use comte_plan::{Cost, Passes};

struct Network {
    graph: Graph,
    rng: fastrand::Rng,
}

impl Network {
    fn new() -> Self {
        Self { graph: Graph::new(), rng: fastrand::Rng::with_seed(1) }
    }

    fn random(&mut self, shape: &[usize], size: f64) -> Result<Array> {
        let values = (0..shape.iter().product()).map(|_: usize| size * (2.0 * self.rng.f64() - 1.0));
        Array::new(shape, values.collect::<Vec<_>>())
    }

    fn convolve(&mut self, x: Value, channels: usize, kernel: usize, stride: usize) -> Result<Value> {
        let inputs = self.graph.shape(x)[1];
        let weights = self.random(&[channels, inputs, kernel, kernel], (3.0 / inputs as f64).sqrt() / kernel as f64)?;
        let weights = self.graph.constant(weights);
        let window = Window { strides: vec![stride; 2], pads: vec![(kernel / 2, kernel / 2); 2], ..Window::default() };
        self.graph.conv(x, weights, 1, &window)
    }

    fn block(&mut self, x: Value, channels: usize) -> Result<Value> {
        let stride = channels / self.graph.shape(x)[1];
        let inner = self.convolve(x, channels, 3, stride)?;
        let inner = self.graph.apply(Function::Relu, inner)?;
        let inner = self.convolve(inner, channels, 3, 1)?;
        let shortcut = if stride == 1 { x } else { self.convolve(x, channels, 1, stride)? };
        let sum = self.graph.add(inner, shortcut)?;
        self.graph.apply(Function::Relu, sum)
    }

    fn resnet20(&mut self) -> Result<()> {
        let image = self.graph.input("image", &[1, 3, 32, 32], Some((-1.0, 1.0)))?;
        let first = self.convolve(image, 16, 3, 1)?;
        let mut x = self.graph.apply(Function::Relu, first)?;
        for channels in [16, 16, 16, 32, 32, 32, 64, 64, 64] {
            x = self.block(x, channels)?;
        }
        self.classify(x, 10)
    }

    fn resnet18(&mut self) -> Result<()> {
        let image = self.graph.input("image", &[1, 3, 224, 224], Some((-1.0, 1.0)))?;
        let first = self.convolve(image, 64, 7, 2)?;
        let first = self.graph.apply(Function::Relu, first)?;
        let window = Window { strides: vec![2; 2], pads: vec![(1, 1); 2], ..Window::default() };
        let mut x = self.graph.max_pool(first, &[3, 3], &window)?;
        for channels in [64, 64, 128, 128, 256, 256, 512, 512] {
            x = self.block(x, channels)?;
        }
        self.classify(x, 1000)
    }

    fn dense(&mut self, x: Value, outputs: usize) -> Result<Value> {
        let inputs = self.graph.shape(x)[1];
        let [weights, bias] =
            [self.random(&[inputs, outputs], (3.0 / inputs as f64).sqrt())?, self.random(&[outputs], 0.1)?]
                .map(|array| self.graph.constant(array));
        let product = self.graph.matmul(x, weights)?;
        self.graph.add(product, bias)
    }

    /// Layer normalisation of a sum.
    fn normalise(&mut self, a: Value, b: Value) -> Result<Value> {
        let x = self.graph.add(a, b)?;
        let mean = self.graph.mean(x, &[1], true)?;
        let centred = self.graph.sub(x, mean)?;
        let squares = self.graph.mul(centred, centred)?;
        let variance = self.graph.mean(squares, &[1], true)?;
        let inverse = self.graph.apply(Function::Power(-0.5), variance)?;
        self.graph.mul(centred, inverse)
    }

    fn encoder_layer(&mut self, tokens: usize, heads: usize, size: usize) -> Result<()> {
        let width = heads * size;
        let x = self.graph.input("x", &[tokens, width], Some((-1.0, 1.0)))?;
        let mut project = |order: [usize; 3]| {
            let all = self.dense(x, width)?;
            let split = self.graph.reshape(all, &[tokens, heads, size])?;
            self.graph.transpose(split, &order)
        };
        let [queries, keys, values] = [project([1, 0, 2])?, project([1, 2, 0])?, project([1, 0, 2])?];
        let scores = self.graph.matmul(queries, keys)?;
        let scores = self.graph.scale(scores, (size as f64).sqrt().recip(), 0.0)?;
        let powers = self.graph.apply(Function::Exp, scores)?;
        let sums = self.graph.sum(powers, &[2], true)?;
        let inverses = self.graph.apply(Function::Power(-1.0), sums)?;
        let shares = self.graph.mul(powers, inverses)?;
        let mixed = self.graph.matmul(shares, values)?;
        let ordered = self.graph.transpose(mixed, &[1, 0, 2])?;
        let joined = self.graph.reshape(ordered, &[tokens, width])?;
        let attended = self.dense(joined, width)?;
        let x = self.normalise(x, attended)?;
        let inner = self.dense(x, 4 * width)?;
        let inner = self.graph.apply(Function::Gelu, inner)?;
        let outer = self.dense(inner, width)?;
        let y = self.normalise(x, outer)?;
        self.graph.output("y", y)
    }

    fn classify(&mut self, x: Value, classes: usize) -> Result<()> {
        let channels = self.graph.shape(x)[1];
        let (pooled, weights) =
            (self.graph.mean(x, &[2, 3], false)?, self.random(&[channels, classes], 2.0 / (channels as f64).sqrt())?);
        let weights = self.graph.constant(weights);
        let logits = self.graph.matmul(pooled, weights)?;
        self.graph.output("logits", logits)
    }
}

/// What is counted, in the order of the pins.
const COUNTS: [&str; 8] = [
    "bootstraps",
    "transforms",
    "products",
    "conversion products",
    "launches",
    "megabytes moved",
    "megabytes of keys",
    "megabytes of memory",
];

fn keeps_to(mut network: Network, samples: usize, target_error: f64, pins: [u64; 8]) -> Result<()> {
    let shape = network.graph.shape(network.graph.inputs()[0].value).to_vec();
    let samples = (0..samples).map(|_| Ok(vec![network.random(&shape, 1.0)?])).collect::<Result<_>>()?;
    let options = Options { samples, target_error: Some(target_error), log_degree: Some(16), ..Options::default() };
    let program = compile(&network.graph, &Options { master_keys: Some(false), ..options })?;

    let (report, parameters) = (&program.report, Parameters::new(program.spec.parameters.clone()).unwrap());
    let plans = program.circuit(&parameters).plans(&parameters, &program.spec.keys).unwrap();
    let runs = plans.iter().flat_map(|(plan, runs)| std::iter::repeat_n(Cost::of(plan, Passes::default()), *runs));
    let Cost { transforms, products, conversion_products, launches, bytes, .. } = runs.sum();
    let [moved, keys, memory] = [bytes, report.key_bytes, report.memory_bytes].map(|bytes| bytes / 1_000_000);
    let found = [report.bootstraps as u64, transforms, products, conversion_products, launches, moved, keys, memory];
    // Rounding differs among processors, and may move a degree or two. After a real gain, lower the pins.
    let holds = |(found, pinned): (u64, u64)| (0.8..1.06).contains(&(found as f64 / pinned as f64));
    assert!(found.into_iter().zip(pins).all(holds), "{COUNTS:?}\nfound {found:?}\npinned {pins:?}\n{report:?}");
    Ok(())
}

#[test]
fn resnet20_keeps_to_its_counts() -> Result<()> {
    let mut network = Network::new();
    network.resnet20()?;
    keeps_to(network, 88, 0.013, [10, 58_545, 565_209, 510_576, 2_066, 106_646, 1_987, 6_202])
}

#[test]
fn resnet18_keeps_to_its_counts() -> Result<()> {
    let mut network = Network::new();
    network.resnet18()?;
    keeps_to(network, 16, 0.25, [78, 245_972, 5_406_026, 1_705_889, 5_524, 656_593, 2_381, 11_036])
}

#[test]
fn a_layer_of_bert_keeps_to_its_counts() -> Result<()> {
    let mut network = Network::new();
    network.encoder_layer(128, 12, 64)?;
    keeps_to(network, 4, 0.05, [6, 86_649, 1_643_261, 620_571, 1_925, 144_398, 2_332, 8_098])
}
