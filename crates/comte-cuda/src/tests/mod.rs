//! Every behaviour is checked with the kernels' sources run on the CPU, and on a GPU with and without a memory pool.

mod host;
mod on_a_gpu_of_any_kind;

use std::collections::BTreeSet;
use std::sync::RwLock;
use std::thread;

use comte_plan::testing::{Case, Ciphertext, Generator, Switching, ring};
use comte_plan::{Backend, BackendError, Buffer, Direction, Limits, Passes, Schedule};

use crate::kernel::Kernel;
use crate::nvrtc::{self, Nvrtc};
use crate::tuning::Setting;
use crate::{Cuda, Options, Tuning, encode};

const SWITCHING: Switching = Switching { auxiliary: 2, digit: 2 };

/// A test that fills the card's memory needs the card to itself.
static CARD: RwLock<()> = RwLock::new(());

/// A way to open a device, and how much it can be asked to do.
struct Target {
    open: fn(Options) -> Cuda,
    seeds: u64,
}

impl Target {
    fn cuda(&self) -> Cuda {
        (self.open)(Options { tuning: Some(Tuning::default()), ..Options::default() })
    }
}

macro_rules! on_each_target {
    ($($test:ident,)*) => {
        mod on_the_host {
            $(
                #[test]
                #[ignore = "needs a C++ compiler"]
                fn $test() {
                    super::$test(&super::Target { open: super::host::cuda, seeds: 1 });
                }
            )*
        }

        mod on_a_gpu {
            $(
                #[test]
                #[ignore = "needs a GPU"]
                fn $test() {
                    let _shared = super::CARD.read();
                    super::$test(&super::Target { open: |options| crate::Cuda::new(0, options).unwrap(), seeds: 3 });
                }
            )*
        }

        mod on_a_gpu_without_pools {
            $(
                #[test]
                #[ignore = "needs a GPU"]
                fn $test() {
                    let _shared = super::CARD.read();
                    super::$test(&super::Target { open: super::on_a_gpu_of_any_kind::without_pools, seeds: 2 });
                }
            )*
        }
    };
}

on_each_target! {
    random_plans_match_the_reference,
    every_ring_degree_matches_the_reference,
    products_on_a_long_chain_match_the_reference,
    conversions_of_every_size_match_the_reference,
    linear_transforms_of_every_shape_match_the_reference,
    diagonals_expanded_from_inputs_match_the_reference,
    no_pass_or_setting_changes_a_residue,
    plans_for_other_cards_match_the_reference,
    waves_that_a_slower_memory_splits_match_the_reference,
    two_key_sets_alternate_through_one_graph,
    threads_get_the_serial_results,
    running_out_of_memory_leaves_the_device_usable,
    memory_is_flat_over_many_runs,
    wrong_inputs_and_small_rings_are_refused,
    a_profile_accounts_for_every_launch,
}

fn case(log_degree: u32, seed: u64, operations: impl FnOnce(&mut Generator, Ciphertext) -> Ciphertext) -> Case {
    let mut generator = Generator::new(ring(log_degree, 5), seed);
    let input = generator.ciphertext(3);
    let output = operations(&mut generator, input);
    generator.output(&output);
    generator.finish()
}

fn rotation(log_degree: u32, seed: u64) -> Case {
    case(log_degree, seed, |generator, input| generator.rotate(&input, SWITCHING))
}

/// Uses every kernel.
fn mixture(log_degree: u32) -> Case {
    case(log_degree, 0, |generator, input| {
        let transformed = generator.linear_transform(&input, SWITCHING, 3, 2, 0);
        let periodic = generator.linear_transform(&input, SWITCHING, 2, 4, 7);
        let [first, second] = generator.multiply(&transformed, &periodic, SWITCHING, 1, 1);
        [generator.transform(Direction::Forward, &first), generator.transform(Direction::Inverse, &second)]
    })
}

fn download(cuda: &Cuda, outputs: &[Buffer]) -> Vec<Vec<u32>> {
    outputs.iter().map(|buffer| cuda.download(buffer).unwrap()).collect()
}

