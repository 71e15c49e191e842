//! Reads one file of labels: a table, or TREC qrels.

use std::path::Path;

use serde::Serialize;

use super::seen::Seen;
use super::vocabulary::{Severity, Verdict, Vocabulary};
use crate::error::{InputError, Result};
use crate::files;
use crate::files::table::{Table, column_key, trimmed};

/// A row that holds a verdict.
pub struct LabelRow<'a> {
    pub line: u64,
    pub question_id: &'a str,
    pub candidate_id: Option<&'a str>,
    pub sql: Option<&'a str>,
    pub verdict: Verdict,
    pub severity: Option<Severity>,
    pub seen: Option<Seen>,
}

/// Folds a file's labels into one `T` for each of its parts. Also returns the code page, if one had
/// to be guessed.
pub fn fold<T: Default + Send>(
    path: &Path,
    vocabulary: &Vocabulary,
    require_severity: bool,
    step: impl Fn(&mut T, LabelRow<'_>) + Sync,
) -> Result<(Vec<T>, Option<&'static str>)> {
    let bytes = files::read_bytes(path)?;
    if let Some(text) = as_qrels(&bytes, vocabulary) {
        let mut total = T::default();
        read_qrels(text, |row| step(&mut total, row)).map_err(|error| error.in_file(path))?;
        return Ok((vec![total], None));
    }
    let file = LabelTable::parse(path, bytes, vocabulary, require_severity)?;
    let parts = file.table.fold(|total, line, cells| {
        file.row(line, cells)?.into_iter().for_each(|row| step(total, row));
        Ok(())
    })?;
    Ok((parts, file.table.guessed_encoding))
}

/// Every column and row of a labels file, for editing. Our columns and words get our names. A row
/// may lack its last cells, if they are empty.
#[derive(Debug, Serialize)]
pub struct Cells {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<serde_json::Value>>,
}

pub fn read_cells(path: &Path, vocabulary: &Vocabulary) -> Result<Cells> {
    use serde_json::json;
    let bytes = files::read_bytes(path)?;
    if let Some(text) = as_qrels(&bytes, vocabulary) {
        let mut rows = Vec::new();
        read_qrels(text, |row| {
            let place = [json!(row.question_id), json!(row.candidate_id)];
            rows.push([place, [json!(row.verdict), json!(row.severity)]].concat());
        })
        .map_err(|error| error.in_file(path))?;
        let columns = ["question_id", "candidate_id", "verdict", "severity"].map(String::from);
        return Ok(Cells { columns: columns.into(), rows });
    }
    let file = LabelTable::parse(path, bytes, vocabulary, false)?;
    let rows = file.table.rows(|line, cells| {
        let mut row: Vec<_> = cells.iter().map(|cell| json!(unguarded(cell))).collect();
        row.truncate(file.table.columns.len());
        if let Some(label) = file.row(line, cells)? {
            row[file.verdict] = json!(label.verdict);
            if let Some((column, severity)) = file.severity.zip(label.severity) {
                row[column] = json!(severity);
            }
        }
        while row.pop_if(|cell| *cell == "").is_some() {}
        Ok(row)
    })?;
    let names = vocabulary.name_columns(&file.table.columns);
    let columns = names.iter().zip(&file.table.columns).map(|(ours, theirs)| match ours {
        Some(ours) => (*ours).to_owned(),
        None if vocabulary.knows_column(&column_key(theirs)) => {
            format!("own {theirs}")
        }
        None => theirs.clone(),
    });
    Ok(Cells { columns: columns.collect(), rows })
}

struct LabelTable<'v> {
    table: Table,
    vocabulary: &'v Vocabulary,
    require_severity: bool,
    question_id: usize,
    verdict: usize,
    candidate_id: Option<usize>,
    sql: Option<usize>,
    severity: Option<usize>,
    seen: Option<usize>,
}

impl<'v> LabelTable<'v> {
    fn parse(
        path: &Path,
        bytes: Vec<u8>,
        vocabulary: &'v Vocabulary,
        require_severity: bool,
    ) -> Result<Self> {
        let encoding = vocabulary.encoding.as_deref();
        let table = Table::parse(path, bytes, encoding, |key| vocabulary.knows_column(key))?;
        let names = vocabulary.name_columns(&table.columns);
        let fault = |reason, column: &str, cause: String| {
            let error = InputError::new(reason, cause).with("column", column);
            error.in_file(path).at_line(table.header_line)
        };
        let find = |column: &str| {
            let mut found = (0..names.len()).filter(|&at| names[at] == Some(column));
            match (found.next(), found.next()) {
                (first, None) => Ok(first),
                _ => Err(fault("duplicate_column", column, format!("two columns are {column}"))),
            }
        };
        let lacks = |column: &str, advice: &str| {
            fault("missing_column", column, format!("the header has no {column} column; {advice}"))
        };
        let rename = "add it, or give its name under [tool.nlsql-gate.columns]";
        let question_id = find("question_id")?.ok_or_else(|| lacks("question_id", rename))?;
        let verdict = find("verdict")?.ok_or_else(|| lacks("verdict", rename))?;
        let (candidate_id, sql) = (find("candidate_id")?, find("sql")?);
        if candidate_id.is_none() && sql.is_none() {
            return Err(lacks("candidate_id", "a label needs that column, or sql"));
        }
        let (severity, seen) = (find("severity")?, find("seen")?);
        if require_severity && severity.is_none() {
            return Err(lacks("severity", "a release decision needs it on every rejected row"));
        }
        Ok(Self {
            table,
            vocabulary,
            require_severity,
            question_id,
            verdict,
            candidate_id,
            sql,
            severity,
            seen,
        })
    }

