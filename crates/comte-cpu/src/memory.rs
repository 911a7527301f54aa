//! Memory: aligned blocks, a pool that reuses them, and what the operating system has left.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use comte_plan::{BackendError, Limb, MemoryUse};

/// The words in a cache line.
pub(crate) const LINE: usize = 16;

/// The bytes of idle blocks that are kept beyond the peak of those in use.
const SLACK: u64 = 128 << 20;

/// The bytes in a huge page. Smaller requests are not worth asking the operating system about.
const HUGE_PAGE: usize = 2 << 20;

/// Zeros for a key, a ciphertext or constants. Where the system has huge pages they are filled several times as fast
/// as a plain vector, since most of that time goes on page faults.
pub fn zeroed_words(length: usize) -> Vec<u32> {
    let mut words = vec![0; length];
    ask_for_huge_pages(words.as_mut_ptr().cast(), 4 * length);
    words
}

/// Advises huge pages for those that lie wholly within an allocation. A refusal does no harm.
pub(crate) fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the advice changes no content.
        unsafe {
            libc::madvise(start.wrapping_add(skipped).cast(), whole, libc::MADV_HUGEPAGE)
        };
    }
}

/// Uninitialised words on the heap.
struct Block {
    words: NonNull<u32>,
    layout: Layout,
}

// SAFETY: it owns its words, like a box.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn bytes(words: usize) -> usize {
        words.max(1).saturating_mul(4)
    }

    fn new(words: usize) -> Option<Self> {
        let huge = Self::bytes(words) >= HUGE_PAGE;
        let layout = Layout::from_size_align(Self::bytes(words), if huge { HUGE_PAGE } else { 4 * LINE }).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        ask_for_huge_pages(start.as_ptr(), layout.size());
        Some(Self { words: start.cast(), layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.words.as_ptr().cast(), self.layout) }
    }
}

/// Counts a back end's memory and keeps the blocks that were returned, since fresh pages cost more than most kernels.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// Oldest first.
    idle: VecDeque<Block>,
    idle_bytes: u64,
    used: u64,
    most_used: u64,
    most_held: u64,
}

impl Ledger {
    /// Counts more bytes in use, and frees the idle blocks that those displace.
    fn grow(&mut self, bytes: u64) {
        self.used += bytes;
        self.most_used = self.most_used.max(self.used);
        self.trim(self.most_used + SLACK - self.used);
        self.most_held = self.most_held.max(self.used + self.idle_bytes);
    }

    fn trim(&mut self, keep: u64) {
        while self.idle_bytes > keep {
            self.idle_bytes -= self.idle.pop_front().map_or(self.idle_bytes, |block| block.layout.size() as u64);
        }
    }

    fn reuse(&mut self, words: usize) -> Option<Block> {
        let index = self.idle.iter().rposition(|block| block.layout.size() == Block::bytes(words))?;
        self.idle_bytes -= Block::bytes(words) as u64;
        self.idle.remove(index)
    }
}

impl Pool {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn usage(&self) -> MemoryUse {
        let (available, ledger) = (available(), self.ledger());
        MemoryUse { used: ledger.used, peak: ledger.most_held, free: available.map(|bytes| bytes + ledger.idle_bytes) }
    }

    pub fn exhausted(&self, needed: u64) -> BackendError {
        BackendError::OutOfMemory { device: "the CPU".into(), needed, free: self.usage().free.unwrap_or(0) }
    }

    /// Counts the caller's words as the back end's.
    pub fn adopt(self: &Arc<Self>, words: Vec<u32>) -> Storage {
        self.ledger().grow(4 * words.capacity() as u64);
        Storage { words: Words::Adopted(words), pool: self.clone() }
    }

    /// Appends a block of each length, or refuses them all.
    ///
    /// The system grants more than it has and kills whoever touches it, so it is asked first what is left.
    pub fn lend(
        self: &Arc<Self>,
        lengths: impl Iterator<Item = usize> + Clone,
        blocks: &mut Vec<Storage>,
    ) -> Result<(), BackendError> {
        let needed = lengths.clone().fold(0u64, |total, words| total.saturating_add(Block::bytes(words) as u64));
        let (first, mut remaining, mut asked) = (blocks.len(), needed, false);
        for words in lengths {
            let mut ledger = self.ledger();
            let mut block = ledger.reuse(words);
            if block.is_none() {
                let free = (!asked && remaining >= HUGE_PAGE as u64).then(available).flatten().unwrap_or(u64::MAX);
                asked = true;
                if remaining > free {
                    ledger.trim(0);
                }
                if remaining <= free || available().is_some_and(|free| remaining <= free) {
                    block = Block::new(words);
                }
            }
            let Some(block) = block else {
                drop(ledger);
                blocks.truncate(first);
                return Err(self.exhausted(needed));
            };
            ledger.grow(block.layout.size() as u64);
            remaining -= block.layout.size() as u64;
            blocks.push(Storage { words: Words::Lent(block), pool: self.clone() });
        }
        Ok(())
    }
}

