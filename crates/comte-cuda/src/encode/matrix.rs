//! Jobs for matrix.cu and periodic.cu.

use comte_plan::Limb;
use comte_plan::task::{Baby, Matrix};

use super::{Encoder, Entry, Jobs, PROGRAM};
use crate::kernel::Family;
use crate::tuning::Setting;

const THREADS: usize = 256;

/// A diagonal that is zero throughout: the program's first word, with the longest of runs.
const ZERO_DIAGONAL: Entry = Entry([PROGRAM, 0, 0, 31]);

/// The baby steps in one product on tensor cores, and the giant steps.
const ROUND: usize = 8;
const GROUP: usize = 4;

/// The bytes of one diagonal's multiples in shared memory.
const FRAGMENT_BYTES: usize = 16;

/// The most positions for which a block on tensor cores prepares the diagonals once, and the fewest blocks for each
/// multiprocessor that a launch gives up for that.
const LONGEST_SPAN: usize = 1024;
const LEAST_DEPTH: usize = 2;

/// The most registers for a thread's sums and operands on tensor cores, and those that it needs besides.
const TENSOR_REGISTERS: usize = 108;
const OTHER_REGISTERS: usize = 28;

/// What the tasks of a launch need between them.
struct Needs {
    giants: usize,
    /// The key products in a baby step.
    products: usize,
    /// Whether any baby step is more than two stored limbs.
    computed: bool,
    /// A bit for each shift that some diagonal has.
    shifts: u32,
}

impl Needs {
    /// The entries of a baby step: see baby_step.cuh.
    fn step_entries(&self) -> usize {
        3 * self.products + 2
    }
}

/// How many blocks a multiprocessor has registers for, if each thread's sums and operands take so many.
fn resident_blocks(registers: usize) -> usize {
    (256 / (registers + OTHER_REGISTERS)).clamp(1, 4)
}

