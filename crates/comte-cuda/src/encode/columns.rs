//! Jobs for columns.cu.

use comte_plan::Direction;
use comte_plan::task::{Columns, ROW_WORDS};

use super::{Encoder, Entry, Jobs};
use crate::kernel::Family;
use crate::tuning::Setting;

const THREADS: usize = 128;

impl Encoder<'_> {
    pub(super) fn columns(&mut self, tasks: &[&Columns]) -> Jobs {
        let mut scaled = false;
        let job = |&&Columns { direction, input, output, scale }: &&Columns| {
            let q = self.schedule.modulus(input);
            let scale = q.multiply(scale, self.scale(output));
            let head = self.tree(input, direction).0.column_head(scale);
            scaled |= head[0] != 1;
            vec![
                self.limb(input).with(q.value(), 0),
                self.limb(output),
                self.twiddles(self.schedule.info(input).prime, direction).with(head[0], head[1]),
                Entry::words(head[2], head[3]),
            ]
        };
        let jobs = tasks.iter().map(job).collect();
        let (forward, width) = (tasks[0].direction == Direction::Forward, self.tuning[Setting::ColumnWidth]);
        Jobs {
            family: Family::Columns,
            constants: vec![("FORWARD", forward.into()), ("SCALED", scaled.into()), ("WIDTH", width)],
            jobs,
            unshared_entries: 0,
            blocks: ROW_WORDS / THREADS / width as usize,
            threads: THREADS,
            shared_bytes: 0,
        }
    }
}
