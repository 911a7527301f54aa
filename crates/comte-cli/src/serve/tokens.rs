//! The server's tokens: a single one, a file of clients, or both.
//!
//! No error repeats any text of that file, since a token may stand in any place of a mistaken line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use comte_server::{Client, Tokens, check_name};

use crate::files;
use crate::model::size;

/// A shorter token could be guessed.
const SHORTEST_TOKEN: usize = 16;
/// What a bearer token may hold beside letters and digits (RFC 6750).
const TOKEN_SYMBOLS: &str = "-._~+/=";
/// What a spreadsheet puts between cells, beside white space.
const SEPARATORS: [char; 2] = [',', ';'];

pub struct TokenSources {
    /// It stands for the client without a name, whose keys are in the store's own folder.
    single: Option<String>,
    clients: Option<PathBuf>,
}

/// One line of the file.
#[derive(Debug, PartialEq)]
struct Line<'a> {
    name: &'a str,
    token: &'a str,
    quota: Option<u64>,
}

impl TokenSources {
    pub fn new(single: Option<String>, clients: Option<PathBuf>) -> Result<Self> {
        single.as_deref().map(check_length).transpose()?;
        Ok(Self { single, clients })
    }

    pub fn file(&self) -> Option<&Path> {
        self.clients.as_deref()
    }

    /// `None` if the server is to have no token.
    pub fn at_start(&self) -> Result<Option<Tokens>> {
        let tokens = self.read()?;
        match self.file() {
            Some(file) if tokens.is_empty() => bail!("{} lists no client; add a line: NAME TOKEN", file.display()),
            _ => Ok((!tokens.is_empty()).then_some(tokens)),
        }
    }

    pub fn read(&self) -> Result<Tokens> {
        let mut tokens = Tokens::default();
        if let Some(token) = &self.single {
            tokens.insert(token, Client::default());
        }
        if let Some(file) = self.file() {
            add_clients(&files::read_text(file)?, &mut tokens).with_context(|| file.display().to_string())?;
        }
        Ok(tokens)
    }
}

fn add_clients(text: &str, tokens: &mut Tokens) -> Result<()> {
    let mut quotas = HashMap::new();
    let mut add = |text| {
        let Some(Line { name, token, quota }) = parse_line(text)? else { return Ok(()) };
        ensure!(
            *quotas.entry(name).or_insert(quota) == quota,
            "an earlier line gives this client another quota; give the same on each of its lines"
        );
        let is_new = tokens.insert(token, Client { name: Some(name.to_owned()), quota });
        ensure!(is_new, "this token is in use already; give each client its own");
        Ok(())
    };
    // A lone carriage return ends a line too, or else a comment could hide all the lines after it.
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.zip(1..).try_for_each(|(line, number)| add(line).with_context(|| format!("line {number}")))
}

/// `None` for a blank line, a comment or a header.
fn parse_line(text: &str) -> Result<Option<Line<'_>>> {
    let is_separator = |character: char| character.is_whitespace() || SEPARATORS.contains(&character);
    // A `#` within a field starts no comment, so that no token is silently cut short.
    let starts_field = |&at: &usize| at == 0 || text[..at].ends_with(is_separator);
    let comment = text.match_indices('#').map(|(at, _)| at).find(starts_field);
    let text = text[..comment.unwrap_or(text.len())].trim_matches(is_separator);
    let field = |text| str::split_once(text, is_separator).unwrap_or((text, ""));
    let (name, rest) = field(text);
    let (token, quota) = field(rest.trim_start_matches(is_separator));
    if text.is_empty() || token.eq_ignore_ascii_case("token") {
        return Ok(None);
    }
    ensure!(!text.contains('"'), "it has quotation marks; leave them out, and write a name without spaces");
    ensure!(!token.is_empty(), "it has one field; write NAME TOKEN [QUOTA], or start a comment with #");
    check_name(name).map_err(|fault| anyhow!(fault))?;
    check_length(token).context("the second field is the token, after a name without spaces")?;
    ensure!(
        token.chars().all(|character| character.is_ascii_alphanumeric() || TOKEN_SYMBOLS.contains(character)),
        "the token has other characters than letters, digits and {TOKEN_SYMBOLS}; make it with `openssl rand -hex 32`"
    );
    let quota = Some(quota.trim_start_matches(is_separator)).filter(|quota| !quota.is_empty());
    Ok(Some(Line { name, token, quota: quota.map(size).transpose().context("the quota")? }))
}

fn check_length(token: &str) -> Result<()> {
    ensure!(
        token.len() >= SHORTEST_TOKEN,
        "the token is too short; give at least {SHORTEST_TOKEN} characters, such as `openssl rand -hex 32` prints"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef+/==";

    #[test]
    fn a_line_may_be_typed_or_saved_from_a_spreadsheet() {
        for form in ["Zoë TOKEN 2GB", "  Zoë\t TOKEN  2 GB  # since May", "Zoë,TOKEN,2GB,", "Zoë; TOKEN; 2gb"] {
            let expected = Line { name: "Zoë", token: TOKEN, quota: Some(2_000_000_000) };
            assert_eq!(parse_line(&form.replace("TOKEN", TOKEN)).unwrap(), Some(expected));
        }
        for skipped in ["", ",,", "# a b", "Name,Token,Quota"] {
            assert_eq!(parse_line(skipped).unwrap(), None);
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_shows_no_token() {
        for (lines, words) in [
            ("TOKEN", "line 1: it has one field"),
            ("# all\rTOKEN alice", "line 2: the second field"),
            ("Acme Ltd TOKEN", "without spaces"),
            ("\"a\",\"TOKEN\"", "quotation marks"),
            ("a TOKEN!", "other characters"),
            ("a xTOKEN#y\nb TOKEN", "other characters"),
            ("a TOKEN 1,5GB", "the quota"),
            ("a TOKEN\r\nb TOKEN", "line 2: this token is in use"),
            ("a TOKEN 1GB\na xTOKEN", "another quota"),
        ] {
            let error = add_clients(&lines.replace("TOKEN", TOKEN), &mut Tokens::default()).unwrap_err();
            let error = format!("{error:#}");
            assert!(error.contains(words) && !error.contains(TOKEN), "{error}");
        }
    }
}
