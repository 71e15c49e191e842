//! Finds, among one question's labels, the one that a candidate goes by.
//!
//! Each index is built on first use and once, so the work is linear in candidates and labels.

use std::cell::{OnceCell, RefCell};

use hashbrown::HashMap;

use super::decide::Policy;
use super::decision::{Decided, Decision, Reason};
use super::keys::Candidate;
use super::labels::{Author, Label, Labels};
use super::seen::{Scene, Seen};
use super::vocabulary::Verdict;
use crate::digest::Digest;
use crate::error::Result;
use crate::judge::Judge;
use crate::rules_version::RulesVersion;
use crate::snapshot::{Answer, Header, Question};
use crate::sql::rewording;
use crate::structure::Dialect;

/// What all the questions of a run share.
pub struct Run<'a> {
    pub policy: &'a Policy,
    pub judge: &'a Judge<'a>,
    pub header: Option<&'a Header>,
    pub labels: &'a Labels,
}

pub struct Lookup<'a> {
    run: &'a Run<'a>,
    question: &'a Question<'a>,
    candidates: &'a [Candidate<'a>],
    labels: &'a [Label],
    stale_on_result_change: bool,
    scene: OnceCell<Scene>,
    by_sketch: OnceCell<HashMap<u64, Alike<'a>>>,
    /// For each [`Author`], what the labels on a query come to, given its result.
    by_rewording: [RefCell<Agreements<'a>>; 2],
    /// For each [`Author`], by what the reviewer saw.
    by_result: [OnceCell<HashMap<Seen, Carried<'a>>>; 2],
}

type Agreements<'a> = HashMap<(Digest, Seen), Option<Agreement<'a>>>;

/// Labels whose SQL has one [`rewording::sketch`].
#[derive(Default)]
struct Alike<'a> {
    labels: Vec<&'a Label>,
    by_query: OnceCell<HashMap<Digest, Vec<&'a Label>>>,
}

/// What the labels on one result say.
#[derive(Clone, Copy)]
struct Carried<'a> {
    worst: &'a Label,
    is_disputed: bool,
}

impl Carried<'_> {
    fn and(self, other: Self) -> Self {
        // Critical is the worst, then unrated, then noncritical.
        let mildness = |label: &Label| label.severity.map_or(1, |severity| severity as u8 * 2);
        let (ours, theirs) = (self.worst, other.worst);
        Self {
            worst: if mildness(theirs) < mildness(ours) { theirs } else { ours },
            is_disputed: self.is_disputed || other.is_disputed || ours.verdict != theirs.verdict,
        }
    }
}

/// What some labels that all belong to one pair come to.
#[derive(Clone, Copy)]
enum Agreement<'a> {
    Stale,
    Holds { label: &'a Label, result_changed: bool },
    Conflict(&'a Label, &'a Label),
}

