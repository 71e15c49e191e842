//! TREC's relevance judgements as labels.

use super::label_file::LabelRow;
use super::labels::Author;
use super::vocabulary::{Severity, Verdict, Vocabulary};
use crate::error::{InputError, Result};
use crate::files::table::column_key;

/// Whether the line is neither blank nor a comment.
fn is_entry(line: &&str) -> bool {
    line.trim_start().bytes().next().is_some_and(|first| first != b'#')
}

/// `topic iteration document grade`.
fn qrel(line: &str) -> Option<(&str, &str, i64)> {
    let mut words = line.split_whitespace();
    let (topic, iteration, document) = (words.next()?, words.next()?, words.next()?);
    let grade = words.next()?.parse().ok().filter(|_| words.next().is_none())?;
    iteration.trim_start_matches(['Q', 'q']).parse::<f64>().ok().map(|_| (topic, document, grade))
}

/// A title such as `Round 2 of 3` reads as a line of qrels too, but a header follows it.
pub fn as_qrels<'b>(bytes: &'b [u8], vocabulary: &Vocabulary) -> Option<&'b str> {
    let mut lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(b"#"))?;
    qrel(std::str::from_utf8(first).ok()?)?;
    let text = std::str::from_utf8(bytes).ok()?;
    let others = text.split(['\n', '\r']).filter(is_entry).take(100);
    let others = others.filter(|line| qrel(line).is_none());
    let mut cells = others.flat_map(|line| line.split([',', ';', '\t', '|']));
    (!cells.any(|cell| vocabulary.knows_column(&column_key(cell)))).then_some(text)
}

pub fn read_qrels(text: &str, mut visit: impl FnMut(LabelRow<'_>)) -> Result<()> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (text, line) in lines.zip(1..).filter(|(text, _)| is_entry(text)) {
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
            may_be_cut: false,
            author: Author::Person,
            note: None,
            by: None,
            accept: None,
        });
    }
    Ok(())
}
