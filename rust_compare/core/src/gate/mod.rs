//! Joins a snapshot's pairs with their labels, and counts the verdicts.

mod damage;
mod decide;
mod label_file;
mod labels;
mod lost;
mod pair;
mod qrels;
mod seen;
mod strays;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

pub use decide::{Decision, Policy, Reason};
pub use label_file::read_cells;
pub use labels::{Labels, label_id};
pub use pair::Pair;
pub use vocabulary::{Severity, Verdict, Vocabulary};

use self::decide::Case;
use self::label_file::LabelReading;
use self::labels::Keys;
use self::strays::{StrayLabels, Strays};
use crate::error::Result;
use crate::judge::Judge;
use crate::signature::{Gold, signature};
use crate::snapshot::{Fields, Header, Reader, Reading, Source};

#[derive(Debug, Default)]
pub struct Options {
    pub rule: Option<String>,
    pub policy: Policy,
    pub fields: Fields,
    pub vocabulary: Vocabulary,
    pub require_severity: bool,
    /// How many pairs of each kind to list; `None` for all.
    pub listed: Option<usize>,
    /// Questions whose verdicts are wanted one by one.
    pub watched: BTreeSet<String>,
    /// Give the standing of every question, and not only of those that were asked repeatedly.
    pub per_question: bool,
}

#[derive(Debug, Serialize)]
pub struct Tally {
    #[serde(skip)]
    pub header: Option<Header>,
    pub signature: String,
    pub gold_informed: bool,
    pub questions: u64,
    pub abstained: u64,
    /// The labelled questions that have a gold but no text.
    pub unworded: u64,
    /// The most pairs that any one question has.
    pub widest: usize,
    pub decisions: Vec<(Decision, u64)>,
    /// Those that block a release, and those whose result changed; the most urgent first.
    pub listed: Vec<Pair>,
    pub watched: BTreeMap<String, Vec<Verdict>>,
    /// In the snapshot's order.
    pub standings: Vec<Standing>,
    pub strays: StrayLabels,
    pub guessed_encodings: Vec<(PathBuf, &'static str)>,
}

/// How one question's pairs fared.
#[derive(Debug, Serialize)]
pub struct Standing {
    pub question_id: String,
    pub is_repeated: bool,
    /// One for each pair, or for a repeated question each reply: `None` where that abstains.
    pub verdicts: Vec<Option<Verdict>>,
    /// For each of those, a number that is equal for the same answer in another run.
    pub answers: Vec<u64>,
}

/// Which list a pair is in, then its place there: critical pairs, then the best ranked, first.
type Priority = (Verdict, bool, usize, u64);

#[derive(Default)]
struct Block {
    questions: u64,
    abstained: u64,
    unworded: u64,
    widest: usize,
    gold: Gold,
    decisions: BTreeMap<Decision, u64>,
    lists: BTreeMap<Verdict, BTreeMap<Priority, Pair>>,
    watched: BTreeMap<String, Vec<Verdict>>,
    standings: Vec<Standing>,
}

impl Block {
    /// Lists a pair unless `limit` more urgent ones of its kind are listed already.
    fn list(
        &mut self,
        priority: Priority,
        limit: Option<usize>,
        pair: impl FnOnce() -> Result<Pair>,
    ) -> Result<()> {
        let list = self.lists.entry(priority.0).or_default();
        if Some(list.len()) == limit {
            let Some(last) = list.last_entry().filter(|last| priority < *last.key()) else {
                return Ok(());
            };
            last.remove();
        }
        list.insert(priority, pair()?);
        Ok(())
    }

    fn absorb(mut self, other: Self, limit: Option<usize>) -> Result<Self> {
        self.questions += other.questions;
        self.abstained += other.abstained;
        self.unworded += other.unworded;
        self.widest = self.widest.max(other.widest);
        self.gold = self.gold.plus(other.gold);
        self.watched.extend(other.watched);
        self.standings.extend(other.standings);
        for (decision, count) in other.decisions {
            *self.decisions.entry(decision).or_default() += count;
        }
        for (priority, pair) in other.lists.into_values().flatten() {
            self.list(priority, limit, || Ok(pair))?;
        }
        Ok(self)
    }

