//! Numbers as spreadsheets write them, with a decimal point or a decimal comma.

/// What a cell means under each convention.
#[derive(Clone, Copy, PartialEq)]
pub struct Readings {
    pub point: Option<f64>,
    pub comma: Option<f64>,
}

impl Readings {
    pub fn of(cell: &str) -> Self {
        if let Ok(whole) = cell.parse::<i64>() {
            return Self { point: Some(whole as f64), comma: Some(whole as f64) };
        }
        let cell: String = cell.chars().map(plain).collect();
        let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let (sign, digits) = match bracketed.or(cell.strip_prefix('-')).or(cell.strip_suffix('-')) {
            Some(digits) => (-1.0, digits),
            None => (1.0, cell.strip_prefix('+').unwrap_or(&cell)),
        };
        let read = |decimal, group| Some(sign * magnitude(digits, decimal, group)?);
        Self { point: read('.', ','), comma: read(',', '.') }
    }

    pub fn is_number(self) -> bool {
        self.point.or(self.comma).is_some()
    }
}

/// Whether a cell is the usual mark of a value that is missing or failed, such as `NaN`, `n/a` or `#DIV/0!`.
pub fn is_missing(cell: &str) -> bool {
    let word = cell.trim_start_matches(['+', '-']).to_lowercase();
    matches!(word.as_str(), "nan" | "inf" | "infinity" | "na" | "n/a" | "#n/a" | "null" | "none" | "?")
        || (cell.starts_with('#') && !cell.contains(' ') && cell.ends_with(['!', '?']))
}

/// The ASCII form of a typographic or full-width character.
fn plain(character: char) -> char {
    match character {
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '\u{2019}' => ' ',
        '\u{ff01}'..='\u{ff5e}' => char::from((character as u32 - 0xfee0) as u8),
        _ => character,
    }
}

fn magnitude(text: &str, decimal: char, group: char) -> Option<f64> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || first == decimal) {
        return None;
    }
    let whole = text.split(decimal).next()?;
    let rest = &text[whole.len()..];
    let mut groups = whole.split([group, ' ']);
    let mut digits = groups.next()?.to_owned();
    if digits.len() < whole.len() && (digits.len() > 3 || digits.starts_with('0')) {
        return None;
    }
    for thousands in groups {
        if thousands.len() != 3 || !thousands.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        digits.push_str(thousands);
    }
    if rest.contains(group) {
        return None;
    }
    (digits + &rest.replace(decimal, ".")).parse().ok()
}
