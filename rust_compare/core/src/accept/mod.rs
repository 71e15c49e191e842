//! Accepted differences: whether an answer differs from today's gold only in the ways named.
//!
//! Whatever cannot be proved, as when rows were not kept or a search is cut short, is not accepted.

mod cells;
mod form;
mod number;
mod profile;
mod results;
mod ties;
mod words;

use std::cell::OnceCell;

pub use words::{Accept, Word};

use self::cells::Leeway;
use self::profile::Profile;
use self::results::{Order, Results, is_void};
use crate::error::Result;
use crate::judge::{Judge, is_constant};
use crate::rule::{Rule, TOLERANCE};
use crate::snapshot::{Answer, Question};
use crate::{sql, structure};

/// The places that are suggested, from the tightest. Whole units would cover an integer division.
const OFFERED_DECIMALS: [u8; 9] = [9, 8, 7, 6, 5, 4, 3, 2, 1];

/// The golds of one question, with what is learnt of them for all its candidates.
pub struct Golds<'a> {
    judge: &'a Judge<'a>,
    question: &'a Question<'a>,
    profiles: OnceCell<Vec<Option<Profile>>>,
}

impl<'a> Golds<'a> {
    pub fn new(judge: &'a Judge<'a>, question: &'a Question<'a>) -> Self {
        Self { judge, question, profiles: OnceCell::new() }
    }

    /// Whether it differs from one of them only as the words, and the run's rule, allow.
    pub fn accept(&self, candidate: &Answer<'_>, words: Accept) -> Result<bool> {
        Ok(self.comparisons(candidate, words)?.iter().any(|one| one.holds(words, false)))
    }

    /// The fewest and tightest words to add to `given`, under which it is not accepted yet.
    pub fn further_words(&self, candidate: &Answer<'_>, given: Accept) -> Result<Vec<String>> {
        let comparisons = self.comparisons(candidate, given.plus(Accept::decimals(1)))?;
        let each = comparisons.iter().filter_map(|one| one.further_words(given));
        Ok(each.map(Vec::from).min_by_key(Vec::len).unwrap_or_default())
    }

    /// One for each gold that it may agree with, under the tolerance in `words`.
    fn comparisons(&self, candidate: &Answer<'_>, words: Accept) -> Result<Vec<Comparison>> {
        let mut comparisons = Vec::new();
        let Some(rows) = candidate.rows().filter(|_| !candidate.is_suspect) else {
            return Ok(comparisons);
        };
        let mut profile = None;
        for (number, gold) in self.question.golds().enumerate() {
            let Some(expected) = gold.rows() else { continue };
            let needs_rows = expected.summary.digests.set != rows.summary.digests.set
                && !is_void(&expected.summary)
                && self.columns_that_count(number).is_empty()
                && gold.tied_rows.as_deref().is_none_or(<[_]>::is_empty);
            if needs_rows {
                if profile.is_none() {
                    profile = Profile::of(rows)?;
                }
                let both = self.profiles()?[number].as_ref().zip(profile.as_ref());
                if !both.is_some_and(|(gold, pred)| gold.may_be_in(pred, words)) {
                    continue;
                }
            }
            comparisons.extend(self.comparison(number, gold, candidate)?);
        }
        Ok(comparisons)
    }

    fn profiles(&self) -> Result<&[Option<Profile>]> {
        if let Some(built) = self.profiles.get() {
            return Ok(built);
        }
        let each = self.question.golds().map(|gold| gold.rows().map_or(Ok(None), Profile::of));
        each.collect::<Result<_>>().map(|built| &self.profiles.get_or_init(|| built)[..])
    }

    fn columns_that_count(&self, gold: usize) -> &[usize] {
        if self.judge.rule == Rule::Spider2 { self.question.condition_cols(gold) } else { &[] }
    }

    fn comparison(
        &self,
        number: usize,
        gold: &Answer<'_>,
        candidate: &Answer<'_>,
    ) -> Result<Option<Comparison>> {
        let is_guess = is_constant(candidate.sql.as_deref()) && !is_constant(gold.sql.as_deref());
        if is_guess || gold.on_suite.len() != candidate.on_suite.len() {
            return Ok(None);
        }
        let (mut on_each, columns) = (Vec::new(), self.columns_that_count(number));
        for (database, both) in gold.rows_on_each().zip(candidate.rows_on_each()).enumerate() {
            let (Some(expected), Some(given)) = both else { return Ok(None) };
            let ties = gold.tied_rows.iter().flatten().filter(|tie| tie.database == database);
            let results = Results::new(expected, given, ties, columns)?;
            if results.widths().is_some_and(|[width, _]| width < columns.len()) {
                return Ok(None);
            }
            on_each.push(results);
        }
        let order = self.order(gold, on_each.iter().find_map(Results::widths));
        Ok(Some(Comparison { rule: self.judge.rule, order, on_each }))
    }

