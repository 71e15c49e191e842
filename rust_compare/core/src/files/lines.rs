//! Hands the lines of a file to all cores, a block at a time, so that memory does not grow
//! with the file.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::error::{InputError, Result};

/// Blocks start small, so that a small file is shared among threads too, and then double.
const FIRST_BLOCK_BYTES: usize = 32 << 10;
const DOUBLINGS: usize = 4;
pub const MAX_LINE_BYTES: usize = 256 << 20;

/// A line that is not blank, without the spacing at its ends.
pub struct Line<'a> {
    pub text: &'a [u8],
    /// From 1, as an editor counts.
    pub number: u64,
    /// From 0, among the lines that are not blank and were not skipped.
    pub position: u64,
}

pub struct Lines {
    path: PathBuf,
    stream: super::Stream,
    /// Bytes read from the stream and not yet handed out.
    pending: Vec<u8>,
    at_end: bool,
    number: u64,
    position: u64,
    blocks: usize,
    /// The most threads that [`Self::fold`] uses.
    pub threads: usize,
}

#[derive(Default)]
struct Block {
    /// Longer than what it holds, so that it is zeroed only once.
    bytes: Vec<u8>,
    lines: Vec<(Range<usize>, u64)>,
    first_position: u64,
    index: usize,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let (path, stream) = (path.to_owned(), super::open(path)?);
        let (pending, threads) = (Vec::new(), crate::cores());
        Ok(Self {
            path,
            stream,
            pending,
            at_end: false,
            number: 0,
            position: 0,
            blocks: 0,
            threads,
        })
    }

    /// Shows `look` the first line, and skips that line if it returns something.
    pub fn take_first<T>(
        &mut self,
        look: impl FnOnce(&Line<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut block = Block::default();
        let mut length = 0;
        while block.lines.is_empty() && !self.is_exhausted() {
            length = self.fill(&mut block)?;
        }
        let Some((range, number)) = block.lines.first().cloned() else { return Ok(None) };
        let line = Line { text: block.bytes[range.clone()].trim_ascii(), number, position: 0 };
        let taken = look(&line).map_err(|error| error.in_file(&self.path).at_line(number))?;
        let resume = if taken.is_some() { range.end } else { range.start };
        self.pending.splice(..0, block.bytes[resume..length].iter().copied());
        (self.number, self.position) = (number - 1, 0);
        Ok(taken)
    }

    /// Folds each block's lines into a `T`, and returns those in the file's order. `S` is
    /// scratch space that a thread keeps between blocks. Of several errors, the first line's wins.
    pub fn fold<S: Default, T: Default + Send>(
        self,
        step: impl Fn(&mut S, &mut T, Line<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let path = self.path.clone();
        let blocks =
            super::size(&path).map_or(usize::MAX, |size| size as usize / FIRST_BLOCK_BYTES);
        let threads = if self.at_end { 1 } else { blocks.clamp(1, self.threads) };
        let shared = Mutex::new(self);
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let work = |_| {
            let (mut block, mut scratch, mut folded) = (Block::default(), S::default(), Vec::new());
            loop {
                let mut lines = lock();
                if lines.is_exhausted() {
                    return folded;
                }
                let filled = lines.fill(&mut block);
                drop(lines);
                let result = filled.and_then(|_| {
                    let mut total = T::default();
                    for ((range, number), position) in
                        block.lines.iter().zip(block.first_position..)
                    {
                        let text = block.bytes[range.clone()].trim_ascii();
                        step(&mut scratch, &mut total, Line { text, number: *number, position })
                            .map_err(|error| error.in_file(&path).at_line(*number))?;
                    }
                    Ok(total)
                });
                if result.is_err() {
                    lock().stop();
                }
                folded.push((block.index, result));
            }
        };
        let mut folded: Vec<_> =
            crate::side_by_side(0..threads, work).into_iter().flatten().collect();
        folded.sort_by_key(|(index, _)| *index);
        folded.into_iter().map(|(_, result)| result).collect()
    }

    fn is_exhausted(&self) -> bool {
        self.at_end && self.pending.is_empty()
    }

    fn stop(&mut self) {
        self.at_end = true;
        self.pending.clear();
    }

    /// Reads the next whole lines into `block`, and returns their length in bytes.
    fn fill(&mut self, block: &mut Block) -> Result<usize> {
        (block.index, block.first_position) = (self.blocks, self.position);
        self.blocks += 1;
        block.lines.clear();
        let length = self.read_whole_lines(&mut block.bytes).inspect_err(|_| self.stop())?;
        let mut start = 0;
        let bytes = &block.bytes[..length];
        let unended = (length > 0 && !bytes.ends_with(b"\n")).then_some(length);
        for end in memchr::memchr_iter(b'\n', bytes).chain(unended) {
            self.number += 1;
            if !bytes[start..end].trim_ascii_start().is_empty() {
                block.lines.push((start..end, self.number));
            }
            start = end + 1;
        }
        self.position += block.lines.len() as u64;
        Ok(length)
    }

    fn read_whole_lines(&mut self, bytes: &mut Vec<u8>) -> Result<usize> {
        let mut length = self.pending.len();
        let mut searched = 0;
        bytes.resize(bytes.len().max(length), 0);
        bytes[..length].copy_from_slice(&self.pending);
        self.pending.clear();
        loop {
            let wanted = length + (FIRST_BLOCK_BYTES << (self.blocks / 4).min(DOUBLINGS));
            bytes.resize(bytes.len().max(wanted), 0);
            while length < wanted && !self.at_end {
                match self.stream.read(&mut bytes[length..wanted]) {
                    Ok(0) => self.at_end = true,
                    Ok(read) => length += read,
                    Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(InputError::unreadable(&self.path, &error)),
                }
            }
            if self.at_end {
                return Ok(length);
            }
            if let Some(last) = memchr::memrchr(b'\n', &bytes[searched..length]) {
                let end = searched + last + 1;
                self.pending.extend_from_slice(&bytes[end..length]);
                return Ok(end);
            }
            if length > MAX_LINE_BYTES {
                let error = InputError::new("too_large", "the line is longer than 256 MiB");
                return Err(error.in_file(&self.path).at_line(self.number + 1));
            }
            searched = length;
        }
    }
}
