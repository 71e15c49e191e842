//! Judges candidates as they come, for rewards: it keeps its connections, the golds' results and
//! its verdicts. No thread outlives a call.

mod reading;
pub mod recent;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use self::reading::{Reading, Taken};
use self::recent::Recent;
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::execution::{Execution, Limits};
use crate::judge::{Judge, Judgement, Outcome};
use crate::rule::Rule;
use crate::snapshot::{Answer, QueryResult, Question};
use crate::sql;
use crate::sqlite::{Pool, Sessions, pending_log};

const IDLE_SESSIONS: usize = 32;
const GOLD_BYTES: usize = 256 << 20;
const VERDICT_BYTES: usize = 32 << 20;
const POLL: Duration = Duration::from_millis(20);

/// One question, and the answers to judge.
pub struct Group {
    /// Its database, and then the rest of its test suite.
    pub databases: Vec<PathBuf>,
    /// A match with any is a match.
    pub golds: Vec<String>,
    pub candidates: Vec<String>,
}

/// With the engine's message, if a query failed.
pub type Verdict = (Judgement, Option<String>);

type Read = Execution<Arc<Taken>>;
type Reads = HashMap<Digest, Read>;

/// A group with the keys that its work is kept under. They change when a database does.
struct Keyed<'g> {
    group: &'g Group,
    /// For each database.
    stamps: Vec<Digest>,
    /// Each gold as it runs under the rule.
    golds: Vec<Cow<'g, str>>,
    /// For each candidate's verdict.
    keys: Vec<Digest>,
}

/// A candidate that has no verdict yet.
struct Open<'k> {
    keyed: &'k Keyed<'k>,
    key: Digest,
    sql: &'k str,
    prepared: Cow<'k, str>,
}

fn gold_key(stamp: Digest, prepared: &str) -> Digest {
    stamp.then(Digest::of(prepared.as_bytes()))
}

impl Open<'_> {
    fn is_a_gold(&self) -> bool {
        self.keyed.golds.contains(&self.prepared)
    }

    /// The key of what it gave on a database. How much is read of it depends on its golds.
    fn read_key(&self, stamp: Digest) -> Digest {
        if self.is_a_gold() { gold_key(stamp, &self.prepared) } else { stamp.then(self.key) }
    }
}

pub struct Scorer {
    rule: Rule,
    threads: usize,
    sessions: Arc<Sessions>,
    memory: Mutex<Memory>,
}

struct Memory {
    stamps: HashMap<PathBuf, Digest>,
    golds: Recent<Read>,
    verdicts: Recent<Verdict>,
}

impl Scorer {
    pub fn new(rule: Rule, limits: Limits, threads: usize) -> Result<Self> {
        if rule == Rule::RVes {
            let cause = "r-ves times each query many times, which only nlsql freeze does";
            return Err(InputError::new("invalid_option", cause).with("option", "rule"));
        }
        let (golds, verdicts) = (Recent::new(GOLD_BYTES), Recent::new(VERDICT_BYTES));
        let memory = Mutex::new(Memory { stamps: HashMap::new(), golds, verdicts });
        let sessions = Arc::new(Sessions::new(limits, IDLE_SESSIONS + threads));
        Ok(Self { rule, threads, sessions, memory })
    }

