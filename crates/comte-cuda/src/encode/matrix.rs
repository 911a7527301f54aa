//! Jobs for matrix.cu.

use comte_plan::Limb;
use comte_plan::task::Matrix;

use super::{Encoder, Entry, Jobs, PROGRAM};
use crate::kernel::Family;
use crate::tuning::Setting;

const THREADS: usize = 256;

impl Encoder<'_> {
    pub(super) fn matrix(&self, tasks: &[&Matrix]) -> Jobs {
        let babies = || tasks.iter().flat_map(|matrix| &matrix.babies);
        let giants = tasks.iter().map(|matrix| matrix.giants.len()).max().unwrap_or(0);
        let products = babies().map(|baby| baby.products.len()).max().unwrap_or(0);
        let computed =
            products > 0 || babies().flat_map(|baby| baby.scaled).flatten().any(|(_, constant)| constant != 1);
        let diagonals = tasks.iter().flat_map(|matrix| &matrix.giants).flat_map(|giant| &giant.diagonals).flatten();
        let shifts = diagonals.fold(0u32, |shifts, &limb| shifts | 1 << self.schedule.info(limb).shift);
        let (whole, runs) = (shifts & 1, if shifts & 2 != 0 { 2 } else { 4 * u32::from(shifts > 1) });
        // A position's sums and operands are all in registers.
        let registers = giants * (4 + whole as usize) + 3 * products + 2;
        let budget = self.tuning[Setting::MatrixRegisters] as usize;
        let width = [4, 2].into_iter().find(|width| width * registers <= budget).unwrap_or(1);
        let blocks = (256 / (width * registers + 28)).clamp(1, 4);
        let job = |matrix: &&Matrix| {
            let q = self.schedule.ring.modulus(matrix.prime);
            let undo = q.to_montgomery(if computed { q.to_montgomery(1) } else { 1 });
            let streamed = |limb: Option<Limb>| match limb {
                Some(limb) => self.operand(limb.into(), true).with_b(self.schedule.info(limb).shift),
                None if whole == 0 => Entry([PROGRAM, 0, 0, 31]),
                None => Entry::default(),
            };
            let mut job = vec![
                Entry::words(q.value(), q.word_inverse()),
                Entry::words(undo, q.shoup_quotient(undo)),
                Entry::words(matrix.babies.len() as u32, 0),
            ];
            job.extend(
                (0..2 * giants)
                    .map(|sum| self.optional(matrix.giants.get(sum / 2).map(|giant| giant.outputs[sum % 2]))),
            );
            for (index, baby) in matrix.babies.iter().enumerate() {
                for &(digit, [first, second]) in &baby.products {
                    job.extend([self.operand(digit, false), streamed(Some(first)), streamed(Some(second))]);
                }
                job.resize(job.len() + 3 * (products - baby.products.len()), Entry::default());
                let scaled = |(operand, constant)| self.operand(operand, false).with_b(constant);
                job.extend(baby.scaled.map(|term| term.map(scaled).unwrap_or_default()));
                job.extend(
                    (0..giants)
                        .map(|giant| streamed(matrix.giants.get(giant).and_then(|giant| giant.diagonals[index]))),
                );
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
            blocks: self.schedule.ring.degree() / THREADS / width,
            threads: THREADS,
            shared_bytes: 0,
        }
    }
}
