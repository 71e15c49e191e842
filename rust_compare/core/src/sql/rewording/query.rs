//! Queries and their clauses.

use hashbrown::HashSet;

use super::cursor::{is_number, verbatim};
use super::expression::{Shape, Term};
use super::name::{Name, Role};
use super::scope::{Clause, Heading, Scope, Source, Title, positions};
use super::words::{CLAUSE_ENDS, JOINS, LIMIT, VALUES};
use super::{Reader, node, number, require, text};
use crate::digest::Digest;
use crate::sql::tokens::Token;
use crate::structure::Dialect;

/// As many as SQLite allows. Each `*` can double them.
const MAX_COLUMNS: usize = 2000;

const SET_OPERATORS: [&str; 3] = ["union", "intersect", "except"];

pub struct Cte {
    name: Name,
    heading: Heading,
    /// A name in it may belong to an outer query. SQLite looks for that where the CTE is used.
    may_reach_out: bool,
}

/// An ON condition. It is read last, since SQLite lets it see later tables and aliases.
struct Condition {
    tokens: std::ops::Range<usize>,
    visible: std::ops::Range<usize>,
}

/// Refuses a subquery with a name twice, which one engine renames and another does not run.
fn distinct(heading: Heading) -> Option<Heading> {
    let mut seen = HashSet::new();
    let is_distinct =
        heading.titles.iter().filter_map(Title::name).all(|name| seen.insert(&name.lower));
    drop(seen);
    is_distinct.then_some(heading)
}

