//! Layers over tokens, and products of encrypted matrices, give NumPy's results under encryption.

use comte::{Options, Program, Stored, Trace};

use super::{agree, model, quick, random};

fn uses(program: &Program, method: &str) -> bool {
    program.explain().to_string().contains(method)
}

#[test]
fn large_matrices_of_odd_sizes_multiply() {
    let (trace, mut rng) = (Trace::new(), fastrand::Rng::with_seed(1));
    let shapes: [&[usize]; 2] = [&[3, 37, 21], &[21, 45]];
    let (a, b) = (trace.input("a", shapes[0], -1.0..=1.0), trace.input("b", shapes[1], -3.0..=1.0));
    let model = trace.finish(&[("product", &a.matmul(&b))]).unwrap();
    let program = agree(&model, &quick().target_error(1e-2), &shapes.map(|shape| random(&mut rng, shape, -1.0, 1.0)));
    assert!(uses(&program, "skewed"), "{}", program.explain());
}

#[test]
fn a_wide_layer_multiplies_each_token() {
    let mut rng = fastrand::Rng::with_seed(2);
    let (weights, bias) = (random(&mut rng, &[150, 200], -0.1, 0.1), random(&mut rng, &[200], -1.0, 1.0));
    let model = model(&[13, 150], -1.0, 1.0, |x| x.matmul(weights) + bias);
    let program = agree(&model, &Options::new().insecure_ring(12), &[random(&mut rng, &[13, 150], -1.0, 1.0)]);
    assert!(uses(&program, "paired"), "{}", program.explain());
}

#[test]
fn masked_attention_survives_bootstraps_and_a_file() {
    let [tokens, heads, size] = [27, 6, 16];
    let width = heads * size;
    let (trace, mut rng) = (Trace::new(), fastrand::Rng::with_seed(3));
    let (x, mask) = (trace.input("x", &[tokens, width], -1.0..=1.0), trace.input("mask", &[tokens], 0.0..=1.0));
    let [queries, keys, values] = [[1, 0, 2], [1, 2, 0], [1, 0, 2]].map(|order| {
        x.matmul(random(&mut rng, &[width, width], -0.2, 0.2)).reshape(&[tokens, heads, size]).transpose(&order)
    });
    let powers = (queries.matmul(&keys) * 0.25).exp() * &mask;
    let shares = &powers / powers.sum(&[2]).insert_axis(2);
    let mixed = shares.matmul(&values).transpose(&[1, 0, 2]).reshape(&[tokens, width]);
    let y = mixed.matmul(random(&mut rng, &[width, width], -0.2, 0.2)) + &x;
    let model = trace.finish(&[("y", &y)]).unwrap();

    let mut sample = || {
        let kept: Vec<f64> = (0..tokens).map(|token| f64::from(token < 15 || rng.bool())).collect();
        vec![random(&mut rng, &[tokens, width], -1.0, 1.0), kept.into()]
    };
    let options = Options::new().insecure_ring(12).max_depth(9).target_error(1e-2);
    let options = options.samples((0..8).map(|_| sample()).collect());
    let inputs = sample();
    let program = agree(&model, &options, &inputs);
    assert!(["paired", "rowwise", "skewing"].iter().all(|method| uses(&program, method)), "{}", program.explain());
    assert!(program.report().bootstraps() > 0);

    let stored = Program::from_bytes(&program.to_bytes().unwrap()).unwrap();
    assert_eq!(stored.simulate(&inputs).unwrap(), program.simulate(&inputs).unwrap());
}
