//! Comte's side of `benchmarks/cpu_peers.py`, on one thread.
//!
//!     peer LOG_DEGREE LEVELS|bootstrap
//!
//! Each line of input names an operation. Each line of output is its seconds and the worst error of its result.

use std::error::Error;
use std::time::Instant;

use comte::Device;
use comte::ckks::{Complex, Evaluator, KeyRequest, Parameters, SecretKey};

fn main() -> Result<(), Box<dyn Error>> {
    let Ok([log_degree, levels]) = <[String; 2]>::try_from(std::env::args().skip(1).collect::<Vec<_>>()) else {
        eprintln!("This is one side of a comparison: run benchmarks/cpu_peers.py.");
        return Ok(());
    };
    let (builder, bootstraps) =
        (Parameters::builder().log_degree(log_degree.parse()?).scale_bits(40), levels == "bootstrap");
    let parameters =
        if bootstraps { builder.depth(13).bootstrap(20) } else { builder.depth(levels.parse()?) }.build()?;
    let slots = parameters.slots();
    let request = if bootstraps { KeyRequest::new().bootstrap(slots) } else { KeyRequest::new().rotations([1]) };
    let secret = SecretKey::generate(&parameters)?;
    let (public, device) = (secret.public_key()?, Device::cpu_with_threads(1)?);
    let server = Evaluator::new(&secret.evaluation_keys(&request)?, &device)?;

    // The peers' wrappers take real vectors. The bootstrap's are complex, since a real one would halve its work.
    let mut rng = fastrand::Rng::with_seed(0);
    let [x, y] = [(); 2].map(|()| (0..slots).map(|_| 2.0 * rng.f64() - 1.0).collect::<Vec<_>>());
    let z: Vec<Complex> = x.iter().zip(&y).map(|(&re, &im)| Complex::new(re, im)).collect();
    let (a, b) = (public.encrypt(&x, -1.0..=1.0)?, public.encrypt(&y, -1.0..=1.0)?);
    let lowest = server.lower(&public.encrypt_complex(&z, -1.0..=1.0)?, parameters.bootstrap_level().unwrap_or(0))?;
    device.synchronize()?;

    for operation in std::io::stdin().lines() {
        let (operation, start) = (operation?, Instant::now());
        let (result, expected): (_, &dyn Fn(usize) -> Complex) = match operation.as_str() {
            "multiply" => (Ok(server.multiply(&a, &b)?), &|i| (x[i] * y[i]).into()),
            "rotate" => (Ok(server.rotate(&a, 1)?), &|i| x[(i + 1) % slots].into()),
            "encrypt" => (Ok(public.encrypt(&x, -1.0..=1.0)?), &|i| x[i].into()),
            "decrypt" => (Err(secret.decrypt_complex(&a)?), &|i| x[i].into()),
            "bootstrap" => (Ok(server.bootstrap(&lowest)?), &|i| z[i]),
            _ => return Err(format!("no operation is called {operation}").into()),
        };
        device.synchronize()?;
        let seconds = start.elapsed().as_secs_f64();
        let found = result.map_or_else(Ok, |ciphertext| secret.decrypt_complex(&ciphertext))?;
        let errors = found.iter().enumerate().map(|(i, value)| (value - expected(i)).norm());
        println!("result {seconds} {}", errors.max_by(f64::total_cmp).unwrap_or(f64::NAN));
    }
    Ok(())
}