impl<'a> Lookup<'a> {
    pub fn new(
        run: &'a Run<'a>,
        question: &'a Question<'a>,
        candidates: &'a [Candidate<'a>],
        labels: &'a [Label],
    ) -> Self {
        let (scene, by_sketch, by_rewording, by_result) = Default::default();
        let stale_on_result_change = run.policy.stale_on_result_change;
        Self {
            run,
            question,
            candidates,
            labels,
            stale_on_result_change,
            scene,
            by_sketch,
            by_rewording,
            by_result,
        }
    }

    /// The same labels, where a new result makes none of a person's stale.
    pub fn whatever_the_result(&self) -> Self {
        Self {
            stale_on_result_change: false,
            ..Self::new(self.run, self.question, self.candidates, self.labels)
        }
    }

    pub fn all(&self) -> &'a [Label] {
        self.labels
    }

    pub fn seen(&self, candidate: &Answer<'_>) -> Seen {
        self.scene.get_or_init(|| Scene::new(self.run.header, self.question)).with(candidate)
    }

    /// By its id or its tokens, or else by the same query in other words.
    pub fn own(&self, candidate: &Candidate<'_>, author: Author) -> Result<Option<Decided<'a>>> {
        if self.labels.is_empty() {
            return Ok(None);
        }
        let exact = candidate.keys().by(author).find(self.labels);
        let (found, reason) = match self.agreement(candidate, exact) {
            Some(Agreement::Conflict(a, b)) if author == Author::Person => {
                return Err(self.run.labels.conflict(a, b));
            }
            stale @ (None | Some(Agreement::Stale)) => {
                (self.reworded(candidate, author).or(stale), Reason::Reworded)
            }
            found => (found, Reason::Label),
        };
        Ok(found.map(|found| match found {
            Agreement::Stale => Decision::open(Reason::StaleLabel).into(),
            Agreement::Holds { label, result_changed } => {
                Decided::by(label, reason, result_changed)
            }
            Agreement::Conflict(..) => Decision::open(Reason::Contradicted).into(),
        }))
    }

    fn reworded(&self, candidate: &Answer<'_>, author: Author) -> Option<Agreement<'a>> {
        let sql =
            candidate.query().filter(|_| self.run.policy.rules_version > RulesVersion::FIRST)?;
        let by_sketch = self.by_sketch.get_or_init(|| {
            let mut index = HashMap::<_, Alike<'_>>::new();
            for (label, sql) in self.labels.iter().filter_map(|label| Some((label, label.sql()?))) {
                index.entry(rewording::sketch(sql)).or_default().labels.push(label);
            }
            index
        });
        let alike = Some(by_sketch).filter(|all| !all.is_empty())?.get(&rewording::sketch(sql))?;
        let (dialect, catalog) = (self.dialect(), self.run.judge.catalog(self.question));
        let key = |sql| rewording::key(sql, dialect, catalog);
        let by_query = alike.by_query.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for (label, key) in alike.labels.iter().filter_map(|l| Some((*l, key(l.sql()?)?))) {
                index.entry(key).or_default().push(label);
            }
            index
        });
        let (key, seen) = (key(sql)?, self.seen(candidate));
        let same = by_query.get(&key)?;
        let mut known = self.by_rewording[author as usize].borrow_mut();
        *known.entry((key, seen)).or_insert_with(|| self.across_wordings(candidate, author, same))
    }

    /// Each wording's labels are weighed alone. None of them then replaces another wording's.
    fn across_wordings(
        &self,
        candidate: &Answer<'_>,
        author: Author,
        labels: &[&'a Label],
    ) -> Option<Agreement<'a>> {
        // Another order of terms can make an engine pick other rows among ties. An approval is
        // not stretched over those.
        let now = self.seen(candidate);
        let counts = |label: &&Label| {
            let is_other = label.seen().is_some_and(|then| then.was_other_query(&now));
            label.author == author && !(is_other && label.verdict == Verdict::Allowed)
        };
        let (mut stale, mut holding) = (None, Vec::new());
        for wording in labels.chunk_by(|a, b| a.key == b.key) {
            match self.agreement(candidate, wording.iter().copied().filter(counts)) {
                Some(Agreement::Holds { label, result_changed }) => {
                    holding.push((label, result_changed))
                }
                conflict @ Some(Agreement::Conflict(..)) => return conflict,
                other => stale = stale.or(other),
            }
        }
        let best =
            holding.iter().min_by_key(|(label, changed)| (label.severity.is_none(), *changed));
        let Some(&(label, result_changed)) = best else { return stale };
        Some(match holding.iter().find(|(other, _)| other.contradicts(label)) {
            Some((other, _)) => Agreement::Conflict(label, other),
            None => Agreement::Holds { label, result_changed },
        })
    }

    /// One engine's rules for names count only if the SQL is known to run on that engine.
    fn dialect(&self) -> Dialect {
        let stated = self.question.dialect.as_deref();
        let engine = self.run.header.map(|header| header.engine_of(self.question));
        let mut named = stated.into_iter().chain(engine).map(|name| Dialect::named(name).ok());
        let first = named.next().flatten().filter(|_| stated.is_some());
        first.filter(|&first| named.all(|other| other == Some(first))).unwrap_or(Dialect::Generic)
    }

    fn agreement(
        &self,
        candidate: &Answer<'_>,
        labels: impl Iterator<Item = &'a Label> + Clone,
    ) -> Option<Agreement<'a>> {
        // The usual case in a large file: one label, which cannot go stale.
        let mut rest = labels.clone();
        let label = rest.next()?;
        if label.seen().is_none() && rest.next().is_none() {
            return Some(Agreement::Holds { label, result_changed: false });
        }
        let (mut stale, mut current) = (None, Vec::new());
        for label in labels {
            let (question_changed, result_changed) = label.seen().map_or((false, false), |then| {
                let now = self.seen(candidate);
                (then.question != now.question, then.result_has_changed(&now))
            });
            // A model is cheap to ask again, and its word holds only for the rows that it saw.
            let is_strict = self.stale_on_result_change
                || (label.author == Author::Model && label.verdict == Verdict::Allowed);
            if question_changed || (result_changed && is_strict) {
                stale = Some(Agreement::Stale);
            } else {
                current.push((result_changed, label));
            }
        }
        // A label given on today's rows replaces those given on other rows.
        current.sort_by_key(|(result_changed, label)| (*result_changed, label.severity.is_none()));
        let Some(&(result_changed, label)) = current.first() else { return stale };
        let mut peers = current.iter().take_while(|(changed, _)| *changed == result_changed);
        Some(match peers.find(|(_, other)| other.contradicts(label)) {
            None => Agreement::Holds { label, result_changed },
            Some(_) if result_changed => Agreement::Stale,
            Some((_, other)) => Agreement::Conflict(label, other),
        })
    }

    /// The verdict that the same rows got under other SQL: in an earlier run, or in this one.
    pub fn carried(&self, candidate: &Answer<'_>, author: Author) -> Result<Option<Decided<'a>>> {
        if self.labels.is_empty() || candidate.rows().is_none_or(|rows| rows.summary.blank) {
            return Ok(None);
        }
        let index = &self.by_result[author as usize];
        let by_result = match index.get() {
            Some(built) => built,
            None => self.index_results(author).map(|built| index.get_or_init(|| built))?,
        };
        Ok(by_result.get(&self.seen(candidate)).map(|carried| match carried.is_disputed {
            true => Decision::open(Reason::Disputed).into(),
            false => Decided::by(carried.worst, Reason::CarryOver, false),
        }))
    }

    fn index_results(&self, author: Author) -> Result<HashMap<Seen, Carried<'a>>> {
        let mut index = HashMap::<Seen, Carried<'a>>::new();
        let mut add = |seen, worst| {
            let own = Carried { worst, is_disputed: false };
            index.entry(seen).and_modify(|known| *known = known.and(own)).or_insert(own);
        };
        let today = self.seen(&self.question.gold).gold_result;
        for label in self.labels.iter().filter(|label| label.author == author) {
            let Some(seen) = label.seen() else { continue };
            let assumed = today.filter(|_| self.needs_no_gold_result(label));
            add(Seen { gold_result: seen.gold_result.or(assumed), ..seen }, label);
        }
        for sibling in self.candidates.iter().filter(|one| one.rows().is_some()) {
            let own = self.own(sibling, author)?.filter(|own| !own.decision.result_changed);
            own.and_then(|own| own.label).inspect(|label| add(self.seen(sibling), label));
        }
        Ok(index)
    }

    /// An older label has no gold result. A database file with the same content still gives the
    /// same one, but a server or a plain snapshot is known only by its name.
    fn needs_no_gold_result(&self, label: &Label) -> bool {
        let is_file =
            |header: &Header| ["sqlite", "duckdb"].contains(&header.engine_of(self.question));
        self.run.policy.rules_version == RulesVersion::FIRST
            || label.verdict != Verdict::Allowed
            || self.run.header.is_some_and(is_file)
    }
}
