//! Dates, which SQLite keeps as text. A column of them gets only real dates, in its own form.

use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta};

const FORMAT: &str = "%Y-%m-%d %H:%M:%S";
const FIRST: &str = "2000-01-01 00:00:00";
/// The last instant of a month of each length.
const LAST: [&str; 3] = ["2000-12-31 23:59:59", "2000-12-30 23:59:59", "2000-12-28 23:59:59"];
const DATE_LENGTH: usize = "2000-01-01".len();

/// How a column writes its dates.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Form {
    /// How much of [`FORMAT`] is written.
    length: usize,
    separator: &'static str,
    /// A fraction or a zone, with zeros for its digits.
    suffix: String,
}

impl Form {
    pub fn new(has_time: bool) -> Self {
        let length = if has_time { FIRST.len() } else { DATE_LENGTH };
        Self { length, separator: " ", suffix: String::new() }
    }

    /// `None` unless the text is an ISO date.
    pub fn of(text: &str) -> Option<Self> {
        parse(text)?;
        let (written, suffix) = text.split_at(text.len().min(FIRST.len()));
        Some(Self {
            length: written.len(),
            separator: if written.contains('T') { "T" } else { " " },
            suffix: suffix.replace(|c: char| c.is_ascii_digit(), "0"),
        })
    }

    pub fn write(&self, instant: NaiveDateTime) -> Option<String> {
        let whole = (1000..=9999).contains(&instant.year()).then(|| format!("{instant}"))?;
        Some(whole[..self.length].replace(' ', self.separator) + &self.suffix)
    }
}

pub fn parse(text: &str) -> Option<NaiveDateTime> {
    overlay(FIRST, 0, text).filter(|_| text.len() >= DATE_LENGTH)
}

/// The first and the last instant that has `part` at the offset `at`, and one like `base`.
/// In `part`, `_` stands for any character.
pub fn having(part: &str, at: usize, base: NaiveDateTime) -> Vec<NaiveDateTime> {
    let base = base.to_string();
    // What comes before the part is the base's, so that a month can join a year.
    let end = |end: &str| overlay(&format!("{}{}", base.get(..at)?, end.get(at..)?), at, part);
    let found = [end(FIRST), overlay(&base, at, part), LAST.into_iter().find_map(end)];
    found.into_iter().flatten().collect()
}

fn overlay(base: &str, at: usize, part: &str) -> Option<NaiveDateTime> {
    let mut text = base.as_bytes().to_vec();
    for (own, given) in text.iter_mut().skip(at).zip(part.bytes()) {
        match given {
            b'0'..=b'9' if own.is_ascii_digit() => *own = given,
            b'T' if *own == b' ' => {}
            b'_' => {}
            _ if *own == given => {}
            _ => return None,
        }
    }
    let text = str::from_utf8(&text).ok().filter(|_| part.is_ascii())?;
    NaiveDateTime::parse_from_str(text, FORMAT).ok()
}

pub fn shifted(instant: NaiveDateTime, days: i64) -> Option<NaiveDateTime> {
    instant.checked_add_signed(TimeDelta::try_days(days)?)
}

pub fn this_year() -> i64 {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    DateTime::from_timestamp(seconds.cast_signed(), 0).map_or(2000, |now| now.year().into())
}
