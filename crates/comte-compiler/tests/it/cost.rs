//! The work in a network of ResNet-20's shape, by the cost model, so that a slower program shows without a GPU.

use comte_ckks::Parameters;
use comte_compiler::{Array, Function, Graph, Options, Result, Value, Window, compile};
use comte_plan::{Cost, Passes};

struct Network {
    graph: Graph,
    rng: fastrand::Rng,
}

impl Network {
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
        let (pooled, weights) = (self.graph.mean(x, &[2, 3], false)?, self.random(&[64, 10], 0.25)?);
        let weights = self.graph.constant(weights);
        let logits = self.graph.matmul(pooled, weights)?;
        self.graph.output("logits", logits)
    }
}

#[test]
fn resnet20_keeps_to_its_counts() -> Result<()> {
    let mut network = Network { graph: Graph::new(), rng: fastrand::Rng::with_seed(1) };
    network.resnet20()?;
    let samples = (0..88).map(|_| Ok(vec![network.random(&[1, 3, 32, 32], 1.0)?])).collect::<Result<_>>()?;
    let program = compile(
        &network.graph,
        &Options { samples, target_error: Some(0.013), log_degree: Some(16), ..Options::default() },
    )?;

    let (report, parameters) = (&program.report, Parameters::new(program.spec.parameters.clone()).unwrap());
    let plans = program.circuit(&parameters).plans(&parameters, &program.spec.keys).unwrap();
    let runs = plans.iter().flat_map(|(plan, runs)| std::iter::repeat_n(Cost::of(plan, Passes::default()), *runs));
    let cost: Cost = runs.sum();
    assert!(report.bootstraps <= 19, "{report}");
    let counts = [
        ("transforms", cost.transforms, 86_601),
        ("products", cost.products, 553_639),
        ("conversion products", cost.conversion_products, 580_003),
        ("launches", cost.launches, 3_222),
        ("megabytes moved", cost.bytes / 1_000_000, 143_557),
        ("megabytes of keys", report.key_bytes / 1_000_000, 1_323),
        ("megabytes of memory", report.memory_bytes / 1_000_000, 8_343),
    ];
    // Rounding differs among processors, and may move a degree or two. After a real gain, lower the pins.
    let holds = |&(_, found, pinned): &(&str, u64, u64)| (0.8..1.03).contains(&(found as f64 / pinned as f64));
    assert!(counts.iter().all(holds), "found and pinned: {counts:?}\n{report}");
    Ok(())
}
