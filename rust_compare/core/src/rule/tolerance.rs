//! Compares rows whose numbers may differ a little.
//!
//! Closeness is not transitive, so rounding to a grid would split close numbers and sorting would
//! pair the wrong rows. Numbers are instead chained into clusters, which no close pair can
//! straddle, and rows in the same clusters are then paired by their true values.

use hashbrown::HashMap;

use crate::digest::Digest;
use crate::value::{Row, Value};

/// Relative. It covers a 32-bit float against a 64-bit one.
pub const TOLERANCE: f64 = 1e-6;

/// Comparisons of rows within one cluster before the answer is left open.
const MAX_COMPARISONS: usize = 4_000_000;

/// How far apart two numbers may be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// As far as the rule allows.
    OfRule,
    /// Only as far as arithmetic on floats explains.
    FloatNoise,
}

impl Tolerance {
    pub(crate) fn is_near(self, a: f64, b: f64) -> bool {
        let (gap, size) = ((a - b).abs(), a.abs().max(b.abs()));
        match self {
            Self::OfRule => gap <= TOLERANCE * size,
            // A long sum of 64-bit floats, or one 32-bit float that is off by far less than a cent.
            Self::FloatNoise => {
                gap <= 1e-12 * size || (gap <= f64::from(f32::EPSILON) * size && gap < 0.001)
            }
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub exact: Digest,
    /// Equal for any two cells that are close.
    pub cluster: u64,
    pub number: Option<f64>,
}

/// Whole numbers are ids and counts, so two of them must be equal.
fn is_whole(number: f64) -> bool {
    number.fract() == 0.0
}

/// Says which cells count as the same.
pub trait Closeness: Copy {
    fn is_close(self, gold: &Cell, pred: &Cell) -> bool;
}

impl Closeness for Tolerance {
    fn is_close(self, gold: &Cell, pred: &Cell) -> bool {
        let near = |(a, b): (f64, f64)| !(is_whole(a) && is_whole(b)) && self.is_near(a, b);
        gold.exact == pred.exact || gold.number.zip(pred.number).is_some_and(near)
    }
}

pub fn are_close(gold: &[Cell], pred: &[Cell], tolerance: impl Closeness) -> bool {
    gold.len() == pred.len() && gold.iter().zip(pred).all(|(a, b)| tolerance.is_close(a, b))
}

pub type Table = Vec<Vec<Cell>>;

pub fn projected(table: &Table, columns: &[usize]) -> Table {
    table.iter().map(|row| columns.iter().map(|at| row[*at]).collect()).collect()
}

pub fn in_same_order(gold: &Table, pred: &Table, tolerance: impl Closeness) -> bool {
    gold.len() == pred.len() && gold.iter().zip(pred).all(|(a, b)| are_close(a, b, tolerance))
}

/// Both results, with their numbers clustered together.
pub fn tables(results: [&[Row]; 2], tolerance: Tolerance) -> [Table; 2] {
    let number = |value: &Value<'_>| value.as_f64().filter(|number| number.is_finite());
    let mut numbers: Vec<_> =
        results.iter().copied().flatten().flatten().filter_map(number).collect();
    numbers.sort_unstable_by(f64::total_cmp);
    numbers.dedup();
    // A chain of only whole numbers is no cluster: each of them is close only to itself.
    let chains = numbers.chunk_by(|a, b| tolerance.is_near(*a, *b));
    let clusters: Vec<_> = (chains.filter(|chain| !chain.iter().copied().all(is_whole)))
        .map(|chain| (chain[0], chain[chain.len() - 1]))
        .collect();
    let cell = |value: &Value<'_>| {
        let (exact, number) = (value.key(), number(value));
        let cluster = number.and_then(|number| {
            let at = clusters.partition_point(|(_, last)| *last < number);
            clusters.get(at).filter(|(first, _)| *first <= number).map(|_| at as u64)
        });
        Cell { exact, cluster: cluster.unwrap_or(exact.0 as u64), number }
    };
    results.map(|rows| rows.iter().map(|row| row.iter().map(cell).collect()).collect())
}

/// Both results, with one number standing for all those of a cluster.
pub fn without_noise(results: [&[Row]; 2]) -> [Vec<Row>; 2] {
    let (mut copies, mut standing) = (results.map(<[Row]>::to_vec), HashMap::new());
    let cells = tables(results, Tolerance::OfRule).into_iter().flatten().flatten();
    for (value, cell) in copies.iter_mut().flatten().flatten().zip(cells) {
        if cell.number.is_some() {
            *value = standing.entry(cell.cluster).or_insert_with(|| value.clone()).clone();
        }
    }
    copies
}

type Group<'t> = [Vec<&'t [Cell]>; 2];

