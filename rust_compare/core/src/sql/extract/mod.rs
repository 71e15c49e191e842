//! Finds the SQL in a model's reply, among its reasoning, fences, tags and prose.
//!
//! [`blocks`] reads the reply once, and lists every piece of SQL outside the reasoning. The answer
//! is chosen from that list here.

mod blocks;
mod markup;
mod prose;
mod statement;

use std::borrow::Cow;

use hashbrown::HashSet;

use self::blocks::{Block, Rank};
use self::statement::Enclosure;
use super::{guard, is_blank};

/// Raised whenever some reply would give other SQL. A snapshot's signature records it.
pub const EXTRACTOR_VERSION: u32 = 2;

/// Which of several query blocks is the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    First,
    Last,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Extracted<'a> {
    pub sql: Cow<'a, str>,
    /// How many different queries there were to choose from.
    pub blocks: usize,
}

/// Why a reply holds no answer. Each is a failure, and never an abstention.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoAnswer {
    UnclosedThought,
    NoSql,
}

impl NoAnswer {
    pub const fn message(self) -> &'static str {
        match self {
            Self::UnclosedThought => "the reply ends inside its reasoning, with no answer",
            Self::NoSql => "the reply holds no SQL",
        }
    }
}

/// The SQL in a reply. Bare SQL and blank text come back as they are. If any block writes, it is
/// the answer, so that a harmless query beside it cannot hide it.
pub fn extract(reply: &str, choice: Choice) -> Result<Extracted<'_>, NoAnswer> {
    if is_bare(reply) {
        return Ok(Extracted { sql: reply.into(), blocks: 1 });
    }
    if is_blank(reply) {
        return Ok(Extracted { sql: reply.into(), blocks: 0 });
    }
    let (blocks, ends_in_thought) = blocks::find(reply);
    let Some(best) = blocks.iter().map(|block| block.rank).max() else {
        return Err(if ends_in_thought { NoAnswer::UnclosedThought } else { NoAnswer::NoSql });
    };
    // Beside a real block, SQL within a sentence is only being talked about.
    let is_block = |block: &&Block<'_>| !block.rank.is_in_sentence() || best <= Rank::Inline;
    let write = blocks.iter().filter(is_block).find(|block| guard::writes(&block.sql));
    let mut contenders = blocks.iter().filter(|block| block.rank == best);
    let chosen = write.or(match choice {
        Choice::First => contenders.next(),
        Choice::Last => contenders.next_back(),
    });
    let least = if best == Rank::Opening { Rank::Bare } else { best.min(Rank::Marked) };
    let queries = blocks.iter().filter(|block| block.rank >= least);
    let distinct: HashSet<_> = queries.map(|block| super::fingerprint(&block.sql)).collect();
    Ok(Extracted { sql: chosen.ok_or(NoAnswer::NoSql)?.sql.clone(), blocks: distinct.len() })
}

/// Whether the text has a Markdown fence, other than in a string of bare SQL.
pub fn is_fenced(text: &str) -> bool {
    text.contains("```") && !is_bare(text)
}

fn is_bare(text: &str) -> bool {
    prose::may_be_sql(statement::past_comments(text, Enclosure::None))
        && statement::read(text, Enclosure::None).0.len() == text.trim().len()
}