    fn order(&self, gold: &Answer<'_>, widths: Option<[usize; 2]>) -> Order {
        let (rule, question, text) = (self.judge.rule, self.question, gold.sql.as_deref());
        if !text.is_some_and(sql::is_ordered) && !rule.demands_order(text, question.ignore_order) {
            return Order::Nothing;
        }
        let keys =
            text.zip(widths).filter(|_| rule == Rule::Strict).and_then(|(text, [width, _])| {
                structure::sort_columns(
                    text,
                    question.dialect(),
                    self.judge.catalog(question),
                    width,
                )
            });
        keys.map_or(Order::Rows, Order::Keys)
    }
}

/// One candidate beside one gold, on every database.
struct Comparison {
    rule: Rule,
    order: Order,
    on_each: Vec<Results>,
}

impl Comparison {
    /// What the rule lets pass as a sound match.
    fn forgiven(&self) -> Accept {
        match self.rule {
            Rule::Lenient | Rule::Spider2 => Word::ExtraColumns.into(),
            Rule::Spider | Rule::SpiderKeepDistinct | Rule::SoftF1 => Word::ColumnOrder.into(),
            _ => Accept::NOTHING,
        }
    }

    fn has_void_side(&self) -> bool {
        self.on_each.iter().all(|results| is_void(&results.gold))
            || self.on_each.iter().all(|results| is_void(&results.pred))
    }

    fn holds(&self, words: Accept, is_offer: bool) -> bool {
        let is_void = self.has_void_side();
        // Where other databases give values, an empty result on one is a result like any other.
        let words = if is_void { words } else { words.without(Word::Empty) };
        let (accept, forgives_noise) = (words.plus(self.forgiven()), self.rule.has_tolerance());
        let leeway = Leeway { accept, forgives_noise, is_offer };
        is_void == accept.has(Word::Empty)
            && self.on_each.iter().all(|results| results.agree(leeway, &self.order))
    }

    /// The words that the shapes of the results call for.
    fn evident_words(&self, given: Accept) -> Accept {
        let is_void = self.has_void_side();
        let is_wider = |results: &Results| results.widths().is_some_and(|[gold, pred]| pred > gold);
        let is_recounted = |results: &Results| results.gold.row_count != results.pred.row_count;
        let needs = [
            (Word::Empty, is_void),
            (Word::ExtraColumns, self.on_each.iter().any(is_wider)),
            (Word::Duplicates, !is_void && self.on_each.iter().any(is_recounted)),
        ];
        let had = given.plus(self.forgiven());
        let needed = needs.into_iter().filter(|(word, is_needed)| *is_needed && !had.has(*word));
        needed.fold(Accept::NOTHING, |all, (word, _)| all.plus(word))
    }

    fn further_words(&self, given: Accept) -> Option<Accept> {
        /// The first that can be spared goes first.
        const OTHERS: [Word; 4] =
            [Word::SameValue, Word::Duplicates, Word::RowOrder, Word::ColumnOrder];
        let holds = |more: Accept| self.holds(given.plus(more), more.has_tolerance());
        let evident = self.evident_words(given);
        if !evident.is_nothing() && holds(evident) {
            return Some(evident);
        }
        let mut words = OTHERS.into_iter().fold(evident, Accept::plus);
        if !holds(words) {
            let decimals = OFFERED_DECIMALS.map(Accept::decimals);
            let loosest = words.plus(decimals[decimals.len() - 1]);
            words = if holds(loosest) {
                words.plus(decimals[decimals.partition_point(|one| !holds(words.plus(*one)))])
            } else {
                Some(words.plus(Accept::relative(TOLERANCE))).filter(|words| holds(*words))?
            };
        }
        for word in OTHERS.into_iter().filter(|word| !evident.has(*word)) {
            if holds(words.without(word)) {
                words = words.without(word);
            }
        }
        Some(words)
    }
}