/// The words of a buffer or of work space, which go back to their pool.
pub(crate) struct Storage {
    words: Words,
    pool: Arc<Pool>,
}

enum Words {
    Adopted(Vec<u32>),
    Lent(Block),
}

impl Storage {
    /// Only lent blocks may be written through it, and only until they become buffers.
    pub fn address(&self) -> *mut u32 {
        match &self.words {
            Words::Adopted(words) => words.as_ptr().cast_mut(),
            Words::Lent(block) => block.words.as_ptr(),
        }
    }

    /// The most words that it can hold.
    pub fn len(&self) -> usize {
        match &self.words {
            Words::Adopted(words) => words.len(),
            Words::Lent(block) => block.layout.size() / 4,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        match std::mem::replace(&mut self.words, Words::Adopted(Vec::new())) {
            Words::Adopted(words) => self.pool.ledger().used -= 4 * words.capacity() as u64,
            Words::Lent(block) => {
                let mut ledger = self.pool.ledger();
                ledger.used -= block.layout.size() as u64;
                ledger.idle_bytes += block.layout.size() as u64;
                ledger.idle.push_back(block);
            }
        }
    }
}

/// Where each limb is, for one running task.
#[derive(Clone, Copy)]
pub(crate) struct Addresses<'a>(&'a [AtomicPtr<u32>]);

impl<'a> Addresses<'a> {
    /// # Safety
    /// It may be given only to the kernel of a task whose limbs all have their words, with none that it reads being
    /// written and none of the positions that it writes in other use.
    pub unsafe fn new(table: &'a [AtomicPtr<u32>]) -> Self {
        Self(table)
    }

    #[inline(always)]
    pub fn get(self, limb: Limb) -> *mut u32 {
        self.0[limb.0 as usize].load(Ordering::Relaxed)
    }
}

/// The bytes that this process could still take, on Linux: the least that the system and its control groups allow.
fn available() -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    let field = |text: String, name: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    let system = field(read("/proc/meminfo".as_ref())?, "MemAvailable:")? * 1024;
    let membership = read("/proc/self/cgroup".as_ref()).unwrap_or_default();
    let group = membership.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let room = |group: &Path| {
        let value = |file: &str, name: &str| field(read(&Path::new("/sys/fs/cgroup").join(group).join(file))?, name);
        let limit = value("memory.max", "")?;
        let cache = value("memory.stat", "inactive_file ")? + value("memory.stat", "active_file ")?;
        Some((limit + cache).saturating_sub(value("memory.current", "")?))
    };
    Some(Path::new(group).ancestors().filter_map(room).fold(system, u64::min))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_that_cannot_be_met_takes_nothing_and_leaves_the_pool_usable() {
        let (pool, mut blocks) = (Arc::<Pool>::default(), Vec::new());
        pool.lend([100].into_iter(), &mut blocks).unwrap();
        blocks.clear();
        let refusal = pool.lend([100, usize::MAX / 16].into_iter(), &mut blocks);
        let Err(BackendError::OutOfMemory { needed, free, .. }) = refusal else { panic!("it should not fit") };
        assert!(needed > (usize::MAX / 4) as u64 && free < needed);
        assert_eq!((blocks.len(), pool.usage().used), (0, 0));
        pool.lend([100, 1 << 20].into_iter(), &mut blocks).unwrap();
        assert_eq!(pool.usage().used, 400 + (4 << 20));
    }

    #[test]
    fn blocks_of_ever_new_sizes_do_not_pile_up() {
        let pool = Arc::<Pool>::default();
        for size in 0..100 {
            pool.lend([(2 << 20) + size].into_iter(), &mut Vec::new()).unwrap();
        }
        assert!(pool.usage().peak < SLACK + (9 << 20));
    }
}
