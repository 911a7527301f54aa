//! How often each shift occurs among a map's entries. There may be millions of entries, on few shifts or on nearly all.

/// So many shifts are listed before a table is worth clearing.
const MOST_LISTED: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Counts {
    listed: Vec<(usize, usize)>,
    /// For each shift, what came after the list was full.
    table: Vec<usize>,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, shift: usize, count: usize) {
        if self.listed.len() < MOST_LISTED {
            return self.listed.push((shift, count));
        }
        if shift >= self.table.len() {
            self.table.resize(shift + 1, 0);
        }
        self.table[shift] += count;
    }

    /// Each shift that occurs, ascending, with its count.
    pub fn finish(self) -> Vec<(usize, usize)> {
        let mut all = self.listed;
        all.extend(self.table.into_iter().enumerate().filter(|&(_, count)| count > 0));
        all.sort_by_key(|&(shift, _)| shift);
        all.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|&(_, count)| count).sum())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_add_up_across_the_list_and_the_table() {
        let mut counts = Counts::default();
        (0..3 * MOST_LISTED).for_each(|index| counts.add([700, 2, 700][index % 3], 5));
        counts.add(9, 1);
        assert_eq!(counts.finish(), [(2, 5 * MOST_LISTED), (9, 1), (700, 10 * MOST_LISTED)]);
    }
}
