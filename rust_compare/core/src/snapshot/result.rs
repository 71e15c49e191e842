//! Reads the fields that say what came of one query.

use jiter::{Jiter, Peek};

use super::accident;
use super::field::{any_text, text, wrong_type};
use super::question::{Answer, Json, QueryResult, Rows, Text, Tie};
use super::record::Parser;
use crate::digest::{Digest, Digests, Summary};
use crate::error::{InputError, Result};
use crate::execution::ErrorKind;
use crate::json::Cursor;
use crate::rules_version::RulesVersion;

/// A result whose fields are being read, in any order. The gold's have the prefix `gold_`.
#[derive(Default)]
pub struct Draft<'a> {
    pub kind: Option<ErrorKind>,
    summary: Option<Summary>,
    columns: Option<Vec<String>>,
    kept: Option<&'a [u8]>,
    is_whole: bool,
    error: Text<'a>,
}

impl<'a> Draft<'a> {
    /// Moves the result, if there is one, into `answer`.
    #[inline]
    pub fn finish(&mut self, answer: &mut Answer<'a>, is_frozen: bool) {
        if let Some(message) = self.error.take() {
            let kind = self.kind.unwrap_or(ErrorKind::Sql);
            answer.result = Some(QueryResult::Failure { kind, message });
        } else if let Some(summary) = self.summary {
            let (columns, kept) = (self.columns.take(), self.kept.map(Json::from));
            let rows = Rows { summary, columns, kept, is_whole: self.is_whole };
            answer.result = Some(QueryResult::Rows(rows));
        }
        answer.is_given = answer.result.is_some() && (answer.is_given || !is_frozen);
    }
}

