//! A place among a query's tokens.

use super::words::Words;
use super::{node, require, text};
use crate::digest::Digest;
use crate::sql::tokens::{Kind, Syntax, Token, tokens, tokens_in};
use crate::structure::Dialect;

/// Far above real queries. It bounds the work of looking names up.
const MAX_TOKENS: usize = 8000;

pub struct Cursor<'a> {
    all: Vec<Token<'a>>,
    pub at: usize,
}

pub fn is_number(token: &Token<'_>) -> bool {
    token.text.starts_with(|first: char| first.is_ascii_digit())
}

/// The digest of a token that is kept as it is, but for the case of a keyword.
pub fn verbatim(token: &Token<'_>) -> Digest {
    match token.kind {
        Kind::Word if !is_number(token) => text(&token.text.to_ascii_lowercase()),
        _ => text(token.text),
    }
}

impl<'a> Cursor<'a> {
    /// `None` if a comment may be run, or it is in doubt where a comment or a string ends.
    pub fn new(sql: &'a str, dialect: Dialect) -> Option<Self> {
        let all: Vec<_> = tokens(sql).take(MAX_TOKENS + 1).collect();
        let syntaxes: &[_] = match dialect {
            Dialect::Sqlite => &[Syntax::Sqlite],
            Dialect::Postgresql | Dialect::Duckdb => &[Syntax::Postgresql],
            Dialect::Mysql => &[Syntax::Mysql],
            Dialect::Generic => &[Syntax::Postgresql, Syntax::Mysql],
            // Their rules for names and aliases are not known here, so no other wording counts.
            Dialect::Snowflake | Dialect::Bigquery | Dialect::Trino | Dialect::Clickhouse => {
                return None;
            }
        };
        let agrees = |syntax: &Syntax| {
            tokens_in(sql, *syntax).map(|token| token.text).eq(all.iter().map(|token| token.text))
        };
        let has_hint = ["/*+", "/*!", "/*M!", "--+"].iter().any(|start| sql.contains(start));
        require(all.len() <= MAX_TOKENS && !has_hint && syntaxes.iter().all(agrees))?;
        Some(Self { all, at: 0 })
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.ahead(0)
    }

    pub fn ahead(&self, by: usize) -> Option<Token<'a>> {
        self.all.get(self.at + by).copied()
    }

    pub fn is_ahead(&self, by: usize, word: &str) -> bool {
        self.ahead(by).is_some_and(|token| token.is(word))
    }

    /// Whether a bracket opens here, and a query starts in it.
    pub fn is_at_subquery(&self) -> bool {
        self.is_ahead(0, "(") && (self.is_ahead(1, "select") || self.is_ahead(1, "with"))
    }

    pub fn since(&self, start: usize) -> &[Token<'a>] {
        &self.all[start..self.at]
    }

    pub fn take(&mut self) -> Option<Token<'a>> {
        self.take_if(|_| true)
    }

    pub fn take_if(&mut self, fits: impl FnOnce(&Token<'a>) -> bool) -> Option<Token<'a>> {
        self.peek().filter(fits).inspect(|_| self.at += 1)
    }

    /// Takes whichever of these comes next.
    pub fn take_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.eat(word))
    }

    pub fn eat(&mut self, word: &str) -> bool {
        self.take_if(|token| token.is(word)).is_some()
    }

    pub fn eat_all(&mut self, word: &str) -> usize {
        std::iter::from_fn(|| self.take_if(|token| token.is(word))).count()
    }

    pub fn eat_phrase(&mut self, words: &[&str]) -> bool {
        let is_next = words.iter().enumerate().all(|(by, word)| self.is_ahead(by, word));
        self.at += if is_next { words.len() } else { 0 };
        is_next
    }

    pub fn expect(&mut self, word: &str) -> Option<()> {
        require(self.eat(word))
    }

    /// The digest of the numbers and the listed words that come next.
    pub fn run_of(&mut self, words: &Words) -> Digest {
        let next = || self.take_if(|token| is_number(token) || words.has(token.text));
        node("run", std::iter::from_fn(next).map(|token| verbatim(&token)))
    }

    /// Moves to the first place outside brackets that `is_end`, or to the bracket that closes.
    pub fn skip_to(&mut self, is_end: impl Fn(&Self, &str) -> bool) {
        let mut depth = 0_usize;
        while let Some(token) = self.peek() {
            if depth == 0 && (token.is(")") || is_end(self, token.text)) {
                return;
            }
            depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
            self.at += 1;
        }
    }
}
