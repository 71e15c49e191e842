//! Parses one line of a snapshot.

use std::borrow::Cow;

use hashbrown::HashSet;
use jiter::{Jiter, Peek};
use xxhash_rust::xxh3::xxh3_64;

use super::accident::reported_error;
use super::field::{any_text, condition_cols, is_marked, name, tags, text, wrong_type};
use super::mapping::{Fields, Tree, follow};
use super::question::{Answer, Notes, QueryResult, Question, Text};
use super::result::Draft;
use super::rows::{Summariser, Written};
use super::{Reading, header};
use crate::error::{InputError, Result};
use crate::execution::ErrorKind;
use crate::json::Cursor;
use crate::rules_version::RulesVersion;

/// The fields that a mapping looks for in each candidate. It looks for the others in the question.
const OF_A_CANDIDATE: [&str; 5] = ["id", "sql", "rows", "text", "kind"];

/// Reads a record that an importer has put under our names. With no id, its `id` is empty.
pub fn read_record(line: &[u8], format_version: Option<u64>) -> Result<Question<'_>> {
    let reading = Reading { keeps_notes: true, ..Reading::default() };
    let mut question = Question::default();
    let id = parse(line, &reading, format_version, &mut Scratch::default(), &mut question)?;
    Ok(Question { id: id.unwrap_or_default(), ..question })
}

/// What a thread keeps from one line to the next.
#[derive(Default)]
pub struct Scratch {
    pub(super) summariser: Summariser,
    /// The length of the last list of answers, which the next one most likely has too.
    answers: usize,
}

/// Fills an empty `question`, and returns its id if the line has one. Only a frozen line has a
/// `format_version`.
///
/// Questions and answers are filled in place: they are so large that moving them takes longer
/// than reading a short line.
pub fn parse<'a>(
    line: &'a [u8],
    reading: &Reading,
    format_version: Option<u64>,
    scratch: &mut Scratch,
    question: &mut Question<'a>,
) -> Result<Text<'a>> {
    let (own, is_frozen) = (Fields::default(), format_version.is_some());
    let fields = if is_frozen { &own } else { &reading.fields };
    let Reading { rules, keeps_notes, .. } = *reading;
    let knows_suites = rules > RulesVersion::FIRST && format_version != Some(1);
    let keeps_columns = keeps_notes || reading.keeps_columns;
    let mut parser = Parser {
        fields,
        rules,
        keeps_notes,
        keeps_columns,
        is_frozen,
        knows_suites,
        scratch,
        last_rows: None,
    };
    parser.question(line, question).map_err(|error| match error.reason() {
        "invalid_json" => name_the_cause(line, error),
        _ => error,
    })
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

pub struct Parser<'a, 'p> {
    fields: &'p Fields,
    pub rules: RulesVersion,
    pub keeps_notes: bool,
    pub keeps_columns: bool,
    pub is_frozen: bool,
    /// Before there were suites, a field such as `expect` was a user's own.
    pub knows_suites: bool,
    pub scratch: &'p mut Scratch,
    /// The last rows that were read on this line.
    pub last_rows: Option<Written<'a>>,
}

/// The keys that an object has had so far, as hashes. Nearly every object has only a few.
#[derive(Default)]
struct Keys {
    few: [u64; 16],
    count: usize,
    more: Option<HashSet<u64>>,
}

impl Keys {
    #[inline]
    fn is_new(&mut self, key: &str) -> bool {
        let hash = xxh3_64(key.as_bytes());
        if self.few[..self.count].contains(&hash) {
            return false;
        }
        let Some(free) = self.few.get_mut(self.count) else {
            return self.more.get_or_insert_default().insert(hash);
        };
        (*free, self.count) = (hash, self.count + 1);
        true
    }
}

