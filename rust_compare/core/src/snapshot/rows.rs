//! Summarises the results that a plain snapshot holds as rows.
//!
//! A question's answers mostly give the gold's rows, or many of them in some order. A row that is
//! written as in the result before has the same hash, so it is compared and not parsed.

use crate::digest::{Digester, Summary};
use crate::error::Result;
use crate::json::Cursor;
use crate::value::json::{Step, each_row, read_row};

/// Only a result's first rows are remembered, so that they stay in the processor's cache.
const MOST_REMEMBERED: usize = 1 << 16;
/// The search ends when the rows that it has missed outnumber those it has found by this many.
const PATIENCE: isize = 8;

/// A result's summary, and its rows as they are written.
pub type Written<'a> = (Summary, &'a [u8]);

/// It keeps its buffers from one result to the next.
#[derive(Default)]
pub struct Summariser {
    digester: Digester,
    last: Remembered,
    /// Of the result that is being read.
    places: Vec<Place>,
}

/// Where a row stands in the text of its result, which is shorter than 4 GiB.
#[derive(Clone, Copy)]
struct Place {
    start: u32,
    end: u32,
}

#[derive(Default)]
struct Remembered {
    width: usize,
    places: Vec<Place>,
    hashes: Vec<u128>,
    /// The numbers of the rows, by their first bytes. An entry is only a guess. It is empty until
    /// a row is out of order.
    index: Vec<u16>,
}

impl Summariser {
    /// Reads a list of rows. `last` is what the call before returned, if that text is still there.
    pub fn read<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        last: Option<Written<'a>>,
    ) -> Result<Written<'a>> {
        cursor.peek()?;
        let text = cursor.rest();
        if let Some(last @ (_, same)) = last
            && text.starts_with(same)
        {
            cursor.jump(same.len());
            return Ok(last);
        }
        self.places.clear();
        let read = self.hash_rows(cursor, last.map_or(&[], |(_, text)| text));
        let width = read.inspect_err(|_| self.digester = Digester::default())?;
        self.last.width = width;
        self.last.index.clear();
        self.last.hashes.clear();
        self.last.hashes.extend_from_slice(&self.digester.hashes()[..self.places.len()]);
        std::mem::swap(&mut self.last.places, &mut self.places);
        Ok((self.digester.finish(), &text[..text.len() - cursor.rest().len()]))
    }

    /// Returns the number of cells in a row.
    fn hash_rows(&mut self, cursor: &mut Cursor<'_>, last_text: &[u8]) -> Result<usize> {
        let Self { digester, last, places } = self;
        let length = cursor.rest().len();
        let (mut expected, mut credit) = (0, if last_text.is_empty() { 0 } else { PATIENCE });
        each_row(
            cursor,
            #[inline(always)]
            |text| {
                let mut found = None;
                // A hash does not tell whether its row is blank.
                if credit > 0 && digester.has_value() {
                    found = last.find(text, last_text, expected);
                    credit += if found.is_some() { 1 } else { -1 };
                }
                let step = match found {
                    Some((number, length)) => {
                        expected = number;
                        digester.add_hash(last.hashes[number]);
                        Step { cells: last.width, length, is_checked: true }
                    }
                    None => read_row(text, digester)?,
                };
                expected += 1;
                if places.len() < MOST_REMEMBERED {
                    let start = length - text.len();
                    places.push(Place { start: start as u32, end: (start + step.length) as u32 });
                }
                Ok(step)
            },
        )
    }
}

impl Remembered {
    /// The number and the length of the row of `own` that `text` starts with.
    #[inline(always)]
    fn find(&mut self, text: &[u8], own: &[u8], expected: usize) -> Option<(usize, usize)> {
        let confirm = |places: &[Place], number: usize| {
            let Place { start, end } = *places.get(number)?;
            let row = &own[start as usize..end as usize];
            text.starts_with(row).then_some((number, row.len()))
        };
        if let found @ Some(_) = confirm(&self.places, expected) {
            return found;
        }
        if self.index.is_empty() {
            self.build_index(own);
        }
        confirm(&self.places, self.index[slot(text, self.index.len())?].into())
    }

    fn build_index(&mut self, own: &[u8]) {
        let slots = (self.places.len() * 16).next_power_of_two();
        self.index.resize(slots, 0);
        for (number, place) in self.places.iter().enumerate() {
            if let Some(slot) = slot(&own[place.start as usize..], slots) {
                self.index[slot] = number as u16;
            }
        }
    }
}

/// Which of `slots`, a power of two, belongs to the row at the start of `text`.
#[inline(always)]
fn slot(text: &[u8], slots: usize) -> Option<usize> {
    let start = u128::from_le_bytes(*text.first_chunk()?);
    let mixed =
        u128::from(start as u64 ^ 0x9e37_79b9_7f4a_7c15) * (start >> 64 ^ 0xc2b2_ae3d_27d4_eb4f);
    Some((mixed as u64 ^ (mixed >> 64) as u64) as usize & (slots - 1))
}
