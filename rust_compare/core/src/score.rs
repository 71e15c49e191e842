//! Counts the outcomes of a snapshot's questions.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Serialize;

use crate::digest::Digest;
use crate::error::Result;
use crate::judge::{Judge, Judgement, Outcome, Weakness};
use crate::repeats::Deciding;
use crate::signature::{Gold, signature};
use crate::snapshot::{Header, Question, Reader, Reading, Source};

#[derive(Debug, Default)]
pub struct Options {
    pub rule: Option<String>,
    /// List every question, and not only the repeated ones. That takes memory in proportion.
    pub per_question: bool,
    pub reading: Reading,
}

#[derive(Debug, Serialize)]
pub struct Score {
    #[serde(skip)]
    pub header: Option<Header>,
    pub rule: &'static str,
    pub signature: String,
    pub gold_informed: bool,
    /// The sum of the questions' scores, under a graded rule.
    pub total: Option<f64>,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub weak: BTreeMap<Weakness, u64>,
    pub suspect: u64,
    /// The undecided questions that expect a refusal or a question back.
    pub unknown_kind: u64,
    /// By kind of slice, then by value: the questions and the matches.
    pub slices: BTreeMap<&'static str, BTreeMap<String, [u64; 2]>>,
    pub questions: Vec<Scored>,
}

#[derive(Debug, Serialize)]
pub struct Scored {
    pub question_id: String,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub slices: Vec<(&'static str, String)>,
    pub gold_digest: Digest,
    pub wording_digest: Digest,
    pub gold_rows_digest: Option<Digest>,
    #[serde(flatten)]
    pub repeated: Option<Repeated>,
}

#[derive(Debug, Serialize)]
pub struct Repeated {
    pub repeats: Vec<Outcome>,
    pub suspect_repeats: usize,
}

const SLICES: [&str; 4] = ["difficulty", "database", "dialect", "tag"];

/// Each slice that the question is in, as an index into [`SLICES`] and a value.
fn slices<'q>(question: &'q Question<'_>) -> impl Iterator<Item = (usize, &'q str)> {
    let single = [&question.difficulty, &question.db_id, &question.dialect].into_iter().enumerate();
    (single.filter_map(|(kind, value)| Some((kind, value.as_deref()?))))
        .chain(question.tags.iter().map(|tag| (3, &**tag)))
}

#[derive(Default)]
struct Block {
    judgements: BTreeMap<(Outcome, Option<Weakness>), u64>,
    score: f64,
    suspect: u64,
    unknown_kind: u64,
    slices: [HashMap<String, [u64; 2]>; SLICES.len()],
    gold: Gold,
    questions: Vec<Scored>,
}

pub fn score(source: Source<'_>, options: &Options) -> Result<Score> {
    let snapshot = Reader::open(source)?;
    let (rule, header) = (snapshot.rule(options.rule.as_deref())?, snapshot.header.clone());
    let judge = Judge::new(rule, header.as_ref());
    let blocks = snapshot.fold(&options.reading, |block: &mut Block, question| {
        let deciding = Deciding::of(question, &judge)?;
        let judgement = Judgement { score: deciding.score(), ..deciding.judgement };
        let is_repeated = !deciding.repeats.is_empty();
        block.score += judgement.score;
        block.suspect += u64::from(judgement.suspect);
        block.unknown_kind += u64::from(
            judgement.outcome == Outcome::Undecided && question.expects_no_sql().is_some(),
        );
        *block.judgements.entry((judgement.outcome, judgement.weakness)).or_default() += 1;
        block.gold = block.gold.plus(Gold::of(question));
        for (kind, value) in slices(question) {
            let counts = block.slices[kind].entry_ref(value).or_default();
            counts[0] += 1;
            counts[1] += u64::from(judgement.outcome == Outcome::Match);
        }
        block.questions.extend((options.per_question || is_repeated).then(|| Scored {
            question_id: question.id.to_string(),
            judgement,
            slices: slices(question).map(|(kind, value)| (SLICES[kind], value.into())).collect(),
            gold_digest: question.gold_digest(),
            wording_digest: question.wording_digest(),
            gold_rows_digest: question.gold.rows().map(|rows| rows.summary.digests.bag),
            repeated: is_repeated.then(|| Repeated {
                repeats: deciding.outcomes(),
                suspect_repeats: deciding.repeats.iter().filter(|repeat| repeat.suspect).count(),
            }),
        }));
        Ok(())
    })?;

    let gold = blocks.iter().fold(Gold::default(), |sum, block| sum.plus(block.gold));
    let mut score = Score {
        signature: signature(rule, header.as_ref(), gold),
        gold_informed: gold.informed,
        header: header.clone(),
        rule: rule.name(),
        total: rule.is_graded().then(|| blocks.iter().map(|block| block.score).sum()),
        outcomes: BTreeMap::new(),
        weak: BTreeMap::new(),
        suspect: blocks.iter().map(|block| block.suspect).sum(),
        unknown_kind: blocks.iter().map(|block| block.unknown_kind).sum(),
        slices: BTreeMap::new(),
        questions: Vec::new(),
    };
    for block in blocks {
        for ((outcome, weakness), count) in block.judgements {
            *score.outcomes.entry(outcome).or_default() += count;
            if let Some(weakness) = weakness {
                *score.weak.entry(weakness).or_default() += count;
            }
        }
        for (kind, values) in SLICES.into_iter().zip(block.slices) {
            for (value, [questions, matches]) in values {
                let total = score.slices.entry(kind).or_default().entry(value).or_default();
                *total = [total[0] + questions, total[1] + matches];
            }
        }
        score.questions.extend(block.questions);
    }
    Ok(score)
}
