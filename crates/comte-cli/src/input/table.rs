//! Tables of text, as spreadsheets, pandas and `numpy.savetxt` write them. A row is a sample.
//!
//! The separator, the first row of data and the decimal mark are found from the content. Only rows above the data are
//! passed over; from there on every cell must be a number, and a cell with two readings is an error, not a guess.
//! `records` has the rules for tables that may also hold text and empty cells.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::header::{check_unrelated, data_start, listed, named, renaming};
use super::number::{Readings, is_missing};
use super::{Array, Column, Notes, Wanted, fits, records};

/// A line that is not blank, without its trailing empty cells.
pub struct Row {
    line: usize,
    pub cells: Vec<String>,
    /// The number of cells with those.
    pub width: usize,
}

impl Row {
    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| Readings::of(cell).is_number()).count()
    }

    pub fn is_numbers(&self) -> bool {
        self.numbers() == self.cells.len()
    }

    pub fn is_words(&self) -> bool {
        self.numbers() == 0 && !self.cells.iter().any(|cell| is_missing(cell))
    }

    /// Whether it starts with a word, as `Year,2024` does.
    pub fn is_labelled(&self) -> bool {
        let first = &self.cells[0];
        first.contains(char::is_alphabetic) && !Readings::of(first).is_number() && !is_missing(first)
    }

    /// Whether it has a word for each cell of another row, and none twice.
    pub fn could_name(&self, other: &Self) -> bool {
        let names: HashSet<&String> = self.cells.iter().collect();
        self.is_words() && names.len() == self.cells.len() && names.len() == other.cells.len()
    }
}

pub fn parse(text: &str, wanted: Wanted) -> Result<(Array, Notes)> {
    ensure!(!text.contains('\0'), "it is not a .npy file, a PNG or JPEG picture, or a CSV or TSV table; convert it");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let score = |&separator: &u8| {
        rows(&text, separator).filter(|row| !row.cells.is_empty()).take(100).map(|row| row.numbers()).sum::<usize>()
    };
    // The last of equals wins: "1,5;2,5" holds two numbers whether it is cut at commas or at the semicolon.
    let by_numbers = || b" ,|;\t".iter().copied().max_by_key(score).unwrap_or(b',');
    let layout = if wanted.plain.is_empty() { None } else { records::layout(&text, wanted) };
    ensure!(
        layout.is_some() || !wanted.has_text(),
        "it has no header with the model's columns {}, and no row with just those; name the columns as the model does",
        listed(wanted.columns)
    );
    let separator = layout.map_or_else(by_numbers, |(separator, _)| separator);
    let (empty, mut rows): (Vec<Row>, Vec<Row>) = rows(&text, separator).partition(|row| row.cells.is_empty());
    let start = layout.map_or_else(|| data_start(&rows, wanted.columns), |(_, start)| start);
    // numpy.savetxt writes its header as a comment.
    rows[..start].iter_mut().for_each(|row| row.cells[0] = row.cells[0].trim_start_matches("# ").to_owned());
    let (preamble, data) = rows.split_at(start);
    ensure!(!data.is_empty(), "it has no rows of numbers; give a .npy file, a picture, or a table with a sample a row");

    let widest = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let heading = preamble.last().filter(|row| row.cells.len() >= widest);
    let mut warnings = Vec::from_iter(check_empty_rows(&empty, heading, data, wanted)?);
    let header = preamble.iter().rev().filter(|row| row.cells.iter().any(|cell| cell.contains(char::is_alphanumeric)));
    let header: Vec<&[String]> = header.map(|row| &row.cells[..]).filter(|cells| cells.len() >= widest).collect();
    let by_name = header.iter().find_map(|&names| Some((names, named(names, wanted.columns)?)));
    let in_order = by_name.is_none();
    if in_order {
        header.iter().try_for_each(|names| check_unrelated(names, wanted.columns))?;
    }
    let (names, columns) = by_name.unwrap_or_else(|| {
        let names = header.first().copied().unwrap_or_default();
        // Where values may be missing, so may a whole last column.
        let length = |row: &Row| if wanted.plain.is_empty() { row.cells.len() } else { row.width };
        let usual = if data.iter().any(|row| [row.cells.len(), length(row)].contains(&wanted.size())) {
            wanted.size()
        } else {
            widest
        };
        // pandas writes its index as a first column with no name.
        let indexed =
            names.first().is_some_and(String::is_empty) && data.iter().map(length).max() == Some(wanted.size() + 1);
        (names, if indexed { (1..=wanted.size()).collect() } else { (0..usual).collect() })
    });
    let width = names.len().max(columns.iter().max().map_or(0, |last| last + 1));
    if let Some(row) = data.iter().find(|row| row.cells.len() > width) {
        bail!("row {} has {} columns where others have {width}; remove the extra cells", row.line, row.cells.len());
    }

    let shape = vec![data.len(), columns.len()];
    wanted.check_size(data.len().saturating_mul(columns.len()))?;
    let cells = data.iter().flat_map(|row| columns.iter().map(move |&column| Cell { row, column, names }));
    let mut texts = Vec::new();
    let values = match wanted.plain {
        [] => numbers(cells, separator)?,
        plain => {
            let cells = cells.zip(plain.iter().cycle());
            warnings.extend(unknown_categories(cells.clone()).filter(|_| !wanted.for_calibration));
            plain_values(cells, separator, &mut texts)?
        }
    };
    ensure!(
        fits(&shape, wanted.shape),
        "row {} has {} columns and the model takes {} values; give one sample a row, with no label or other column",
        data[0].line,
        columns.len(),
        wanted.size()
    );
    let columns: Vec<String> = columns.iter().filter_map(|&column| names.get(column).cloned()).collect();
    if in_order {
        warnings.extend(renaming(&columns, wanted.columns));
    }
    Ok((Array { shape, values }, Notes { columns, warnings, texts }))
}