impl Reader<'_> {
    pub(super) fn query(&mut self) -> Option<(Digest, Heading)> {
        self.nested(|reader| {
            let outer_ctes = reader.ctes.len();
            let mut parts = vec![reader.optional(&["with"], Self::with)?, reader.select()?];
            let is_compound = reader.cursor.peek().is_some_and(|next| next.is_any(&SET_OPERATORS));
            let order = match is_compound {
                true => Digest::default(),
                false => reader.optional(&["order", "by"], |reader| {
                    reader.scope().clause = Clause::Order;
                    reader.order(Self::whole_term)
                })?,
            };
            let first = reader.scopes.pop()?;
            parts.push(if is_compound { reader.rest_of_compound(&first)? } else { order });
            parts.push(reader.cursor.run_of(&LIMIT));
            reader.ctes.truncate(outer_ctes);
            Some((node("query", parts), first.heading))
        })
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a SELECT is being read")
    }

    fn with(&mut self) -> Option<Digest> {
        let first_cte = self.ctes.len();
        let outer_scopes = std::mem::take(&mut self.scopes);
        let bodies = self.list(|reader| {
            let name = reader.new_name(Role::Table)?;
            let mut columns = None;
            if reader.cursor.is_ahead(0, "(") {
                columns = Some(reader.bracketed(|r| r.list(|r| r.new_name(Role::Column)))?);
            }
            reader.cursor.expect("as")?;
            let guesses = reader.guesses;
            let (body, mut heading) = reader.bracketed(Self::query)?;
            if let Some(columns) = columns {
                require(!heading.is_open && columns.len() == heading.titles.len())?;
                heading.titles = columns.into_iter().map(Title::Alias).collect();
            }
            // A use before its end means this CTE on one engine, and a table on another.
            require(!reader.tables_read.contains(&name.lower))?;
            require(reader.catalog.table(&name.lower).is_none())?;
            require(reader.ctes[first_cte..].iter().all(|cte| cte.name.lower != name.lower))?;
            let may_reach_out = reader.guesses > guesses;
            reader.ctes.push(Cte { name, heading: distinct(heading)?, may_reach_out });
            Some(body)
        })?;
        self.scopes = outer_scopes;
        Some(node("with", bodies))
    }

    /// The operators stay in their order, so their precedence does not matter.
    fn rest_of_compound(&mut self, first: &Scope) -> Option<Digest> {
        let heading = &first.heading;
        let mut parts = Vec::new();
        while let Some(operator) = self.cursor.take_any(&SET_OPERATORS) {
            let keeps_duplicates = number(self.cursor.eat("all").into());
            parts.push(node(operator, [keeps_duplicates, self.select()?]));
            self.scopes.pop();
        }
        let term = |reader: &mut Self| {
            if let Some(position) = reader.cursor.take_if(is_number) {
                return Some(verbatim(&position));
            }
            let is_name = !reader.cursor.peek()?.text.starts_with('"');
            require(!heading.is_open && (is_name || reader.dialect == Dialect::Postgresql))?;
            let name = reader.new_name(Role::Column)?;
            let [at] = positions(heading.titles.iter().enumerate(), &name)?[..] else {
                return None;
            };
            // SQLite turns to the next SELECT if the name of a column is ambiguous in the first.
            let is_sure = first.sources.len() == 1 || matches!(heading.titles[at], Title::Alias(_));
            is_sure.then(|| node("output", [number(at)]))
        };
        parts.push(self.optional(&["order", "by"], |reader| reader.order(term))?);
        Some(node("compound", parts))
    }

    /// Leaves its scope open, for ORDER BY.
    fn select(&mut self) -> Option<Digest> {
        self.cursor.expect("select")?;
        let quantifier = self.cursor.take_any(&["distinct", "all"]).unwrap_or("all");
        self.scopes.push(Scope::default());

        let list_start = self.cursor.at;
        self.cursor.skip_to(|_, word| word.eq_ignore_ascii_case("from") || CLAUSE_ENDS.has(word));
        let list_end = self.cursor.at;
        let mut conditions = Vec::new();
        let mut parts = vec![self.optional(&["from"], |reader| reader.from(&mut conditions))?];
        let from_end = std::mem::replace(&mut self.cursor.at, list_start);

        let all = 0..self.scope().sources.len();
        self.scope().visible = all.clone();
        parts.push(node("outputs", self.list(|reader| reader.output(list_start))?));
        require(self.cursor.at == list_end)?;

        self.scope().clause = Clause::Where;
        for Condition { tokens, visible } in conditions {
            (self.cursor.at, self.scope().visible) = (tokens.start, visible);
            parts.push(self.expression()?.digest);
            require(self.cursor.at == tokens.end)?;
        }
        (self.cursor.at, self.scope().visible) = (from_end, all);
        parts.push(self.optional(&["where"], |reader| Some(reader.expression()?.digest))?);
        self.scope().clause = Clause::Group;
        let groups = |reader: &mut Self| Some(node("group", reader.list(Self::whole_term)?));
        parts.push(self.optional(&["group", "by"], groups)?);
        self.scope().clause = Clause::Having;
        parts.push(self.optional(&["having"], |reader| Some(reader.expression()?.digest))?);
        Some(node(quantifier, parts))
    }

    /// A term of GROUP BY or ORDER BY, where a name alone has rules of its own.
    fn whole_term(&mut self) -> Option<Digest> {
        let start = self.cursor.at;
        let brackets = self.cursor.eat_all("(");
        let ends = |token: Token<'_>| {
            token.is_any(&[",", ")", "asc", "desc", "nulls"]) || CLAUSE_ENDS.has(token.text)
        };
        let is_name = |token: Token<'_>| {
            !VALUES.has(token.text) && Name::of(&token, Role::Column, self.dialect).is_some()
        };
        let is_whole = self.cursor.peek().is_some_and(is_name)
            && (1..=brackets).all(|by| self.cursor.is_ahead(by, ")"))
            && self.cursor.ahead(brackets + 1).is_none_or(ends);
        if !is_whole {
            self.cursor.at = start;
            return self.expression_in_list();
        }
        require(brackets == 0 || self.dialect != Dialect::Generic)?;
        let term = self.column(true)?;
        self.cursor.at += brackets;
        Some(term.digest)
    }

    fn output(&mut self, list_start: usize) -> Option<Digest> {
        if self.cursor.is_ahead(0, "*")
            || self.cursor.is_ahead(2, "*") && self.cursor.is_ahead(1, ".")
        {
            return self.star();
        }
        let start = self.cursor.at;
        let term = self.expression()?;
        let words = self.cursor.since(start).iter().map(|token| token.name().to_lowercase());
        let own_title = match &term.shape {
            Shape::Column(name) => Title::Column(name.clone()),
            Shape::Call(name) => Title::Unknown(vec![name.clone()]),
            Shape::Operation | Shape::Junction(..) => Title::Unknown(Vec::new()),
            Shape::Constant | Shape::Other => Title::Unknown(words.collect()),
        };
        let alias = self.alias(Role::Column)?;
        // Some engines let an output use an alias that comes after it.
        if let Some(alias) = &alias
            && !matches!(self.dialect, Dialect::Sqlite | Dialect::Postgresql)
        {
            let earlier = &self.cursor.since(list_start)[..start - list_start];
            require(!earlier.iter().any(|token| token.name().to_lowercase() == alias.lower))?;
        }
        let digest = term.digest;
        self.scope().heading.titles.push(alias.map_or(own_title, Title::Alias));
        self.scope().outputs.push(term);
        Some(digest)
    }

    fn star(&mut self) -> Option<Digest> {
        let mut chosen = self.scope().visible.clone();
        if !self.cursor.eat("*") {
            let qualifier = self.name(Role::Table)?;
            self.cursor.at += 2;
            let is_it = |name: &Name| name.exact == qualifier.exact;
            let at =
                self.scope().sources.iter().position(|s| s.name.as_ref().is_some_and(is_it))?;
            chosen = at..at + 1;
        }
        let depth = self.scopes.len() - 1;
        let Scope { sources, heading, outputs, .. } = self.scope();
        for at in chosen.clone() {
            let source = &sources[at];
            heading.is_open |= source.heading.is_open;
            for (position, title) in source.heading.titles.iter().enumerate() {
                heading.titles.push(title.name().cloned().map_or(title.clone(), Title::Column));
                outputs.push(Term::column(source.column([depth, at], position)));
            }
            require(outputs.len() <= MAX_COLUMNS)?;
        }
        Some(node("star", [chosen.start, chosen.end].map(number)))
    }

    fn from(&mut self, conditions: &mut Vec<Condition>) -> Option<Digest> {
        let mut parts = vec![self.source()?];
        let mut last_comma = 0;
        while let Some(word) =
            self.cursor.take_any(&[",", "join", "inner", "cross", "left", "right", "full"])
        {
            if matches!(word, "left" | "right" | "full") {
                self.cursor.eat("outer");
            }
            match word {
                "," => last_comma = self.scope().sources.len(),
                "join" => {}
                _ => self.cursor.expect("join")?,
            }
            let source = self.source()?;
            let on = self.optional(&["on"], |reader| {
                let start = reader.cursor.at;
                reader.cursor.skip_to(|cursor, word| {
                    CLAUSE_ENDS.has(word)
                        || JOINS.find(word).is_some_and(|word| {
                            !matches!(word, "left" | "right") || !cursor.is_ahead(1, "(")
                        })
                });
                let visible = last_comma..reader.scope().sources.len();
                conditions.push(Condition { tokens: start..reader.cursor.at, visible });
                Some(text("on"))
            })?;
            let using = self.optional(&["using"], |reader| {
                reader.scope().visible = last_comma..reader.scope().sources.len();
                let columns = reader.bracketed(|reader| reader.list(|r| r.column(false)))?;
                reader.scope().visible = 0..0;
                Some(Term::around("using", &columns).digest)
            })?;
            parts.push(node(if word == "inner" { "join" } else { word }, [source, on, using]));
        }
        Some(node("from", parts))
    }

    fn source(&mut self) -> Option<Digest> {
        let (digest, mut source) = if self.cursor.is_at_subquery() {
            let (digest, heading) = self.bracketed(Self::query)?;
            (digest, Source { name: None, heading: distinct(heading)?, is_stored: false })
        } else {
            self.table()?
        };
        source.name = self.alias(Role::Table)?.or(source.name);
        match &source.name {
            Some(name) => require(!self.scope().has_source_like(name))?,
            None => require(matches!(self.dialect, Dialect::Sqlite | Dialect::Duckdb))?,
        }
        self.scope().sources.push(source);
        Some(digest)
    }

    fn table(&mut self) -> Option<(Digest, Source)> {
        let mut path = vec![self.name(Role::Table)?];
        while self.cursor.eat(".") {
            path.push(self.name(Role::Table)?);
        }
        require(!path.iter().any(|part| part.lower.contains('.')))?;
        let name = path.last().cloned();
        if let [only] = &path[..] {
            self.tables_read.push(only.lower.clone());
            if let Some(at) = self.ctes.iter().rposition(|cte| cte.name.lower == only.lower) {
                let Cte { name: own, heading, may_reach_out } = &self.ctes[at];
                let outer = &self.scopes[..self.scopes.len() - 1];
                let is_outermost = outer.iter().all(Scope::is_empty);
                require(own.is(only)? && (is_outermost || !may_reach_out))?;
                self.guesses += usize::from(*may_reach_out);
                let source = Source { name, heading: heading.clone(), is_stored: false };
                return Some((node("cte", [number(at)]), source));
            }
        } else {
            // `FROM t, t.items` reads a column.
            require(!self.scopes.iter().any(|scope| scope.has_source_like(&path[0])))?;
        }
        let has_main = matches!(self.dialect, Dialect::Sqlite | Dialect::Duckdb);
        if has_main
            && path.len() == 2
            && path[0].exact == "main"
            && self.heading(&path[1..]).is_some()
        {
            path.remove(0);
        }
        let heading = self.heading(&path).unwrap_or(Heading { titles: Vec::new(), is_open: true });
        let digest = node("table", path.iter().map(|part| text(&part.exact)));
        Some((digest, Source { name, heading, is_stored: true }))
    }

    /// The columns of a table, if the catalog surely has that table.
    fn heading(&self, path: &[Name]) -> Option<Heading> {
        require(self.dialect != Dialect::Generic)?;
        let path = path.iter().map(|part| &*part.exact).collect::<Vec<_>>().join(".");
        let table = self.catalog.table(&path).filter(|table| !table.columns.is_empty())?;
        require(Name::stored(&table.name, Role::Table, self.dialect).exact == path)?;
        let names = table.columns.iter().map(|c| Name::stored(&c.name, Role::Column, self.dialect));
        Some(Heading { titles: names.map(Title::Column).collect(), is_open: false })
    }
}
