//! Names, and when two of them are the same.

use super::cursor::is_number;
use super::words::{RESERVED, TELLING, UNITS, VALUES};
use super::{Reader, require};
use crate::sql::tokens::{Kind, Token};
use crate::structure::Dialect;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Table,
    Column,
}

#[derive(Clone)]
pub struct Name {
    /// Names that are equal in this are surely the same.
    pub exact: String,
    /// Names that differ in this surely differ.
    pub lower: String,
}

impl Name {
    /// The name as a catalog holds it, or as it stands between quotes.
    pub fn stored(name: &str, role: Role, dialect: Dialect) -> Self {
        let keeps_case = match dialect {
            Dialect::Sqlite | Dialect::Duckdb => false,
            Dialect::Mysql | Dialect::Generic => role == Role::Table,
            _ => true,
        };
        let exact = if keeps_case { name.into() } else { name.to_ascii_lowercase() };
        Self { exact, lower: name.to_lowercase() }
    }

    /// `None` if the token is no name on this engine, or may be none.
    pub fn of(token: &Token<'_>, role: Role, dialect: Dialect) -> Option<Self> {
        // PostgreSQL cuts a longer name short.
        const MAX_BYTES: usize = 63;
        let name = token.name();
        require(!name.is_empty() && (name.len() <= MAX_BYTES || dialect == Dialect::Sqlite))?;
        let stored = |name: &str| Some(Self::stored(name, role, dialect));
        let is_closed = |quote| token.text.len() > 2 && token.text.ends_with(quote);
        match (token.text.as_bytes()[0], dialect) {
            _ if token.kind == Kind::Word && (is_number(token) || is_keyword(token.text)) => None,
            (_, Dialect::Postgresql) if token.kind == Kind::Word => {
                stored(&name.to_ascii_lowercase())
            }
            _ if token.kind == Kind::Word => stored(&name),
            // Engines fold other names up or down, so this one may be the same as none of them.
            (b'"', Dialect::Generic | Dialect::Mysql) if is_closed('"') => {
                Some(Self { exact: token.text.into(), lower: name.to_lowercase() })
            }
            (b'"', _) if is_closed('"') => stored(&name),
            _ if name.contains('"') => None,
            (b'`', Dialect::Generic) if is_closed('`') => {
                Some(Self { lower: name.to_lowercase(), exact: name })
            }
            (b'`', Dialect::Sqlite | Dialect::Mysql) if is_closed('`') => stored(&name),
            (b'[', Dialect::Sqlite) if name.len() + 2 == token.text.len() => stored(&name),
            _ => None,
        }
    }

    /// `None` where it depends on the engine's settings.
    pub fn is(&self, other: &Self) -> Option<bool> {
        let is_alike = self.lower == other.lower;
        (!is_alike || self.exact == other.exact).then_some(is_alike)
    }

    /// Whether it could be the text of an expression, which engines use as a column's name.
    pub fn may_be_an_expression(&self) -> bool {
        self.lower.starts_with(|first: char| first.is_ascii_digit())
            || self.lower.contains(|letter: char| !letter.is_alphanumeric() && letter != '_')
    }
}

pub fn is_keyword(word: &str) -> bool {
    TELLING.has(word) || RESERVED.has(word)
}

impl Reader<'_> {
    pub(super) fn name(&mut self, role: Role) -> Option<Name> {
        Name::of(&self.cursor.take()?, role, self.dialect)
    }

    /// A name that the query itself gives to something.
    pub(super) fn new_name(&mut self, role: Role) -> Option<Name> {
        self.name(role).filter(|name| !VALUES.has(&name.lower))
    }

    /// The alias that comes next, if one does.
    pub(super) fn alias(&mut self, role: Role) -> Option<Option<Name>> {
        let dialect = self.dialect;
        if !self.cursor.eat("as") {
            // In `d + 1 day`, the unit is no alias.
            let is_unit = |token: &Token<'_>| dialect != Dialect::Sqlite && UNITS.has(token.text);
            let next = self.cursor.peek().filter(|token| !is_unit(token));
            if next.and_then(|token| Name::of(&token, role, dialect)).is_none() {
                return Some(None);
            }
        } else if role == Role::Column
            && matches!(dialect, Dialect::Sqlite | Dialect::Mysql)
            && let Some(string) = self.cursor.take_if(|token| token.text.starts_with('\''))
        {
            let name = Name::stored(&string.name(), role, dialect);
            let is_clean = !name.lower.contains(['\\', '"']) && !name.lower.starts_with(' ');
            return (is_clean && !VALUES.has(&name.lower)).then_some(Some(name));
        }
        self.new_name(role).map(Some)
    }
}