    /// A verdict for each candidate of each group. `go_on` is called many times a second; if it
    /// returns false, the work stops and gives `None`.
    pub fn score(
        &self,
        groups: &[Group],
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Vec<Vec<Verdict>>>> {
        let keyed = self.keyed(groups)?;
        let (mut verdicts, open) = self.recall(&keyed);
        let Some(mut reads) = self.read_golds(&open, go_on)? else { return Ok(None) };
        let jobs = open.iter().flat_map(|open| self.readings(open, &reads)).collect();
        let Some(candidates) = self.read(jobs, go_on)? else { return Ok(None) };
        reads.extend(candidates);
        for open in &open {
            verdicts.insert(open.key, self.judge(open, &reads)?);
        }
        let of_group =
            |keyed: &Keyed<'_>| keyed.keys.iter().map(|key| verdicts[key].clone()).collect();
        Ok(Some(keyed.iter().map(of_group).collect()))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keyed<'g>(&self, groups: &'g [Group]) -> Result<Vec<Keyed<'g>>> {
        let mut stamps = HashMap::new();
        for database in groups.iter().flat_map(|group| &group.databases) {
            if !stamps.contains_key(database) {
                let now = stamp(database)?;
                if self
                    .memory()
                    .stamps
                    .insert(database.clone(), now)
                    .is_some_and(|then| then != now)
                {
                    self.sessions.close_all();
                }
                stamps.insert(database, now);
            }
        }
        let keyed = groups.iter().map(|group| {
            let stamps: Vec<_> = group.databases.iter().map(|database| stamps[database]).collect();
            let digest = |sql: &String| Digest::of(sql.as_bytes());
            let parts = stamps.iter().copied().chain(group.golds.iter().map(digest));
            let question = parts.fold(Digest::default(), Digest::then);
            let keys = group.candidates.iter().map(|sql| question.then(digest(sql))).collect();
            let golds = group.golds.iter().map(|gold| self.rule.prepare(gold, true)).collect();
            Keyed { group, stamps, golds, keys }
        });
        Ok(keyed.collect())
    }

    /// The verdicts that are remembered, and each other candidate once.
    fn recall<'k>(&self, all: &'k [Keyed<'k>]) -> (HashMap<Digest, Verdict>, Vec<Open<'k>>) {
        let (mut known, mut open, mut met) = (HashMap::new(), Vec::new(), HashSet::new());
        let mut memory = self.memory();
        for keyed in all {
            let candidates = keyed.keys.iter().zip(&keyed.group.candidates);
            for (&key, sql) in candidates.filter(|(key, _)| met.insert(**key)) {
                match memory.verdicts.get(key) {
                    Some(verdict) => drop(known.insert(key, verdict)),
                    None => {
                        open.push(Open { keyed, key, sql, prepared: self.rule.prepare(sql, false) })
                    }
                }
            }
        }
        (known, open)
    }

