//! How a pair's result differs from its gold's, in a reviewer's words.

use crate::error::Result;
use crate::result_diff::{Tag, diff_results};
use crate::snapshot::Rows;

/// `None` if the two are the same. Even a column's name can be a value, so `no_rows` hides those.
pub fn difference(gold: &Rows<'_>, pred: &Rows<'_>, no_rows: bool) -> Result<Option<String>> {
    let findings = diff_results(gold, pred)?;
    if findings.is_empty() {
        return Ok(None);
    }
    let names = |own: &Rows<'_>, other: &Rows<'_>, word: &str| -> Option<String> {
        let (own, other) = (own.columns.as_ref()?, other.columns.as_ref()?);
        let more = own.len().checked_sub(other.len())?;
        let is_own = |name: &&String| !other.iter().any(|theirs| theirs.eq_ignore_ascii_case(name));
        let named: Vec<_> = own.iter().filter(is_own).map(String::as_str).collect();
        let columns = counted(more as u64, &format!("{word} column"));
        let is_named = named.len() == more && !no_rows;
        Some(if is_named { format!("{columns}, {}", named.join(" and ")) } else { columns })
    };
    let mut parts: Vec<String> = (findings.iter().map(|finding| finding.tag))
        .map(|tag| {
            let named = match tag {
                Tag::ExtraColumns => names(pred, gold, "extra"),
                Tag::MissingColumns => names(gold, pred, "missing"),
                Tag::RowsNotKept => Some("its rows differ, and were not all kept".into()),
                _ => None,
            };
            named.unwrap_or_else(|| tag.meaning().into())
        })
        .collect();
    let (ours, theirs) = (gold.summary.row_count, pred.summary.row_count);
    if ours != theirs {
        parts.push(format!("{} where the gold has {ours}", counted(theirs, "row")));
    } else if findings.iter().all(|finding| finding.tag.explains_all()) {
        parts.push("the rest is equal".into());
    }
    Ok(Some(parts.join("; ")))
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