    /// `None` for a row whose verdict is still blank.
    fn row<'r>(&self, line: u64, cells: &'r csv::StringRecord) -> Result<Option<LabelRow<'r>>> {
        let cell = |column: Option<usize>| {
            Some(trimmed(unguarded(trimmed(cells.get(column?)?)))).filter(|cell| !cell.is_empty())
        };
        let fault = |reason, column: &str, cause: &str| {
            InputError::new(reason, cause).with("column", column)
        };
        if cells.len() <= self.verdict && !cells[0].starts_with('#') {
            return Err(fault("ragged_row", "verdict", "the row ends before its verdict"));
        }
        let Some(word) = cell(Some(self.verdict)) else { return Ok(None) };
        let verdict = self.vocabulary.verdict(word).ok_or_else(|| {
            let cause = "the verdict is not allowed, rejected or no_data; list other words under \
                         [tool.nlsql-gate.verdicts]";
            fault("invalid_verdict", "verdict", cause)
        })?;
        let severity = match cell(self.severity) {
            _ if verdict != Verdict::Rejected => None,
            None if !self.require_severity => None,
            None => {
                let cause = "a rejected row needs its severity: critical or noncritical";
                return Err(fault("missing_severity", "severity", cause));
            }
            Some(word) => Some(self.vocabulary.severity(word).ok_or_else(|| {
                fault("invalid_severity", "severity", "the severity is not critical or noncritical")
            })?),
        };
        let question_id = cell(Some(self.question_id))
            .ok_or_else(|| fault("missing_value", "question_id", "the label has no question_id"))?;
        let (candidate_id, sql) = (cell(self.candidate_id), cell(self.sql));
        if candidate_id.is_none() && sql.is_none() {
            let column = if self.sql.is_some() { "sql" } else { "candidate_id" };
            return Err(fault("missing_value", column, "the label has no candidate_id and no sql"));
        }
        let seen = cell(self.seen).map(str::parse).transpose().map_err(|()| {
            let cause = "the seen cell is not as the gate wrote it; restore it, or clear it";
            fault("invalid_seen", "seen", cause)
        })?;
        Ok(Some(LabelRow { line, question_id, candidate_id, sql, verdict, severity, seen }))
    }
}

/// Removes the apostrophe that our CSV writer puts before a cell that looks like a formula.
fn unguarded(cell: &str) -> &str {
    let is_formula = |rest: &&str| {
        // The writer's idea of spacing is Python's, which has the four separators too.
        let is_spacing = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
        let visible = rest.trim_start_matches(|c| c == '\'' || is_spacing(c));
        visible.starts_with(['=', '+', '-', '@'])
            || rest.trim_start_matches('\'').starts_with(['\t', '\r'])
    };
    cell.strip_prefix('\'').filter(is_formula).unwrap_or(cell)
}

/// `topic iteration document grade`.
fn qrel(line: &str) -> Option<(&str, &str, i64)> {
    let mut words = line.split_whitespace();
    let (topic, iteration, document) = (words.next()?, words.next()?, words.next()?);
    let grade = words.next()?.parse().ok().filter(|_| words.next().is_none())?;
    iteration.trim_start_matches(['Q', 'q']).parse::<f64>().ok().map(|_| (topic, document, grade))
}

/// A title such as `Round 2 of 3` reads as a line of qrels too, but a header follows it.
fn as_qrels<'b>(bytes: &'b [u8], vocabulary: &Vocabulary) -> Option<&'b str> {
    let first = bytes.trim_ascii_start().split(|byte| matches!(byte, b'\n' | b'\r')).next()?;
    qrel(std::str::from_utf8(first).ok()?)?;
    let text = std::str::from_utf8(bytes).ok()?;
    let others = text.split(['\n', '\r']).take(100).filter(|line| qrel(line).is_none());
    let mut cells = others.flat_map(|line| line.split([',', ';', '\t', '|']));
    (!cells.any(|cell| vocabulary.knows_column(&column_key(cell)))).then_some(text)
}

fn read_qrels(text: &str, mut visit: impl FnMut(LabelRow<'_>)) -> Result<()> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (text, line) in lines.zip(1..).filter(|(text, _)| !text.trim().is_empty()) {
        let cause = "a line of TREC qrels must be: topic iteration document grade";
        let (question_id, document, grade) =
            qrel(text).ok_or_else(|| InputError::new("invalid_trec", cause).at_line(line))?;
        let (verdict, severity) = match grade {
            // As for `trec_eval`, a negative grade marks a document that was not judged.
            ..0 => continue,
            0 => (Verdict::Rejected, Some(Severity::Noncritical)),
            1.. => (Verdict::Allowed, None),
        };
        let candidate_id = Some(document);
        visit(LabelRow {
            line,
            question_id,
            candidate_id,
            sql: None,
            verdict,
            severity,
            seen: None,
        });
    }
    Ok(())
}
