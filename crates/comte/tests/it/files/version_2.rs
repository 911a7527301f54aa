//! Programs and client parts in version 2, and the limits on loading them.

use std::path::Path;

use ciborium::Value;
use comte::ErrorKind::Format;
use comte::ckks::SecretKey;
use comte::{
    Array, Client, ClientSpec, Device, Encrypted, LoadOptions, Model, Normalisation, Options, Program, Result, Server,
    Stored, Trace, Window,
};

use super::container::Parts;
use super::fixtures::{load_exactly, root};
use super::programs::pattern;
use super::{assert_close, assert_refused};

const TARGET_ERROR: f64 = 1e-2;

/// What a fixture was compiled from.
struct Source {
    name: &'static str,
    model: Model,
    options: Options,
    normalisation: Option<Normalisation>,
}

/// Columns of unlike size, with a gather, a sum, a broadcast, a merged matrix and a polynomial.
fn table() -> Result<Source> {
    let trace = Trace::new();
    let x = trace.input("x", &[1, 2, 16], -1.0..=1.0);
    let weighted = &x * x.mean(&[2]).insert_axis(2);
    let picked = (&weighted + &x).gather(&[2, 3], &[5, 0, 31, 5, 12, 1]).tanh();
    let scores = picked.matmul(pattern(&[3, 2], 1.3)).reshape(&[1, 4]).matmul(pattern(&[4, 3], 0.9));
    let model = trace.finish(&[("scores", &scores), ("weighted", &weighted)])?;
    let normalisation = Some(Normalisation::new(1.0, &[], &[1.0, 1000.0])?);
    Ok(Source { name: "table", model, options: Options::new().insecure_ring(5), normalisation })
}

/// A convolution whose diagonals repeat, and which needs a mask.
fn image() -> Result<Source> {
    let trace = Trace::new();
    let x = trace.input("x", &[1, 16, 7, 7], -1.0..=1.0);
    let weights = in_single_precision(&pattern(&[16, 16, 3, 3], 0.7));
    let features = x.conv(weights, &Window::new().padding(&[(1, 1), (1, 1)])) * 0.01;
    let model = trace.finish(&[("y", &(&features * &features))])?;
    Ok(Source { name: "image", model, options: Options::new().insecure_ring(9), normalisation: None })
}

fn in_single_precision(array: &Array) -> Array {
    Array::new(array.shape(), array.data().iter().map(|&x| f64::from(x as f32)).collect::<Vec<_>>()).unwrap()
}

/// Two ciphertexts that share a bootstrap.
fn deep() -> Result<Source> {
    let trace = Trace::new();
    let power = (0..4).fold(trace.input("x", &[128], -1.0..=1.0), |x, _| &x * &x);
    let options = Options::new().insecure_ring(7).max_depth(2);
    Ok(Source { name: "deep", model: trace.finish(&[("power", &power)])?, options, normalisation: None })
}

/// Both products of attention, after a paired layer, with a number for each key and one for each row of scores.
fn attention() -> Result<Source> {
    let trace = Trace::new();
    let x = trace.input("x", &[32, 64], -1.0..=1.0);
    let layer = x.matmul(in_single_precision(&pattern(&[64, 64], 0.7))) * 0.05;
    let [queries, keys] = [&layer, &x].map(|tokens| tokens.reshape(&[32, 4, 16]).transpose(&[1, 0, 2]));
    let scores = queries.matmul(keys.transpose(&[0, 2, 1])) * x.mean(&[1]).pow(2.0);
    let mixtures = (&scores * (&scores * &scores).mean(&[2]).insert_axis(2)).matmul(&keys) * 1e-3;
    let options = Options::new().insecure_ring(12);
    Ok(Source { name: "attention", model: trace.finish(&[("y", &mixtures)])?, options, normalisation: None })
}

fn sources() -> Result<[Source; 4]> {
    Ok([table()?, image()?, deep()?, attention()?])
}

impl Source {
    fn compile(&self) -> Result<Program> {
        let options = self.options.clone().target_error(TARGET_ERROR);
        self.model.compile(&self.normalisation.iter().cloned().fold(options, Options::normalise))
    }

    fn sample(&self) -> [Array; 1] {
        [pattern(self.model.inputs()[0].shape(), 0.4)]
    }