    fn read_golds(
        &self,
        open: &[Open<'_>],
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Reads>> {
        let (mut reads, mut jobs, mut met) = (Reads::new(), Vec::new(), HashSet::new());
        for Open { keyed, .. } in open {
            for (database, &stamp) in keyed.group.databases.iter().zip(&keyed.stamps) {
                let golds = keyed.golds.iter().map(|gold| (gold_key(stamp, gold), gold));
                for (key, gold) in golds.filter(|(key, _)| met.insert(*key)) {
                    match self.memory().golds.get(key) {
                        Some(read) => drop(reads.insert(key, read)),
                        None => jobs.push((key, self.reading(database, gold, Vec::new()))),
                    }
                }
            }
        }
        let Some(new) = self.read(jobs, go_on)? else { return Ok(None) };
        for (key, gold) in new.iter().filter(|(_, gold)| gold.repeatable) {
            let bytes = gold.result.as_ref().map_or(0, |taken| taken.bytes());
            self.memory().golds.insert(*key, gold.clone(), bytes);
        }
        reads.extend(new);
        Ok(Some(reads))
    }

    /// What must run of a candidate: nothing where every gold has failed.
    fn readings(&self, open: &Open<'_>, reads: &Reads) -> Vec<(Digest, Reading)> {
        if open.is_a_gold() || sql::is_blank(open.sql) {
            return Vec::new();
        }
        let Keyed { group, stamps, golds, .. } = open.keyed;
        let readings = group.databases.iter().zip(stamps).filter_map(|(database, &stamp)| {
            let results = golds.iter().map(|gold| &reads[&gold_key(stamp, gold)].result);
            let golds: Vec<_> = results.flatten().cloned().collect();
            (!golds.is_empty())
                .then(|| (open.read_key(stamp), self.reading(database, &open.prepared, golds)))
        });
        readings.collect()
    }

    fn reading(&self, database: &Path, prepared: &str, golds: Vec<Arc<Taken>>) -> Reading {
        Reading { database: database.into(), sql: prepared.into(), rule: self.rule, golds }
    }

    fn read(
        &self,
        mut keyed: Vec<(Digest, Reading)>,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Reads>> {
        keyed.sort_by_cached_key(|(_, job)| {
            (Reverse(sql::slowness(&job.sql)), job.database.clone().into_os_string())
        });
        let (keys, jobs): (Vec<_>, Vec<_>) = keyed.into_iter().unzip();
        let mut pool = Pool::with_sessions(jobs, Arc::clone(&self.sessions), self.threads);
        let mut read = HashMap::with_capacity(keys.len());
        while !pool.is_done() {
            read.extend(pool.poll(POLL)?.into_iter().map(|(at, ended)| (keys[at], ended)));
            if !pool.is_done() && !go_on() {
                return Ok(None);
            }
        }
        Ok(Some(read))
    }

    /// Judges the candidate as a snapshot's would be, and remembers the verdict if it may.
    fn judge(&self, open: &Open<'_>, reads: &Reads) -> Result<Verdict> {
        let Keyed { group, stamps, golds, .. } = open.keyed;
        let mut is_repeatable = true;
        let mut executed = |sql, key: &dyn Fn(Digest) -> Digest| {
            let found = stamps.iter().map(|stamp| reads.get(&key(*stamp)));
            is_repeatable &= found.clone().flatten().all(|read| read.repeatable);
            let mut results = found.map(|read| read.map(result));
            let (sql, result) = (Some(Cow::Borrowed(sql)), results.next().flatten());
            Answer { sql, result, on_suite: results.collect(), ..Answer::default() }
        };
        let candidate = executed(open.sql, &|stamp| open.read_key(stamp));
        let mut golds = (group.golds.iter().zip(golds))
            .map(|(sql, prepared)| executed(sql, &|stamp| gold_key(stamp, prepared)));
        let gold = golds.next().unwrap_or_default();
        let question = Question { gold, alternatives: golds.collect(), ..Question::default() };
        let judgement = Judge::new(self.rule, None).judge(&question, Some(&candidate))?;
        let failure = match judgement.outcome {
            Outcome::GoldError => question
                .gold
                .failure()
                .or_else(|| question.alternatives.iter().find_map(Answer::failure)),
            _ => candidate.failure(),
        };
        let message = failure.map(|(_, message)| message.to_owned());
        if is_repeatable {
            let bytes = message.as_ref().map_or(0, String::len);
            self.memory().verdicts.insert(open.key, (judgement, message.clone()), bytes);
        }
        Ok((judgement, message))
    }
}

fn result(read: &Read) -> QueryResult<'_> {
    match &read.result {
        Ok(taken) => QueryResult::Rows(taken.rows()),
        Err((kind, message)) => QueryResult::Failure { kind: *kind, message: message.into() },
    }
}

/// Changes when the database does, as far as its files' sizes and times can tell.
fn stamp(database: &Path) -> Result<Digest> {
    let files = [database.to_owned()].into_iter().chain(pending_log(database));
    files.into_iter().try_fold(
        Digest::of(database.as_os_str().as_encoded_bytes()),
        |so_far, file| {
            let facts = file.metadata().map_err(|error| InputError::unreadable(&file, &error))?;
            if facts.len() == 0 {
                return Err(crate::sqlite::broken(database, "the file is empty"));
            }
            let stamp =
                format!("{} {:?} {:?}", facts.len(), facts.modified().ok(), facts.created().ok());
            Ok(so_far.then(Digest::of(stamp.as_bytes())))
        },
    )
}
