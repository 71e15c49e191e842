//! A TREC run file as a snapshot: `topic Q0 document rank score tag`, one candidate a line.

use hashbrown::{HashMap, HashSet};

use super::question::{Answer, Question};
use crate::error::{InputError, Result};
use crate::files::Lines;

struct Entry {
    topic: String,
    document: String,
    score: f64,
    line: u64,
}

fn entry(text: &[u8], line: u64) -> Option<Entry> {
    let words: Vec<_> = std::str::from_utf8(text).ok()?.split_whitespace().collect();
    let [topic, _, document, rank, score, _, ..] = words[..] else { return None };
    let score = score.parse().ok().filter(|score: &f64| !score.is_nan())?;
    let is_entry = !topic.starts_with(['{', '[']) && rank.parse::<f64>().is_ok();
    is_entry.then(|| Entry { topic: topic.into(), document: document.into(), score, line })
}

pub fn is_run_line(text: &[u8]) -> bool {
    is_comment(text) || (!text.starts_with(b"{") && entry(text, 0).is_some())
}

fn is_comment(text: &[u8]) -> bool {
    text.starts_with(b"#")
}

/// Visits each topic in order of first appearance. Like `trec_eval`, it ranks by score and then
/// by document, both descending, and ignores the rank column.
pub fn read(lines: Lines, mut visit: impl FnMut(&Question<'_>) -> Result<()>) -> Result<()> {
    let blocks = lines.fold(|(), entries: &mut Vec<Entry>, line| {
        if is_comment(line.text) {
            return Ok(());
        }
        let cause = "a line of a TREC run must be: topic Q0 document rank score tag";
        let entry = entry(line.text, line.number);
        entries.push(entry.ok_or_else(|| InputError::new("invalid_trec", cause))?);
        Ok(())
    })?;
    if blocks.iter().all(Vec::is_empty) {
        return Err(super::no_questions());
    }
    let mut positions = HashMap::new();
    let mut topics: Vec<Vec<&Entry>> = Vec::new();
    let mut seen = HashSet::new();
    for entry in blocks.iter().flatten() {
        if !seen.insert((&entry.topic, &entry.document)) {
            let error = InputError::new("duplicate_candidate", "the topic lists a document twice");
            return Err(error.at_line(entry.line));
        }
        let position = *positions.entry(&entry.topic).or_insert(topics.len());
        topics.resize_with(topics.len().max(position + 1), Vec::new);
        topics[position].push(entry);
    }
    for (mut entries, position) in topics.into_iter().zip(0..) {
        entries.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.document.cmp(&a.document)));
        let id = entries[0].topic.as_str().into();
        let ranked = entries.iter().map(|entry| Some(entry.document.as_str().into()));
        let candidates = ranked.map(|id| Answer { id, ..Answer::default() }).collect();
        visit(&Question { id, position, candidates, ..Question::default() })?;
    }
    Ok(())
}
