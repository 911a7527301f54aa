//! Jobs and tables for convert.cu.

use std::ops::Range;
use std::sync::Arc;

use comte_math::Modulus;
use comte_plan::task::{ColumnConvert, ConvertInput, ROW_WORDS};
use comte_plan::{Conversion, Direction};

use super::{Encoder, Entry, Jobs, PROGRAM, RESERVED_SHARED_BYTES};
use crate::kernel::{Family, MAX_SHARED_BYTES};
use crate::tuning::Setting;
use crate::twiddles::Chunk;

/// The most outputs in a job.
const MAX_OUTPUTS: usize = 64;

/// What is added to the overflow to make it an unsigned byte.
const OVERFLOW_OFFSET: u32 = 32;

/// All that a table depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    conversion: Arc<Conversion>,
    quads: usize,
    first_output: usize,
    /// The prime and the scale of each input, and then of each output.
    limbs: Vec<(Modulus, Option<u32>)>,
}

/// How a table's constants are laid out.
#[derive(Clone, Copy)]
struct Form {
    /// The inputs, padded, in fours.
    quads: usize,
    tensor_cores: bool,
}

impl Encoder<'_> {
    pub(super) fn convert(&mut self, tasks: &[&ColumnConvert], wave: usize) -> Jobs {
        let words = |task: &&ColumnConvert| task.inputs.len() + usize::from(task.conversion.rounding.is_some());
        let quads = tasks.iter().map(words).max().unwrap_or(0).div_ceil(4);
        let form = Form { quads, tensor_cores: self.tuning[Setting::TensorCores] == 1 };
        let (mut jobs, mut table_bytes) = (Vec::new(), 0);
        let mut tasks = tasks.to_vec();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.outputs.len()));
        for task in &tasks {
            for start in (0..task.outputs.len()).step_by(MAX_OUTPUTS) {
                let outputs = start..task.outputs.len().min(start + MAX_OUTPUTS);
                let table = self.table(task, outputs.clone(), form);
                table_bytes = table_bytes.max(table.len() * size_of::<Chunk>());
                let mut job = vec![
                    Entry([PROGRAM, 4 * table.start as u32, task.inputs.len() as u32, outputs.len() as u32]),
                    Entry::words(task.conversion.rounding.is_some().into(), 0),
                ];
                // The jobs of one task all read its inputs.
                let alone = task.outputs.len() <= MAX_OUTPUTS;
                let read = |limb| if alone { self.disposing(self.limb(limb), limb, wave) } else { self.limb(limb) };
                for input in &task.inputs {
                    job.extend([read(input.limb), input.addend.map(|(limb, _)| read(limb)).unwrap_or_default()]);
                }
                let padded = start..outputs.end.next_multiple_of(4);
                job.extend(padded.map(|output| self.optional(task.outputs.get(output).copied())));
                jobs.push(job);
            }
        }
        let rows = self.schedule.ring.degree() / ROW_WORDS;
        let tile_bytes = |columns: usize| 16 * quads * ((rows * columns).next_multiple_of(32) + 8);
        let room = MAX_SHARED_BYTES - jobs.iter().map(|job| size_of_val(&job[..])).max().unwrap_or(0);
        let columns = if tile_bytes(32) <= room { 32 } else { 16 };
        let staged = self.tuning[Setting::StagedConstants] == 1 && tile_bytes(columns) + table_bytes <= room;
        let shared_bytes = tile_bytes(columns) + if staged { table_bytes } else { 0 };
        let fitting = self.shared_bytes / (shared_bytes + MAX_SHARED_BYTES - room + RESERVED_SHARED_BYTES);
        let warps = self.tuning[Setting::ConvertWarps] as usize;
        let threads = self.threads(&jobs, ROW_WORDS / columns, fitting, if rows > 16 { 8 } else { warps });
        let addends = tasks.iter().flat_map(|task| &task.inputs).any(|input| input.addend.is_some());
        Jobs {
            family: Family::Convert,
            constants: vec![
                ("QUADS", quads as u32),
                ("COLUMNS", columns as u32),
                ("FORWARD", tasks[0].forward.into()),
                ("ADDENDS", addends.into()),
                ("TENSOR_CORES", form.tensor_cores.into()),
                ("STAGED", staged.into()),
            ],
            jobs,
            unshared_entries: 0,
            blocks: ROW_WORDS / columns,
            threads,
            shared_bytes,
        }
    }

    /// Shares out a multiprocessor's warps among the blocks that it should run at once. Those are as many as fit, in
    /// even rounds, so that a small conversion's few tasks for each block leave no warps idle.
    fn threads(&self, jobs: &[Vec<Entry>], blocks: usize, fitting: usize, warps: usize) -> usize {
        let sizes = || jobs.iter().map(Vec::len);
        let equivalent = (blocks * sizes().sum::<usize>() / sizes().max().unwrap_or(1)) as f64;
        let depth = (equivalent / self.schedule.limits.multiprocessors as f64).round().max(1.0) as usize;
        let resident = depth.div_ceil(depth.div_ceil(fitting.clamp(1, warps / 2)));
        warps / resident * 32
    }

    /// Where the table for some of a task's outputs is in the program, in chunks.
    fn table(&mut self, task: &ColumnConvert, outputs: Range<usize>, form: Form) -> Range<usize> {
        let scaled_outputs = task.outputs[outputs.clone()].iter().map(|&limb| (limb, Some(self.scale(limb))));
        let limbs = task.inputs.iter().map(|input| (input.limb, input.scale)).chain(scaled_outputs);
        let limbs = limbs.map(|(limb, scale)| (self.schedule.modulus(limb), scale)).collect();
        let key = Key { conversion: task.conversion.clone(), quads: form.quads, first_output: outputs.start, limbs };
        if let Some(table) = self.conversions.get(&key) {
            return table.clone();
        }
        let mut table = Vec::new();
        for &ConvertInput { limb, scale, .. } in &task.inputs {
            let q = self.schedule.modulus(limb);
            let (tree, twiddles) = self.tree(limb, Direction::Inverse);
            table.push([q.value(), Conversion::reciprocal(q) as u32, scale.is_some().into(), 0]);
            table.push(tree.column_head(scale.unwrap_or(1)));
            table.extend(&twiddles[1..]);
        }
        for first in outputs.clone().step_by(4) {
            // The last group repeats its last output, and does not store the copies.
            let group = [0, 1, 2, 3].map(|lane| (first + lane).min(outputs.end - 1));
            let rows = group.map(|output| self.row(task, output, form));
            let twiddles = group.map(|output| self.tree(task.outputs[output], Direction::Forward).1.clone());
            table
                .extend(rows.iter().map(|row| {
                    [row.p.value(), row.p.word_inverse(), row.offset, (row.p.value() >> 16).wrapping_neg()]
                }));
            table.extend((0..4 * twiddles[0].len()).map(|index| twiddles[index % 4][index / 4]));
            if form.tensor_cores {
                let low = rows.iter().map(|row| row.offset & 0xffff);
                let high = rows.iter().map(|row| (row.offset >> 16) + row.p.value());
                table.extend(low.chain(high).map(|start| [start, 0, start, 0]));
                let word = |index: usize| fragment(&rows, index / 64, index % 32, index / 32 % 2);
                table.extend((0..16 * form.quads).map(|chunk| [0, 1, 2, 3].map(|index| word(4 * chunk + index))));
            } else {
                let chunk = |index: usize| [0, 1, 2, 3].map(|input| rows[index % 4].factors[index / 4 * 4 + input][0]);
                table.extend((0..4 * form.quads).map(chunk));
            }
        }
        let range = self.chunks.len()..self.chunks.len() + table.len();
        self.chunks.extend(table);
        self.conversions.insert(key, range.clone());
        range
    }

    fn row(&self, task: &ColumnConvert, output: usize, form: Form) -> Row {
        let (p, inputs) = (self.schedule.modulus(task.outputs[output]), task.inputs.len());
        let reduction = if form.tensor_cores { 1 << 16 } else { p.to_montgomery(1) };
        let scale = p.multiply(self.scale(task.outputs[output]), reduction);
        let mut row = Row { p, offset: 0, factors: vec![[0; 4]; 4 * form.quads] };
        for (input, &constant) in task.conversion.matrix[output * inputs..][..inputs].iter().enumerate() {
            let factor = p.multiply(constant, scale);
            row.factors[input] = [0, 8, 16, 24].map(|bits| p.multiply(factor, 1 << bits));
            row.offset =
                p.subtract(row.offset, p.multiply(factor, self.schedule.modulus(task.inputs[input].limb).value() / 2));
        }
        if let Some(rounding) = &task.conversion.rounding {
            let factor = p.multiply(rounding[output], scale);
            row.factors[4 * form.quads - 1][if form.tensor_cores { 3 } else { 0 }] = factor;
            row.offset = p.subtract(row.offset, p.multiply(factor, OVERFLOW_OFFSET));
        }
        row
    }
}

/// The constants of one output, with its scale and the factor that the reduction takes out.
struct Row {
    p: Modulus,
    /// What undoes the offsets of the inputs.
    offset: u32,
    /// For each input, the factor of each of its bytes.
    factors: Vec<[u32; 4]>,
}

/// A lane's word of the matrix that gives the low or the high `half` of four outputs' sums of bytes.
fn fragment(rows: &[Row; 4], quad: usize, lane: usize, half: usize) -> u32 {
    let (column, input) = (lane / 4, 4 * quad + lane % 4);
    u32::from_le_bytes(rows[column / 2].factors[input].map(|factor| factor.to_le_bytes()[2 * half + column % 2]))
}