impl<'a> Parser<'a, '_> {
    /// Reads the value if `key` is one of a result's fields, and says whether it did.
    #[inline]
    pub(super) fn result_field(
        &mut self,
        cursor: &mut Cursor<'a>,
        key: &str,
        draft: &mut Draft<'a>,
        answer: &mut Answer<'a>,
    ) -> Result<bool> {
        let is_ours = matches!(
            key,
            "rows" | "frozen" | "error" | "error_kind" | "on_suite" | "given" | "executed_sql"
        ) || (key == "tied_rows" && self.knows_suites);
        if !is_ours {
            return Ok(false);
        }
        let peek = cursor.peek()?;
        match key {
            _ if matches!(peek, Peek::Null | Peek::False) => drop(cursor.raw()?),
            // The digests decide, so frozen rows are not parsed.
            "rows" if self.is_frozen => (draft.kept, draft.is_whole) = (Some(cursor.raw()?), true),
            "rows" => {
                let read = self.scratch.summariser.read(cursor, self.last_rows)?;
                let (summary, kept) = *self.last_rows.insert(read);
                (draft.summary, draft.kept, draft.is_whole) = (Some(summary), Some(kept), true);
            }
            "frozen" if self.is_frozen => self.frozen(cursor, draft)?,
            "frozen"
                if self.frozen(&mut Cursor::new(cursor.rest()), &mut Draft::default()).is_ok() =>
            {
                let cause = "the line is from a frozen snapshot, but the file lacks its header";
                return Err(InputError::new("truncated", cause));
            }
            "error" => {
                let written = cursor.raw()?;
                draft.error = self.error_in(written)?;
                if draft.error.is_some() && peek != Peek::String {
                    self.note(&mut answer.notes, key, written);
                }
            }
            "error_kind" => {
                let (name, written) = cursor.with_text(any_text)?;
                let kind = *draft.kind.insert(ErrorKind::named(&name));
                if kind.name() != name {
                    self.note(&mut answer.notes, key, written);
                }
            }
            "on_suite" if peek == Peek::Array => self.suite(cursor, answer)?,
            "on_suite" => self.note(&mut answer.notes, key, cursor.raw()?),
            // Only `freeze` can vouch for these.
            "tied_rows" if self.is_frozen => answer.tied_rows = Some(ties(cursor)?),
            "given" => answer.is_given = cursor.raw()? == b"true",
            "executed_sql" if self.is_frozen && peek == Peek::String => {
                answer.executed_sql = text(cursor, key)?
            }
            _ => drop(cursor.raw()?),
        }
        Ok(true)
    }

    /// The error that this value of the field `error` reports.
    pub(super) fn error_in(&self, written: &'a [u8]) -> Result<Text<'a>> {
        if !self.is_frozen && self.rules > RulesVersion::FIRST {
            return Ok(accident::message(written));
        }
        // A frozen failure has no rows to fall back on, whatever its words.
        let is_none =
            [&b"null"[..], b"false", b"0", b"0.0", b"[]", b"{}", b"\"\""].contains(&written);
        (!is_none).then(|| any_text(&mut Cursor::new(written))).transpose()
    }

    fn suite(&mut self, cursor: &mut Cursor<'a>, answer: &mut Answer<'a>) -> Result<()> {
        if !self.is_frozen {
            let cause = "a snapshot keeps results of its own under on_suite; rename that field";
            return match self.keeps_notes {
                true => Err(InputError::new("reserved_field", cause)),
                false => cursor.raw().map(drop),
            };
        }
        cursor.array(|cursor, peek| {
            if peek != Peek::Object {
                return Err(wrong_type("on_suite", "a list of objects"));
            }
            let (mut draft, mut there) = (Draft::default(), Answer::default());
            cursor.object(|cursor, key| {
                // One level only, so that no input can nest without end.
                let is_read =
                    key != "on_suite" && self.result_field(cursor, key, &mut draft, &mut there)?;
                if is_read { Ok(()) } else { cursor.raw().map(drop) }
            })?;
            draft.finish(&mut there, true);
            answer.on_suite.push(there.result);
            Ok(())
        })
    }

    fn frozen(&self, cursor: &mut Cursor<'a>, draft: &mut Draft<'a>) -> Result<()> {
        let damaged =
            || InputError::new("modified", "a frozen result is damaged; freeze the run again");
        let (mut row_count, mut blank, mut digests) = (None, None, [None; 3]);
        if cursor.peek()? != Peek::Object {
            return Err(damaged());
        }
        cursor.object(|cursor, key| {
            match key {
                "row_count" => row_count = any_text(cursor)?.parse().ok(),
                "blank" => blank = Some(cursor.parse(Jiter::next_bool)?),
                "first_rows" => draft.kept = Some(cursor.raw()?),
                "columns" if self.keeps_columns => {
                    draft.columns = serde_json::from_slice(cursor.raw()?).map_err(|_| damaged())?
                }
                "digests" if cursor.peek()? == Peek::Object => cursor.object(|cursor, key| {
                    let digest = cursor
                        .parse(|jiter| Ok(u128::from_str_radix(jiter.next_str()?, 16).ok()))?;
                    if let Some(at) = ["set", "bag", "ordered"].iter().position(|own| *own == key) {
                        digests[at] = digest.map(Digest);
                    }
                    Ok(())
                })?,
                _ => drop(cursor.raw()?),
            }
            Ok(())
        })?;
        let (Some(row_count), Some(blank), [Some(set), Some(bag), Some(ordered)]) =
            (row_count, blank, digests)
        else {
            return Err(damaged());
        };
        draft.summary = Some(Summary { row_count, blank, digests: Digests { set, bag, ordered } });
        Ok(())
    }
}

fn ties<'a>(cursor: &mut Cursor<'a>) -> Result<Box<[Tie<'a>]>> {
    let wrong = || wrong_type("tied_rows", "a list of objects, as freeze writes it");
    let position = |cursor: &mut Cursor<'a>| any_text(cursor)?.parse().map_err(|_| wrong());
    let mut ties = Vec::new();
    if cursor.peek()? != Peek::Array {
        return Err(wrong());
    }
    cursor.array(|cursor, peek| {
        if peek != Peek::Object {
            return Err(wrong());
        }
        let mut tie = Tie { database: 0, start: 0, stop: 0, rows: Json::from(&b"[]"[..]) };
        cursor.object(|cursor, key| {
            match key {
                "database" => tie.database = position(cursor)?,
                "start" => tie.start = position(cursor)?,
                "stop" => tie.stop = position(cursor)?,
                "rows" => tie.rows = cursor.raw()?.into(),
                _ => drop(cursor.raw()?),
            }
            Ok(())
        })?;
        ties.push(tie);
        Ok(())
    })?;
    Ok(ties.into())
}
