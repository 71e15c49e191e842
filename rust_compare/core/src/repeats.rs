//! The one reply that stands for a question, which may have been asked several times.

use std::cmp::Reverse;

use crate::error::Result;
use crate::judge::{Judge, Judgement, Outcome};
use crate::snapshot::Question;

/// A question's first candidate, or the worst of its repeats.
pub struct Deciding {
    /// From 1.
    pub rank: usize,
    pub judgement: Judgement,
    /// Empty unless the question was repeated.
    pub repeats: Vec<Judgement>,
}

impl Deciding {
    /// A repeated question is a match only if every repeat is, and undecided only if it may be so.
    pub fn of(question: &Question<'_>, judge: &Judge<'_>) -> Result<Self> {
        let mut repeats = Vec::new();
        for reply in question.candidates.iter().filter(|_| question.is_repeated) {
            repeats.push(judge.judge(question, Some(reply))?);
        }
        let worst = repeats.iter().zip(1..).min_by_key(|(repeat, _)| Reverse(badness(repeat)));
        let (judgement, rank) = match worst {
            Some((judgement, rank)) => (*judgement, rank),
            None => (judge.judge(question, question.candidates.first())?, 1),
        };
        Ok(Self { rank, judgement, repeats })
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.repeats.iter().map(|repeat| repeat.outcome).collect()
    }

    /// The mean over its repeats.
    pub fn score(&self) -> f64 {
        match self.repeats.len() {
            0 => self.judgement.score,
            tries => self.repeats.iter().map(|repeat| repeat.score).sum::<f64>() / tries as f64,
        }
    }
}

fn badness(judgement: &Judgement) -> (bool, bool, bool, bool) {
    let Judgement { outcome, suspect, weakness, .. } = *judgement;
    let is_lost = outcome != Outcome::Match;
    (is_lost && outcome != Outcome::Undecided, is_lost, suspect, weakness.is_some())
}
