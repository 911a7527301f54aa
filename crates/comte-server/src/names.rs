//! The names that people give to clients and to stored data. They are any short text, and never act as paths.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Escaped, a name is up to three times as long, and must fit in the 255 bytes of a file's name.
const LONGEST_NAME: usize = 80;

/// All but lower-case letters, digits, `-` and `_`. Capitals are escaped since some file systems ignore case.
const ESCAPED: AsciiSet = {
    let mut set = NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let mut capital = b'A';
    while capital <= b'Z' {
        set = set.add(capital);
        capital += 1;
    }
    set
};

/// Says what is wrong with a name, if anything is.
pub fn check_name(name: &str) -> Result<(), String> {
    let fault = match name {
        "" => "is empty".to_owned(),
        // HTTP clients and proxies drop these from an address.
        "." | ".." => "is only dots".to_owned(),
        _ if name.len() > LONGEST_NAME => format!("has {} bytes", name.len()),
        _ if name.contains(char::is_control) => "holds a control character".to_owned(),
        _ => return Ok(()),
    };
    Err(format!("the name {fault}; give printable text of up to {LONGEST_NAME} bytes"))
}

pub fn to_file_name(name: &str) -> String {
    utf8_percent_encode(name, &ESCAPED).to_string()
}

/// The name that is stored under a file's name, unless that file is not one of ours.
pub fn from_file_name(file_name: &str) -> Option<String> {
    let name = percent_decode_str(file_name).decode_utf8().ok()?;
    (to_file_name(&name) == file_name).then(|| name.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_plain_file_name_and_comes_back() {
        for (name, file_name) in [("day-1_a", "day-1_a"), ("../A", "%2E%2E%2F%41"), ("é%41", "%C3%A9%2541")] {
            assert_eq!(to_file_name(name), file_name);
            assert_eq!(from_file_name(file_name).as_deref(), Some(name));
        }
        assert_eq!(from_file_name("Copy of total"), None);
    }

    #[test]
    fn a_name_is_short_printable_text() {
        assert_eq!(check_name("Umsätze 2024/Q1"), Ok(()));
        for name in ["", "..", "a\nb", &"x".repeat(LONGEST_NAME + 1)] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
    }
}
