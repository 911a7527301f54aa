use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use comte_cpu::Cpu;
use comte_plan::Backend;
use comte_plan::testing::Case;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_repeated_run_allocates_only_the_handles_of_its_buffers() {
    let (case, cpu) = (Case::random(10, 3), Cpu::new(Some(1)).unwrap());
    let (inputs, outputs) = (case.upload(&cpu).unwrap(), case.plan.outputs.len());
    let (executable, handles) = (cpu.prepare(case.plan).unwrap(), inputs.iter().collect::<Vec<_>>());
    executable.run(&handles).unwrap();
    let (memory, before) = (cpu.memory(), ALLOCATIONS.get());
    for _ in 0..10 {
        executable.run(&handles).unwrap();
    }
    // The list of inputs grows by doubling.
    assert!(ALLOCATIONS.get() - before <= 10 * (outputs + 1 + inputs.len().ilog2() as usize));
    assert_eq!((cpu.memory().used, cpu.memory().peak), (memory.used, memory.peak));
    drop(inputs);
    assert_eq!(cpu.memory().used, 0);
}
