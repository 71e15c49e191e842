//! Reads one file of labels: a table, or TREC qrels.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::damage::is_spreadsheet_error;
use super::labels::Author;
use super::qrels::{as_qrels, read_qrels};
use super::seen::Seen;
use super::vocabulary::{Severity, Verdict, Vocabulary};
use crate::error::{InputError, Result};
use crate::files;
use crate::files::table::{Table, column_key, trimmed};
use crate::rules_version::RulesVersion;

/// How labels files are read.
#[derive(Deserialize)]
pub struct LabelReading {
    pub vocabulary: Vocabulary,
    pub require_severity: bool,
    pub rules: RulesVersion,
    pub keeps_notes: bool,
}

impl From<Vocabulary> for LabelReading {
    fn from(vocabulary: Vocabulary) -> Self {
        Self {
            vocabulary,
            require_severity: false,
            rules: RulesVersion::LATEST,
            keeps_notes: false,
        }
    }
}

/// A row that holds a verdict.
pub struct LabelRow<'a> {
    pub line: u64,
    pub question_id: &'a str,
    pub candidate_id: Option<&'a str>,
    pub sql: Option<&'a str>,
    pub author: Author,
    pub verdict: Verdict,
    pub severity: Option<Severity>,
    pub seen: Option<Seen>,
    /// The file ends in this row's SQL, with no line end.
    pub may_be_cut: bool,
    pub note: Option<&'a str>,
    pub by: Option<&'a str>,
    /// The words of a standing approval, which only a person's `allowed` gives.
    pub accept: Option<&'a str>,
}

/// A row that was drawn for an audit of a model's labels, with a person's verdict if it has one.
#[derive(Debug, Clone, Serialize)]
pub struct AuditRow {
    pub file: PathBuf,
    pub line: u64,
    pub mark: String,
    pub verdict: Option<Verdict>,
}

