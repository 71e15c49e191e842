//! The sheets of a workbook, as rows of text.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Cursor, Read};
use std::panic::catch_unwind;

use calamine::{Data, Reader, Sheets, XlsxError};
use csv::StringRecord;

use super::MAX_WHOLE_BYTES;
use super::expansion::{expands_too_far, max_expanded};
use crate::error::{InputError, Result};

/// The rows that hold something, each with its number.
pub type Sheet = Vec<(u64, StringRecord)>;

pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
}

pub fn sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    let room = Room(max_expanded(bytes.len() as u64).min(MAX_WHOLE_BYTES));
    check_parts(bytes, room)?;
    catch_unwind(|| read(bytes, room)).unwrap_or_else(|_| Err(unreadable("it is damaged")))
}

/// The bytes that a workbook may still take.
#[derive(Clone, Copy)]
struct Room(u64);

impl Room {
    fn take(&mut self, bytes: u64) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(expands_too_far)?;
        Ok(())
    }
}

/// Unpacks each part of a zip archive and keeps nothing, since its stated sizes may be false.
fn check_parts(bytes: &[u8], mut room: Room) -> Result<()> {
    let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bytes)) else { return Ok(()) };
    (0..archive.len()).try_for_each(|at| {
        let mut part = archive.by_index(at).map_err(unreadable)?.take(room.0 + 1);
        room.take(io::copy(&mut part, &mut io::sink()).map_err(unreadable)?)
    })
}

fn read(bytes: &[u8], mut room: Room) -> Result<Vec<Sheet>> {
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(unreadable)?;
    let mut sheets = Vec::new();
    for name in book.sheet_names() {
        let mut cells = Cells::default();
        // A range is a full grid, which one stray cell in a far corner makes gigabytes large.
        if let Sheets::Xlsx(book) = &mut book {
            let mut reader = match book.worksheet_cells_reader(&name) {
                Err(XlsxError::NotAWorksheet(_)) => continue,
                other => other.map_err(unreadable)?,
            };
            while let Some(cell) = reader.next_cell().map_err(unreadable)? {
                cells.add(cell.get_position(), &cell.get_value().clone().into(), &mut room)?;
            }
        } else {
            let range = book.worksheet_range(&name).map_err(unreadable)?;
            let top = range.start().unwrap_or_default().0;
            for (row, column, value) in range.used_cells() {
                cells.add((top + row as u32, column as u32), value, &mut room)?;
            }
        }
        sheets.push(cells.into_rows(&mut room)?);
    }
    Ok(sheets)
}

/// The text of each cell that has a value, by row and column.
#[derive(Default)]
struct Cells(BTreeMap<u32, BTreeMap<u32, String>>);

impl Cells {
    fn add(&mut self, (row, column): (u32, u32), value: &Data, room: &mut Room) -> Result<()> {
        let text = match value {
            Data::Empty => return Ok(()),
            Data::DateTime(stamp) if stamp.is_datetime() => {
                let (year, month, day, hour, minute, second, _) = stamp.to_ymd_hms_milli();
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
            other => other.to_string(),
        };
        // One stored string can stand in every cell.
        room.take(text.len() as u64)?;
        self.0.entry(row).or_default().insert(column, text);
        Ok(())
    }

    /// Every row reaches from the sheet's first used column to its last.
    fn into_rows(self, room: &mut Room) -> Result<Sheet> {
        let used = || self.0.values().flat_map(BTreeMap::keys).copied();
        let (Some(first), Some(last)) = (used().min(), used().max()) else { return Ok(vec![]) };
        let row_bytes = (u64::from(last - first) + 1) * size_of::<usize>() as u64;
        room.take(row_bytes.saturating_mul(self.0.len() as u64))?;
        let rows = self.0.into_iter().map(|(row, cells)| {
            let texts = (first..=last).map(|column| cells.get(&column).map_or("", String::as_str));
            (u64::from(row) + 1, texts.collect())
        });
        Ok(rows.collect())
    }
}

fn unreadable(cause: impl Display) -> InputError {
    InputError::new("unreadable_file", format!("cannot be read as a workbook: {cause}"))
}