fn random_plans_match_the_reference(target: &Target) {
    let cuda = target.cuda();
    for seed in 0..8 * target.seeds {
        assert_eq!(Case::random(13, seed).check(&cuda), Ok(()), "seed {seed}");
    }
}

fn every_ring_degree_matches_the_reference(target: &Target) {
    let cuda = target.cuda();
    for log_degree in 12..=17 {
        assert_eq!(mixture(log_degree).check(&cuda), Ok(()), "degree 2^{log_degree}");
    }
}

/// Only where there are many are a product's sums carried past its division by P.
fn products_on_a_long_chain_match_the_reference(target: &Target) {
    let mut generator = Generator::new(ring(12, 33), 0);
    for _ in 0..2 {
        let input = generator.ciphertext(22);
        let output = generator.multiply(&input, &input, Switching { auxiliary: 11, digit: 11 }, 0, 1);
        generator.output(&output);
    }
    let case = generator.finish();
    let schedule = Schedule::new(&case.plan, Passes::default(), Limits::H100);
    assert_eq!(schedule.launches.last().map(|launch| launch.tasks.len()), Some(2 * 21));
    assert_eq!(case.check(&target.cuda()), Ok(()));
}

fn diagonals_expanded_from_inputs_match_the_reference(target: &Target) {
    for (log_degree, babies, giants) in [(12, 9, 10), (16, 3, 2)] {
        let case = Case::expanded_diagonals(log_degree, babies, giants, 0);
        assert_eq!(case.check(&target.cuda()), Ok(()), "degree 2^{log_degree}");
    }
}

fn conversions_of_every_size_match_the_reference(target: &Target) {
    for tensor_cores in [0, 1] {
        let cuda = target.cuda().with(Passes::default(), Tuning::default().with(Setting::TensorCores, tensor_cores));
        let sizes = [(12, 1, 70, true), (12, 12, 5, false), (12, 40, 6, true), (17, 40, 2, true)];
        for (log_degree, inputs, outputs, rounded) in sizes {
            let case = Case::conversion(log_degree, inputs, outputs, rounded, 0);
            assert_eq!(case.check(&cuda), Ok(()), "{inputs} to {outputs} limbs, tensor cores {tensor_cores}");
        }
    }
}

fn linear_transforms_of_every_shape_match_the_reference(target: &Target) {
    let cuda = target.cuda();
    let on_integer_cores = [(32, 1, 0), (5, 7, 1), (3, 16, 2), (140, 2, 5)];
    let on_tensor_cores = [(4, 19, 12), (17, 13, 6), (128, 4, 9)];
    for (babies, giants, shift) in on_integer_cores.into_iter().chain(on_tensor_cores) {
        let case = case(13, 0, |generator, input| generator.linear_transform(&input, SWITCHING, babies, giants, shift));
        assert_eq!(case.check(&cuda), Ok(()), "{babies} x {giants}");
    }
}

/// Between them, these have every value of every setting.
fn tunings() -> impl Iterator<Item = Tuning> {
    let most = Setting::ALL.iter().map(|setting| setting.values().len()).max().unwrap();
    let set = |index: usize, tuning: Tuning, setting: Setting| {
        tuning.with(setting, *setting.values().get(index).unwrap_or(&setting.values()[0]))
    };
    (0..most)
        .map(move |index| Setting::ALL.iter().fold(Tuning::default(), |tuning, &setting| set(index, tuning, setting)))
}

fn no_pass_or_setting_changes_a_residue(target: &Target) {
    let cuda = target.cuda();
    for tuning in tunings() {
        assert_eq!(mixture(13).check(&cuda.with(Passes::default(), tuning)), Ok(()), "{tuning}");
    }
    for bits in 0..7 {
        let passes = Passes { sequential_fusion: bits & 1 > 0, parallel_fusion: bits & 2 > 0, batching: bits & 4 > 0 };
        assert_eq!(Case::random(13, bits).check(&cuda.with(passes, Tuning::default())), Ok(()), "{passes:?}");
    }
}

