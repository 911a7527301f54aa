//! What the command shows a person. Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

pub use comte::inert;
use comte_math::Bytes;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::SubscriberBuilder;
use tracing_subscriber::fmt::format::{DefaultFields, Format};

/// Writes a line of results.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Tells what is going on. A closed standard error is no reason to stop.
pub fn note(text: impl Display) {
    for line in text.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", inert(line));
    }
}

/// A bar for `steps` steps, or a spinner if their number is unknown. It shows only on a terminal, and leaves no trace.
pub fn progress(task: &str, steps: Option<usize>) -> ProgressBar {
    let (bar, template) = match steps {
        Some(steps) => (ProgressBar::new(steps as u64), "{msg} [{bar:30}] {pos}/{len}, {eta} left"),
        None => (ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
    let bar = bar.with_style(style).with_message(task.to_owned()).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// Rows in aligned columns: numbers to the right, words to the left.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| inert(cell)).collect()).collect();
    let column = |index: usize| {
        let cells = || rows.iter().filter_map(move |row| row.get(index));
        let numeric = cells().any(|cell| cell.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()));
        (cells().map(|cell| cell.chars().count()).max().unwrap_or(0), numeric)
    };
    let columns: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column).collect();
    let pad = |(cell, &(width, numeric)): (&String, &(usize, bool))| {
        if numeric { format!("{cell:>width$}") } else { format!("{cell:<width$}") }
    };
    let line = |row: &Vec<String>| row.iter().zip(&columns).map(pad).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// A time, to three figures.
pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..1e-3 => figures(seconds * 1e6, "us"),
        ..1.0 => figures(seconds * 1e3, "ms"),
        _ => figures(seconds, "s"),
    }
}

/// A size, in the units of every other report.
pub fn bytes(count: u64) -> String {
    Bytes(count).to_string()
}

fn figures(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
}

/// A shape, as NumPy prints it.
pub fn shape(shape: &[usize]) -> String {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// The coordinates of the element at a row-major position.
pub fn index(mut position: usize, shape: &[usize]) -> String {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, length) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = position % length;
        position /= length;
    }
    format!("{coordinates:?}")
}

/// Does some work, and shows each of its warnings about accuracy once, after `context`.
pub fn warnings<T>(context: &str, work: impl FnOnce() -> T) -> T {
    let (result, warnings) = comte::with_warnings(work);
    let mut shown = std::collections::HashSet::new();
    for warning in warnings.iter().filter(|&warning| shown.insert(warning)) {
        note(inert(&format!("warning: {context}{warning}")));
    }
    result
}

/// Logs to standard error at the level that `COMTE_LOG` names, if it is set.
pub fn start_log() {
    if let Some(level) = log_level() {
        // A host program that has its own log keeps it.
        _ = log(level).with_timer(tracing_subscriber::fmt::time::uptime()).try_init();
    }
}

/// The same for a server, whose log has the time of day and by default a line for each request.
pub fn start_service_log() {
    _ = log(log_level().unwrap_or(LevelFilter::INFO)).with_target(false).try_init();
}

fn log_level() -> Option<LevelFilter> {
    let name = std::env::var("COMTE_LOG").ok()?;
    name.parse().inspect_err(|_| note(format!("warning: COMTE_LOG is {name:?}; set it to warn, debug or trace"))).ok()
}

fn log(level: LevelFilter) -> SubscriberBuilder<DefaultFields, Format, LevelFilter, fn() -> io::Stderr> {
    // Reporting that standard error is closed would panic.
    tracing_subscriber::fmt().log_internal_errors(false).with_max_level(level).with_writer(io::stderr)
}