    #[track_caller]
    fn assert_right(&self, outputs: &[Array]) {
        let [x] = self.sample();
        let x = self.normalisation.as_ref().map_or(Ok(x.clone()), |normalisation| normalisation.apply(&x)).unwrap();
        let exact = self.model.evaluate(&[x]).unwrap();
        assert_eq!(outputs.len(), exact.len());
        outputs.iter().zip(exact).for_each(|(found, exact)| assert_close(found.data(), exact.data(), TARGET_ERROR));
    }
}

pub fn write_fixtures(folder: &Path) -> Result<()> {
    for source in sources()? {
        source.compile()?.save(folder.join(format!("{}.comte", source.name)))?;
    }
    Program::load(folder.join("table.comte"))?.client_spec().save(folder.join("table.client"))
}

/// A loop that needs a relinearization and rotations.
fn total(factor: f64, options: Options) -> Result<Program> {
    let trace = Trace::new();
    let (total, day) = (trace.input("total", &[], 0.0..=100.0), trace.input("day", &[4], -1.0..=1.0));
    let model = trace.finish(&[("sum", &(total + factor * (&day * &day).sum(&[0])))])?;
    model.compile(&options.carry("total", "sum").target_error(TARGET_ERROR))
}

fn seeded_client(program: &Program) -> Result<Client> {
    let spec = program.client_spec();
    Client::with_key(spec, SecretKey::insecure_from_seed(&spec.parameters(), 3))
}

pub fn write_total(folder: &Path) -> Result<()> {
    let program = total(1.0, Options::new().insecure_ring(5).master_keys(true))?;
    let client = seeded_client(&program)?;
    let keys = client.master_keys()?;
    let start = client.encrypt_named(&[("total", 10.0.into())])?;
    let day = client.encrypt_named(&[("day", [0.5, -1.0, 0.0, 1.0].into())])?;
    program.save(folder.join("total.comte"))?;
    keys.save(folder.join("total.master"))?;
    day.save(folder.join("total.day"))?;
    Server::new(&program, &keys, &Device::cpu()?)?.run_parts(&[&start, &day])?.save(folder.join("total.results"))
}

#[test]
fn stored_master_keys_and_parts_serve_their_program_and_a_new_version_of_it() -> Result<()> {
    let (result, day): (Encrypted, Encrypted) = (fixture("total.results"), fixture("total.day"));
    let stored: Program = fixture("total.comte");
    let newer = total(2.0, Options::new().parameters(&stored.client_spec().parameters()))?;
    for (program, factor) in [(stored, 1.0), (newer, 2.0)] {
        let client = seeded_client(&program)?;
        let server = Server::new(&program, &fixture("total.master"), &Device::cpu()?)?;
        assert_close(client.decrypt(&result)?[0].data(), &[12.25], TARGET_ERROR);
        let next = client.decrypt(&server.run_parts(&[&result, &day])?)?;
        assert_close(next[0].data(), &[12.25 + factor * 2.25], TARGET_ERROR);
    }
    Ok(())
}

fn fixture<T: Stored>(name: &str) -> T {
    load_exactly(&root().join("v2").join(name))
}

fn version(file: &[u8]) -> u8 {
    file[8]
}

fn description(file: &[u8]) -> Value {
    ciborium::from_reader(&Parts::of(file).unwrap().description[..]).unwrap()
}

#[test]
fn fixtures_give_their_values() -> Result<()> {
    for source in sources()? {
        let program: Program = fixture(&format!("{}.comte", source.name));
        let spec = if source.name == "table" { fixture("table.client") } else { program.client_spec().clone() };
        let client = Client::new(&spec)?;
        let server = Server::new(&program, &client.evaluation_keys()?, &Device::cpu()?)?;
        source.assert_right(&program.simulate(&source.sample())?);
        source.assert_right(&client.decrypt(&server.run(&client.encrypt(&source.sample())?)?)?);
    }
    Ok(())
}

