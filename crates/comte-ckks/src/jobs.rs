//! A few jobs at a time, on plain threads.

use std::sync::atomic::{AtomicUsize, Ordering};

/// The most jobs that run at once. It bounds the host memory that they take.
const PARALLEL_JOBS: usize = 8;

/// Runs `count` jobs, and starts no more once one has failed. A job may block, as it does while its kernels compile,
/// which would starve a shared pool.
pub fn in_parallel<T: Send, E: Send>(count: usize, job: impl Fn(usize) -> Result<T, E> + Sync) -> Result<Vec<T>, E> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count);
        let results: Result<Vec<_>, E> = indices.map(|index| Ok((index, job(index)?))).collect();
        results.inspect_err(|_| next.store(count, Ordering::Relaxed))
    };
    let mut results = std::thread::scope(|scope| {
        let threads = count.min(rayon::current_num_threads()).min(PARALLEL_JOBS);
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut results = work()?;
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })?;
    results.sort_by_key(|result| result.0);
    Ok(results.into_iter().map(|result| result.1).collect())
}
