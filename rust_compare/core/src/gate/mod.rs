//! Joins a snapshot's pairs with their labels, and counts the verdicts.

mod approvals;
mod baseline;
mod block;
mod damage;
mod decide;
mod decision;
mod difference;
mod index;
mod keys;
mod label_file;
mod labels;
mod lookup;
mod lost;
mod pair;
mod qrels;
mod seen;
mod strays;
mod vocabulary;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

pub use baseline::{Attempt, Baseline};
pub use block::{Listing, Standing};
pub use decide::Policy;
pub use decision::{Decision, Reason};
pub use keys::label_id;
pub use label_file::{AuditRow, LabelReading, read_cells};
pub use labels::{LabelFiles, Labels};
pub use pair::Pair;
pub use vocabulary::{Severity, Verdict, Vocabulary};

use self::block::Block;
use self::decide::Case;
use self::keys::Candidate;
use self::lookup::Run;
use self::strays::{StrayLabels, Strays};
use crate::error::Result;
use crate::judge::Judge;
use crate::signature::signature;
use crate::snapshot::{Fields, Header, Reader, Reading, Source};

#[derive(Debug, Default)]
pub struct Options {
    pub rule: Option<String>,
    pub policy: Policy,
    pub fields: Fields,
    pub listing: Listing,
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
    /// Those that block a release, whose result changed, or that a model labelled.
    pub listed: Vec<Pair>,
    /// With [`Listing::queues`], every unlabelled pair; the urgent first.
    pub unlabelled: Vec<Pair>,
    /// With [`Listing::queues`], the questions that have a pair which is rejected or has no data.
    pub lost: BTreeSet<String>,
    /// Each [`Pair::would_accept`] among all the open pairs, with their number; commonest first.
    pub would_accept: Vec<(Vec<String>, u64)>,
    /// The questions that accept `ties`, and for which none were looked for.
    pub lacking_ties: u64,
    /// The first word of each labels file's `accept` column that is not known.
    pub unknown_words: Vec<(PathBuf, u64, String)>,
    pub watched: BTreeMap<String, Vec<Verdict>>,
    /// In the snapshot's order.
    pub standings: Vec<Standing>,
    pub strays: StrayLabels,
    /// How many of the labels a model gave, whether they count or not.
    pub model_labels: u64,
    /// How many pairs each model's labels allow.
    pub allowed_by_judge: BTreeMap<String, u64>,
    pub audited: Vec<AuditRow>,
    pub guessed_encodings: Vec<(PathBuf, &'static str)>,
}

pub fn tally(responses: Source<'_>, labels: &LabelFiles, options: &Options) -> Result<Tally> {
    let snapshot = Reader::open(responses)?;
    let (rule, header) = (snapshot.rule(options.rule.as_deref())?, snapshot.header.clone());
    let (fields, rules) = (options.fields.clone(), options.policy.rules_version);
    let (listing, all_labels) = (&options.listing, labels.labels()?);
    let judge = &Judge::new(rule, header.as_ref()).under(rules);
    let strays = Strays::new(all_labels, header.as_ref(), rules);
    let reading = Reading { fields, rules, keeps_notes: false, keeps_columns: listing.explains };
    let run = &Run { policy: &options.policy, judge, header: header.as_ref(), labels: all_labels };
    let blocks = snapshot.fold(&reading, |block: &mut Block, question| {
        let candidates: Vec<_> = question.candidates.iter().map(Candidate::new).collect();
        let own = strays.claim(question, &candidates)?;
        block.add(&Case::new(run, question, &candidates, own), listing)
    })?;
    let mut total =
        blocks.into_iter().try_fold(Block::default(), |a, b| a.absorb(b, listing.limit))?;
    total.unlabelled.sort_by_cached_key(|(priority, _)| *priority);
    let mut would_accept: Vec<_> = total.would_accept.into_iter().collect();
    would_accept.sort_by_key(|(words, pairs)| (Reverse(*pairs), words.len()));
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
        unlabelled: total.unlabelled.into_iter().map(|(_, pair)| pair).collect(),
        lost: total.lost,
        would_accept,
        lacking_ties: total.lacking_ties,
        unknown_words: all_labels.approvals.unknown_words(&all_labels.files),
        watched: total.watched,
        standings: total.standings,
        model_labels: all_labels.by_models,
        allowed_by_judge: total.allowed_by_judge,
        audited: all_labels.audited.clone(),
        guessed_encodings: all_labels.guessed_encodings.clone(),
    })
}
