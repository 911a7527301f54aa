//! Alone in its process, since it measures the process's memory.
#![cfg(target_os = "linux")]

use comte::Device;
use comte::ckks::{Evaluator, KeyRequest, Parameters, SecretKey};

fn resident_pages() -> u64 {
    std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

fn memory_stays_flat(device: &Device, log_degree: u32) {
    let secret = SecretKey::generate(&Parameters::builder().insecure_ring(log_degree).build().unwrap()).unwrap();
    let keys = secret.evaluation_keys(&KeyRequest::new()).unwrap();
    let rounds = |count: usize| {
        for _ in 0..count / 100 {
            let server = Evaluator::new(&keys, device).unwrap();
            for round in 0..100 {
                let x = secret.encrypt([0.5, 0.25], -1.0..=1.0).unwrap();
                let y = server.add_plain(&server.multiply(&x, &x).unwrap(), f64::from(round)).unwrap();
                assert!((secret.decrypt(&y).unwrap()[0] - f64::from(round) - 0.25).abs() < 1e-6);
            }
        }
        (resident_pages(), device.used_bytes())
    };
    let ((host, held), (later_host, later_held)) = (rounds(1000), rounds(10_000));
    assert!(later_host < host + 1024, "the process grew from {host} to {later_host} pages");
    assert!(later_held <= held, "the device went from {held} to {later_held} bytes");
}

#[test]
fn ten_thousand_rounds_of_create_and_drop_leave_memory_flat() {
    memory_stays_flat(&Device::cpu().unwrap(), 8);
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_rounds_leave_memory_flat_on_a_gpu() {
    memory_stays_flat(&Device::cuda(0).unwrap(), 12);
}