impl<'a> Parser<'a, '_> {
    fn question(&mut self, line: &'a [u8], question: &mut Question<'a>) -> Result<Text<'a>> {
        let mut cursor = Cursor::new(line);
        if cursor.peek()? != Peek::Object {
            return Err(not_json_lines());
        }
        let (mut id, mut gold) = (None, Draft::default());
        let (mut candidates, mut gold_sqls, mut error) = (None, Vec::new(), None);
        self.each_field(&mut cursor, false, |this, cursor, ours, key| {
            let q = &mut *question;
            match ours {
                "question_id" => id = name(cursor, key, this.rules)?,
                "db_id" => q.db_id = name(cursor, key, this.rules)?,
                "dialect" => q.dialect = name(cursor, key, this.rules)?,
                "question" => q.text = this.wording(cursor, ours, &mut q.notes)?,
                "evidence" => q.evidence = this.wording(cursor, ours, &mut q.notes)?,
                "difficulty" => q.difficulty = this.wording(cursor, ours, &mut q.notes)?,
                "tags" => q.tags = this.noted(cursor, ours, &mut q.notes, tags)?,
                "gold_sql" if cursor.peek()? == Peek::Array => {
                    cursor.array(|cursor, _| text(cursor, key).map(|sql| gold_sqls.push(sql)))?
                }
                "gold_sql" => q.gold.sql = text(cursor, key)?,
                "gold_alternatives" => q.alternatives = this.answers(cursor, key, true)?,
                "condition_cols" => {
                    q.condition_cols =
                        Some(this.noted(cursor, ours, &mut q.notes, condition_cols)?)
                }
                "ignore_order" => {
                    q.ignore_order = this.noted(cursor, ours, &mut q.notes, Cursor::raw)? == b"true"
                }
                "gold_informed" => q.gold_informed = is_marked(cursor)?,
                "candidates" => candidates = Some(this.answers(cursor, key, false)?),
                "first_pass" if this.keeps_notes => this.first_pass(cursor, q)?,
                "error" => error = Some(this.noted(cursor, ours, &mut q.notes, Cursor::raw)?),
                header::MARK => {
                    let cause = "a second header: snapshots cannot be joined end to end";
                    return Err(InputError::new("invalid_header", cause));
                }
                other => {
                    let of_gold = other.strip_prefix("gold_").unwrap_or_default();
                    if !this.result_field(cursor, of_gold, &mut gold, &mut q.gold)?
                        && !this.suite_field(cursor, other, q)?
                    {
                        this.noted(cursor, other, &mut q.notes, Cursor::raw)?;
                    }
                }
            }
            Ok(())
        })?;
        cursor.finish()?;

        let mut listed = gold_sqls.into_iter();
        gold.finish(&mut question.gold, self.is_frozen);
        if question.gold.sql.is_none() {
            question.gold.sql = listed.next().flatten();
        }
        let at = if self.rules == RulesVersion::FIRST { question.alternatives.len() } else { 0 };
        if listed.len() > 0 {
            let others = listed.map(|sql| Answer { sql, ..Answer::default() });
            question.alternatives.splice(at..at, others);
        }
        // A call that failed leaves no candidates, and so needs no list of them.
        let (has_list, mut candidates) = (candidates.is_some(), candidates.unwrap_or_default());
        if candidates.iter().all(|candidate| self.is_empty(candidate))
            && let Some(message) = self.accident(line, error)?
        {
            candidates.resize_with(1, Answer::default);
            candidates[0].id = None;
            as_failure(&mut candidates[0], ErrorKind::Sql, message);
        } else if !has_list {
            let cause = "the question has no \"candidates\"; to abstain, write \"candidates\": []";
            return Err(InputError::new("missing_field", cause).with("field", "candidates"));
        }
        if question.expect.is_some() {
            candidates.iter_mut().filter(|one| self.has_null_sql(one)).for_each(as_reply);
            if candidates.is_empty() {
                candidates.push(Answer { sql: Some("".into()), ..Answer::default() });
            }
        }
        question.candidates = candidates;
        Ok(id)
    }

    /// Calls `read` with each field of an object, under our name for it and then the file's.
    #[inline]
    fn each_field(
        &mut self,
        cursor: &mut Cursor<'a>,
        is_candidate: bool,
        mut read: impl FnMut(&mut Self, &mut Cursor<'a>, &str, &str) -> Result<()>,
    ) -> Result<()> {
        let (fields, mut keys) = (self.fields, Keys::default());
        let refuses_repeats = !self.is_frozen && self.rules > RulesVersion::FIRST;
        let ((), object) = cursor.with_text(|cursor| {
            cursor.object(|cursor, key| {
                if refuses_repeats && !keys.is_new(key) {
                    let cause = format!("the key {key:?} stands twice in one object");
                    return Err(InputError::new("duplicate_key", cause));
                }
                read(self, cursor, fields.ours(key), key)
            })
        })?;
        // A mapped name that was no key here may be a dotted path, or spelled another way.
        for (ours, path) in fields.0.iter().filter(|_| refuses_repeats) {
            let is_here = ours == "error" || OF_A_CANDIDATE.contains(&&**ours) == is_candidate;
            if is_here
                && keys.is_new(path)
                && let Some(value) = follow(&object, path)
            {
                read(self, &mut Cursor::new(value), ours, path)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn note(&self, notes: &mut Notes<'a>, key: &str, written: &'a [u8]) {
        if self.keeps_notes {
            notes.0.push((key.into(), written.into()));
        }
    }

    /// Reads a field, and keeps it as it was written too.
    #[inline]
    fn noted<T>(
        &self,
        cursor: &mut Cursor<'a>,
        key: &str,
        notes: &mut Notes<'a>,
        read: impl FnOnce(&mut Cursor<'a>) -> Result<T>,
    ) -> Result<T> {
        let (value, written) = cursor.with_text(read)?;
        self.note(notes, key, written);
        Ok(value)
    }

    /// A field that is only shown. What is not text, or is empty, is kept as it was written.
    fn wording(
        &self,
        cursor: &mut Cursor<'a>,
        key: &str,
        notes: &mut Notes<'a>,
    ) -> Result<Text<'a>> {
        let (text, written) = cursor.with_text(any_text)?;
        if text.is_empty() || !written.starts_with(b"\"") {
            self.note(notes, key, written);
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// No verdict depends on it, so whatever cannot be read as an answer is only kept.
    fn first_pass(&mut self, cursor: &mut Cursor<'a>, question: &mut Question<'a>) -> Result<()> {
        let written = cursor.raw()?;
        let mut answer = Box::default();
        if written.starts_with(b"{") && self.answer(&mut Cursor::new(written), &mut answer).is_ok()
        {
            question.first_pass = Some(answer);
        } else {
            self.note(&mut question.notes, "first_pass", written);
        }
        Ok(())
    }

    fn answers(
        &mut self,
        cursor: &mut Cursor<'a>,
        key: &str,
        is_gold: bool,
    ) -> Result<Vec<Answer<'a>>> {
        let wrong = || wrong_type(key, "a list of objects, as in [{\"sql\": \"SELECT 1\"}]");
        let mut answers = Vec::with_capacity(self.scratch.answers.max(1));
        let mut add = |cursor: &mut Cursor<'a>, peek| {
            let at = answers.len();
            answers.resize_with(at + 1, Answer::default);
            match peek {
                Peek::Object => self.answer(cursor, &mut answers[at])?,
                Peek::String if is_gold => answers[at].sql = text(cursor, key)?,
                _ => return Err(wrong()),
            }
            Ok(())
        };
        match cursor.peek()? {
            Peek::Array => cursor.array(add)?,
            Peek::Null if is_gold => drop(cursor.raw()?),
            lone if is_gold => add(cursor, lone)?,
            _ => return Err(wrong()),
        }
        self.scratch.answers = answers.len();
        Ok(answers)
    }

    /// Fills an empty `answer`.
    fn answer(&mut self, cursor: &mut Cursor<'a>, answer: &mut Answer<'a>) -> Result<()> {
        let (mut draft, mut not_text) = (Draft::default(), None);
        let ((), object) = cursor.with_text(|cursor| {
            self.each_field(cursor, true, |this, cursor, ours, key| {
                match ours {
                    "id" => answer.id = name(cursor, key, this.rules)?,
                    "sql" if cursor.peek()? == Peek::String => answer.sql = Some(cursor.string()?),
                    "sql" => not_text = Some(cursor.raw()?),
                    "time_ratio" if cursor.peek()?.is_num() => {
                        answer.time_ratio = Some(cursor.parse(Jiter::next_float)?)
                    }
                    "suspect" => {
                        answer.is_suspect =
                            this.noted(cursor, ours, &mut answer.notes, is_marked)?
                    }
                    other if this.result_field(cursor, other, &mut draft, answer)? => {}
                    other if this.reply_field(cursor, other, answer)? => {}
                    other => this.note(&mut answer.notes, other, cursor.raw()?),
                }
                Ok(())
            })
        })?;
        let kind = draft.kind.unwrap_or(ErrorKind::Sql);
        draft.finish(answer, self.is_frozen);
        // Rows that ran elsewhere may come with `"sql": null`.
        if let Some(written) = not_text.filter(|written| *written != b"null" || !answer.is_given) {
            answer.notes.0.retain(|(key, _)| key != "raw");
            answer.notes.0.push(("raw".into(), written.into()));
            if answer.failure().is_none() && (written != b"null" || answer.result.is_none()) {
                let (kind, message) = (ErrorKind::NotSql, "the prediction is not a string".into());
                answer.result = Some(QueryResult::Failure { kind, message });
                answer.is_given = false;
            }
        }
        let is_bare = answer.sql.is_none() && answer.result.is_none();
        if is_bare && (answer.kind.is_some() || (answer.text.is_some() && answer.id.is_none())) {
            answer.sql = Some("".into());
        } else if answer.kind.is_some() && self.has_null_sql(answer) {
            as_reply(answer);
        }
        let is_void = answer.id.is_none() && answer.sql.is_none() && answer.result.is_none();
        if (is_void || self.is_empty(answer))
            && let Some(message) = self.accident(object, None)?
        {
            as_failure(answer, kind, message);
        } else if is_void {
            let cause =
                "a candidate needs \"sql\", \"id\", \"rows\", \"text\", \"kind\" or \"error\"";
            return Err(InputError::new("missing_field", cause).with("field", "sql"));
        }
        Ok(())
    }

    /// Whether it is an abstention, or has null for its SQL. An error beside it says why.
    fn is_empty(&self, answer: &Answer<'_>) -> bool {
        answer.is_abstention() || self.has_null_sql(answer)
    }

    fn has_null_sql(&self, answer: &Answer<'_>) -> bool {
        let is_null = answer.sql.is_none() && answer.notes.get("raw") == Some(b"null");
        is_null && !self.is_frozen && !answer.is_given
    }

    /// The error that an object reports beside an empty answer. `error` is its field of that name.
    fn accident(&self, object: &'a [u8], error: Option<&'a [u8]>) -> Result<Text<'a>> {
        if self.rules == RulesVersion::FIRST {
            return error.map_or(Ok(None), |written| self.error_in(written));
        }
        let mut fields = object.children();
        fields.retain(|(key, _)| self.fields.ours(key) == key);
        fields.splice(..0, error.map(|written| ("error".into(), written)));
        Ok(reported_error(&fields).map(Into::into))
    }
}

/// A null for the SQL is no failure in a reply that says what it does instead.
fn as_reply(answer: &mut Answer<'_>) {
    if answer.text.is_some() || answer.kind.is_some() {
        answer.notes.0.retain(|(key, _)| key != "raw");
        (answer.sql, answer.result) = (Some("".into()), None);
    }
}

fn as_failure<'a>(answer: &mut Answer<'a>, kind: ErrorKind, message: Cow<'a, str>) {
    (answer.result, answer.is_given) = (Some(QueryResult::Failure { kind, message }), true);
}
