//! Tables for a model with steps on the client, whose cells may be text, truth values or empty.
//!
//! Numbers do not tell such a table's separator or its first row of data. The model's names and kinds of columns do.

use super::header::named;
use super::number::{Readings, is_missing};
use super::table::{Row, rows};
use super::{Column, Wanted};

/// The rows that are searched for a header, or for the first sample.
const SEARCHED_ROWS: usize = 100;

/// What pandas reads as a missing value in a column of text, in lower case.
const MISSING_TEXT: [&str; 8] = ["", "#n/a", "<na>", "n/a", "na", "nan", "none", "null"];

/// The value of a cell among numbers, if it is not written as one: NaN for a missing value, and 1 or 0 for a truth.
pub fn word_value(cell: &str) -> Option<f64> {
    let word = cell.to_lowercase();
    match word.as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        _ if word == "?" || MISSING_TEXT.contains(&word.as_str()) => Some(f64::NAN),
        _ => None,
    }
}

/// The text of a cell, or `None` if it is missing. Cells have been trimmed, and the model's categories may not be.
pub fn text<'a>(cell: &'a str, categories: &'a [String]) -> Option<&'a str> {
    let known =
        categories.iter().find(|known| *known == cell).or_else(|| categories.iter().find(|known| known.trim() == cell));
    let is_missing = || MISSING_TEXT.contains(&cell.to_lowercase().as_str());
    known.filter(|_| !cell.is_empty()).map(String::as_str).or_else(|| (!is_missing()).then_some(cell))
}

/// The separator, and the place of the first row of data among those that are not empty. `None` leaves both to the
/// rules for a table of numbers.
pub fn layout(text: &str, wanted: Wanted) -> Option<(u8, usize)> {
    let first = |is_wanted: &dyn Fn(&Row) -> bool| {
        b",;\t| ".iter().find_map(|&separator| {
            let mut rows = rows(text, separator).filter(|row| !row.cells.is_empty()).take(SEARCHED_ROWS);
            Some((separator, rows.position(|row| is_wanted(&row))?))
        })
    };
    let header = first(&|row| named(&row.cells, wanted.columns).is_some());
    let has_text = wanted.has_text();
    match header {
        Some((separator, place)) if has_text || wanted.columns.len() > 1 => Some((separator, place + 1)),
        _ if has_text => first(&|row| is_sample(row, wanted.plain)),
        _ => None,
    }
}

/// Whether a row has a cell of the right kind for each column, after any index, and one at least that no header has.
fn is_sample(row: &Row, columns: &[Column]) -> bool {
    let Some(skipped @ 0..=1) = row.width.checked_sub(columns.len()) else { return false };
    let cells = row.cells.iter().map(String::as_str).skip(skipped).zip(columns);
    let is_number = |cell| Readings::of(cell).is_number();
    let fits = |(cell, column): (&str, &Column)| {
        matches!(column, Column::Text(_))
            || Readings::of(cell).is_number()
            || word_value(cell).is_some()
            || is_missing(cell)
    };
    let is_data = |(cell, column): (_, &Column)| match column {
        Column::Text(categories) => categories.iter().any(|known| known.trim() == cell),
        Column::Numbers => is_number(cell),
    };
    cells.clone().all(fits) && cells.clone().any(is_data)
}
