//! A pull parser over one line of JSON: `jiter`, with borrowed strings and our errors.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::de::IgnoredAny;

use crate::error::{InputError, Result};

impl From<JiterError> for InputError {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self::new("invalid_json", format!("not valid JSON: {}", error.error_type))
    }
}

pub struct Cursor<'a> {
    /// The text that `jiter` was started on.
    text: &'a [u8],
    pub jiter: Jiter<'a>,
}

impl<'a> Cursor<'a> {
    /// Accepts `NaN` and `Infinity`, since Python's `json` writes them.
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, jiter: Jiter::new(text).with_allow_inf_nan() }
    }

    #[inline]
    pub fn peek(&mut self) -> Result<Peek> {
        Ok(self.jiter.peek()?)
    }

    /// The text not yet read.
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.jiter.current_index()..]
    }

    /// Calls `read`, and also returns the text that it consumed.
    #[inline]
    pub fn with_text<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a [u8])> {
        self.peek()?;
        let before = self.rest();
        let value = read(self)?;
        Ok((value, &before[..before.len() - self.rest().len()]))
    }

    /// Steps over `length` bytes that are known to be one whole value.
    pub fn jump(&mut self, length: usize) {
        *self = Self::new(&self.rest()[length..]);
    }

    /// Skips the next value and returns its text.
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        let peek = self.peek()?;
        let start = self.jiter.current_index();
        match self.jiter.known_skip(peek) {
            Ok(()) => Ok(self.jiter.slice_to_current(start)),
            Err(error) => self.raw_of_any_depth(start, error),
        }
    }

    /// `jiter` skips 200 levels, and a field that `freeze` only keeps may have more.
    #[cold]
    fn raw_of_any_depth(&mut self, start: usize, error: JiterError) -> Result<&'a [u8]> {
        if error.error_type != JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
            return Err(error.into());
        }
        let text = &self.text[start..];
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
        values.next().and_then(Result::ok).ok_or(error)?;
        let (value, rest) = text.split_at(values.byte_offset());
        *self = Self::new(rest);
        Ok(value)
    }

    /// Reads the string that was just peeked.
    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        let text = self.text;
        Ok(borrow_from(text, self.jiter.known_str()?))
    }

    /// Calls `field` for each key of the object that was just peeked. It must consume the value.
    pub fn object(&mut self, mut field: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let text = self.text;
        let mut key = self.jiter.known_object()?.map(|key| borrow_from(text, key));
        while let Some(name) = key {
            field(self, &name)?;
            let text = self.text;
            key = self.jiter.next_key()?.map(|key| borrow_from(text, key));
        }
        Ok(())
    }

    /// Calls `item` for each element of the array that was just peeked. It must consume it.
    #[inline]
    pub fn array(&mut self, mut item: impl FnMut(&mut Self, Peek) -> Result<()>) -> Result<()> {
        let mut next = self.jiter.known_array()?;
        while let Some(peek) = next {
            item(self, peek)?;
            next = self.jiter.array_step()?;
        }
        Ok(())
    }
}

/// `jiter` ties every string to its own lifetime, though one with no escapes lies in `text`.
#[inline]
fn borrow_from<'a>(text: &'a [u8], string: &str) -> Cow<'a, str> {
    let start = string.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    match text.get(start..).and_then(|tail| tail.get(..string.len())) {
        // SAFETY: these are the very bytes of `string`, which is UTF-8.
        Some(bytes) => Cow::Borrowed(unsafe { std::str::from_utf8_unchecked(bytes) }),
        None => Cow::Owned(string.to_owned()),
    }
}