/// Each launch must also fit that card's shared memory, with what the driver adds.
fn plans_for_other_cards_match_the_reference(target: &Target) {
    for limits in [Limits::RTX_4090, Limits::RTX_5090] {
        let options = Options { tuning: Some(Tuning::default()), limits: Some(limits), ..Options::default() };
        let cuda = (target.open)(options);
        for case in [mixture(13), Case::random(13, 0), Case::conversion(17, 40, 2, true, 0)] {
            assert_eq!(case.check(&cuda), Ok(()), "{limits:?}");
            let schedule = Schedule::new(&case.plan, Passes::default(), cuda.limits());
            let launches = encode::encode(&schedule, case.plan.inputs.len(), &Tuning::default()).launches;
            assert!(launches.iter().all(|launch| launch.shape.shared_bytes as usize + 1024 <= limits.shared_bytes));
        }
    }
}

fn waves_that_a_slower_memory_splits_match_the_reference(target: &Target) {
    let mut generator = Generator::new(ring(15, 24), 0);
    for _ in 0..10 {
        let input = generator.ciphertext(24);
        let output = input.map(|limbs| generator.transform(Direction::Forward, &limbs));
        generator.output(&output);
    }
    let case = generator.finish();
    let launches = |limits| Schedule::new(&case.plan, Passes::default(), limits).launches.len();
    assert!(launches(Limits::RTX_4090) > launches(Limits::H100));
    let options = Options { tuning: Some(Tuning::default()), limits: Some(Limits::RTX_4090), ..Options::default() };
    assert_eq!(case.check(&(target.open)(options)), Ok(()));
}

fn two_key_sets_alternate_through_one_graph(target: &Target) {
    let cuda = target.cuda().with(Passes::default(), Tuning::default().with(Setting::DirectLaunches, 0));
    let first = rotation(13, 0);
    let cases = [Case { inputs: rotation(13, 1).inputs, ..first.clone() }, first];
    let executable = cuda.prepare(cases[0].plan.clone()).unwrap();
    let inputs = cases.each_ref().map(|case| case.upload(&cuda).unwrap());
    let run = |round: usize| executable.run(&inputs[round % 2].iter().collect::<Vec<_>>()).unwrap();
    for (round, outputs) in (0..6).map(run).collect::<Vec<_>>().iter().enumerate() {
        assert_eq!(cases[round % 2].compare(&download(&cuda, outputs)), Ok(()));
    }
}

fn threads_get_the_serial_results(target: &Target) {
    let cuda = target.cuda();
    thread::scope(|scope| {
        for seed in 0..8 {
            let cuda = &cuda;
            scope.spawn(move || {
                for _ in 0..target.seeds.pow(2) {
                    assert_eq!(if seed % 2 == 0 { rotation(13, seed) } else { mixture(13) }.check(cuda), Ok(()));
                }
            });
        }
    });
}

fn running_out_of_memory_leaves_the_device_usable(target: &Target) {
    const LIMIT: u64 = 4 << 20;
    let cuda = (target.open)(Options { memory_limit: Some(LIMIT), ..Options::default() });
    let refusal = BackendError::OutOfMemory { device: cuda.name(), needed: 2 * LIMIT, free: LIMIT };
    assert_eq!(cuda.upload(vec![0; LIMIT as usize / 2]).err(), Some(refusal));
    let case = rotation(13, 0);
    let (inputs, executable) = (case.upload(&cuda).unwrap(), cuda.prepare(case.plan.clone()).unwrap());
    let inputs: Vec<_> = inputs.iter().collect();
    for spare in [0, case.plan.outputs[0]] {
        let _ballast = cuda.upload(vec![0; cuda.memory().free.unwrap() as usize / 4 - spare]).unwrap();
        assert!(matches!(executable.run(&inputs), Err(BackendError::OutOfMemory { .. })));
    }
    assert_eq!(case.compare(&download(&cuda, &executable.run(&inputs).unwrap())), Ok(()));
}

