//! Parses one line of a snapshot.

use std::borrow::Cow;

use jiter::Peek;
use serde::Deserialize;

use super::field::{any_text, condition_cols, name, tags, text, wrong_type};
use super::header;
use super::question::{Answer, Candidate, Question, Rows};
use crate::digest::{Digest, Digester, Digests, Summary};
use crate::error::{InputError, Result};
use crate::execution::ErrorKind;
use crate::files::Line;
use crate::json::Cursor;
use crate::value::json::read_rows;

/// What harnesses write under `error` when there was none, besides null and false.
const NO_ERROR: [&str; 4] = ["0", "0.0", "[]", "{}"];

/// A team's own names for the fields of a plain snapshot, as (ours, theirs).
#[derive(Debug, Default, Deserialize)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    #[inline]
    fn ours<'k>(&'k self, key: &'k str) -> &'k str {
        match self.0.iter().find(|(_, theirs)| theirs == key) {
            Some((ours, _)) => ours,
            // Their field of our name means something else.
            None if self.0.iter().any(|(ours, _)| ours == key) => "",
            None => key,
        }
    }
}

pub fn parse<'a>(
    line: &Line<'a>,
    fields: &Fields,
    is_frozen: bool,
    digester: &mut Digester,
) -> Result<Question<'a>> {
    let own = Fields::default();
    let fields = if is_frozen { &own } else { fields };
    let mut parser = Parser { fields, is_frozen, digester, last_rows: None };
    parser.question(line).map_err(|error| match error.reason() {
        "invalid_json" => name_the_cause(line.text, error),
        _ => error,
    })
}

/// A mark against a run holds unless it is plainly denied.
fn is_no(json: &[u8]) -> bool {
    [&b"false"[..], b"null", b"0", b"\"\""].contains(&json)
}

fn name_the_cause(line: &[u8], error: InputError) -> InputError {
    if line == b"{" {
        not_json_lines()
    } else if std::str::from_utf8(line).is_err_and(|error| error.error_len().is_some()) {
        InputError::new("invalid_encoding", "the line is not UTF-8; save the file as UTF-8")
    } else if memchr::memmem::find(line, b"}\r{").is_some() {
        InputError::new("invalid_json", "its lines end in a bare carriage return; use line feeds")
    } else if error.to_string().contains("EOF") {
        InputError::new("truncated", "the line is cut short, in the middle of its JSON")
    } else {
        error
    }
}

fn not_json_lines() -> InputError {
    let cause = "not a snapshot: each line must be one JSON object. To make one from gold and \
                 predictions, run nlsql freeze";
    InputError::new("not_a_snapshot", cause)
}

struct Parser<'a, 'p> {
    fields: &'p Fields,
    is_frozen: bool,
    digester: &'p mut Digester,
    /// The last rows hashed on this line. A correct answer often repeats them byte for byte.
    last_rows: Option<Rows<'a>>,
}

/// The fields that describe one answer; the gold's have the prefix `gold_`.
#[derive(Default)]
struct AnswerFields<'a> {
    summary: Option<Summary>,
    kept: Option<&'a [u8]>,
    is_whole: bool,
    suite: Vec<Answer<'a>>,
    error: Option<Cow<'a, str>>,
    error_kind: Option<Cow<'a, str>>,
}

impl<'a> From<AnswerFields<'a>> for Candidate<'a> {
    fn from(fields: AnswerFields<'a>) -> Self {
        let AnswerFields { summary, kept, is_whole, suite, error, error_kind } = fields;
        let kind = error_kind.as_deref().map_or(ErrorKind::Sql, ErrorKind::named);
        let answer = match (error, summary) {
            (Some(message), _) => Answer::Failed(kind, message),
            (None, Some(summary)) => Answer::Rows(Rows { summary, kept, is_whole }),
            (None, None) => Answer::NotRun,
        };
        Self { answer, suite, ..Self::default() }
    }
}

