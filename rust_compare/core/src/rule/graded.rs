//! BIRD's two rules that give a score: Soft F1, and the reward-based efficiency score.

use hashbrown::HashSet;

use super::{Comparison, MISMATCH, Pair, matched};
use crate::digest::Digest;
use crate::error::Result;
use crate::value::{Row, Value};

pub fn soft_f1(pair: &Pair<'_>) -> Result<Comparison> {
    if pair.same_list() || pair.has_empty_side() {
        return Ok(pair.by_digests(pair.same_list()));
    }
    let Some((gold, pred)) = pair.rows()? else { return Ok(Comparison::Undecided) };
    let (gold, pred) = (distinct(&gold), distinct(&pred));
    let mut found = 0.0;
    let mut surplus = pred.len().saturating_sub(gold.len()) as f64;
    let mut lacking = gold.len().saturating_sub(pred.len()) as f64;
    for (gold, pred) in gold.iter().zip(&pred) {
        let share = |cells: usize| cells as f64 / gold.len().max(1) as f64;
        let in_gold = pred.iter().filter(|cell| gold.contains(cell)).count();
        found += share(in_gold);
        surplus += share(pred.len() - in_gold);
        lacking += share(gold.iter().filter(|cell| !pred.contains(cell)).count());
    }
    Ok(if surplus + lacking == 0.0 {
        matched(pair.same_bag() || (pair.same_count() && !pair.same_set()), true)
    } else {
        Comparison::Mismatch { score: 2.0 * found / (2.0 * found + surplus + lacking) }
    })
}

/// The first occurrence of each row, as its cells' keys.
fn distinct(rows: &[Row]) -> Vec<Vec<Digest>> {
    let mut seen = HashSet::new();
    let keyed = rows.iter().map(|row| row.iter().map(Value::key).collect::<Vec<_>>());
    keyed.filter(|row| seen.insert(row.clone())).collect()
}

/// The reward from each ratio of the gold's time to the prediction's.
const REWARDS: [(f64, f64); 5] = [(2.0, 1.25), (1.0, 1.0), (0.5, 0.75), (0.25, 0.5), (0.0, 0.25)];

pub fn r_ves(pair: &Pair<'_>) -> Result<Comparison> {
    let reward =
        |ratio| REWARDS.iter().find(|(least, _)| ratio >= *least).map(|(_, reward)| *reward);
    Ok(match pair.time_ratio.and_then(reward) {
        _ if !pair.same_set() => MISMATCH,
        None => Comparison::Undecided,
        Some(reward) => Comparison::Match {
            same_duplicates: pair.same_bag(),
            same_order: pair.same_list(),
            score: reward.sqrt(),
        },
    })
}
