//! Large copies to and from a GPU, through page-locked memory.
//!
//! The driver stages ordinary memory on one thread, and a copy in Comte's stream would wait for the plans before it. A
//! *lane* has a buffer and a stream of its own, so several threads can upload at once while a plan runs.

use std::sync::{Arc, LazyLock, Mutex};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::context::Context;
use crate::device::Address;
use crate::driver::{Handle, call};
use crate::{Result, lock};

/// A smaller copy gains too little to be worth waiting for.
const LEAST_WORDS: usize = 1 << 16;
const BUFFER_WORDS: usize = 1 << 21;
/// What one thread moves to a buffer and sends on at a time.
const PIECE_WORDS: usize = 1 << 17;
/// One thread fills a buffer more slowly than the bus empties it, so another helps for each so many words.
const WORDS_A_HELPER: usize = 1 << 18;
const HELPERS: usize = 5;
/// Enough for the threads that load keys, and for a few requests beside them.
const LANES: usize = 12;

/// Each is made when it is first needed.
#[derive(Default)]
pub(crate) struct Lanes([Mutex<Option<Lane>>; LANES]);

pub(crate) struct Lane {
    context: Arc<Context>,
    pub stream: Handle,
    buffer: *mut u32,
}

// SAFETY: it owns its buffer, like a box, and the driver lets any thread use a stream.
unsafe impl Send for Lane {}

impl Lanes {
    /// Does a copy of so many words in a lane. `None` if it is too small, or no lane can be had.
    pub fn with<T>(&self, context: &Arc<Context>, words: usize, copy: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        if words < LEAST_WORDS {
            return None;
        }
        let mut free = self.0.iter().find_map(|lane| lane.try_lock().ok())?;
        if free.is_none() {
            *free = Lane::new(context.clone()).ok();
        }
        free.as_mut().map(copy)
    }
}

impl Lane {
    fn new(context: Arc<Context>) -> Result<Self> {
        let _current = context.enter()?;
        let mut lane = Self { stream: context.new_stream()?, context: context.clone(), buffer: std::ptr::null_mut() };
        // SAFETY: the pointer is to a field, and the new buffer has the length that is then cleared.
        unsafe {
            call!(context.driver, cuMemHostAlloc(&mut lane.buffer, BUFFER_WORDS * size_of::<u32>(), 0))?;
            lane.buffer.write_bytes(0, BUFFER_WORDS);
        }
        Ok(lane)
    }

    /// Waits for the copy, and for nothing else. The memory must be ready for use in this lane's stream.
    pub fn write(&mut self, address: Address, words: &[u32]) -> Result<()> {
        let mut buffers = words.chunks(BUFFER_WORDS).zip(places(address, BUFFER_WORDS));
        buffers.try_for_each(|(words, address)| self.write_buffer(address, words))
    }

    fn write_buffer(&mut self, address: Address, words: &[u32]) -> Result<()> {
        let (context, stream) = (self.context.clone(), self.stream);
        let pieces = self.staged(words.len()).chunks_mut(PIECE_WORDS).zip(words.chunks(PIECE_WORDS));
        let pieces = Mutex::new(pieces.zip(places(address, PIECE_WORDS)));
        let sent = with_helpers(words.len() / WORDS_A_HELPER, || {
            std::iter::from_fn(|| lock(&pieces).next()).try_for_each(|((staged, words), address)| {
                staged.copy_from_slice(words);
                let _current = context.enter()?;
                let bytes = size_of_val(staged);
                // SAFETY: the piece is not touched again until the stream has been waited for.
                unsafe { call!(context.driver, cuMemcpyHtoDAsync_v2(address, staged.as_ptr(), bytes, stream)) }
            })
        });
        let _current = context.enter()?;
        // SAFETY: the stream lives until `drop`.
        unsafe { call!(context.driver, cuStreamSynchronize(stream)) }.and(sent)
    }

    /// Waits for the words in Comte's own stream, where they are computed.
    pub fn read(&mut self, address: Address, words: &mut [u32]) -> Result<()> {
        let context = self.context.clone();
        let _current = context.enter()?;
        for (words, address) in words.chunks_mut(BUFFER_WORDS).zip(places(address, BUFFER_WORDS)) {
            let (staged, bytes) = (self.staged(words.len()), size_of_val(words));
            // SAFETY: the buffer stays borrowed until the copy has finished.
            unsafe {
                call!(context.driver, cuMemcpyDtoHAsync_v2(staged.as_mut_ptr(), address, bytes, context.stream))
            }?;
            context.synchronize()?;
            words.copy_from_slice(staged);
        }
        Ok(())
    }

    fn staged(&mut self, words: usize) -> &mut [u32] {
        // SAFETY: `new` made and cleared this many words, and no copy is under way.
        let buffer = unsafe { std::slice::from_raw_parts_mut(self.buffer, BUFFER_WORDS) };
        &mut buffer[..words]
    }
}

/// Runs `work` on this thread and on up to `count` others, and returns an error if any of them had one.
///
/// A caller may hold a lock. So the helpers are not those of the shared pool, which might all be waiting for that lock;
/// and a thread of a pool gets none, as it would take up other jobs while it waited for them.
fn with_helpers(count: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(HELPERS).build().ok());
    let Some(pool) = POOL.as_ref().filter(|_| rayon::current_thread_index().is_none()) else { return work() };
    let failure = Mutex::new(None);
    let own = pool.in_place_scope(|scope| {
        for _ in 0..count.min(HELPERS) {
            scope.spawn(|_| work().unwrap_or_else(|error| *lock(&failure) = Some(error)));
        }
        work()
    });
    lock(&failure).take().map_or(own, Err)
}

/// Where on the device each run of so many words starts.
fn places(start: Address, words: usize) -> impl Iterator<Item = Address> {
    (start..).step_by(words * size_of::<u32>())
}

impl Drop for Lane {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: nothing else has the stream or the buffer, and no copy is under way.
        unsafe {
            (self.context.driver.cuStreamDestroy_v2)(self.stream);
            if !self.buffer.is_null() {
                (self.context.driver.cuMemFreeHost)(self.buffer);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use comte_plan::BackendError;

    use super::*;

    #[test]
    fn a_helper_s_failure_is_the_caller_s_and_a_pool_s_thread_works_alone() {
        let (caller, failure) = (std::thread::current().id(), Err(BackendError::Device("lost".into())));
        let fail_elsewhere = || if std::thread::current().id() == caller { Ok(()) } else { failure.clone() };
        assert_eq!([0, 1].map(|count| with_helpers(count, fail_elsewhere)), [Ok(()), failure.clone()]);

        let calls = AtomicUsize::new(0);
        let count_call = || {
            calls.fetch_add(1, Relaxed);
            Ok(())
        };
        rayon::scope(|_| with_helpers(3, count_call)).unwrap();
        assert_eq!(calls.load(Relaxed), 1);
    }
}
