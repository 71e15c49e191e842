//! A table from a CSV file or a workbook, wherever its header stands and whatever separates it.

use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::delimited::{Records, Wording, mend_quotes, parts};
use super::workbook::{Sheet, is_workbook, sheets};
use crate::error::{InputError, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many rows of titles and notes may stand above the header.
const HEADER_SEARCH_ROWS: usize = 30;

/// A row with so many known names is a header, not a title.
const SURE_HEADER_CELLS: usize = 3;

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// The least text that is worth a thread.
const PART_BYTES: usize = 256 << 10;

pub struct Table {
    path: PathBuf,
    /// The header's cells as they were written, without spacing at their ends.
    pub columns: Vec<String>,
    pub header_line: u64,
    pub guessed_encoding: Option<&'static str>,
    body: Body,
}

enum Body {
    Delimited { text: String, delimiter: u8 },
    Sheet(Sheet),
}

/// A column's name as we compare it: `Question ID`, `question-id` and `questionId` are one.
pub fn column_key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Table {
    /// The header is the first row with three cells whose [`column_key`] is `known`, or else the
    /// first with the most.
    pub fn open(
        path: &Path,
        code_page: Option<&str>,
        known: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        Self::parse(path, super::read_bytes(path)?, code_page, known)
    }

    /// As [`Self::open`], for a file that is already read.
    pub fn parse(
        path: &Path,
        bytes: Vec<u8>,
        code_page: Option<&str>,
        known: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut best = Header::default();
        let (body, guessed_encoding) = if is_workbook(&bytes) {
            let mut chosen = Vec::new();
            let mut with_header = 0;
            for sheet in sheets(&bytes).map_err(|error| error.in_file(path))? {
                let header = Header::find(sheet.iter().cloned(), &known);
                with_header += usize::from(header.known >= SURE_HEADER_CELLS);
                if header.beats(&best) {
                    (best, chosen) = (header, sheet);
                }
            }
            if with_header > 1 {
                let cause = "more than one sheet holds such a table; keep one in each file";
                return Err(InputError::new("ambiguous_file", cause).in_file(path));
            }
            (Body::Sheet(chosen), None)
        } else {
            let decoded = super::decode(bytes, code_page).map_err(|error| error.in_file(path))?;
            let (text, mut delimiter) = (decoded.text, DELIMITERS[0]);
            for candidate in DELIMITERS {
                let header = Header::find(Records::new(&text, candidate), &known);
                if header.beats(&best) {
                    (best, delimiter) = (header, candidate);
                }
            }
            let column = best.cells.iter().position(|cell| column_key(cell) == "question");
            let wording = column.map(|column| Wording { column, of: best.cells.len() });
            let text =
                mend_quotes(text, delimiter, best.line, wording).map_err(|e| e.in_file(path))?;
            (Body::Delimited { text, delimiter }, decoded.guessed_encoding)
        };
        if best.cells.is_empty() {
            return Err(InputError::new("empty_file", "is empty: it needs a header").in_file(path));
        }
        if best.cells.len() > MAX_COLUMNS {
            let cause = format!("the header has more than {MAX_COLUMNS} columns");
            return Err(InputError::new("too_large", cause).in_file(path).at_line(best.line));
        }
        let (path, columns, header_line) = (path.to_owned(), best.cells, best.line);
        Ok(Self { path, columns, header_line, guessed_encoding, body })
    }

    /// Folds the rows below the header into one `T` for each part of the table, on all cores. It
    /// passes over empty rows and the header's repeats. Of several errors, the first line's wins.
    pub fn fold<T: Default + Send>(
        &self,
        step: impl Fn(&mut T, u64, &StringRecord) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let row = |total: &mut T, line: u64, cells: &StringRecord| {
            let is_empty = cells.iter().all(|cell| trimmed(cell).is_empty());
            let is_header = || cells.iter().map(clean).eq(&self.columns);
            if line <= self.header_line || is_empty || is_header() {
                return Ok(());
            }
            let mut surplus = (self.columns.len()..cells.len()).map(|at| trimmed(&cells[at]));
            let result = if surplus.all(str::is_empty) {
                step(total, line, cells)
            } else {
                let cause = "the row has more cells than the header; put quotes around a cell \
                             that holds the separator";
                Err(InputError::new("ragged_row", cause))
            };
            result.map_err(|error| error.in_file(&self.path).at_line(line))
        };
        match &self.body {
            Body::Sheet(rows) => {
                let mut total = T::default();
                rows.iter().try_for_each(|(line, cells)| row(&mut total, *line, cells))?;
                Ok(vec![total])
            }
            Body::Delimited { text, delimiter } => {
                let count = (text.len() / PART_BYTES).min(crate::cores());
                let folded = crate::side_by_side(parts(text, *delimiter, count), |part| {
                    let mut records = Records::within(text, part, *delimiter);
                    let (mut total, mut cells) = (T::default(), StringRecord::new());
                    while let Some(line) = records.read(&mut cells) {
                        row(&mut total, line, &cells)?;
                    }
                    Ok(total)
                });
                folded.into_iter().collect()
            }
        }
    }

    /// The rows above the header, each after its line.
    pub fn title_rows(&self) -> Vec<(u64, StringRecord)> {
        let is_above = |(line, _): &(u64, StringRecord)| *line < self.header_line;
        match &self.body {
            Body::Sheet(rows) => rows.iter().take_while(|row| is_above(row)).cloned().collect(),
            Body::Delimited { text, delimiter } => {
                Records::new(text, *delimiter).take_while(is_above).collect()
            }
        }
    }

    /// Whether the text ends in these cells with no line end, as a file that is cut short does.
    pub fn stops_in(&self, cells: &StringRecord) -> bool {
        let Body::Delimited { text, delimiter } = &self.body else { return false };
        let mut rest = text.as_bytes();
        !text.ends_with(['\n', '\r'])
            && cells.iter().rev().all(|cell| {
                let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
                let before = (rest.strip_suffix(quoted.as_bytes()))
                    .or_else(|| rest.strip_suffix(cell.as_bytes()));
                before
                    .inspect(|text| rest = text.strip_suffix(&[*delimiter]).unwrap_or(text))
                    .is_some()
            })
    }

    /// What `make` makes of each row, as for [`Self::fold`].
    pub fn rows<T: Send>(
        &self,
        make: impl Fn(u64, &StringRecord) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts = self
            .fold(|rows: &mut Vec<T>, line, cells| make(line, cells).map(|row| rows.push(row)))?;
        Ok(parts.into_iter().flatten().collect())
    }
}

/// As [`str::trim`], and quicker where there is nothing to trim.
#[inline]
pub fn trimmed(cell: &str) -> &str {
    if has_plain_ends(cell) { cell } else { cell.trim() }
}

fn clean(cell: &str) -> &str {
    if has_plain_ends(cell) {
        return cell;
    }
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

#[inline]
fn has_plain_ends(cell: &str) -> bool {
    let bytes = cell.as_bytes();
    bytes.first().is_none_or(u8::is_ascii_graphic) && bytes.last().is_none_or(u8::is_ascii_graphic)
}

#[derive(Default)]
struct Header {
    cells: Vec<String>,
    line: u64,
    known: usize,
}

impl Header {
    fn find(rows: impl Iterator<Item = (u64, StringRecord)>, known: impl Fn(&str) -> bool) -> Self {
        let mut best = Self::default();
        let filled = rows.filter(|(_, row)| row.iter().any(|cell| !clean(cell).is_empty()));
        for (line, row) in filled.take(HEADER_SEARCH_ROWS) {
            let cells = row.iter().take(MAX_COLUMNS + 1).map(|cell| clean(cell).into());
            let cells: Vec<String> = cells.collect();
            let known = cells.iter().filter(|cell| known(&column_key(cell))).count();
            let header = Self { cells, line, known };
            if header.beats(&best) {
                best = header;
            }
            // A fuller header further down would turn the rows above it into a title.
            if best.known >= SURE_HEADER_CELLS {
                break;
            }
        }
        best
    }

    fn beats(&self, other: &Self) -> bool {
        self.known > other.known || (other.cells.is_empty() && !self.cells.is_empty())
    }
}
