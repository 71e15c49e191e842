//! Why two results differ, from their values alone.

mod align;
mod cell;
mod grid;
mod joins;
mod marks;

use hashbrown::HashSet;
use serde::Serialize;

pub use marks::{Excerpt, excerpts};

use self::align::align;
use self::grid::Grid;
use crate::digest::Digest;
use crate::error::Result;
use crate::snapshot::Rows;
use crate::value::{Row, show_row};

const EXAMPLE_ROWS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    ConcatenatedColumns,
    SplitColumns,
    ExtraColumns,
    MissingColumns,
    ReorderedColumns,
    Transposed,
    DuplicatesOnly,
    OrderOnly,
    FloatNoise,
    Rounding,
    Truncated,
    Factor100,
    TypeOnly,
    CaseOrSpacing,
    NullRows,
    EmptyResult,
    EmptyGold,
    SubsetOfRows,
    SupersetOfRows,
    OverlappingRows,
    DifferentValues,
    DifferentWidth,
    RowsNotKept,
}

/// Each tag's name and meaning. Those up to `null_rows` explain the whole difference.
pub const TAGS: [(Tag, &str, &str); 23] = [
    (Tag::ConcatenatedColumns, "concatenated_columns", "it joins the gold's columns into one"),
    (Tag::SplitColumns, "split_columns", "it splits one of the gold's columns"),
    (Tag::ExtraColumns, "extra_columns", "it has the gold's rows, with more columns"),
    (Tag::MissingColumns, "missing_columns", "it has the gold's rows, with fewer columns"),
    (Tag::ReorderedColumns, "reordered_columns", "its columns are in another order"),
    (
        Tag::Transposed,
        "transposed",
        "it has the same values, as rows in place of columns or the reverse",
    ),
    (Tag::DuplicatesOnly, "duplicates_only", "only the number of duplicates differs"),
    (Tag::OrderOnly, "order_only", "only the order of rows differs"),
    (Tag::FloatNoise, "float_noise", "its numbers differ in the last digits"),
    (Tag::Rounding, "rounding", "one side's numbers are the other's, rounded"),
    (Tag::Truncated, "truncated", "its numbers lack the gold's fraction"),
    (Tag::Factor100, "factor_100", "its numbers differ by a factor of 100"),
    (Tag::TypeOnly, "type_only", "it has the same values as another type"),
    (Tag::CaseOrSpacing, "case_or_spacing", "its text differs in letter case or spacing"),
    (Tag::NullRows, "null_rows", "only rows with a NULL differ"),
    (Tag::EmptyResult, "empty_result", "it returns no rows"),
    (Tag::EmptyGold, "empty_gold", "the gold returns no rows"),
    (Tag::SubsetOfRows, "subset_of_rows", "it returns only some of the gold's rows"),
    (Tag::SupersetOfRows, "superset_of_rows", "it returns the gold's rows and others"),
    (Tag::OverlappingRows, "overlapping_rows", "it returns some of the gold's rows, and others"),
    (Tag::DifferentValues, "different_values", "it returns none of the gold's rows"),
    (Tag::DifferentWidth, "different_width", "it has other values, and another number of columns"),
    (Tag::RowsNotKept, "rows_not_kept", "the snapshot does not hold all the rows"),
];

impl Tag {
    pub fn name(self) -> &'static str {
        TAGS[self as usize].1
    }

    pub fn meaning(self) -> &'static str {
        TAGS[self as usize].2
    }

    /// Whether the results would be the same but for such findings. The others are symptoms.
    pub fn explains_all(self) -> bool {
        self as usize <= Self::NullRows as usize
    }
}

impl Serialize for Tag {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub tag: Tag,
    /// Rows that show it.
    pub gold_rows: Vec<String>,
    pub pred_rows: Vec<String>,
}

