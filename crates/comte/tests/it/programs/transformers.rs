//! Softmax, normalisation and GELU as transformers have them, calibrated on samples.

use comte::{Array, ErrorKind, Model, Options, Tensor, Trace};
use fastrand::Rng;

use super::{agree, assert_refused, encrypted, model, quick, random};

const TOKENS: usize = 6;
const CHANNELS: usize = 8;
const HEADS: usize = 2;

fn dense(rng: &mut Rng, x: &Tensor, outputs: usize, gain: f64) -> Tensor {
    let inputs = x.shape().unwrap()[1];
    let size = gain * (3.0 / inputs as f64).sqrt();
    x.matmul(random(rng, &[inputs, outputs], -size, size)) + random(rng, &[outputs], -0.2, 0.2)
}

fn layer_norm(x: &Tensor) -> Tensor {
    (x - x.mean(&[1]).insert_axis(1)) / (x.variance(&[1]) + 1e-5).sqrt().insert_axis(1)
}

/// One layer and a masked mean, with softmax and GELU spelled out.
fn transformer(rng: &mut Rng) -> Model {
    let trace = Trace::new();
    let x = trace.calibrated_input("x", &[TOKENS, CHANNELS]);
    let mask = trace.calibrated_input("mask", &[TOKENS]);
    let heads = |x: Tensor| x.reshape(&[TOKENS, HEADS, CHANNELS / HEADS]).transpose(&[1, 0, 2]);
    let [queries, keys, values] = [(); 3].map(|()| heads(dense(rng, &x, CHANNELS, 1.5)));
    let scores = queries.matmul(keys.transpose(&[0, 2, 1])) + (1.0 - &mask) * f64::from(f32::MIN);
    let exponentials = (&scores - scores.max(&[2]).insert_axis(2)).exp();
    let shares = &exponentials / exponentials.sum(&[2]).insert_axis(2);
    let mixed = shares.matmul(values).transpose(&[1, 0, 2]).reshape(&[TOKENS, CHANNELS]);
    let x = layer_norm(&(dense(rng, &mixed, CHANNELS, 0.5) + x));
    let hidden = dense(rng, &x, 2 * CHANNELS, 1.0);
    let hidden = &hidden * 0.5 * ((&hidden / 2f64.sqrt()).erf() + 1.0);
    let x = layer_norm(&(dense(rng, &hidden, CHANNELS, 0.5) + x));
    trace.finish(&[("y", &((x * mask.insert_axis(1)).sum(&[0]) / mask.sum(&[0])))]).unwrap()
}

fn sentence(rng: &mut Rng, length: usize) -> Vec<Array> {
    let mask: Vec<f64> = (0..TOKENS).map(|token| f64::from(token < length)).collect();
    vec![random(rng, &[TOKENS, CHANNELS], -1.0, 1.0), mask.into()]
}

fn samples(count: usize, sample: impl FnMut(usize) -> Vec<Array>) -> Options {
    quick().samples((0..count).map(sample).collect())
}

#[test]
fn a_transformer_with_an_encrypted_mask_needs_no_maximum() {
    let mut rng = Rng::with_seed(1);
    let model = transformer(&mut rng);
    let options = samples(128, |index| sentence(&mut rng, 2 + index % (TOKENS - 1)));
    let program = agree(&model, &options, &sentence(&mut rng, 3));
    assert!(program.report().expected_errors()[0] < 0.03, "{program}");
    // The exponential, two inverse roots, GELU, two deviations and the count.
    assert_eq!(
        program.operations().iter().filter_map(|operation| operation.degree()).count(),
        7,
        "{}",
        program.explain()
    );

    let [x, _] = sentence(&mut rng, 3).try_into().unwrap();
    assert_refused(program.simulate(&[x, vec![0.5; TOKENS].into()]), ErrorKind::Range, "not a multiple of its step");
    assert_refused(encrypted(&program, &sentence(&mut rng, 0)), ErrorKind::Range, "range");
}

#[test]
fn scores_that_span_a_hundred_take_a_few_rounds_under_a_causal_mask() {
    let mut rng = Rng::with_seed(2);
    let penalties: Vec<f64> = (0..64).map(|at| if at % 8 <= at / 8 { 0.0 } else { f64::NEG_INFINITY }).collect();
    let model = model(&[8, 8], -50.0, 50.0, |x| (x + Array::new(&[8, 8], penalties).unwrap()).softmax(1));
    let mut sample = |_| vec![random(&mut rng, &[8, 8], -50.0, 50.0)];
    let program = agree(&model, &samples(64, &mut sample).target_error(2e-3), &sample(0));
    assert_eq!(program.operations().iter().filter_map(|operation| operation.degree()).count(), 1 + 6);
}

/// Rows of deviation about 1, but for one channel of the first, which is about this large.
fn with_outlier(rng: &mut Rng, size: f64) -> Vec<Array> {
    let mut x = random(rng, &[4, 32], -1.7, 1.7).data().to_vec();
    x[5] = size * (0.9 + 0.1 * rng.f64());
    vec![Array::new(&[4, 32], x).unwrap()]
}

#[test]
fn a_normalisation_spans_variances_in_the_thousands_and_refuses_one_below_them() {
    let mut rng = Rng::with_seed(3);
    let model = model(&[4, 32], -250.0, 250.0, |x| layer_norm(&x));
    let options = samples(64, |_| with_outlier(&mut rng, 250.0)).target_error(0.01);
    let program = agree(&model, &options, &with_outlier(&mut rng, 250.0));
    let faint = [random(&mut rng, &[4, 32], -0.2, 0.2)];
    assert_refused(program.simulate(&faint), ErrorKind::Range, "the inverse_sqrt in");
    assert_refused(encrypted(&program, &faint), ErrorKind::Range, "range");
}

#[test]
fn only_the_ciphertext_with_the_wide_channels_pays_for_their_degree() {
    let mut rng = Rng::with_seed(4);
    let [first, second] = [[4, 256], [256, 4]].map(|shape| random(&mut rng, &shape, -1.0, 1.0));
    let feed_forward = |wide_channels: usize| {
        let gains: Vec<f64> = (0..256).map(|channel| if channel % 64 < wide_channels { 20.0 } else { 1.0 }).collect();
        model(&[16, 4], -1.0, 1.0, |x| (x.matmul(first.clone()) * gains).silu().matmul(second.clone()))
    };
    let mut sample = |_| vec![random(&mut rng, &[16, 4], -1.0, 1.0)];
    let options = samples(64, &mut sample).target_error(0.02);
    let few = agree(&feed_forward(1), &options, &sample(0));
    let all = feed_forward(64).compile(&options).unwrap();
    assert!(few.report().cpu_seconds() < 0.7 * all.report().cpu_seconds(), "{few}\n{}\n{all}", few.explain());
}
