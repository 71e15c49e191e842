//! Looks for the columns and the small changes under which two results are the same set of rows.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::Tag;
use super::cell::relation;
use super::grid::Grid;
use super::joins::rejoin;

/// Pairings of columns that are tried, however many columns look alike.
const MAX_PAIRINGS: usize = 50;

/// One way in which the results differ, with the gold's and the prediction's row that show it.
pub type Evidence = (Tag, Option<(usize, usize)>);

/// Each of the gold's columns that has a counterpart, and that column of the prediction.
pub type Pairing = Vec<(usize, usize)>;

/// Compares rows that were sorted alike, on pairs of (gold, predicted) columns.
fn relate(
    gold: (&Grid, &[usize]),
    pred: (&Grid, &[usize]),
    pairs: &[(usize, usize)],
) -> Option<Vec<Evidence>> {
    let ((gold, gold_rows), (pred, pred_rows)) = (gold, pred);
    if gold_rows.len() != pred_rows.len() {
        return None;
    }
    let mut found: Vec<Evidence> = Vec::new();
    for (&g, &p) in gold_rows.iter().zip(pred_rows) {
        for &(gold_column, pred_column) in pairs {
            let tag = relation(gold.cell(gold_column, g), pred.cell(pred_column, p))?;
            let new = tag.filter(|tag| found.iter().all(|(known, _)| known != tag));
            found.extend(new.map(|tag| (tag, Some((g, p)))));
        }
    }
    Some(found)
}

fn relate_rows(gold: &Grid, pred: &Grid, mut pairs: Pairing) -> Option<Vec<Evidence>> {
    // Rounding can reorder rows, so they are sorted by their other columns first.
    pairs.sort_by_key(|&(g, p)| gold.columns[g].has_fraction || pred.columns[p].has_fraction);
    let (gold_columns, pred_columns): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let (gold_rows, pred_rows) = (gold.sorted(&gold_columns), pred.sorted(&pred_columns));
    let mut found = relate((gold, &gold_rows), (pred, &pred_rows), &pairs)?;
    let example = gold_rows.first().copied().zip(pred_rows.first().copied());
    pairs.sort_unstable();
    let shape = [
        (pred.columns.len() > gold.columns.len(), Tag::ExtraColumns),
        (pred.columns.len() < gold.columns.len(), Tag::MissingColumns),
        (!pairs.is_sorted_by_key(|pair| pair.1), Tag::ReorderedColumns),
    ];
    found.splice(..0, shape.into_iter().filter(|(holds, _)| *holds).map(|(_, tag)| (tag, example)));
    Some(found)
}

/// Gives each column of the narrower result one of the other's, so that all rows agree.
pub fn pair_columns(gold: &Grid, pred: &Grid) -> Option<(Pairing, Vec<Evidence>)> {
    let is_gold_narrower = gold.columns.len() <= pred.columns.len();
    let pair = |narrow, wide| if is_gold_narrower { (narrow, wide) } else { (wide, narrow) };
    let (narrow, wide) = pair(gold.columns.len(), pred.columns.len());
    let choices: Vec<Vec<usize>> = (0..narrow)
        .map(|own| {
            let fit = |other: usize| {
                let (g, p) = pair(own, other);
                let (ours, theirs) = (&gold.columns[g], &pred.columns[p]);
                let found = relate((gold, &ours.distinct), (pred, &theirs.distinct), &[(g, p)]);
                // Rounding can make distinct numbers one, which only whole rows will show.
                let may_round = ours.has_fraction && theirs.has_fraction;
                let cost = found.map(|found| found.len()).or(may_round.then_some(usize::MAX))?;
                Some((cost, other != own, other))
            };
            let best_first: BTreeSet<_> = (0..wide).filter_map(fit).collect();
            best_first.into_iter().map(|(.., other)| other).collect()
        })
        .collect();
    if choices.iter().any(Vec::is_empty) {
        return None;
    }
    let mut pending: Vec<Vec<usize>> = vec![vec![]];
    let (mut pairings, mut steps) = (0, 0);
    while let Some(chosen) =
        pending.pop().filter(|_| pairings < MAX_PAIRINGS && steps < MAX_PAIRINGS * wide)
    {
        steps += 1;
        if let Some(next) = choices.get(chosen.len()) {
            let free = next.iter().rev().filter(|other| !chosen.contains(other));
            pending.extend(free.map(|other| [chosen.as_slice(), &[*other]].concat()));
            continue;
        }
        pairings += 1;
        let pairs: Pairing =
            chosen.into_iter().enumerate().map(|(own, other)| pair(own, other)).collect();
        if let Some(found) = relate_rows(gold, pred, pairs.clone()) {
            return Some((pairs, found));
        }
    }
    None
}

/// What, once undone, makes the results the same set of rows; `None` if nothing does.
pub fn align<'v>(gold: &Grid<'v>, pred: &Grid<'v>) -> Option<Vec<Evidence>> {
    let (mut gold, mut pred) = (Cow::Borrowed(gold), Cow::Borrowed(pred));
    let mut joins = Vec::new();
    loop {
        if let Some((_, mut found)) = pair_columns(&gold, &pred) {
            let shown = gold.columns[0].distinct[0];
            let same = |row: &usize| {
                pred.columns.iter().any(|c| c.cells[*row].key == gold.cell(0, shown).key)
            };
            let example = (0..pred.height).find(same).map(|row| (shown, row));
            joins.dedup();
            found.splice(..0, joins.into_iter().map(|tag| (tag, example)));
            return Some(found);
        }
        // Each turn makes a result narrower, so this ends.
        let concatenated = rejoin(&gold, &pred).map(|(g, p)| (Tag::ConcatenatedColumns, g, p));
        let (tag, g, p) = concatenated
            .or_else(|| rejoin(&pred, &gold).map(|(p, g)| (Tag::SplitColumns, g, p)))?;
        joins.push(tag);
        (gold, pred) = (Cow::Owned(g), Cow::Owned(p));
    }
}
