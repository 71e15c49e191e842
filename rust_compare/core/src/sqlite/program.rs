//! What SQLite compiles a query to. Two texts with one program return the same rows in the same
//! order, so only one of them need run.
//!
//! The program is read from SQLite's own listing, that of `EXPLAIN`. A listing leaves some operands
//! out, and a program that has such an operand gets no key. What follows holds for the bundled
//! version (see `sqlite3VdbeDisplayP4`), whose listing has every number and string in full.

use hashbrown::HashMap;

use super::loops::Loops;
use crate::digest::Digest;
use crate::sql::tokens::{Kind, Syntax, Token, tokens_in};
use crate::value::{RowSink, Value};

#[derive(Debug, Clone, Default)]
pub struct Program {
    /// On one database, queries with the same key differ at most in the names of their columns.
    pub key: Option<Digest>,
    pub columns: Vec<String>,
    /// A guess, for starting the slowest first.
    pub slowness: u32,
}

/// The facts of a text that its listing leaves out. A schema has them too, in its views.
#[derive(Default)]
pub struct Unlisted {
    /// For each name that is called, how many arguments it gets, if that is always the same.
    arguments: HashMap<String, Option<usize>>,
    has_blob: bool,
}

impl Unlisted {
    pub fn of(sql: &str) -> Self {
        let has_blob = sql.contains("x'") || sql.contains("X'");
        let mut found = Self { has_blob, ..Self::default() };
        // For each open bracket: the token before it, and the commas in it so far.
        let mut open: Vec<(Option<Token<'_>>, usize)> = Vec::new();
        let mut previous: Option<Token<'_>> = None;
        for token in tokens_in(sql, Syntax::Sqlite) {
            if token.is("(") {
                open.push((previous.filter(|name| name.kind != Kind::Symbol), 0));
            } else if token.is(",") {
                open.last_mut().into_iter().for_each(|(_, commas)| *commas += 1);
            } else if token.is(")")
                && let Some((Some(name), commas)) = open.pop()
            {
                let is_empty =
                    previous.is_some_and(|last| last.is_any(&["(", "*", "distinct", "all"]));
                let count = Some(if is_empty { 0 } else { commas + 1 });
                let known =
                    found.arguments.entry(name.name().to_ascii_lowercase()).or_insert(count);
                *known = known.filter(|_| *known == count);
            }
            previous = Some(token);
        }
        found
    }

    /// How many arguments every call of the function has, here and in `other`.
    fn arguments_with(&self, other: &Self, function: &str) -> Option<usize> {
        match (self.arguments.get(function), other.arguments.get(function)) {
            (Some(own), Some(others)) => own.filter(|_| own == others),
            (own, others) => *own.or(others)?,
        }
    }
}

/// Takes the rows of `EXPLAIN`: the address, the opcode, five operands and a comment.
#[derive(Default)]
pub struct Listing {
    column: usize,
    opcode: Vec<u8>,
    /// Every instruction, but for the comments, which name aliases.
    bytes: Vec<u8>,
    /// Functions that take any number of arguments. The listing does not say how many they get.
    variadic: Vec<String>,
    /// A blob is listed only up to its first zero byte.
    has_blob: bool,
    /// It uses a virtual table, whose work is not listed.
    is_opaque: bool,
    loops: Loops,
}

impl RowSink for Listing {
    fn cell(&mut self, value: &Value<'_>) {
        const OPCODE: usize = 1;
        const P2: usize = 3;
        const P4: usize = 5;
        const COMMENT: usize = 7;
        match (self.column, value) {
            (OPCODE, Value::Text(opcode)) => opcode[..].clone_into(&mut self.opcode),
            (P2, Value::Int(target)) => self.loops.add(&self.opcode, *target as usize),
            (P4, Value::Text(operand)) => self.note_function(operand),
            _ => {}
        }
        match value {
            _ if self.column == COMMENT => {}
            Value::Int(number) => self.put(b'i', &number.to_le_bytes()),
            Value::Text(text) => self.put(b't', text),
            _ => self.put(b'n', &[]),
        }
        self.column += 1;
    }

    fn end_row(&mut self) {
        self.has_blob |= self.opcode == b"Blob";
        self.is_opaque |= matches!(&self.opcode[..], b"VOpen" | b"Program");
        self.column = 0;
    }
}

impl Listing {
    fn put(&mut self, kind: u8, bytes: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
    }

    /// A variadic function is listed as `strftime(-1)`. An aggregate's count is an operand.
    fn note_function(&mut self, operand: &[u8]) {
        if matches!(&self.opcode[..], b"Function" | b"PureFunc")
            && let Some((name, _)) = super::lossy(operand).split_once("(-")
        {
            self.variadic.push(name.to_ascii_lowercase());
        }
    }

    pub fn slowness(&self, pages: u64) -> u32 {
        self.loops.slowness(pages)
    }

    pub fn key(mut self, sql: &str, schema: &Unlisted) -> Option<Digest> {
        if self.is_opaque {
            return None;
        }
        if self.has_blob || !self.variadic.is_empty() {
            let own = Unlisted::of(sql);
            // With no literal, a blob is the empty space of a Bloom filter.
            if self.has_blob && (own.has_blob || schema.has_blob) {
                return None;
            }
            for function in &self.variadic {
                self.bytes.extend(own.arguments_with(schema, function)?.to_le_bytes());
            }
        }
        Some(Digest::of(&self.bytes))
    }
}
