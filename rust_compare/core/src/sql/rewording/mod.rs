//! Tells when two texts are the same query, written another way.
//!
//! A label is stretched by this, so it has a grammar of its own: the part of SQL that the engines
//! read alike. A general parser accepts far more, drops some of it, and has its own precedence.
//! Here a token that is not understood ends the reading, and the text then has no key.
//!
//! Each piece of a query is reduced to a digest as it is read. An alias never enters one: a name
//! stands for the place of what it refers to.

mod cursor;
mod expression;
mod name;
mod operand;
mod query;
mod scope;
mod words;

use xxhash_rust::xxh3::xxh3_64;

use self::cursor::Cursor;
use self::query::Cte;
use self::scope::Scope;
use super::tokens::{Kind, tokens};
use crate::digest::Digest;
use crate::structure::{Catalog, Dialect};

/// Equal for any two texts that [`key`] could join, and much quicker to find.
///
/// It is made of the constants, operators and keywords that no rewording adds or removes. Each
/// counts once, since an alias may stand for a second copy of an expression.
pub fn sketch(sql: &str) -> u64 {
    let mut marks = Vec::with_capacity(32);
    let mut follows_as = false;
    for token in tokens(sql) {
        marks.extend(match (token.kind, token.text) {
            (Kind::Symbol, "(" | ")" | "." | "," | ";") => None,
            (Kind::Symbol, "!=") => Some(xxh3_64(b"<>")),
            (Kind::Symbol, "==") => Some(xxh3_64(b"=")),
            (Kind::Quoted, text) if follows_as || !text.starts_with('\'') => None,
            (Kind::Word, text) if !cursor::is_number(&token) => {
                words::TELLING.find(text).map(|word| xxh3_64(word.as_bytes()))
            }
            (_, text) => Some(xxh3_64(text.as_bytes())),
        });
        follows_as = token.is("as");
    }
    marks.sort_unstable();
    marks.dedup();
    marks.into_iter().fold(0, u64::wrapping_add)
}

/// Equal only for the same query. `None` where that cannot be told with certainty.
///
/// Under [`Dialect::Generic`] it assumes only what holds on every engine.
pub fn key(sql: &str, dialect: Dialect, catalog: &Catalog) -> Option<Digest> {
    let mut reader = Reader {
        cursor: Cursor::new(sql, dialect)?,
        dialect,
        catalog,
        scopes: Vec::new(),
        ctes: Vec::new(),
        tables_read: Vec::new(),
        guesses: 0,
        depth: 0,
        keeps_names: false,
    };
    let brackets = if dialect == Dialect::Sqlite { 0 } else { reader.cursor.eat_all("(") };
    let (digest, _) = reader.query()?;
    (0..brackets).try_for_each(|_| reader.cursor.expect(")"))?;
    reader.cursor.eat(";");
    reader.cursor.peek().is_none().then_some(digest)
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    dialect: Dialect,
    catalog: &'a Catalog,
    /// One for each SELECT that is being read, the outermost first.
    scopes: Vec<Scope>,
    ctes: Vec<Cte>,
    /// Every name that a FROM clause has read so far, in lower case.
    tables_read: Vec<String>,
    /// How many names so far were not surely found.
    guesses: usize,
    depth: usize,
    /// Inside a call that may turn the names of its arguments into values.
    keeps_names: bool,
}

impl Reader<'_> {
    /// Every recursion passes through here.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        const MAX_DEPTH: usize = 128;
        require(self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let found = stacker::maybe_grow(64 << 10, 1 << 20, || read(self));
        self.depth -= 1;
        found
    }

    /// One or more, with commas between.
    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut all = vec![read(self)?];
        while self.cursor.eat(",") {
            all.push(read(self)?);
        }
        Some(all)
    }

    fn bracketed<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.cursor.expect("(")?;
        let found = read(self)?;
        self.cursor.expect(")").map(|()| found)
    }

    /// The digest of a clause that starts with these words, and may be absent.
    fn optional(
        &mut self,
        words: &[&str],
        read: impl FnOnce(&mut Self) -> Option<Digest>,
    ) -> Option<Digest> {
        if self.cursor.eat_phrase(words) { read(self) } else { Some(Digest::default()) }
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn node(tag: &str, parts: impl IntoIterator<Item = Digest>) -> Digest {
    parts.into_iter().fold(Digest::of(tag.as_bytes()), Digest::then)
}

fn text(text: &str) -> Digest {
    node("text", [Digest::of(text.as_bytes())])
}

fn number(number: usize) -> Digest {
    Digest(number as u128)
}
