//! Writes the lines of a frozen snapshot. `docs/reference/snapshots.md` describes them.

use serde::Serialize;
use serde_json::{Map, Value};

use super::header::{FORMAT_VERSION, Header, MARK, checksum};
use super::question::{Answer, Notes, QueryResult, Question};
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::execution::ErrorKind;
use crate::files::MAX_LINE_BYTES;

const USUAL_LINE_BYTES: usize = 2048;

/// Gives each line as bytes, and keeps the checksum of them all.
pub struct Writer {
    fields: Map<String, Value>,
    sum_of_lines: Digest,
}

impl Writer {
    pub fn new(header: Header) -> Self {
        let mut fields = Map::new();
        fields.insert(MARK.into(), 1.into());
        fields.insert("checksum".into(), Value::Null);
        fields.insert("questions".into(), header.questions.into());
        fields.extend(header.fields.into_iter().filter(|(key, _)| key != MARK));
        Self { fields, sum_of_lines: Digest::default() }
    }

    /// The first line, with the checksum and the format of the lines so far. Its length never changes.
    pub fn header_line(&mut self) -> Vec<u8> {
        let zeros = Digest::default().to_string();
        self.fields["checksum"] = zeros.as_str().into();
        let mut line = serde_json::to_vec(&self.fields).expect("plain data");
        line.push(b'\n');
        let sum = checksum(self.sum_of_lines, &line).to_string();
        // Only the format's version stands before it.
        let start = memchr::memmem::find(&line, zeros.as_bytes()).expect("it was just written");
        line[start..start + sum.len()].copy_from_slice(sum.as_bytes());
        line
    }

    pub fn line(&mut self, question: &Question<'_>) -> Result<Vec<u8>> {
        let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
        write_question(&mut line, question);
        line.push(b'\n');
        if line.len() > MAX_LINE_BYTES {
            // It could never be read back.
            let cause = format!(
                "question {} would take a line of more than {} MiB; lower --keep-rows, or give it \
                 fewer candidates",
                question.id,
                MAX_LINE_BYTES >> 20
            );
            return Err(InputError::new("too_large", cause).with("question_id", &*question.id));
        }
        if question.needs_second_format() {
            self.fields[MARK] = FORMAT_VERSION.into();
        }
        self.sum_of_lines = checksum(self.sum_of_lines, &line);
        Ok(line)
    }
}

/// The fields of one question or answer. A field that is among its notes is written from there,
/// in the form that the user gave it.
struct Object<'o> {
    out: &'o mut Vec<u8>,
    prefix: &'static str,
    notes: &'o Notes<'o>,
}

impl Object<'_> {
    fn next_field(&mut self) -> &mut Vec<u8> {
        if self.out.last() != Some(&b'{') {
            self.out.push(b',');
        }
        self.out
    }

    /// Ours need no escaping.
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        let prefix = self.prefix;
        let out = self.next_field();
        for part in ["\"", prefix, key, "\":"] {
            out.extend_from_slice(part.as_bytes());
        }
        out
    }

    fn field(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value.filter(|_| self.notes.get(key).is_none()) {
            write_json(self.key(key), &value);
        }
    }

    fn flag(&mut self, key: &'static str, is_set: bool) {
        self.field(key, is_set.then_some(true));
    }

    fn words(&mut self, key: &'static str, words: &[impl Serialize]) {
        self.field(key, Some(words).filter(|words| !words.is_empty()));
    }

    fn list<T>(&mut self, key: &'static str, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
        self.key(key).push(b'[');
        for (at, item) in items.iter().enumerate() {
            self.out.extend((at > 0).then_some(b','));
            braced(self.out, |out| write(out, item));
        }
        self.out.push(b']');
    }

    fn all_notes(&mut self) {
        for (key, value) in &self.notes.0 {
            let key = [self.prefix, key].concat();
            write_json(self.next_field(), &key);
            self.out.push(b':');
            self.out.extend_from_slice(&value.0);
        }
    }

    fn result(&mut self, result: Option<&QueryResult<'_>>, is_given: bool) {
        match result {
            None => {}
            Some(QueryResult::Failure { kind, message }) => {
                self.field("error", Some(message));
                self.field("error_kind", Some(kind).filter(|k| !is_given || **k != ErrorKind::Sql));
            }
            Some(QueryResult::Rows(rows)) => {
                let kept = rows.kept.as_ref().map(|json| &*json.0);
                braced(self.key("frozen"), |out| {
                    let mut frozen = Object { out, prefix: "", notes: &Notes::default() };
                    frozen.field("columns", rows.columns.as_ref());
                    frozen.field("row_count", Some(rows.summary.row_count));
                    frozen.field("blank", Some(rows.summary.blank));
                    frozen.field("digests", Some(rows.summary.digests));
                    // Part of a result never goes under `rows`, where it would pass for the whole.
                    if let Some(first) = kept.filter(|_| !rows.is_whole) {
                        frozen.key("first_rows").extend_from_slice(first);
                    }
                });
                if let Some(all) = kept.filter(|_| rows.is_whole) {
                    self.key("rows").extend_from_slice(all);
                }
            }
        }
    }
}

fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("plain data");
}

fn braced(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'{');
    write(out);
    out.push(b'}');
}

fn write_question(out: &mut Vec<u8>, question: &Question<'_>) {
    braced(out, |out| {
        let mut line = Object { out, prefix: "", notes: &question.notes };
        line.field("question_id", Some(&question.id));
        line.field("db_id", question.db_id.as_ref());
        line.field("dialect", question.dialect.as_ref());
        line.field("question", question.text.as_ref());
        line.field("evidence", question.evidence.as_ref());
        line.field("difficulty", question.difficulty.as_ref());
        line.words("tags", &question.tags);
        line.field("condition_cols", question.condition_cols.as_ref());
        line.flag("ignore_order", question.ignore_order);
        line.field("expect", question.expect);
        line.field("after", question.after.as_ref());
        line.words("earlier_questions", &question.earlier_questions);
        line.words("must_read", &question.must_read);
        line.words("must_not_read", &question.must_not_read);
        line.words("accept", &Vec::from(question.accept));
        line.flag("is_repeated", question.is_repeated);
        line.flag("gold_informed", question.gold_informed);
        line.all_notes();
        write_answer(line.out, "gold_", &question.gold);
        let unprefixed = |out: &mut Vec<u8>, answer: &Answer<'_>| write_answer(out, "", answer);
        if !question.alternatives.is_empty() {
            line.list("gold_alternatives", &question.alternatives, unprefixed);
        }
        if let Some(attempt) = &question.first_pass {
            braced(line.key("first_pass"), |out| unprefixed(out, attempt));
        }
        line.list("candidates", &question.candidates, unprefixed);
    });
}

fn write_answer(out: &mut Vec<u8>, prefix: &'static str, answer: &Answer<'_>) {
    let mut fields = Object { out, prefix, notes: &answer.notes };
    fields.field("id", answer.id.as_ref());
    fields.field("sql", answer.sql.as_ref());
    fields.field("text", answer.text.as_ref());
    fields.field("kind", answer.kind);
    fields.field("executed_sql", answer.executed_sql.as_ref());
    fields.all_notes();
    fields.result(answer.result.as_ref(), answer.is_given);
    fields.flag("given", answer.is_given);
    if !answer.on_suite.is_empty() {
        fields.list("on_suite", &answer.on_suite, |out, result| {
            Object { out, prefix: "", notes: &Notes::default() }.result(result.as_ref(), false)
        });
    }
    if let Some(ties) = &answer.tied_rows {
        fields.list("tied_rows", ties, |out, tie| {
            let mut fields = Object { out, prefix: "", notes: &Notes::default() };
            fields.field("database", Some(tie.database).filter(|database| *database > 0));
            fields.field("start", Some(tie.start));
            fields.field("stop", Some(tie.stop));
            fields.key("rows").extend_from_slice(&tie.rows.0);
        });
    }
    fields.field("time_ratio", answer.time_ratio);
    fields.flag("suspect", answer.is_suspect);
    fields.field("reads", answer.reads.as_ref());
}