#[test]
fn fixtures_have_every_kind_of_step_map_method_layout_alarm_and_finish() {
    let files = std::fs::read_dir(root().join("v2")).unwrap().map(|entry| std::fs::read(entry.unwrap().path()));
    let texts: Vec<_> = files.map(|file| format!("{:?}", description(&file.unwrap()))).collect();
    let names = "Linear Multiply Polynomial Mask Bootstrap View Convolution Sum Sparse Elementwise Separable Periodic \
                 Table Tiled Listed Repeat Striped Single Double MatrixProduct Scores Mixtures Skewed Paired \
                 Rowwise Skewing MatrixVector Diagonals Ranges Gaps client_steps Softmax LogSoftmax Pick Order Lookup \
                 Reshape Tie Votes Decisions Probabilities Root LogSigmoid MasterFromSparse";
    let is_present = |name: &&str| texts.iter().any(|text| text.contains(&format!("{name:?}")));
    assert_eq!(names.split(' ').filter(|name| !is_present(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_loaded_program_is_the_one_that_was_saved() -> Result<()> {
    for source in sources()? {
        let program = source.compile()?;
        let file = program.to_bytes()?;
        let loaded = Program::read_from(&file[..])?;
        assert!(version(&file) == 2 && loaded.to_bytes()? == file);
        assert_eq!((loaded.report(), loaded.operations()), (program.report(), program.operations()));
        assert_eq!(loaded.simulate(&source.sample())?, program.simulate(&source.sample())?);
    }
    Ok(())
}

fn product_with(weights: &[f64]) -> Result<Vec<u8>> {
    let trace = Trace::new();
    let product = trace.input("x", &[1, 128], -1.0..=1.0).matmul(Array::new(&[128, 128], weights)?);
    trace.finish(&[("y", &product)])?.compile(&Options::new().insecure_ring(9))?.to_bytes()
}

#[test]
fn weights_take_four_bytes_each_if_they_came_from_32_bit_floats() -> Result<()> {
    let doubles = pattern(&[128, 128], 0.7);
    let singles = in_single_precision(&doubles);
    let bytes_each =
        [product_with(singles.data())?, product_with(doubles.data())?].map(|file| file.len() / (128 * 128));
    assert_eq!(bytes_each, [4, 8]);
    Ok(())
}

#[test]
fn a_programs_name_follows_its_weights() -> Result<()> {
    let weights = pattern(&[128, 128], 0.7).data().to_vec();
    let mut swapped = weights.clone();
    swapped.swap(5000, 5128);
    let [first, again, other] =
        [&weights, &weights, &swapped].map(|weights| product_with(weights).unwrap()[64..80].to_vec());
    assert!(first == again && first != other);
    Ok(())
}

fn doubling(elements: usize) -> Result<Program> {
    let trace = Trace::new();
    let x = trace.input("x", &[elements], -1.0..=1.0);
    trace.finish(&[("y", &(&x + &x))])?.compile(&Options::new())
}

#[test]
fn a_client_part_stays_in_version_1_unless_it_is_large_or_has_several_scales() -> Result<()> {
    assert_eq!(version(&image()?.compile()?.client_spec().to_bytes()?), 1);
    assert_eq!(version(&table()?.compile()?.client_spec().to_bytes()?), 2);
    let large = doubling((1 << 20) + 1)?.client_spec().to_bytes()?;
    assert!(version(&large) == 2 && large.len() < 2000, "{}", large.len());
    assert_eq!(ClientSpec::from_bytes(&large)?.inputs()[0].shape(), [(1 << 20) + 1]);
    Ok(())
}

fn amount_in(refusal: &comte::Error) -> u64 {
    refusal.to_string().split_once("it has ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_refusal_says_what_a_limit_must_be_raised_to() -> Result<()> {
    type Limit = fn(LoadOptions, u64) -> LoadOptions;
    let limits: [(Limit, &str); 2] =
        [(LoadOptions::max_slots, "raise max-slots"), (LoadOptions::max_operations, "raise max-operations")];
    for (name, (limit, remedy)) in
        ["v1/deep.comte", "v2/image.comte"].into_iter().flat_map(|name| limits.map(|limit| (name, limit)))
    {
        let load = |most| Program::load_with(root().join(name), &limit(LoadOptions::new(), most));
        // The client part is checked first, and the steps after it.
        let needed = (0..2).fold(1, |most, _| load(most).map_or_else(|refusal| amount_in(&refusal), |_| most));
        assert_refused(load(needed - 1), Format, remedy);
        load(needed)?;
    }
    let few_slots = LoadOptions::new().max_slots(1);
    assert_refused(ClientSpec::load_with(root().join("v2/table.client"), &few_slots), Format, "raise max-slots");
    Ok(())
}

#[test]
fn lists_longer_than_the_data_are_refused_before_any_is_read() {
    let mut parts = Parts::of(&std::fs::read(root().join("v2/image.comte")).unwrap()).unwrap();
    let mut changed = description(&parts.join());
    *super::refusals::field(&mut changed, &["lists", "indices"]) = Value::Array(vec![(1u64 << 40).into()]);
    parts.description.clear();
    ciborium::into_writer(&changed, &mut parts.description).unwrap();
    assert_refused(Program::from_bytes(&parts.join()), Format, "its description needs 4398");
}