/// The rows of both sides that could be close to each other, each side sorted by its numbers.
fn groups<'t>(tables: [&'t Table; 2]) -> impl Iterator<Item = Group<'t>> {
    let mut groups: HashMap<Vec<u64>, Group<'t>> = HashMap::new();
    for (side, table) in tables.into_iter().enumerate() {
        for row in table {
            groups.entry(row.iter().map(|cell| cell.cluster).collect()).or_default()[side]
                .push(row);
        }
    }
    groups.into_values().map(|mut group| {
        let numbers = |row: &[Cell]| row.iter().filter_map(|cell| cell.number).collect::<Vec<_>>();
        for rows in group.iter_mut().filter(|rows| rows.len() > 1) {
            rows.sort_by(|a, b| {
                numbers(a).partial_cmp(&numbers(b)).unwrap_or(std::cmp::Ordering::Equal)
            });
        }
        group
    })
}

/// True if all are, false if any is not, and else unknown.
fn all_of(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for answer in answers {
        match answer {
            Some(false) => return answer,
            None => all = None,
            Some(true) => {}
        }
    }
    all
}

fn pair_in_order([gold, pred]: &Group<'_>, tolerance: impl Closeness) -> bool {
    gold.len() == pred.len() && gold.iter().zip(pred).all(|(a, b)| are_close(a, b, tolerance))
}

/// Whether each row of either side has a close one on the other.
pub fn same_set(gold: &Table, pred: &Table, tolerance: impl Closeness) -> Option<bool> {
    all_of(groups([gold, pred]).map(|mut group| {
        for rows in &mut group {
            rows.dedup_by(|a, b| {
                a.iter().map(|cell| cell.exact).eq(b.iter().map(|cell| cell.exact))
            });
        }
        let [gold, pred] = &group;
        let is_covered = || {
            gold.iter().all(|a| pred.iter().any(|b| are_close(a, b, tolerance)))
                && pred.iter().all(|b| gold.iter().any(|a| are_close(a, b, tolerance)))
        };
        let is_small = gold.len() * pred.len() <= MAX_COMPARISONS;
        if pair_in_order(&group, tolerance) { Some(true) } else { is_small.then(is_covered) }
    }))
}

/// Whether the rows can be paired one to one, each with a close one.
pub fn same_bag(gold: &Table, pred: &Table, tolerance: impl Closeness) -> Option<bool> {
    all_of(groups([gold, pred]).map(|group| {
        let [gold, pred] = &group;
        if gold.len() != pred.len() || pair_in_order(&group, tolerance) {
            return Some(gold.len() == pred.len());
        }
        // The search below takes cubic time at worst.
        (gold.len().pow(2) <= MAX_COMPARISONS / 16).then(|| {
            let close_to =
                |row| (0..pred.len()).filter(|&at| are_close(row, pred[at], tolerance)).collect();
            has_perfect_matching(&gold.iter().copied().map(close_to).collect::<Vec<_>>())
        })
    }))
}

/// Kuhn's algorithm: each row takes a free partner, or one whose holder can move on.
pub fn has_perfect_matching(partners: &[Vec<usize>]) -> bool {
    fn place(
        row: usize,
        partners: &[Vec<usize>],
        holder: &mut [Option<usize>],
        asked: &mut [bool],
    ) -> bool {
        if let Some(&free) = partners[row].iter().find(|partner| holder[**partner].is_none()) {
            holder[free] = Some(row);
            return true;
        }
        partners[row].iter().any(|&partner| {
            let is_free = !std::mem::replace(&mut asked[partner], true)
                && holder[partner].is_some_and(|other| place(other, partners, holder, asked));
            if is_free {
                holder[partner] = Some(row);
            }
            is_free
        })
    }
    let mut holder = vec![None; partners.len()];
    (0..partners.len())
        .all(|row| place(row, partners, &mut holder, &mut vec![false; partners.len()]))
}