fn memory_is_flat_over_many_runs(target: &Target) {
    let (cuda, case) = (target.cuda(), rotation(13, 0));
    case.run(&cuda).unwrap();
    let used = cuda.memory().used;
    for _ in 0..3 * target.seeds.pow(4) {
        case.run(&cuda).unwrap();
        assert_eq!(cuda.memory().used, used);
    }
}

fn wrong_inputs_and_small_rings_are_refused(target: &Target) {
    let (cuda, case) = (target.cuda(), rotation(13, 0));
    let executable = cuda.prepare(case.plan.clone()).unwrap();
    let error = |inputs: Vec<Buffer>| executable.run(&inputs.iter().collect::<Vec<_>>()).err().unwrap().to_string();
    assert!(error(vec![]).contains("missing"));
    assert!(error(rotation(12, 0).upload(&cuda).unwrap()).contains("words"));
    assert!(error(case.upload(&target.cuda()).unwrap()).contains("another device"));
    assert!(rotation(11, 0).check(&cuda).unwrap_err().contains("from 2^12, not 2^11"));
    assert_eq!(cuda.download(&cuda.upload(vec![]).unwrap()), Ok(vec![]));
}

fn a_profile_accounts_for_every_launch(target: &Target) {
    let cuda = target.cuda();
    cuda.start_profile();
    assert_eq!(rotation(13, 0).check(&cuda), Ok(()));
    let rows = cuda.finish_profile().unwrap();
    let launches: Vec<_> = rows.iter().map(|row| (row.kind, row.launches)).collect();
    assert_eq!(launches, [("inverse rows", 1), ("conversions", 2), ("key products", 1), ("forward rows", 1)]);
    assert!(rows.iter().all(|row| row.phase == "rotate" && row.seconds > 0.0 && row.floor_seconds > 0.0));
}

#[test]
fn the_tuner_s_winners_apply_when_the_device_is_next_opened() {
    let folder = tempfile::tempdir().unwrap();
    let open = || host::cuda(Options { cache: Some(folder.path().into()), ..Options::default() });
    let fastest = Tuning::default().with(Setting::TensorCores, 0).with(Setting::ColumnWidth, 4);
    let distance = |tuning: Tuning| Setting::ALL.iter().filter(|&&setting| tuning[setting] != fastest[setting]).count();
    assert_eq!(open().tuning, Tuning::default());
    let trials = open().tune_by(|tuning| Ok(1.0 + distance(tuning) as f64)).unwrap();
    assert_eq!(trials.iter().filter(|trial| trial.chosen).count(), Setting::ALL.len());
    assert_eq!(open().tuning, fastest);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel_for_every_architecture() {
    let plan = mixture(16).plan;
    let schedule = Schedule::new(&plan, Passes::default(), Limits::H100);
    let kernels = |tuning: Tuning| -> BTreeSet<Kernel> {
        let launches = encode::encode(&schedule, plan.inputs.len(), &tuning).launches;
        let stamp = encode::stamp_kernel();
        launches.into_iter().map(|launch| launch.kernel).chain([stamp]).collect()
    };
    let architectures = [(9, 0), (8, 0), (8, 9), (12, 0)];
    // The default variants go to every architecture, and each other tuning to one.
    let jobs = architectures.map(|architecture| (Tuning::default(), architecture));
    for (tuning, architecture) in jobs.into_iter().chain(tunings().skip(1).take(2).zip(architectures)) {
        for kernel in kernels(tuning) {
            let nvrtc = Nvrtc::get(nvrtc::Target { driver: None, architecture: Some(architecture) }).unwrap();
            let image = nvrtc.compile(&kernel.source(Kernel::DEVICE_PRELUDE), architecture);
            assert!(image.unwrap_or_else(|error| panic!("{kernel:?}: {error}")).starts_with(b"\x7fELF"));
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_is_refused_before_compiling_for_an_architecture_that_it_lacks() {
    let refusal = Nvrtc::get(nvrtc::Target { driver: None, architecture: Some((99, 3)) }).err().unwrap().to_string();
    assert!(refusal.contains("cannot compile for this GPU (sm_993)"), "{refusal}");
}
