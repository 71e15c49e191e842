//! An expression with its aliases, quoting, letter case and order of terms gone.

use std::rc::Rc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Column,
    Number,
    Text,
    /// An operator, a keyword or a clause.
    Syntax,
    Function,
    Aggregate,
    Cast,
    Query,
}

/// How closely two terms must agree to count as the same.
#[derive(Debug, Clone, Copy)]
pub enum Likeness {
    Exact,
    /// A foreign key stands for what it refers to. Casts, `* 1.0` and a subquery's clauses, which
    /// are compared on their own, are left out.
    Loose,
    /// Literals are left out too.
    Shape,
}

/// Terms are shared, since an alias stands for its whole expression wherever it is used.
#[derive(Debug, Clone)]
pub struct Term(Rc<Node>);

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub name: String,
    pub args: Vec<Term>,
    /// One for each [`Likeness`].
    hashes: [u64; 3],
    /// The number of nodes, counting shared ones each time.
    pub size: usize,
}

impl std::ops::Deref for Term {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

const COMMUTATIVE: [&str; 7] = ["and", "or", "=", "<>", "+", "*", "set"];

fn name_hash(kind: Kind, name: &str) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), kind as u64)
}

impl Term {
    pub fn new(kind: Kind, name: impl Into<String>, args: Vec<Self>) -> Self {
        let name = name.into();
        let is_commutative = kind == Kind::Syntax && COMMUTATIVE.contains(&name.as_str());
        let mix = |a: u64, b: u64| xxh3_64([a.to_le_bytes(), b.to_le_bytes()].as_flattened());
        let own = name_hash(kind, &name);
        let mut hashes = [0, 1, 2].map(|likeness| {
            let parts = args.iter().map(|arg| arg.hashes[likeness]);
            if is_commutative {
                mix(own, parts.fold(0, u64::wrapping_add))
            } else {
                parts.fold(own, mix)
            }
        });
        let is_one = |term: &Self| term.kind == Kind::Number && term.name.parse() == Ok(1.0);
        let looser = match (kind, name.as_str(), args.as_slice()) {
            (Kind::Number, ..) => {
                let value = name.parse::<f64>().map_or(own, f64::to_bits);
                Some([mix(value, 0), 0])
            }
            (Kind::Text, ..) => Some([own, 0]),
            (Kind::Cast | Kind::Query, _, [inner, ..]) => Some(inner.looser()),
            (Kind::Syntax, "*", [one, other] | [other, one]) if is_one(one) => Some(other.looser()),
            _ => None,
        };
        if let Some(looser) = looser {
            hashes[1..].copy_from_slice(&looser);
        }
        let size = args.iter().fold(1, |size: usize, arg| size.saturating_add(arg.size));
        Self(Rc::new(Node { kind, name, args, hashes, size }))
    }

    pub fn syntax(name: impl Into<String>, args: Vec<Self>) -> Self {
        Self::new(Kind::Syntax, name, args)
    }

    /// `referent` is the column that this one refers to through foreign keys, or itself.
    pub fn column(name: String, referent: &str) -> Self {
        let (own, loose) = (name_hash(Kind::Column, &name), name_hash(Kind::Column, referent));
        Self(Rc::new(Node {
            kind: Kind::Column,
            name,
            args: vec![],
            hashes: [own, loose, loose],
            size: 1,
        }))
    }

    fn looser(&self) -> [u64; 2] {
        [self.hashes[1], self.hashes[2]]
    }

    pub fn key(&self, likeness: Likeness) -> u64 {
        self.hashes[likeness as usize]
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.kind, Kind::Number | Kind::Text)
    }

    pub fn is(&self, kind: Kind, names: &[&str]) -> bool {
        self.kind == kind && names.contains(&self.name.as_str())
    }

    /// Visits this term and those inside it. Of a subquery it sees only the output.
    pub fn walk<'t>(&'t self, visit: &mut impl FnMut(&'t Self)) {
        visit(self);
        let reach = if self.kind == Kind::Query { 1 } else { self.args.len() };
        self.args.iter().take(reach).for_each(|arg| arg.walk(visit));
    }

    pub fn find_all(&self, wanted: impl Fn(&Self) -> bool) -> Vec<&Self> {
        let mut found = Vec::new();
        self.walk(&mut |term| found.extend(wanted(term).then_some(term)));
        found
    }

    pub fn has(&self, wanted: impl Fn(&Self) -> bool) -> bool {
        !self.find_all(wanted).is_empty()
    }
}