impl Encoder<'_> {
    pub(super) fn matrix(&self, tasks: &[&Matrix]) -> Jobs {
        let babies = || tasks.iter().flat_map(|matrix| &matrix.babies);
        let products = babies().map(|baby| baby.products.len()).max().unwrap_or(0);
        let diagonals = tasks.iter().flat_map(|matrix| &matrix.giants).flat_map(|giant| &giant.diagonals).flatten();
        let needs = Needs {
            giants: tasks.iter().map(|matrix| matrix.giants.len()).max().unwrap_or(0),
            products,
            computed: products > 0 || babies().flat_map(|baby| baby.scaled).flatten().any(|term| term.1 != 1),
            shifts: diagonals.fold(0, |shifts, &limb| shifts | 1 << self.schedule.info(limb).shift),
        };
        let suited = Matrix::suits_tensor_cores(needs.giants, needs.shifts.trailing_zeros());
        if suited && self.tuning[Setting::TensorCores] == 1 {
            self.on_tensor_cores(tasks, &needs)
        } else {
            self.on_integer_cores(tasks, &needs)
        }
    }

    fn on_integer_cores(&self, tasks: &[&Matrix], needs: &Needs) -> Jobs {
        let &Needs { giants, products, computed, shifts } = needs;
        let whole = shifts & 1;
        let runs = if shifts & 2 != 0 { 2 } else { 4 * u32::from(shifts > 1) };
        // A position's sums and operands are all in registers.
        let registers = giants * (4 + whole as usize) + needs.step_entries();
        let budget = self.tuning[Setting::MatrixRegisters] as usize;
        let width = [4, 2].into_iter().find(|width| width * registers <= budget).unwrap_or(1);
        let blocks = resident_blocks(width * registers);
        let absent = if whole == 0 { ZERO_DIAGONAL } else { Entry::default() };
        let job = |matrix: &&Matrix| {
            let mut job = self.head(matrix, needs, Entry::words(matrix.babies.len() as u32, 0), giants);
            for (index, baby) in matrix.babies.iter().enumerate() {
                job.extend(self.baby_step(baby, needs));
                job.extend((0..giants).map(|giant| self.diagonal(matrix, giant, index).unwrap_or(absent)));
            }
            job
        };
        Jobs {
            family: Family::Matrix,
            constants: vec![
                ("GIANTS", giants as u32),
                ("PRODUCTS", products as u32),
                ("COMPUTED", computed.into()),
                ("WHOLE_DIAGONALS", whole),
                ("DIAGONAL_RUNS", runs),
                ("WIDTH", width as u32),
                ("BLOCKS", blocks as u32),
                ("PREFETCH", self.tuning[Setting::MatrixPrefetch]),
            ],
            jobs: tasks.iter().map(job).collect(),
            unshared_entries: 0,
            blocks: self.schedule.ring.degree() / THREADS / width,
            threads: THREADS,
            shared_bytes: 0,
        }
    }

    fn on_tensor_cores(&self, tasks: &[&Matrix], needs: &Needs) -> Jobs {
        let giants = needs.giants.next_multiple_of(GROUP);
        let babies = tasks.iter().map(|matrix| matrix.babies.len()).max().unwrap_or(0).next_multiple_of(ROUND);
        let degree = self.schedule.ring.degree();
        // For each position, a thread holds two baby steps' operands, and eight sums of bytes for each group.
        let registers = 2 * giants + 2 * needs.step_entries();
        let width = if 4 * registers <= TENSOR_REGISTERS { 4 } else { 2 };
        let blocks = resident_blocks(width * registers).max(if width * registers <= TENSOR_REGISTERS { 2 } else { 1 });
        let run = (1 << needs.shifts.trailing_zeros().min(self.schedule.ring.log_degree())).min(LONGEST_SPAN);
        let threads = THREADS.min(4 * run / width);
        let mut span = run;
        while span > threads / 4 * width && self.depth(degree / span * tasks.len()) < LEAST_DEPTH {
            span /= 2;
        }
        let job = |matrix: &&Matrix| {
            let q = self.schedule.ring.modulus(matrix.prime);
            let mut job = self.head(matrix, needs, Entry::words(256, q.shoup_quotient(256)), giants);
            let end = job.len() + babies * needs.step_entries();
            job.extend(matrix.babies.iter().flat_map(|baby| self.baby_step(baby, needs)));
            job.resize(end, Entry::default());
            for baby in 0..babies {
                job.extend((0..giants).map(|giant| self.diagonal(matrix, giant, baby).unwrap_or(ZERO_DIAGONAL)));
            }
            job
        };
        Jobs {
            family: Family::Periodic,
            constants: vec![
                ("GROUPS", (giants / GROUP) as u32),
                ("PRODUCTS", needs.products as u32),
                ("COMPUTED", needs.computed.into()),
                ("WIDTH", width as u32),
                ("BLOCKS", blocks as u32),
                ("PREFETCH", self.tuning[Setting::MatrixPrefetch]),
            ],
            jobs: tasks.iter().map(job).collect(),
            unshared_entries: babies * giants,
            blocks: degree / span,
            threads,
            shared_bytes: babies * giants * FRAGMENT_BYTES,
        }
    }

    /// How both kernels' jobs start: the prime, what undoes the Montgomery factors, `third`, and the outputs.
    fn head(&self, matrix: &Matrix, needs: &Needs, third: Entry, giants: usize) -> Vec<Entry> {
        let q = self.schedule.ring.modulus(matrix.prime);
        let undo = q.to_montgomery(if needs.computed { q.to_montgomery(1) } else { 1 });
        let mut job =
            vec![Entry::words(q.value(), q.word_inverse()), Entry::words(undo, q.shoup_quotient(undo)), third];
        let output = |sum: usize| self.optional(matrix.giants.get(sum / 2).map(|giant| giant.outputs[sum % 2]));
        job.extend((0..2 * giants).map(output));
        job
    }

    fn baby_step(&self, baby: &Baby, needs: &Needs) -> Vec<Entry> {
        let mut entries = Vec::new();
        for &(digit, [first, second]) in &baby.products {
            entries.extend([self.operand(digit, false), self.streamed(first), self.streamed(second)]);
        }
        entries.resize(3 * needs.products, Entry::default());
        let scaled = |(operand, constant)| self.operand(operand, false).with_b(constant);
        entries.extend(baby.scaled.map(|term| term.map(scaled).unwrap_or_default()));
        entries
    }

    fn diagonal(&self, matrix: &Matrix, giant: usize, baby: usize) -> Option<Entry> {
        matrix.giants.get(giant)?.diagonals.get(baby)?.map(|limb| self.streamed(limb))
    }

    /// A key or a diagonal, which is read once.
    fn streamed(&self, limb: Limb) -> Entry {
        self.operand(limb.into(), true).with_b(self.schedule.info(limb).shift)
    }
}
