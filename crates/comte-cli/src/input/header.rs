//! Finds where a table's data starts, below its titles and its header, and matches the header to the model's names.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::table::Row;

/// The place of the first row of data.
pub fn data_start(rows: &[Row], wanted: &[String]) -> usize {
    let start = after_first_header(rows);
    let has_wanted_names = |row: &Row| named(&row.cells, wanted).is_some();
    if rows[..start].iter().any(has_wanted_names) {
        return start;
    }
    // A title such as `Title,Report` looks like a header, and `Year,2024` below it like data. The real header then
    // follows those lines, and either has the model's names or stands above a full row of numbers.
    let titles = rows[start..].iter().take_while(|row| row.is_labelled()).count();
    let is_header = |&place: &usize| {
        let row = &rows[place];
        let above_numbers = rows.get(place + 1).is_some_and(|next| next.is_numbers() && row.could_name(next));
        row.numbers() == 0 && (has_wanted_names(row) || above_numbers)
    };
    (start..rows.len().min(start + titles + 1)).find(is_header).map_or(start, |header| header + 1)
}

/// The data starts after the first rows of words that are as wide as the table, or if there are none, after the last
/// row of words above the first full row of numbers.
fn after_first_header(rows: &[Row]) -> usize {
    let width = rows.last().map_or(0, |row| row.cells.len());
    let full = rows.iter().position(|row| row.is_numbers() && row.cells.len() >= width);
    let first = full.or_else(|| rows.iter().position(|row| 2 * row.numbers() >= width)).unwrap_or(rows.len());
    let is_header = |row: &Row| row.is_words() && row.cells.len() >= width;
    let last_heading = match rows[..first].iter().position(is_header) {
        Some(header) => {
            let wordy = rows[header..first].iter().take_while(|row| row.numbers() == 0).count();
            rows[..header + wordy].iter().rposition(is_header)
        }
        None => rows[..first].iter().rposition(Row::is_words),
    };
    let start = last_heading.map_or(0, |row| row + 1);
    // pandas names the columns of a bare array 0, 1, 2 ..., and writes every float with a decimal mark.
    let counts = |cells: &[String]| cells.iter().enumerate().all(|(index, cell)| *cell == index.to_string());
    let numbered = match &rows[start..] {
        [head, rest @ ..] if start == 0 && !rest.is_empty() && head.cells.len() > 1 => {
            let fractional = |row: &Row| row.cells.iter().all(|cell| cell.contains(['.', ',', 'e']));
            (head.cells[0].is_empty() && counts(&head.cells[1..]))
                || (counts(&head.cells) && rest.iter().all(fractional))
        }
        _ => false,
    };
    start + usize::from(numbered)
}

/// The places in the header of each wanted name, whatever its case.
fn places(header: &[String], wanted: &[String]) -> Vec<Vec<usize>> {
    // Only capitals match `größe` with `GRÖSSE`, but they cannot tell `Maße` from `Masse`.
    let capitals: HashSet<String> = wanted.iter().map(|name| name.to_uppercase()).collect();
    let lower = places_after(str::to_lowercase, header, wanted);
    // skl2onnx makes an identifier of each column's name.
    let identifiers = places_after(identifier, header, wanted);
    if lower.iter().any(Vec::is_empty)
        && identifiers.iter().all(|places| places.len() == 1)
        && are_distinct(&identifiers)
    {
        return identifiers;
    }
    if capitals.len() < wanted.len() || lower.iter().all(|places| !places.is_empty()) {
        return lower;
    }
    places_after(str::to_uppercase, header, wanted)
}

fn identifier(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_").trim_start_matches('_').to_owned()
}

fn are_distinct(places: &[Vec<usize>]) -> bool {
    places.iter().collect::<HashSet<_>>().len() == places.len()
}

fn places_after(fold: fn(&str) -> String, header: &[String], wanted: &[String]) -> Vec<Vec<usize>> {
    let mut columns: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, name) in header.iter().enumerate() {
        columns.entry(fold(name)).or_default().push(place);
    }
    wanted.iter().map(|name| columns.get(&fold(name)).cloned().unwrap_or_default()).collect()
}

fn identical(header: &[String], wanted: &[String]) -> bool {
    header.iter().map(|name| name.to_lowercase()).eq(wanted.iter().map(|name| name.to_lowercase()))
}

/// The place of each wanted name in a header that has them all, once each.
pub fn named(header: &[String], wanted: &[String]) -> Option<Vec<usize>> {
    let places = places(header, wanted);
    (!places.is_empty() && places.iter().all(|places| places.len() == 1)).then(|| places.concat())
}

/// Columns are taken in order only under a header that has none of the wanted names, or just those in that order.
pub fn check_unrelated(header: &[String], wanted: &[String]) -> Result<()> {
    let counts: Vec<(&String, usize)> = wanted.iter().zip(places(header, wanted).iter().map(Vec::len)).collect();
    if let Some((name, count)) = counts.iter().find(|(_, count)| *count != 1) {
        ensure!(
            identical(header, wanted) || counts.iter().all(|(name, count)| name.is_empty() || *count == 0),
            "its header has {count} columns named {name:?}, and the model takes one; name the columns as the model does"
        );
    }
    Ok(())
}

/// A warning for columns that are taken in order, under a header whose names are not the model's.
pub fn renaming(header: &[String], wanted: &[String]) -> Option<String> {
    (header.len() > 1 && wanted.len() > 1 && !identical(header, wanted)).then(|| {
        format!(
            "its columns {} are taken in that order for the model's {}; check the order, or use the model's names",
            listed(header),
            listed(wanted)
        )
    })
}

pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 32;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{shown:?} and {} more", rest.len()),
        _ => format!("{names:?}"),
    }
}