/// Folds a file's labels into one `T` for each of its parts, and adds its rows of an audit to
/// `audited`. Also returns the code page, if one had to be guessed.
pub fn fold<T: Default + Send>(
    path: &Path,
    reading: &LabelReading,
    audited: &mut Vec<AuditRow>,
    step: impl Fn(&mut T, LabelRow<'_>) + Sync,
) -> Result<(Vec<T>, Option<&'static str>)> {
    let bytes = files::read_bytes(path)?;
    if let Some(text) = as_qrels(&bytes, &reading.vocabulary) {
        let mut total = T::default();
        read_qrels(text, |row| step(&mut total, row)).map_err(|error| error.in_file(path))?;
        return Ok((vec![total], None));
    }
    let file = LabelTable::parse(path, bytes, reading)?;
    let parts = file.table.fold(|total, line, cells| {
        file.row(line, cells)?.into_iter().for_each(|row| step(total, row));
        Ok(())
    })?;
    audited.extend(file.audit_rows(path)?);
    Ok((parts, file.table.guessed_encoding))
}

/// Every column and row of a labels file, for editing. Our columns and words get our names. A row
/// may lack its last cells, if they are empty.
#[derive(Debug, Serialize)]
pub struct Cells {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<serde_json::Value>>,
}

pub fn read_cells(path: &Path, reading: &LabelReading) -> Result<Cells> {
    use serde_json::json;
    let vocabulary = &reading.vocabulary;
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
    let file = LabelTable::parse(path, bytes, reading)?;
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
    reading: &'v LabelReading,
    question_id: usize,
    verdict: usize,
    candidate_id: Option<usize>,
    sql: Option<usize>,
    severity: Option<usize>,
    seen: Option<usize>,
    note: Option<usize>,
    by: Option<usize>,
    judge: Option<usize>,
    accept: Option<usize>,
    audit: Option<usize>,
}

impl<'v> LabelTable<'v> {
    fn parse(path: &Path, bytes: Vec<u8>, reading: &'v LabelReading) -> Result<Self> {
        let LabelReading { vocabulary, require_severity, .. } = reading;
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
        if *require_severity && severity.is_none() {
            return Err(lacks("severity", "a release decision needs it on every rejected row"));
        }
        let aside = |key: &str| {
            let is_free = |at: &usize| names[*at].is_none();
            (0..names.len()).filter(is_free).find(|&at| column_key(&table.columns[at]) == key)
        };
        let (note, by) = (aside("note").filter(|_| reading.keeps_notes), aside("labelledby"));
        let judge = aside("nlsqljudge").filter(|_| reading.rules > RulesVersion::FIRST);
        let accept = aside("accept").filter(|_| reading.rules > RulesVersion::FIRST);
        let audit = aside("nlsqlaudit");
        let file = Self {
            table,
            reading,
            question_id,
            verdict,
            candidate_id,
            sql,
            severity,
            seen,
            note,
            by,
            judge,
            accept,
            audit,
        };
        file.refuse_labels_above_header().map_err(|error| error.in_file(path))?;
        Ok(file)
    }

    fn audit_rows(&self, path: &Path) -> Result<Vec<AuditRow>> {
        if self.audit.is_none() {
            return Ok(vec![]);
        }
        let rows = self.table.rows(|line, cells| {
            let Some(mark) = cell_of(cells, self.audit) else { return Ok(None) };
            let label = self.row(line, cells)?.filter(|label| label.author == Author::Person);
            let verdict = label.map(|label| label.verdict);
            Ok(Some(AuditRow { file: path.into(), line, mark: mark.into(), verdict }))
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn is_strict(&self) -> bool {
        self.reading.rules > RulesVersion::FIRST
    }

    /// Sorting a sheet with its header leaves labels where a title would be passed over.
    fn refuse_labels_above_header(&self) -> Result<()> {
        let is_label = |cells: &csv::StringRecord| {
            let word = cell_of(cells, Some(self.verdict));
            let verdict = word.and_then(|word| self.reading.vocabulary.verdict(word));
            cell_of(cells, Some(self.question_id)).is_some()
                && verdict.is_some_and(|verdict| verdict != Verdict::Allowed)
        };
        let titles = if self.is_strict() { self.table.title_rows() } else { vec![] };
        let Some((line, _)) = titles.iter().find(|(_, cells)| is_label(cells)) else {
            return Ok(());
        };
        let cause = "a label stands above the header; move the header to the top";
        Err(InputError::new("misplaced_row", cause).at_line(*line))
    }

    /// A row with no verdict is still to be labelled, unless it shows that it once had one.
    fn refuse_lost_verdict(&self, cells: &csv::StringRecord) -> Result<()> {
        /// A column with one of these in its name holds someone else's verdict.
        const OPINIONS: [&str; 10] = [
            "verdict", "judge", "model", "suggest", "prev", "old", "last", "status", "outcome",
            "decision",
        ];
        let is_moved = |(column, cell): &(&String, &str)| {
            Vocabulary::is_built_in_objection(trimmed(cell))
                && !OPINIONS.iter().any(|part| column_key(column).contains(part))
        };
        if let Some((column, _)) = self.table.columns.iter().zip(cells).find(is_moved) {
            let cause = format!("the row is shifted: its verdict stands under {column:?}");
            Err(fault("shifted_row", "verdict", &cause))
        } else if cell_of(cells, self.severity).is_some() {
            let cause = "the row has a severity but no verdict; write rejected, or clear both";
            Err(fault("missing_verdict", "verdict", cause))
        } else if cells.len() < self.table.columns.len() && self.table.stops_in(cells) {
            Err(fault("truncated", "verdict", "the file ends in the middle of this row"))
        } else {
            Ok(())
        }
    }

    /// Refuses a label whose cells are not where, or not what, they were when it was given.
    fn refuse_damaged(&self, label: &LabelRow<'_>, cells: &csv::StringRecord) -> Result<()> {
        // Without its `seen`, a stale label would count again.
        let is_seen =
            |cell: &str| matches!(cell.len(), 27 | 41 | 55) && cell.parse::<Seen>().is_ok();
        // Where a team's own word for another column is `seen`, ours is written as `gate seen`.
        let is_moved = |(cell, column): (&str, &String)| is_seen(cell) && column != "gate seen";
        if label.seen.is_none() && cells.iter().zip(&self.table.columns).any(is_moved) {
            let cause = "what the gate wrote under seen now stands in another column; move it back, \
                         or name that column seen";
            return Err(fault("shifted_row", "seen", cause));
        }
        if label.verdict == Verdict::Allowed {
            return Ok(());
        }
        let keys = [
            ("question_id", Some(label.question_id)),
            ("sql", label.sql),
            ("candidate_id", label.candidate_id.filter(|_| label.sql.is_none())),
        ];
        for (column, cell) in keys.into_iter().filter_map(|(column, cell)| Some((column, cell?))) {
            if is_spreadsheet_error(cell) {
                let cause = format!("a spreadsheet took the {column} for a formula; restore it");
                return Err(fault("damaged_label", column, &cause));
            }
            let is_query = cell.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("select "));
            if column != "sql" && is_query && crate::sql::reads_table(cell) && self.sql.is_some() {
                let cause = format!("the row is shifted: its SQL stands under {column}");
                return Err(fault("shifted_row", column, &cause));
            }
        }
        Ok(())
    }

    /// `None` for a row whose verdict is still blank.
    fn row<'r>(&self, line: u64, cells: &'r csv::StringRecord) -> Result<Option<LabelRow<'r>>> {
        let cell = |column| cell_of(cells, column);
        let LabelReading { vocabulary, require_severity, .. } = self.reading;
        let is_comment = cells.len() <= self.verdict && cells[0].starts_with('#');
        if cells.len() <= self.verdict && !is_comment {
            return Err(fault("ragged_row", "verdict", "the row ends before its verdict"));
        }
        let Some(word) = cell(Some(self.verdict)) else {
            let is_checked = self.is_strict() && !is_comment;
            return if is_checked { self.refuse_lost_verdict(cells) } else { Ok(()) }
                .map(|()| None);
        };
        let verdict = vocabulary.verdict(word).ok_or_else(|| {
            let cause = "the verdict is not allowed, rejected or no_data; list other words under \
                         [tool.nlsql-gate.verdicts]";
            fault("invalid_verdict", "verdict", cause)
        })?;
        let severity = match cell(self.severity) {
            _ if verdict != Verdict::Rejected => None,
            None if !require_severity => None,
            None => {
                let cause = "a rejected row needs its severity: critical or noncritical";
                return Err(fault("missing_severity", "severity", cause));
            }
            Some(word) => Some(vocabulary.severity(word).ok_or_else(|| {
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
        let may_be_cut = self.sql == Some(cells.len() - 1) && self.table.stops_in(cells);
        let judge = cell(self.judge);
        // A model's name is kept with its note, and is needed even where the note is not.
        let note = cell(self.note).or(judge.map(|_| ""));
        let (author, by) =
            (judge.map_or(Author::Person, |_| Author::Model), judge.or(cell(self.by)));
        let label = LabelRow {
            line,
            author,
            question_id,
            candidate_id,
            sql,
            verdict,
            severity,
            seen,
            may_be_cut,
            note,
            by,
            accept: cell(self.accept)
                .filter(|_| verdict == Verdict::Allowed && author == Author::Person),
        };
        if self.is_strict() {
            self.refuse_damaged(&label, cells)?;
        }
        Ok(Some(label))
    }
}

/// `None` for a cell that is empty or absent.
#[inline]
fn cell_of(cells: &csv::StringRecord, column: Option<usize>) -> Option<&str> {
    let cell = trimmed(cells.get(column?)?);
    let cell = if cell.starts_with('\'') { trimmed(unguarded(cell)) } else { cell };
    (!cell.is_empty()).then_some(cell)
}

fn fault(reason: &'static str, column: &str, cause: &str) -> InputError {
    InputError::new(reason, cause).with("column", column)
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
