//! Tables of text, as spreadsheets, pandas and `numpy.savetxt` write them. A row is a sample.
//!
//! The separator, the first row of data and the decimal mark are found from the content. Only rows above the data are
//! passed over; from there on every cell must be a number, and a cell with two readings is an error, not a guess.

use anyhow::{Result, anyhow, bail, ensure};

use super::number::{Readings, is_missing};
use super::{Array, Wanted, fits};

/// A line that is not blank, without its trailing empty cells.
struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| Readings::of(cell).is_number()).count()
    }

    fn is_words(&self) -> bool {
        self.numbers() == 0 && !self.cells.iter().any(|cell| is_missing(cell))
    }
}

/// The numbers, and the column names if there is a header.
pub fn parse(bytes: &[u8], wanted: Wanted) -> Result<(Array, Vec<String>)> {
    let text = decode_text(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let score = |&separator: &u8| rows(&text, separator).take(100).map(|row| row.numbers()).sum::<usize>();
    // The last of equals wins: "1,5;2,5" holds two numbers whether it is cut at commas or at the semicolon.
    let separator = b" ,|;\t".iter().copied().max_by_key(score).unwrap_or(b',');
    let mut rows: Vec<Row> = rows(&text, separator).collect();
    let start = data_start(&rows);
    // numpy.savetxt writes its header as a comment.
    rows[..start].iter_mut().for_each(|row| row.cells[0] = row.cells[0].trim_start_matches("# ").to_owned());
    let (preamble, data) = rows.split_at(start);
    ensure!(!data.is_empty(), "it has no rows of numbers; give a .npy file, a picture, or a table with a sample a row");

    let widest = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let header = preamble.iter().rev().filter(|row| row.cells.iter().any(|cell| cell.contains(char::is_alphanumeric)));
    let header: Vec<&[String]> = header.map(|row| &row.cells[..]).filter(|cells| cells.len() >= widest).collect();
    let by_name = header.iter().find_map(|&names| Some((names, named(names, wanted.columns)?)));
    if by_name.is_none() {
        header.iter().try_for_each(|names| check_unrelated(names, wanted.columns))?;
    }
    let (names, columns) = by_name.unwrap_or_else(|| {
        let names = header.first().copied().unwrap_or_default();
        let usual = if data.iter().any(|row| row.cells.len() == wanted.size()) { wanted.size() } else { widest };
        // pandas writes its index as a first column with no name.
        let indexed = names.first().is_some_and(String::is_empty) && widest == wanted.size() + 1;
        (names, if indexed { (1..widest).collect() } else { (0..usual).collect() })
    });
    let width = names.len().max(columns.iter().max().map_or(0, |last| last + 1));
    if let Some(row) = data.iter().find(|row| row.cells.len() > width) {
        bail!("row {} has {} columns where others have {width}; remove the extra cells", row.line, row.cells.len());
    }

    let shape = vec![data.len(), columns.len()];
    wanted.check_size(data.len().saturating_mul(columns.len()))?;
    let cells = data.iter().flat_map(|row| columns.iter().map(move |&column| Cell { row, column, names }));
    let values = numbers(cells, separator)?;
    ensure!(
        fits(&shape, wanted.shape),
        "row {} has {} columns and the model takes {} values; give one sample a row, with no label or other column",
        data[0].line,
        columns.len(),
        wanted.size()
    );
    Ok((Array { shape, values }, columns.iter().filter_map(|&column| names.get(column).cloned()).collect()))
}

fn decode_text(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(_) => rest.iter().map(|&latin| char::from(latin)).collect(),
        },
    };
    ensure!(!text.contains('\0'), "it is not a .npy file, a PNG or JPEG picture, or a CSV or TSV table; convert it");
    Ok(text)
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    // Reading UTF-8 from memory, with rows of any length, cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten().filter_map(move |record| {
        let position = record.position()?;
        let blank_lines = text.as_bytes()[position.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned());
        let mut cells: Vec<String> = cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        let comment = cells[0].starts_with('#') && !is_missing(&cells[0]) && separator == b' ';
        (!comment && !cells[0].starts_with("```")).then(|| Row { line: position.line() as usize + blank_lines, cells })
    })
}

/// The data starts after the first rows of words that are as wide as the table, or if there are none, after the last
/// row of words above the first full row of numbers. A row with a number is never dropped from below a header.
fn data_start(rows: &[Row]) -> usize {
    let width = rows.last().map_or(0, |row| row.cells.len());
    let full = rows.iter().position(|row| row.numbers() == row.cells.len() && row.cells.len() >= width);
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

/// The place of each wanted name in a header that has them all, once each.
fn named(header: &[String], wanted: &[String]) -> Option<Vec<usize>> {
    let lower: Vec<String> = header.iter().map(|name| name.to_lowercase()).collect();
    let place = |name: &String| {
        let name = name.to_lowercase();
        let first = lower.iter().position(|other| *other == name)?;
        (!lower[first + 1..].contains(&name)).then_some(first)
    };
    wanted.iter().map(place).collect::<Option<Vec<_>>>().filter(|places| !places.is_empty())
}

/// Columns are taken in order only under a header that has none of the wanted names, or just those in that order.
fn check_unrelated(header: &[String], wanted: &[String]) -> Result<()> {
    let same = |a: &String, b: &String| a.to_lowercase() == b.to_lowercase();
    let count = |name: &String| header.iter().filter(|other| same(name, other)).count();
    let identical = header.len() == wanted.len() && header.iter().zip(wanted).all(|(a, b)| same(a, b));
    if let Some(name) = wanted.iter().find(|name| count(name) != 1) {
        ensure!(
            identical || wanted.iter().all(|name| name.is_empty() || count(name) == 0),
            "its header has {} columns named {name:?}, and the model takes one; name the columns as the model does",
            count(name)
        );
    }
    Ok(())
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