    fn add(&mut self, case: &Case<'_>, options: &Options) -> Result<()> {
        let question = case.question;
        let mut watched = options.watched.contains(&*question.id).then(Vec::new);
        let mut standing = (options.per_question || question.is_repeated).then(|| Standing {
            question_id: question.id.to_string(),
            is_repeated: question.is_repeated,
            verdicts: vec![],
            answers: vec![],
        });
        // Repeats are no ranking, so none of them is passed over.
        let top_k = case.policy.top_k.filter(|_| !question.is_repeated);
        let mut pairs = 0;
        for (candidate, rank) in
            question.candidates.iter().zip(1..).take(top_k.unwrap_or(usize::MAX))
        {
            let decision =
                question.makes_pair(candidate).then(|| case.decide(candidate)).transpose()?;
            if let Some(standing) = &mut standing
                && (decision.is_some() || question.is_repeated)
            {
                standing.verdicts.push(decision.map(|decision| decision.verdict));
                standing.answers.push(Keys::of(candidate).first().unwrap_or_default()[0]);
            }
            let Some(decision) = decision else { continue };
            pairs += 1;
            *self.decisions.entry(decision).or_default() += 1;
            watched.iter_mut().for_each(|verdicts| verdicts.push(decision.verdict));
            if decision.verdict != Verdict::Allowed || decision.result_changed {
                let is_critical = decision.severity == Some(Severity::Critical);
                let priority = (decision.verdict, !is_critical, rank, question.position);
                self.list(priority, options.listed, || Pair::new(case, rank, candidate, decision))?;
            }
        }
        self.standings.extend(standing);
        self.questions += 1;
        self.abstained += u64::from(pairs == 0);
        let is_unworded = question.text.is_none() && question.gold.sql.is_some();
        self.unworded += u64::from(is_unworded && !case.labels.is_empty());
        self.widest = self.widest.max(pairs);
        self.gold = self.gold.plus(Gold::of(question));
        self.watched.extend(watched.map(|verdicts| (question.id.to_string(), verdicts)));
        Ok(())
    }
}

pub fn tally(responses: Source<'_>, label_files: &[PathBuf], options: &Options) -> Result<Tally> {
    let snapshot = Reader::open(responses)?;
    let (rule, header) = (snapshot.rule(options.rule.as_deref())?, snapshot.header.clone());
    let (fields, rules) = (options.fields.clone(), options.policy.rules_version);
    let (vocabulary, require_severity) = (&options.vocabulary, options.require_severity);
    let all_labels =
        &Labels::read(label_files, LabelReading { vocabulary, require_severity, rules })?;
    let judge = &Judge::new(rule, header.as_ref()).under(rules);
    let strays = Strays::new(all_labels, header.as_ref(), rules);
    let reading = Reading { fields, rules, keeps_notes: false };
    let blocks = snapshot.fold(&reading, |block: &mut Block, question| {
        let labels = strays.claim(question)?;
        let (policy, header) = (&options.policy, header.as_ref());
        block.add(&Case { policy, judge, header, all_labels, labels, question }, options)
    })?;
    let total =
        blocks.into_iter().try_fold(Block::default(), |a, b| a.absorb(b, options.listed))?;
    Ok(Tally {
        signature: signature(rule, header.as_ref(), total.gold),
        gold_informed: total.gold.informed,
        strays: strays.finish()?,
        header: header.clone(),
        questions: total.questions,
        abstained: total.abstained,
        unworded: total.unworded,
        widest: total.widest,
        decisions: total.decisions.into_iter().collect(),
        listed: total.lists.into_values().flat_map(BTreeMap::into_values).collect(),
        watched: total.watched,
        standings: total.standings,
        guessed_encodings: all_labels.guessed_encodings.clone(),
    })
}