/// The ways in which two results differ, the main one first; none if they are identical.
pub fn diff_results(gold: &Rows<'_>, pred: &Rows<'_>) -> Result<Vec<Finding>> {
    let (ours, theirs) = (gold.summary, pred.summary);
    if ours.digests == theirs.digests {
        return Ok(vec![]);
    }
    let is_whole = gold.is_whole && pred.is_whole;
    let (gold, pred) = (gold.values()?, pred.values()?);
    let show = |rows: &[Row], chosen: &[usize]| {
        chosen
            .iter()
            .filter_map(|&at| rows.get(at))
            .take(EXAMPLE_ROWS)
            .map(|row| show_row(row))
            .collect()
    };
    let finding = |tag, gold_rows: &[usize], pred_rows: &[usize]| Finding {
        tag,
        gold_rows: show(&gold, gold_rows),
        pred_rows: show(&pred, pred_rows),
    };
    let first: Vec<_> = (0..EXAMPLE_ROWS).collect();
    let by_digests = [
        (ours.digests.bag == theirs.digests.bag, Tag::OrderOnly),
        (ours.digests.set == theirs.digests.set, Tag::DuplicatesOnly),
        (theirs.row_count == 0, Tag::EmptyResult),
        (ours.row_count == 0, Tag::EmptyGold),
        (!is_whole, Tag::RowsNotKept),
        (gold.iter().chain(&pred).any(Vec::is_empty), Tag::DifferentWidth),
    ];
    if let Some((_, tag)) = by_digests.into_iter().find(|(holds, _)| *holds) {
        return Ok(vec![finding(tag, &first, &first)]);
    }

    let (gold_grid, pred_grid) = (Grid::new(&gold), Grid::new(&pred));
    if let Some(found) = align(&gold_grid, &pred_grid).filter(|found| !found.is_empty()) {
        let shown = found.into_iter().map(|(tag, example)| match example {
            Some((gold_row, pred_row)) => finding(tag, &[gold_row], &[pred_row]),
            None => finding(tag, &first, &first),
        });
        return Ok(shown.collect());
    }
    if gold_grid.columns.len() != pred_grid.columns.len() {
        let values = |grid: &Grid| {
            let cells = grid.columns.iter().flat_map(|column| &column.cells);
            cells.map(|cell| cell.key).collect::<HashSet<_>>()
        };
        let tag = if values(&gold_grid) == values(&pred_grid) {
            Tag::Transposed
        } else {
            Tag::DifferentWidth
        };
        return Ok(vec![finding(tag, &first, &first)]);
    }
    let (gold_keys, pred_keys) = (gold_grid.row_keys(), pred_grid.row_keys());
    let (missing, gold_distinct) = only_in(&gold_keys, &pred_keys);
    let (extra, _) = only_in(&pred_keys, &gold_keys);
    let all_null = |grid: &Grid, rows: &[usize]| {
        rows.iter().all(|&row| grid.columns.iter().any(|column| column.cells[row].is_null()))
    };
    let tag = match (missing.len(), extra.len()) {
        (lacking, _) if lacking == gold_distinct => Tag::DifferentValues,
        (0, _) | (_, 0) if all_null(&gold_grid, &missing) && all_null(&pred_grid, &extra) => {
            Tag::NullRows
        }
        (_, 0) => Tag::SubsetOfRows,
        (0, _) => Tag::SupersetOfRows,
        _ => Tag::OverlappingRows,
    };
    Ok(vec![finding(tag, &missing, &extra)])
}

/// The distinct rows of `own` that `other` lacks, and how many distinct rows it has.
fn only_in(own: &[Digest], other: &[Digest]) -> (Vec<usize>, usize) {
    let theirs: HashSet<_> = other.iter().collect();
    let mut seen = HashSet::with_capacity(own.len());
    let is_new = |row: &usize| seen.insert(&own[*row]) && !theirs.contains(&own[*row]);
    let rows = (0..own.len()).filter(is_new).collect();
    (rows, seen.len())
}