impl<'a> Parser<'a, '_> {
    fn question(&mut self, line: &Line<'a>) -> Result<Question<'a>> {
        let mut cursor = Cursor::new(line.text);
        if cursor.peek()? != Peek::Object {
            return Err(not_json_lines());
        }
        let mut question = Question { position: line.position, ..Question::default() };
        let (mut id, mut gold, mut candidates) = (None, AnswerFields::default(), None);
        let mut gold_sqls = Vec::new();
        let (fields, mut accident) = (self.fields, AnswerFields::default());
        cursor.object(|cursor, key| {
            match fields.ours(key) {
                "question_id" => id = name(cursor, key)?,
                "db_id" => question.db_id = name(cursor, key)?,
                "question" => question.text = Some(any_text(cursor)?).filter(|t| !t.is_empty()),
                "evidence" => question.evidence = Some(any_text(cursor)?).filter(|t| !t.is_empty()),
                "difficulty" => {
                    question.difficulty = Some(any_text(cursor)?).filter(|t| !t.is_empty())
                }
                "dialect" => question.dialect = name(cursor, key)?,
                "tags" => question.tags = tags(cursor)?,
                "gold_sql" if cursor.peek()? == Peek::Array => {
                    cursor.array(|cursor, _| text(cursor, key).map(|sql| gold_sqls.push(sql)))?
                }
                "gold_sql" => question.gold.sql = text(cursor, key)?,
                "gold_alternatives" => question.alternatives = self.candidates(cursor, key)?,
                "condition_cols" => question.condition_cols = condition_cols(cursor)?,
                "ignore_order" => question.ignore_order = cursor.raw()? == b"true",
                "gold_informed" => question.gold_informed = !is_no(cursor.raw()?),
                "candidates" => candidates = Some(self.candidates(cursor, key)?),
                "error" => self.answer_field(cursor, Some("error"), &mut accident)?,
                header::MARK => {
                    let cause = "a second header: snapshots cannot be joined end to end";
                    return Err(InputError::new("invalid_header", cause));
                }
                other => self.answer_field(cursor, other.strip_prefix("gold_"), &mut gold)?,
            }
            Ok(())
        })?;
        cursor.jiter.finish()?;
        question.id = id.unwrap_or_else(|| line.position.to_string().into());
        let mut listed = gold_sqls.into_iter();
        question.gold =
            Candidate { sql: question.gold.sql.or_else(|| listed.next()?), ..gold.into() };
        question.alternatives.extend(listed.map(|sql| Candidate { sql, ..Candidate::default() }));
        question.candidates = candidates.ok_or_else(|| {
            let cause = "the question has no \"candidates\"; to abstain, write \"candidates\": []";
            InputError::new("missing_field", cause).with("field", "candidates")
        })?;
        // With no answer, a recorded error is an accident, which must not pass for an abstention.
        if accident.error.is_some() && question.candidates.iter().all(Candidate::is_abstention) {
            question.candidates = vec![accident.into()];
        }
        Ok(question)
    }

    fn candidates(&mut self, cursor: &mut Cursor<'a>, key: &str) -> Result<Vec<Candidate<'a>>> {
        let wrong = || wrong_type(key, "a list of objects, as in [{\"sql\": \"SELECT 1\"}]");
        if cursor.peek()? != Peek::Array {
            return Err(wrong());
        }
        let mut candidates = Vec::new();
        cursor.array(|cursor, peek| {
            if peek != Peek::Object {
                return Err(wrong());
            }
            candidates.push(self.candidate(cursor)?);
            Ok(())
        })?;
        Ok(candidates)
    }

    fn candidate(&mut self, cursor: &mut Cursor<'a>) -> Result<Candidate<'a>> {
        let (mut id, mut sql, mut answer) = (None, None, AnswerFields::default());
        let (mut not_text, mut time_ratio, mut is_suspect) = (None, None, false);
        let fields = self.fields;
        cursor.object(|cursor, key| {
            match fields.ours(key) {
                "id" => id = name(cursor, key)?,
                "sql" if cursor.peek()? == Peek::String => sql = Some(cursor.string()?),
                "time_ratio" if cursor.peek()?.is_num() => {
                    time_ratio = Some(cursor.jiter.next_float()?)
                }
                "suspect" => is_suspect = !is_no(cursor.raw()?),
                "sql" => not_text = Some(cursor.raw()?),
                other => self.answer_field(cursor, Some(other), &mut answer)?,
            }
            Ok(())
        })?;
        let Candidate { answer, suite, .. } = answer.into();
        let answer = match (not_text, answer) {
            (Some(b"null"), rows @ Answer::Rows(_)) => rows,
            (Some(_), Answer::NotRun | Answer::Rows(_)) => {
                Answer::Failed(ErrorKind::NotSql, "the prediction is not a string".into())
            }
            (_, Answer::NotRun) if id.is_none() && sql.is_none() => {
                let cause = "a candidate needs \"sql\", \"id\", \"rows\" or \"error\"";
                return Err(InputError::new("missing_field", cause).with("field", "sql"));
            }
            (_, answer) => answer,
        };
        Ok(Candidate { id, sql, answer, suite, time_ratio, is_suspect })
    }

    /// Reads `key` into `answer` if it is one of an answer's fields, and skips it if not.
    fn answer_field(
        &mut self,
        cursor: &mut Cursor<'a>,
        key: Option<&str>,
        answer: &mut AnswerFields<'a>,
    ) -> Result<()> {
        match key {
            _ if matches!(cursor.peek()?, Peek::Null | Peek::False) => drop(cursor.raw()?),
            // The digests decide, so frozen rows are not parsed.
            Some("rows") if self.is_frozen => {
                (answer.kept, answer.is_whole) = (Some(cursor.raw()?), true)
            }
            Some("rows") => {
                let rows = self.rows(cursor)?;
                (answer.summary, answer.kept, answer.is_whole) =
                    (Some(rows.summary), rows.kept, true);
            }
            Some("frozen") if self.is_frozen => frozen(cursor, answer)?,
            Some("frozen")
                if frozen(&mut Cursor::new(cursor.rest()), &mut AnswerFields::default())
                    .is_ok() =>
            {
                let cause = "the line is from a frozen snapshot, but the file lacks its header";
                return Err(InputError::new("truncated", cause));
            }
            Some("error") if cursor.peek()? == Peek::String => {
                answer.error = Some(cursor.string()?).filter(|message| !message.is_empty());
            }
            Some("error") => {
                answer.error = Some(any_text(cursor)?).filter(|json| !NO_ERROR.contains(&&**json));
            }
            Some("on_suite") if self.is_frozen && cursor.peek()? == Peek::Array => {
                cursor.array(|cursor, peek| {
                    let mut other = AnswerFields::default();
                    if peek != Peek::Object {
                        return Err(wrong_type("on_suite", "a list of objects"));
                    }
                    // One level only, so that no input can nest without end.
                    cursor.object(|cursor, key| {
                        self.answer_field(
                            cursor,
                            Some(key).filter(|key| *key != "on_suite"),
                            &mut other,
                        )
                    })?;
                    answer.suite.push(Candidate::from(other).answer);
                    Ok(())
                })?;
            }
            Some("error_kind") => answer.error_kind = Some(any_text(cursor)?),
            _ => drop(cursor.raw()?),
        }
        Ok(())
    }

    fn rows(&mut self, cursor: &mut Cursor<'a>) -> Result<Rows<'a>> {
        let rest = cursor.rest();
        if let Some(rows @ Rows { kept: Some(same), .. }) = self.last_rows
            && rest.starts_with(same)
        {
            cursor.jump(same.len());
            return Ok(rows);
        }
        let read = read_rows(cursor, self.digester);
        let summary = self.digester.finish();
        read?;
        let kept = Some(&rest[..rest.len() - cursor.rest().len()]);
        Ok(*self.last_rows.insert(Rows { summary, kept, is_whole: true }))
    }
}

fn frozen<'a>(cursor: &mut Cursor<'a>, answer: &mut AnswerFields<'a>) -> Result<()> {
    let damaged =
        || InputError::new("modified", "a frozen result is damaged; freeze the run again");
    let (mut row_count, mut blank, mut digests) = (None, None, [None; 3]);
    if cursor.peek()? != Peek::Object {
        return Err(damaged());
    }
    cursor.object(|cursor, key| {
        match key {
            "row_count" => row_count = name(cursor, key)?.and_then(|count| count.parse().ok()),
            "blank" => blank = Some(cursor.jiter.next_bool()?),
            "first_rows" => answer.kept = Some(cursor.raw()?),
            "digests" if cursor.peek()? == Peek::Object => cursor.object(|cursor, key| {
                let digest = u128::from_str_radix(cursor.jiter.next_str()?, 16).ok().map(Digest);
                if let Some(at) = ["set", "bag", "ordered"].iter().position(|name| *name == key) {
                    digests[at] = digest;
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
    answer.summary = Some(Summary { row_count, blank, digests: Digests { set, bag, ordered } });
    Ok(())
}
