//! Jobs for rows.cu.

use std::cmp::Reverse;
use std::collections::HashMap;

use comte_math::Modulus;
use comte_plan::task::{Action, ROW_WORDS, RowTerm, Rows};
use comte_plan::{Direction, Operand};

use super::{Encoder, Entry, Jobs};
use crate::kernel::Family;
use crate::tuning::Setting;

const EXCHANGE_BYTES: usize = 16 * 304 * 4;
const TWIDDLE_BYTES: usize = 512 * 16;

/// A term's flags.
const TRANSFORM: u32 = 1;
const SCALE: u32 = 2;
const ADD: u32 = 4;
const TWIN: u32 = 16;

/// What a term's operand must be multiplied by: a product is reduced by Montgomery's method.
pub(super) fn scale(term: &RowTerm, q: Modulus) -> u32 {
    if matches!(term.action, Action::Multiply(_)) { q.to_montgomery(term.constant) } else { term.constant }
}

fn forwards(rows: &Rows) -> usize {
    rows.terms.iter().filter(|term| term.forward).count()
}

fn inverses(rows: &Rows) -> usize {
    rows.results.iter().filter(|result| result.inverse.is_some()).count()
}

/// Whether a task only copies or transforms one operand.
fn is_unary(rows: &Rows) -> bool {
    let (&[term], &[result]) = (&rows.terms[..], &rows.results[..]) else { return false };
    matches!(term.action, Action::Add(_)) && (term.forward || term.constant == 1) && result.constant == 0
}

/// A bit for each sum that a term is added to.
fn added_to(term: &RowTerm) -> u32 {
    if let Action::Add([first, second]) = term.action { u32::from(first) + 2 * u32::from(second) } else { 0 }
}

/// Gives terms that are merely scaled and added a twin with the same constant, where there is one.
fn with_twins(terms: Vec<RowTerm>) -> Vec<(RowTerm, Option<RowTerm>)> {
    let (mut paired, mut single) = (Vec::<(RowTerm, _)>::new(), HashMap::<u32, usize>::new());
    for term in terms {
        if added_to(&term) > 0 && !term.forward {
            if let Some(index) = single.remove(&term.constant) {
                paired[index].1 = Some(term);
                continue;
            }
            single.insert(term.constant, paired.len());
        }
        paired.push((term, None));
    }
    paired
}

impl Encoder<'_> {
    pub(super) fn rows(&self, tasks: &[&Rows], wave: usize) -> Jobs {
        // The longest jobs start first, and those of one prime run together, as they share twiddles and operands.
        let mut tasks = tasks.to_vec();
        tasks.sort_by_key(|rows| (Reverse(forwards(rows) + inverses(rows)), rows.prime));
        let sums = tasks.iter().map(|rows| rows.results.len() as u32).max().unwrap_or(1);
        let [forward, inverse] = [forwards, inverses].map(|count| tasks.iter().any(|rows| count(rows) > 0));
        let row_count = self.schedule.ring.degree() / ROW_WORDS;
        let unary = tasks.iter().all(|rows| is_unary(rows));
        // A launch that leaves the card half empty hides no latency, but has registers to spare.
        let roomy = !unary && self.depth(row_count * tasks.len()) <= self.tuning[Setting::RoomyDepth] as usize;
        let setting =
            [Setting::UnaryBlocks, Setting::SingleBlocks, Setting::PairBlocks][if unary { 0 } else { sums as usize }];
        let blocks = if roomy { 2 } else { self.tuning[setting] };
        let transforms = usize::from(forward) + usize::from(inverse);
        Jobs {
            family: Family::Rows,
            constants: vec![
                ("SUMS", sums),
                ("FORWARD", forward.into()),
                ("INVERSE", inverse.into()),
                ("BLOCKS", blocks),
                ("UNARY", unary.into()),
                ("EAGER_FACTORS", (blocks == 2).into()),
                ("PREFETCH", (self.tuning[Setting::RowPrefetch] + u32::from(roomy) > 1).into()),
            ],
            jobs: tasks.iter().map(|rows| self.row_job(rows, wave)).collect(),
            unshared_entries: 0,
            blocks: row_count,
            threads: 256,
            shared_bytes: transforms.min(1) * EXCHANGE_BYTES + transforms * TWIDDLE_BYTES,
        }
    }

    fn row_job(&self, rows: &Rows, wave: usize) -> Vec<Entry> {
        let q = self.schedule.ring.modulus(rows.prime);
        let recent =
            |operand: Operand| self.schedule.life(operand.limb).written.is_some_and(|written| written + 1 == wave);
        let waits = |term: &RowTerm| self.tuning[Setting::EarlyTerms] == 0 || term.operands().any(recent);
        let (late, early) = rows.terms.iter().partition(|term| waits(term));
        let mut terms = with_twins(early);
        let early = terms.len();
        terms.extend(with_twins(late));
        let twiddles =
            |needed, direction| if needed > 0 { self.twiddles(rows.prime, direction) } else { Entry::default() };
        let mut job = vec![
            twiddles(forwards(rows), Direction::Forward).with(q.value(), q.word_inverse()),
            twiddles(inverses(rows), Direction::Inverse).with(terms.len() as u32, early as u32),
        ];
        for result in &rows.results {
            job.push(self.optional(result.output).with(result.constant, 0));
            job.push(self.optional(result.inverse));
        }
        job.resize(6, Entry::default());
        let written = rows.results.iter().flat_map(|result| [result.output, result.inverse]).flatten();
        let overwritten: Vec<_> = written.map(|limb| self.schedule.place(limb)).collect();
        let operand =
            |operand: Operand| self.operand(operand, self.schedule.life(operand.limb).ends_with_one_read(wave));
        let read = |&RowTerm { operand: own, forward, .. }: &RowTerm| {
            let disposable = forward && !overwritten.contains(&self.schedule.place(own.limb));
            if disposable { self.disposing(operand(own), own.limb, wave) } else { operand(own) }
        };
        job.push(
            terms.iter().find(|(term, _)| term.forward).map(|(term, _)| operand(term.operand)).unwrap_or_default(),
        );
        for (term, twin) in &terms {
            let scale = if term.forward { 1 } else { scale(term, q) };
            let targets = added_to(term) * ADD + twin.as_ref().map_or(0, added_to) * TWIN;
            let flags = u32::from(term.forward) * TRANSFORM + u32::from(scale != 1) * SCALE + targets;
            let factors = twin.map_or(term.factors(), |twin| [Some(twin.operand), None]);
            let [first, second] = factors.map(|factor| factor.map(operand).unwrap_or_default());
            job.extend([read(term).with_b(flags), first.with_b(scale), second.with_b(q.shoup_quotient(scale))]);
        }
        job
    }
}
