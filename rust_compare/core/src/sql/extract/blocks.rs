//! Reads a reply from left to right, and lists the pieces of SQL outside its reasoning.
//!
//! SQL is passed over as a whole, so a tag or a fence in one of its strings means nothing.

use std::borrow::Cow;

use serde_json::Value;

use super::markup::{self, Language, Role, Tag, is_among};
use super::prose::{self, first_word, may_be_sql, starts_query, starts_statement};
use super::statement::{self, Enclosure, past_comments};
use crate::sql::tokens::tokens;
use crate::sql::{guard, is_blank};

/// How plainly a piece of SQL is offered as the answer, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// It stands where SQL is expected, but is no query that we know: it may be misspelt.
    Doubtful,
    /// Part of a query, or a query with nothing to set it off from its sentence.
    Mentioned,
    Inline,
    /// On a line of its own, or after a colon.
    Bare,
    /// The first thing after the reasoning. Unmarked SQL after it belongs to its explanation.
    Opening,
    /// In a fence of another language, or under a JSON key that may mean something else.
    Foreign,
    /// In a fence, in `<sql>`, after `SQLQuery:` or under the JSON key `sql`.
    Marked,
    /// In `<answer>` or the like.
    Final,
}

impl Rank {
    pub fn is_in_sentence(self) -> bool {
        matches!(self, Self::Mentioned | Self::Inline)
    }
}

pub struct Block<'a> {
    pub sql: Cow<'a, str>,
    pub rank: Rank,
}

const JSON_KEYS: [(Rank, &[&str]); 2] =
    [(Rank::Marked, &["sql", "sql_query", "sqlquery", "final_sql"]), (Rank::Foreign, &["query"])];
/// JSON in a fence in JSON is as deep as real replies go.
const MAX_DEPTH: usize = 3;

/// The blocks, and whether the reply ends in a thought that was never closed.
pub fn find(reply: &str) -> (Vec<Block<'_>>, bool) {
    let reader = Reader::run(reply, 0);
    (reader.blocks, reader.ends_in_thought)
}

#[derive(Default)]
struct Reader<'a> {
    blocks: Vec<Block<'a>>,
    /// How many fences and JSON strings the text is inside.
    depth: usize,
    is_in_answer: bool,
    is_in_sql_tag: bool,
    ends_in_thought: bool,
}

impl<'a> Reader<'a> {
    fn run(text: &'a str, depth: usize) -> Self {
        let mut reader = Self { depth, ..Self::default() };
        let mut rest = if depth > MAX_DEPTH { "" } else { reader.expect_sql(text) };
        while !rest.is_empty() {
            rest = reader.step(&text[..text.len() - rest.len()], rest);
        }
        reader
    }

