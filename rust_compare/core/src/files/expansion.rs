//! Bounds what a compressed file may expand to, so that a small one cannot fill the memory.

use std::io::{self, Read};

use crate::error::InputError;

const ALWAYS_ALLOWED_BYTES: u64 = 128 << 20;
/// Real runs and labels compress between 3 and 30 times.
const MAX_RATIO: u64 = 200;

/// The most that a compressed file of this size may hold.
pub fn max_expanded(size: u64) -> u64 {
    size.saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED_BYTES)
}

pub fn expands_too_far() -> InputError {
    let cause = format!(
        "expands to more than {} MiB and {MAX_RATIO} times its size; if that is meant, save it \
         as plain text",
        ALWAYS_ALLOWED_BYTES >> 20
    );
    InputError::new("too_large", cause)
}

/// Unlike [`io::Take`], it fails at its limit, so that a part cannot pass for the whole.
pub struct Bounded<R> {
    pub inner: R,
    pub left: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.left = (self.left.checked_sub(read as u64))
            .ok_or_else(|| io::Error::other(expands_too_far()))?;
        Ok(read)
    }
}
