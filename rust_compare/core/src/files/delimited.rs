//! CSV records with their line numbers, and a check of their quotes.

use std::ops::Range;

use csv::StringRecord;

use crate::error::{InputError, Result};

/// Finds LF, CRLF and a bare CR alike: a Mac spreadsheet ends rows with one, and the lines of a
/// cell with another.
fn line_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n"))
}

pub struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    /// Where in `text` the reader starts.
    offset: usize,
    counted: usize,
    line: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self::within(text, 0..text.len(), delimiter)
    }

    /// The records of one of the text's [`parts`].
    pub fn within(text: &'a str, part: Range<usize>, delimiter: u8) -> Self {
        let (text, offset) = (text.as_bytes(), part.start);
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
        Self { text, reader: builder.from_reader(&text[part]), offset, counted: 0, line: 1 }
    }

    /// Reads the next record into `cells`, and returns the line on which it starts.
    pub fn read(&mut self, cells: &mut StringRecord) -> Option<u64> {
        let before = self.offset + self.reader.position().byte() as usize;
        // Text in memory, of any width, has no error to give.
        self.reader.read_record(cells).ok().filter(|&found| found)?;
        let blank = self.text[before..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let start = before + blank.count();
        self.line += line_ends(&self.text[self.counted..start]).count() as u64;
        self.counted = start;
        Some(self.line)
    }
}

impl Iterator for Records<'_> {
    type Item = (u64, StringRecord);

    fn next(&mut self) -> Option<Self::Item> {
        let mut cells = StringRecord::new();
        self.read(&mut cells).map(|line| (line, cells))
    }
}

/// Cuts a text whose quotes are mended into at most `count` parts, between records.
pub fn parts(text: &str, delimiter: u8, count: usize) -> Vec<Range<usize>> {
    let mut quoted = quoted_cells(text, delimiter).peekable();
    let mut cuts = vec![0];
    for part in 1..count {
        let from = (text.len() / count * part).max(cuts[part - 1] + 1).min(text.len());
        let mut ends = memchr::memchr_iter(b'\n', &text.as_bytes()[from..]).map(|at| from + at);
        let cut = ends.find(|&end| {
            while quoted.next_if(|(_, close)| close.is_some_and(|close| close < end)).is_some() {}
            quoted.peek().is_none_or(|(open, _)| end < *open)
        });
        let Some(cut) = cut else { break };
        cuts.push(cut);
    }
    cuts.push(text.len());
    cuts.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

fn is_edge(byte: Option<&u8>, delimiter: u8) -> bool {
    byte.is_none_or(|byte| [delimiter, b'\r', b'\n'].contains(byte))
}

/// Each quote that opens a cell, perhaps after spaces, with the one that closes it.
fn quoted_cells(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, Option<usize>)> {
    let mut quotes = memchr::memchr_iter(b'"', text.as_bytes()).peekable();
    std::iter::from_fn(move || {
        let before = |at: usize| text[..at].trim_end_matches(' ').as_bytes().last();
        let open = quotes.find(|&at| is_edge(before(at), delimiter))?;
        loop {
            match quotes.next() {
                Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                close => return Some((open, close)),
            }
        }
    })
}

/// The column of questions, and how many columns there are.
#[derive(Clone, Copy)]
pub struct Wording {
    pub column: usize,
    pub of: usize,
}

/// Where the cell that opens at `open` ends, if it is a question that has quotes of its own, not
/// written twice. It must stand on one line, in a row that has exactly the header's cells.
fn end_of_wording(
    text: &str,
    (open, close): (usize, usize),
    delimiter: u8,
    wording: Wording,
) -> Option<usize> {
    let start = text[..open].rfind(['\r', '\n']).map_or(0, |at| at + 1);
    let end = close + text[close..].find([delimiter as char, '\r', '\n'])?;
    let cells = |part| Records::new(part, delimiter).next().map(|(_, cells)| cells.len());
    let is_sound = !text[open..close].contains(['\r', '\n'])
        && cells(&text[start..=open]) == Some(wording.column + 1)
        && cells(&text[start..]) == Some(wording.of);
    is_sound.then_some(end)
}

/// Drops the spaces that people type before a quoted cell, and refuses a quote that is not
/// closed: the `csv` reader would take the rows after it for one cell, and lose them in silence.
/// Only a question's text may have stray quotes, as defog's files do: no verdict rests on it.
pub fn mend_quotes(
    text: String,
    delimiter: u8,
    header_line: u64,
    wording: Option<Wording>,
) -> Result<String> {
    let title_lines = header_line.saturating_sub(1) as usize;
    let header_start = line_ends(text.as_bytes()).take(title_lines).last().unwrap_or(0);
    let (mut mended, mut copied) = (String::new(), 0);
    for (open, close) in quoted_cells(&text, delimiter) {
        let before = text[..open].trim_end_matches(' ');
        let after = close.map(|close| text[close + 1..].trim_start_matches(' ').as_bytes());
        if !after.is_some_and(|after| is_edge(after.first(), delimiter)) {
            let is_in_title = close.is_some_and(|close| close < header_start);
            let end = (close.zip(wording).filter(|_| !is_in_title)).and_then(|(close, wording)| {
                end_of_wording(&text, (open, close), delimiter, wording)
            });
            if let Some(end) = end {
                let inside = &text[open + 1..end];
                let inside = inside.strip_suffix('"').unwrap_or(inside).replace("\"\"", "\"");
                mended += &format!("{}\"{}\"", &before[copied..], inside.replace('"', "\"\""));
                copied = end;
            } else if !is_in_title {
                let cause = "a quoted cell is not closed; inside one, a quote is written twice";
                let line = line_ends(&text.as_bytes()[..open]).count() as u64 + 1;
                return Err(InputError::new("unclosed_quote", cause).at_line(line));
            }
        } else if before.len() < open {
            mended.push_str(&before[copied..]);
            copied = open;
        }
    }
    Ok(if copied == 0 { text } else { mended + &text[copied..] })
}