    /// Reads whatever `rest` starts with. Like the methods below, it returns the text after that.
    fn step(&mut self, before: &str, rest: &'a str) -> &'a str {
        let before_spaces = || before.trim_end_matches([' ', '\t']);
        let read = match rest.as_bytes()[0] {
            b'<' if !before.ends_with('`') || before.ends_with("```") => {
                markup::tag(rest).map(|tag| self.tag(&tag, &rest[tag.length..]))
            }
            b'`' | b'~' if markup::starts_fence(rest) => Some(self.fence(rest)),
            b'`' => self.inline_code(&rest[1..]),
            b'{' => self.json(rest),
            b'"' if before_spaces().ends_with(':') => self.quoted(&rest[1..]),
            b'(' | b'A'..=b'Z' | b'a'..=b'z' => self.bare(before_spaces(), rest),
            _ => None,
        };
        let first_character = rest.chars().next().map_or(0, char::len_utf8);
        read.unwrap_or_else(|| &rest[first_word(rest).len().max(first_character)..])
    }

    fn push(&mut self, sql: impl Into<Cow<'a, str>>, rank: Rank) {
        let rank = match rank {
            Rank::Doubtful | Rank::Mentioned => rank,
            _ if self.is_in_answer => Rank::Final,
            _ if self.is_in_sql_tag => Rank::Marked,
            _ => rank,
        };
        self.blocks.push(Block { sql: sql.into(), rank });
    }

    /// At the start of the reply, and after a tag.
    fn expect_sql(&mut self, text: &'a str) -> &'a str {
        let code = past_comments(text, Enclosure::Block);
        if !may_be_sql(code) {
            return text;
        }
        let (sql, rest) = statement::read(text, Enclosure::Block);
        self.push(sql, if starts_statement(code) { Rank::Opening } else { Rank::Doubtful });
        rest
    }

    fn tag(&mut self, tag: &Tag<'_>, mut rest: &'a str) -> &'a str {
        match (tag.role, tag.closes) {
            (Role::Thought, false) => {
                let after = markup::after_closing(rest, tag);
                self.ends_in_thought = after.is_none();
                rest = after.unwrap_or_default();
            }
            // The prompt opened this thought, so all that came before was reasoning.
            (Role::Thought, true) => *self = Self { depth: self.depth, ..Self::default() },
            (Role::Answer, closes) => self.is_in_answer = !closes,
            (Role::Sql, closes) => self.is_in_sql_tag = !closes,
        }
        if tag.closes && tag.role != Role::Thought { rest } else { self.expect_sql(rest) }
    }

    fn fence(&mut self, text: &'a str) -> &'a str {
        let (language, inside) = markup::open_fence(text);
        let is_statement = starts_statement(past_comments(inside, Enclosure::Block));
        let (sql, after_sql) =
            if is_statement { statement::read(inside, Enclosure::Block) } else { ("", inside) };
        let rest = end_of_fence(after_sql, &text[..3]);
        let body = inside[..inside.len() - rest.len()].trim();
        let rank = if language == Language::Other { Rank::Foreign } else { Rank::Marked };
        if guard::writes(body) && (is_statement || language != Language::Other) {
            self.push(body, rank);
        } else if is_statement {
            self.push(sql, rank);
        } else if !self.nested(body, rank)
            && language != Language::Other
            && !is_blank(body)
            && !prose::is_sentence(body)
            && !body.starts_with('{')
        {
            self.push(body, Rank::Doubtful);
        }
        // A fence that names SQL opens the next block, even if this one was never closed.
        let closer = rest.trim_start_matches(['`', '~']);
        if closer.starts_with(char::is_alphabetic) && markup::open_fence(rest).0 == Language::Sql {
            rest
        } else {
            closer
        }
    }

    /// Adds the blocks in the content of a fence or a JSON string. Returns whether there were any.
    fn nested(&mut self, text: &str, rank: Rank) -> bool {
        let count = self.blocks.len();
        let inner = Reader::run(text, self.depth + 1).blocks;
        for block in inner.into_iter().filter(|block| !block.rank.is_in_sentence()) {
            let rank =
                if matches!(block.rank, Rank::Bare | Rank::Opening) { rank } else { block.rank };
            self.push(block.sql.into_owned(), rank);
        }
        self.blocks.len() > count
    }

    fn json(&mut self, text: &'a str) -> Option<&'a str> {
        text[1..].trim_start().starts_with('"').then_some(())?;
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        self.json_value(&values.next()?.ok()?);
        Some(&text[values.byte_offset()..])
    }

    fn json_value(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.json_value(item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    match (JSON_KEYS.iter().find(|(_, keys)| is_among(key, keys)), value) {
                        (Some((rank, _)), Value::String(text)) => _ = self.nested(text, *rank),
                        _ => self.json_value(value),
                    }
                }
            }
            _ => {}
        }
    }

    /// A query in double quotes after a colon, as in JSON that a raw line break has made invalid.
    fn quoted(&mut self, text: &'a str) -> Option<&'a str> {
        starts_statement(text.trim_start()).then_some(())?;
        let (sql, rest) = text.split_once('"')?;
        // Any other quote is inside the query, which would be cut short.
        let is_whole = rest.is_empty() || rest.starts_with([',', '}', '\n', '\r', '.']);
        (is_whole && !sql.contains('\\')).then(|| self.push(sql.trim(), Rank::Inline))?;
        Some(rest)
    }

    fn inline_code(&mut self, text: &'a str) -> Option<&'a str> {
        prose::is_keyword(first_word(text.trim_start_matches([' ', '(']))).then_some(())?;
        let (sql, rest) = statement::read(text, Enclosure::Backticks);
        // `SELECT` and `DROP TABLE` only name a kind of statement.
        let fewest_tokens = if starts_query(sql) { 2 } else { 3 };
        if starts_statement(sql) && tokens(sql).count() >= fewest_tokens {
            self.push(sql, if is_whole(sql) { Rank::Inline } else { Rank::Mentioned });
        }
        Some(rest.strip_prefix('`').unwrap_or(rest))
    }

    fn bare(&mut self, before: &str, text: &'a str) -> Option<&'a str> {
        let lead = before.trim_end_matches('*');
        let is_set_off = lead.is_empty() || lead.ends_with(['\n', ':', ';']);
        // Among prose, "Drop" and "Create" start instructions.
        let word = first_word(text);
        let is_capitalised =
            word.starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase);
        let starts = match (is_set_off, is_capitalised) {
            (false, _) => prose::starts_query_in_sentence,
            (true, true) => starts_query,
            (true, false) => starts_statement,
        };
        starts(text).then_some(())?;
        let (sql, rest) = statement::read(text, Enclosure::None);
        if !is_set_off {
            self.push(sql.strip_suffix('.').unwrap_or(sql), Rank::Mentioned);
        } else if lead.trim_end().ends_with("SQLQuery:") {
            self.push(sql, Rank::Marked);
        } else {
            self.push(sql, if is_whole(sql) { Rank::Bare } else { Rank::Mentioned });
        }
        Some(rest)
    }
}

/// The text from the closing fence on. The end of a thought also ends a fence that was left open.
fn end_of_fence<'a>(text: &'a str, fence: &str) -> &'a str {
    let mut marks = text.match_indices(['`', '~', '<']).map(|(at, _)| &text[at..]);
    let ends_thought = |tag: Tag<'_>| tag.closes && tag.role == Role::Thought;
    let end =
        marks.find(|rest| rest.starts_with(fence) || markup::tag(rest).is_some_and(ends_thought));
    end.unwrap_or_default()
}

/// An explanation quotes parts of a query, as in "`SELECT name` picks the column".
fn is_whole(sql: &str) -> bool {
    let has = |word| tokens(sql).any(|token| token.is(word));
    guard::writes(sql) || ((has("from") || has(";")) && !has("the"))
}
