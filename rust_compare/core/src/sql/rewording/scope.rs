//! What a name refers to.
//!
//! Engines disagree on whether an alias or a column comes first, and with no catalog a column may
//! be in any table. So a name is looked for everywhere. If it is found in one place, it stands for
//! that place. Otherwise it stands for its spelling with all the places, and two queries that agree
//! in those resolve it alike, whatever the engine's rule is.

use std::ops::Range;

use super::expression::Term;
use super::name::Name;
use super::words::{HIDDEN_COLUMNS, MADE_UP};
use super::{Reader, node, number, require, text};
use crate::digest::Digest;
use crate::structure::Dialect;

/// What a column of a result is called.
#[derive(Clone)]
pub enum Title {
    Alias(Name),
    /// That of the column which it repeats.
    Column(Name),
    /// The engine makes one up: the expression's text, or one of these words.
    Unknown(Vec<String>),
}

impl Title {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Alias(name) | Self::Column(name) => Some(name),
            Self::Unknown(_) => None,
        }
    }

    pub fn is(&self, name: &Name) -> Option<bool> {
        match self {
            Self::Alias(own) | Self::Column(own) => own.is(name),
            Self::Unknown(words) => {
                let may_be = name.may_be_an_expression()
                    || words.contains(&name.lower)
                    || MADE_UP.has(&name.lower);
                (!may_be).then_some(false)
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Heading {
    pub titles: Vec<Title>,
    /// It has more columns, of a table that no catalog describes.
    pub is_open: bool,
}

/// A table, a subquery or a WITH query in a FROM clause.
pub struct Source {
    pub name: Option<Name>,
    pub heading: Heading,
    /// Its columns go by their names. A subquery's go by their positions.
    pub is_stored: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Clause {
    /// Also a FROM clause, where no alias of a column is known yet.
    #[default]
    Select,
    /// Also ON.
    Where,
    Group,
    Having,
    Order,
}

#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    /// The sources that every engine sees from the place that is being read.
    pub visible: Range<usize>,
    pub clause: Clause,
    pub heading: Heading,
    /// One for each title of the heading.
    pub outputs: Vec<Term>,
}

/// A use of a column's name.
pub struct Reference {
    pub qualifier: Option<Name>,
    pub name: Name,
    /// Its text, if it is in double quotes that the engine may take for a string's.
    pub as_string: Option<Digest>,
    /// It is a whole term of GROUP BY or ORDER BY.
    pub is_whole: bool,
}

impl Source {
    /// The digest of its column at `position`, where it is source `at` of the scope at `depth`.
    pub fn column(&self, [depth, at]: [usize; 2], position: usize) -> Digest {
        match self.heading.titles[position].name() {
            Some(name) if self.is_stored => stored_column([depth, at], name),
            _ => node("derived", [depth, at, position].map(number)),
        }
    }
}

fn stored_column([depth, at]: [usize; 2], name: &Name) -> Digest {
    node("stored", [number(depth), number(at), text(&name.exact)])
}

/// The positions of the titles that are this name.
pub fn positions<'t>(
    titles: impl IntoIterator<Item = (usize, &'t Title)>,
    name: &Name,
) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    for (position, title) in titles {
        found.extend(title.is(name)?.then_some(position));
    }
    Some(found)
}

impl Scope {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.outputs.is_empty()
    }

    pub fn has_source_like(&self, name: &Name) -> bool {
        self.sources.iter().flat_map(|source| &source.name).any(|own| own.lower == name.lower)
    }

    /// The columns of its sources that the name may be, and whether it surely is one of them.
    fn columns(&self, depth: usize, reference: &Reference) -> Option<(Vec<Digest>, bool)> {
        let Reference { qualifier, name, .. } = reference;
        let (mut places, mut is_sure) = (Vec::new(), false);
        for (at, source) in self.sources.iter().enumerate() {
            if let Some(qualifier) = qualifier
                && !source.name.as_ref().map_or(Some(false), |own| own.is(qualifier))?
            {
                continue;
            }
            let found = positions(source.heading.titles.iter().enumerate(), name)?;
            let may_hide = source.heading.is_open || HIDDEN_COLUMNS.has(&name.lower);
            require(qualifier.is_none() || may_hide || !found.is_empty())?;
            places.extend(found.iter().map(|&position| source.column([depth, at], position)));
            if source.heading.is_open || (may_hide && found.is_empty()) {
                places.push(stored_column([depth, at], name));
            }
            is_sure |= !found.is_empty() && self.visible.contains(&at);
        }
        // Each engine has its own names for those, such as `column1` and `_c0`.
        let mut titles = self.sources.iter().flat_map(|source| &source.heading.titles);
        require(is_sure || qualifier.is_some() || titles.all(|title| title.name().is_some()))?;
        Some((places, is_sure))
    }

    /// The positions of its outputs that the name may be.
    fn outputs(&self, reference: &Reference, dialect: Dialect) -> Option<Vec<usize>> {
        let Reference { qualifier, name, is_whole, .. } = reference;
        let is_seen = qualifier.is_none()
            && match dialect {
                Dialect::Postgresql => *is_whole,
                Dialect::Sqlite => self.clause != Clause::Select,
                _ => true,
            };
        let is_late = !matches!(self.clause, Clause::Select | Clause::Where);
        let counts = |title: &Title| match title {
            Title::Alias(_) => true,
            Title::Column(_) => is_late,
            Title::Unknown(_) if dialect == Dialect::Sqlite => false,
            Title::Unknown(_) => {
                is_late && (*is_whole || dialect == Dialect::Mysql || name.may_be_an_expression())
            }
        };
        let titles = self.heading.titles.iter().enumerate();
        positions(titles.filter(|(_, title)| is_seen && counts(title)), name)
    }

    /// Whether a column of its sources comes before an alias of the same name.
    fn prefers_columns(&self, reference: &Reference, dialect: Dialect) -> bool {
        match dialect {
            Dialect::Sqlite | Dialect::Postgresql => {
                !(reference.is_whole && self.clause == Clause::Order)
            }
            Dialect::Mysql | Dialect::Duckdb => self.clause == Clause::Where,
            _ => false,
        }
    }

    /// What an alias stands for: its expression, where writing that again would do the same.
    fn output(&self, depth: usize, position: usize, may_repeat: bool) -> Term {
        let term = &self.outputs[position];
        let is_alias = matches!(self.heading.titles[position], Title::Alias(_));
        match may_repeat && term.is_repeatable() {
            true => Term::column(term.digest),
            false => Term::opaque(node("output", [depth, position, is_alias.into()].map(number))),
        }
    }

    /// Whether the name may be a whole row, or the qualifier a column with fields.
    fn may_mean_a_struct(&self, reference: &Reference, dialect: Dialect) -> bool {
        let Some(qualifier) = &reference.qualifier else {
            return self.has_source_like(&reference.name);
        };
        let headings = self.sources.iter().map(|source| &source.heading).chain([&self.heading]);
        let mut names = headings.flat_map(|heading| &heading.titles).filter_map(Title::name);
        matches!(dialect, Dialect::Duckdb | Dialect::Generic)
            && names.any(|name| name.lower == qualifier.lower)
    }
}

impl Reader<'_> {
    pub(super) fn resolve(&mut self, reference: &Reference) -> Option<Term> {
        let term = match self.sorted_alias(reference) {
            Some(term) => term,
            None => self.search(reference)?,
        };
        Some(match self.keeps_names {
            true => Term::opaque(node("named", [term.digest, text(&reference.name.exact)])),
            false => term,
        })
    }

    /// Every engine takes a whole term of ORDER BY for an alias first.
    fn sorted_alias(&self, reference: &Reference) -> Option<Term> {
        let scope = self.scopes.last()?;
        let is_name = reference.as_string.is_none() || self.dialect == Dialect::Sqlite;
        require(reference.is_whole && scope.clause == Clause::Order)?;
        require(is_name && !scope.heading.is_open)?;
        let [position] = scope.outputs(reference, self.dialect)?[..] else { return None };
        matches!(scope.heading.titles[position], Title::Alias(_))
            .then(|| scope.output(self.scopes.len() - 1, position, true))
    }

    fn search(&mut self, reference: &Reference) -> Option<Term> {
        let dialect = self.dialect;
        let innermost = self.scopes.len().checked_sub(1)?;
        let (mut places, mut found_at) = (Vec::new(), None);
        for (depth, scope) in self.scopes.iter().enumerate().rev() {
            let (columns, is_sure) = scope.columns(depth, reference)?;
            require(is_sure || !scope.may_mean_a_struct(reference, dialect))?;
            places.extend(columns.iter().copied().map(Term::column));
            if !(is_sure && scope.prefers_columns(reference, dialect)) {
                // Only where the alias and the expression are both valid.
                let may_repeat = depth == innermost
                    && dialect != Dialect::Generic
                    && (reference.is_whole || scope.clause == Clause::Having);
                let outputs = scope.outputs(reference, dialect)?;
                if !matches!(outputs[..], [only] if columns == [scope.outputs[only].digest]) {
                    let may_repeat = may_repeat && places.is_empty() && outputs.len() == 1;
                    places.extend(outputs.iter().map(|&at| scope.output(depth, at, may_repeat)));
                }
            }
            if is_sure {
                found_at = Some(depth);
                break;
            }
        }
        self.guesses += usize::from(found_at.is_none());
        require(reference.qualifier.is_none() || !places.is_empty())?;
        let is_column = dialect == Dialect::Sqlite && found_at == Some(innermost);
        let as_string = reference.as_string.filter(|_| !is_column);
        if places.len() == 1 && as_string.is_none() {
            return places.pop();
        }
        let tag = if reference.qualifier.is_some() { "qualified" } else { "unqualified" };
        let spelling = [text(&reference.name.exact), as_string.unwrap_or_default()];
        let places = places.iter().map(|place| place.digest);
        Some(Term::opaque(node(tag, spelling.into_iter().chain(places))))
    }
}
