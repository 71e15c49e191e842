//! Guesses from a program's loops how long it runs. A few queries take most of a sweep, and one
//! that starts last leaves the other cores idle. A wrong guess changes only the order of the work.

/// The rows that a search in an index is taken to find.
const ROWS_OF_A_SEARCH: f64 = 2.0;
/// The rows that a scan is taken to visit, for each page of its database.
const ROWS_FOR_A_PAGE: f64 = 4.0;
/// How many times dearer it is to put a row in an index or a sorter than to visit it.
const INSERT_COST: f64 = 8.0;

#[derive(Clone, Copy)]
enum Step {
    /// Goes to the first or the last row of a table.
    Rewind,
    /// Ends a loop that starts at this address.
    Next(usize),
    /// What lies before this address runs once, whatever loop it is in.
    Once(usize),
    Insert,
    Other,
}

#[derive(Default)]
pub struct Loops(Vec<Step>);

impl Loops {
    /// Takes the next instruction, with the address that it may jump to.
    pub fn add(&mut self, opcode: &[u8], target: usize) {
        self.0.push(match opcode {
            b"Rewind" | b"Last" => Step::Rewind,
            b"Next" | b"Prev" if (1..=self.0.len()).contains(&target) => Step::Next(target),
            b"Once" => Step::Once(target),
            b"IdxInsert" | b"SorterInsert" => Step::Insert,
            _ => Step::Other,
        });
    }

    /// It rises by one for sixteen times the work, so that many queries share each value.
    pub fn slowness(&self, pages: u64) -> u32 {
        // What starts at each address: its last address, and its rows if it is a loop.
        let mut starts = vec![None; self.0.len() + 1];
        for (at, step) in self.0.iter().enumerate() {
            match *step {
                Step::Next(first) if matches!(self.0[first - 1], Step::Rewind) => {
                    starts[first] = Some((at, Some(pages as f64 * ROWS_FOR_A_PAGE)));
                }
                Step::Next(first) => starts[first] = Some((at, Some(ROWS_OF_A_SEARCH))),
                Step::Once(end) => starts[at + 1] = Some((end.saturating_sub(1), None)),
                _ => {}
            }
        }
        // Each block that is open: its last address, and how often its instructions run.
        let (mut open, mut work) = (Vec::<(usize, f64)>::new(), 0.0);
        for (at, step) in self.0.iter().enumerate() {
            while open.pop_if(|(last, _)| *last < at).is_some() {}
            let mut times = open.last().map_or(1.0, |(_, times)| *times);
            if let Some((last, rows)) = starts[at] {
                times = rows.map_or(1.0, |rows| times * rows);
                open.push((last, times));
            }
            work += if matches!(step, Step::Insert) { times * INSERT_COST } else { times };
        }
        (work.max(1.0).log2() / 4.0).min(16.0) as u32
    }
}
