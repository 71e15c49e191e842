//! What a suite says of a question besides its gold, and what a reply says besides its SQL.

use std::borrow::Cow;

use hashbrown::HashMap;
use jiter::Peek;
use serde::{Deserialize, Serialize};

use super::field::{name, text, wrong_type};
use super::question::{Answer, Question};
use super::record::Parser;
use crate::accept::Accept;
use crate::error::{InputError, Result};
use crate::json::Cursor;

/// The most turns that a conversation may have. Each one carries the text of all before it.
const MAX_TURNS: usize = 100;

/// What a reply does, or what a question expects it to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Answer,
    Refuse,
    Clarify,
}

impl Kind {
    const NAMES: [(&'static str, Self); 3] =
        [("answer", Self::Answer), ("refuse", Self::Refuse), ("clarify", Self::Clarify)];

    fn named(word: &str) -> Option<Self> {
        let entry = Self::NAMES.iter().find(|(name, _)| word.trim().eq_ignore_ascii_case(name));
        entry.map(|(_, kind)| *kind)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// How a query stands with its question's `must_read` and `must_not_read`.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Reads {
    /// The names in `must_not_read` that it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forbidden: Vec<String>,
    /// The names in `must_read` that it surely does not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<String>,
    /// Why there may be more of either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

impl<'a> Parser<'a, '_> {
    /// Reads the value if `key` is one of a suite's fields, and says whether it did.
    pub(super) fn suite_field(
        &self,
        cursor: &mut Cursor<'a>,
        key: &str,
        question: &mut Question<'a>,
    ) -> Result<bool> {
        match key {
            _ if !self.knows_suites => return Ok(false),
            "expect" => {
                let wrong = || wrong_type(key, "answer, refuse or clarify");
                let word = text(cursor, key).map_err(|_| wrong())?;
                let word = word.filter(|word| !word.trim().is_empty());
                question.expect =
                    word.map(|word| Kind::named(&word).ok_or_else(wrong)).transpose()?;
            }
            "after" => question.after = name(cursor, key, self.rules)?,
            "earlier_questions" if self.is_frozen => {
                let texts: Vec<String> = serde_json::from_slice(cursor.raw()?)
                    .map_err(|_| wrong_type(key, "a list of strings"))?;
                question.earlier_questions = texts.into_iter().map(Into::into).collect();
            }
            // Only `after` says what came earlier, so this is worked out again.
            "earlier_questions" => drop(cursor.raw()?),
            "must_read" => question.must_read = words(cursor, key)?,
            "must_not_read" => question.must_not_read = words(cursor, key)?,
            "accept" => question.accept = Accept::parse(&words(cursor, key)?)?,
            "is_repeated" => question.is_repeated = cursor.raw()? == b"true",
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The same for a reply's fields. Another meaning of `text` or `kind` is left to the notes.
    pub(super) fn reply_field(
        &self,
        cursor: &mut Cursor<'a>,
        key: &str,
        answer: &mut Answer<'a>,
    ) -> Result<bool> {
        let is_string = matches!(key, "text" | "kind") && cursor.peek()? == Peek::String;
        match key {
            _ if !self.knows_suites => return Ok(false),
            "text" if is_string => {
                answer.text = Some(cursor.string()?).filter(|text| !text.trim().is_empty())
            }
            "kind" if is_string => {
                let (word, written) = cursor.with_text(Cursor::string)?;
                answer.kind = Kind::named(&word);
                if answer.kind.is_none() {
                    self.note(&mut answer.notes, key, written);
                }
            }
            "reads" if self.is_frozen => {
                let written = cursor.raw()?;
                answer.reads = serde_json::from_slice(written).ok();
            }
            // Only `freeze` can vouch for it.
            "reads" => drop(cursor.raw()?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// A list of words. A table's cell holds them as one text, with `;` or `,` between them.
fn words<'a>(cursor: &mut Cursor<'a>, key: &str) -> Result<Vec<Cow<'a, str>>> {
    let wrong = |_| wrong_type(key, "a list of strings");
    let mut words = Vec::new();
    if cursor.peek()? == Peek::Array {
        cursor
            .array(|cursor, _| text(cursor, key).map(|word| words.extend(word)))
            .map_err(wrong)?;
    } else if let Some(cell) = text(cursor, key).map_err(wrong)? {
        // A data frame writes a list as `['a', 'b']`.
        let listed = cell.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let quotes: &[char] = if listed.is_some() { &['"', '\''] } else { &[] };
        let parts = listed.unwrap_or(&cell).split([';', ',', '\n']);
        words.extend(parts.map(|word| word.trim().trim_matches(quotes).to_owned().into()));
    }
    words.retain(|word| !word.trim().is_empty());
    Ok(words)
}

/// Each question's text and its `after`, by id.
#[derive(Default)]
pub struct Turns(pub HashMap<String, (Option<String>, Option<String>)>);

impl Turns {
    /// The text of each turn up to the one named `last`, from the first.
    pub fn up_to(&self, last: &str) -> Result<Vec<String>> {
        let fault = |reason, cause| InputError::new(reason, cause).with("field", "after");
        let (mut ids, mut texts, mut next) = (Vec::new(), Vec::new(), Some(last));
        while let Some(id) = next {
            let (text, after) = self.0.get(id).ok_or_else(|| {
                fault("unknown_question", format!("after names {id:?}, which is no question's id"))
            })?;
            if ids.contains(&id) {
                let cause = format!("after leads in a circle, through the question {id:?}");
                return Err(fault("invalid_conversation", cause));
            } else if ids.len() + 1 == MAX_TURNS {
                let cause = format!("the conversation has more than {MAX_TURNS} turns");
                return Err(fault("too_large", cause));
            }
            ids.push(id);
            texts.push(text.clone().unwrap_or_default());
            next = after.as_deref();
        }
        texts.reverse();
        Ok(texts)
    }
}