/// Refuses a row of empty cells among the data, which is how pandas writes a sample whose values are all missing.
///
/// Spreadsheets write the same for unused rows around a table. Those are left out with a warning.
fn check_empty_rows(empty: &[Row], header: Option<&Row>, data: &[Row], wanted: Wanted) -> Result<Option<String>> {
    let (first, last) = (header.unwrap_or(&data[0]).line, data[data.len() - 1].line);
    if !wanted.for_calibration
        && let Some(row) = empty.iter().find(|row| (first..last).contains(&row.line))
    {
        bail!("row {} has only empty cells; fill in its values, or remove the row", row.line);
    }
    let skipped = empty.iter().find(|row| header.is_none_or(|header| row.line > header.line));
    Ok(skipped.map(|row| format!("rows with only empty cells are left out, starting with row {}", row.line)))
}

pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    // Reading UTF-8 from memory, with rows of any length, cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten().filter_map(move |record| {
        let position = record.position()?;
        let blank_lines = text.as_bytes()[position.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let line = position.line() as usize + blank_lines;
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned());
        let mut cells: Vec<String> = cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
        let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) else {
            // A lone missing value is written as "", to tell it from a blank line.
            let quoted = text.as_bytes()[position.byte() as usize + blank_lines..].starts_with(b"\"");
            return (cells.len() > 1 || quoted).then(|| Row { line, cells: Vec::new(), width: cells.len() });
        };
        let width = cells.len();
        cells.truncate(last + 1);
        let comment = cells[0].starts_with('#') && !is_missing(&cells[0]) && separator == b' ';
        (!comment && !cells[0].starts_with("```")).then_some(Row { line, cells, width })
    })
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    row: &'a Row,
    column: usize,
    names: &'a [String],
}

impl Cell<'_> {
    fn text(&self) -> &str {
        self.row.cells.get(self.column).map_or("", String::as_str)
    }

    fn error(&self, problem: &str) -> anyhow::Error {
        let short = |text: &str| text.chars().take(40).collect::<String>();
        let name = self.names.get(self.column).map_or(String::new(), |name| format!(" ({})", short(name)));
        anyhow!("row {}, column {}{name}: {:?} {problem}", self.row.line, self.column + 1, short(self.text()))
    }
}

/// Reads the cells for the client's steps. A missing value is NaN, and text is its place in `texts`.
fn plain_values<'a>(
    cells: impl Iterator<Item = (Cell<'a>, &'a Column<'a>)> + Clone,
    separator: u8,
    texts: &mut Vec<String>,
) -> Result<Vec<f64>> {
    let is_number = |(cell, column): &(Cell, &Column)| {
        matches!(column, Column::Numbers) && records::word_value(cell.text()).is_none()
    };
    let mut numbers = numbers(cells.clone().filter(is_number).map(|(cell, _)| cell), separator)?.into_iter();
    let value = |(cell, column): (Cell, &Column)| match column {
        Column::Numbers => records::word_value(cell.text()).or_else(|| numbers.next()),
        Column::Text(categories) => records::text(cell.text(), categories).map(|text| {
            texts.push(text.to_owned());
            (texts.len() - 1) as f64
        }),
    };
    Ok(cells.map(value).map(|value| value.unwrap_or(f64::NAN)).collect())
}

/// A warning for text that the model does not know. Many encoders pass over it, and so would hide a misspelling.
fn unknown_categories<'a>(cells: impl Iterator<Item = (Cell<'a>, &'a Column<'a>)>) -> Option<String> {
    let mut unknown = cells.filter(|(cell, column)| match column {
        Column::Text(known @ [_, ..]) => {
            records::text(cell.text(), known).is_some_and(|text| !known.iter().any(|category| category == text))
        }
        _ => false,
    });
    let first = unknown.next()?.0.error("is not a category that the model knows");
    Some(match unknown.count() {
        0 => first.to_string(),
        more => format!("{first}, and nor are {more} more cells"),
    })
}

/// Reads every cell with the one decimal mark that the table uses.
fn numbers<'a>(cells: impl Iterator<Item = Cell<'a>> + Clone, separator: u8) -> Result<Vec<f64>> {
    let readings: Vec<Readings> = cells.clone().map(|cell| Readings::of(cell.text())).collect();
    let points = readings.iter().filter(|cell| cell.point.is_some() && cell.comma.is_none()).count();
    let commas = readings.iter().filter(|cell| cell.comma.is_some() && cell.point.is_none()).count();
    let everywhere = |mark| cells.clone().all(|cell| cell.text().contains(mark));
    // With no cell that settles it, "1.234" is a fraction unless semicolons suggest a place that writes "1,234".
    let fractions = [('.', separator != b';' || everywhere('.')), (',', separator == b';')];
    let read = |(cell, readings): (Cell, &Readings)| {
        let value = if !readings.is_number() {
            return Err(cell.error("is not a number; put a number there, or remove the row or column"));
        } else if points > 0 || commas > 0 {
            let value = if points >= commas { readings.point } else { readings.comma };
            value.ok_or_else(|| cell.error("has another decimal mark than the other cells; use one throughout"))?
        } else {
            match fractions.iter().find(|(mark, _)| cell.text().contains(*mark)) {
                Some((_, false)) => None,
                Some((',', true)) => readings.comma,
                _ => readings.point,
            }
            .ok_or_else(|| cell.error("may be a fraction or thousands; save the table with plain decimal points"))?
        };
        if value.is_finite() { Ok(value) } else { Err(cell.error("is too large; replace it with a finite number")) }
    };
    cells.clone().zip(&readings).map(read).collect()
}
