//! A pull parser over one line of JSON.
//!
//! It steps over the usual punctuation and plain strings itself. All else goes to `jiter`, which
//! therefore words every error.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::de::IgnoredAny;
use wide::u8x16;

use crate::error::{InputError, Result};

impl From<JiterError> for InputError {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self::new("invalid_json", format!("not valid JSON: {}", error.error_type))
    }
}

pub struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    /// Lets `jiter` read on from here. It accepts `NaN` and `Infinity`, which Python's `json` writes.
    #[inline(never)]
    pub fn parse<T>(
        &mut self,
        read: impl FnOnce(&mut Jiter<'a>) -> Result<T, JiterError>,
    ) -> Result<T> {
        let mut jiter = Jiter::new(self.rest).with_allow_inf_nan();
        let value = read(&mut jiter)?;
        self.jump(jiter.current_index());
        Ok(value)
    }

    #[inline]
    pub fn peek(&mut self) -> Result<Peek> {
        match *self.rest {
            [next @ b'!'..=u8::MAX, ..] => Ok(Peek::new(next)),
            _ => self.parse(Jiter::peek),
        }
    }

    /// Checks that only spacing is left.
    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { self.parse(Jiter::finish) }
    }

    /// The text not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Calls `read`, and also returns the text that it consumed.
    #[inline]
    pub fn with_text<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a [u8])> {
        self.peek()?;
        let before = self.rest;
        let value = read(self)?;
        Ok((value, &before[..before.len() - self.rest.len()]))
    }

    /// Steps over `length` bytes that are known to be valid.
    #[inline]
    pub fn jump(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }

    /// Skips the next value and returns its text.
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        let peek = self.peek()?;
        let mut jiter = Jiter::new(self.rest).with_allow_inf_nan();
        let length = match jiter.known_skip(peek) {
            Ok(()) => jiter.current_index(),
            Err(error) => length_at_any_depth(self.rest, error)?,
        };
        let value;
        (value, self.rest) = self.rest.split_at(length);
        Ok(value)
    }

    /// Reads the string that was just peeked.
    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        let text = self.rest;
        let Some((string, rest)) = ascii_string(text) else {
            return self.parse(|jiter| jiter.known_str().map(|string| borrow_from(text, string)));
        };
        self.rest = rest;
        Ok(string.into())
    }

    /// Calls `field` for each key of the object that was just peeked. It must consume the value.
    #[inline]
    pub fn object(&mut self, mut field: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let mut before = b'{';
        loop {
            let unusual;
            let key = match self.usual_key(before) {
                Some(key) => key,
                None => {
                    if let (b',', [b'}', rest @ ..]) = (before, self.rest) {
                        self.rest = rest;
                        return Ok(());
                    }
                    let Some(key) = self.any_key(before == b'{')? else { return Ok(()) };
                    unusual = key;
                    &unusual
                }
            };
            field(self, key)?;
            before = b',';
        }
    }

    /// Reads `before`, an ASCII key and its colon, or else nothing.
    #[inline(always)]
    fn usual_key(&mut self, before: u8) -> Option<&'a str> {
        let (key, rest) = ascii_string(after(before, self.rest)?)?;
        self.rest = after(b':', rest)?;
        Some(key)
    }

    fn any_key(&mut self, is_first: bool) -> Result<Option<Cow<'a, str>>> {
        let text = self.rest;
        self.parse(|jiter| {
            let key = if is_first { jiter.known_object() } else { jiter.next_key() };
            Ok(key?.map(|key| borrow_from(text, key)))
        })
    }

    /// Calls `item` for each element of the array that was just peeked. It must consume it.
    #[inline]
    pub fn array(&mut self, mut item: impl FnMut(&mut Self, Peek) -> Result<()>) -> Result<()> {
        let mut next = match self.usual_item(b'[') {
            None => self.parse(Jiter::known_array)?,
            usual => usual,
        };
        while let Some(peek) = next {
            item(self, peek)?;
            if let [b']', rest @ ..] = self.rest {
                self.rest = rest;
                break;
            }
            next = match self.usual_item(b',') {
                None => self.parse(Jiter::array_step)?,
                usual => usual,
            };
        }
        Ok(())
    }

    /// Reads `before` if a string, a list or an object follows it, or else nothing.
    #[inline(always)]
    fn usual_item(&mut self, before: u8) -> Option<Peek> {
        let rest @ [next @ (b'"' | b'[' | b'{'), ..] = after(before, self.rest)? else {
            return None;
        };
        self.rest = rest;
        Some(Peek::new(*next))
    }
}

/// What follows `mark` and the one space that may stand after it.
#[inline(always)]
fn after(mark: u8, text: &[u8]) -> Option<&[u8]> {
    let rest = text.strip_prefix(&[mark])?;
    Some(rest.strip_prefix(b" ").unwrap_or(rest))
}

/// The string at the start of `text` and what follows it, if it is ASCII with no escapes.
#[inline(always)]
fn ascii_string(text: &[u8]) -> Option<(&str, &[u8])> {
    let (text, mut length) = (text.strip_prefix(b"\"")?, 0);
    loop {
        let Some(window) = text[length..].first_chunk().copied().map(u8x16::new) else {
            length +=
                text[length..].iter().position(|b| matches!(b, ..32 | b'"' | b'\\' | 128..))?;
            break;
        };
        let is = |byte| window.simd_eq(u8x16::splat(byte));
        let is_control = window.min(u8x16::splat(b' ' - 1)).simd_eq(window);
        // The window's own high bits mark what is not ASCII.
        let stops = (is(b'"') | is(b'\\') | is_control | window).to_bitmask();
        if stops != 0 {
            length += stops.trailing_zeros() as usize;
            break;
        }
        length += 16;
    }
    let (string, rest) = text.split_at(length);
    // SAFETY: the search stopped at or before the first byte that is not ASCII.
    Some((unsafe { std::str::from_utf8_unchecked(string) }, rest.strip_prefix(b"\"")?))
}

/// `jiter` skips 200 levels, and a field that `freeze` only keeps may have more.
#[cold]
fn length_at_any_depth(text: &[u8], error: JiterError) -> Result<usize> {
    if error.error_type != JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
        return Err(error.into());
    }
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next().and_then(Result::ok).ok_or(error)?;
    Ok(values.byte_offset())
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
