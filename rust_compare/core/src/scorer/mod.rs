//! Judges candidates as they come, for rewards: it keeps its connections, the golds' results and
//! its verdicts. No thread outlives a call, but for a few whose queries cannot be stopped.

mod reading;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use self::reading::{QueryJob, RowsRead};
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::execution::{Execution, Limits};
use crate::judge::{Judge, Judgement, Outcome};
use crate::rule::Rule;
use crate::snapshot::{Answer, QueryResult, Question};
use crate::sql;
use crate::sqlite::{Clock, Pool, Sessions, settle, stamp};

const IDLE_SESSIONS: usize = 32;
const GOLD_BYTES: u64 = 256 << 20;
const VERDICT_BYTES: u64 = 32 << 20;
/// About how many entries fill each cache. It sizes their record of what was evicted.
const CACHE_ENTRIES: usize = 100_000;
const POLL: Duration = Duration::from_millis(20);
/// How often a call starts, if a database changes under it each time.
const ATTEMPTS: usize = 3;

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

type Read = Execution<Arc<RowsRead>>;
type Reads = HashMap<Digest, Read>;
/// Each database of a call, as it was when the call began.
type Stamps<'g> = HashMap<&'g Path, Digest>;

/// A group with the keys that its work is kept under. They change when a database does.
struct KeyedGroup<'g> {
    group: &'g Group,
    /// For each database.
    stamps: Vec<Digest>,
    /// Each gold as it runs under the rule.
    golds: Vec<Cow<'g, str>>,
    /// For each candidate's verdict.
    keys: Vec<Digest>,
}

/// A candidate that has no verdict yet.
struct Unjudged<'k> {
    keyed: &'k KeyedGroup<'k>,
    key: Digest,
    sql: &'k str,
    prepared: Cow<'k, str>,
}

fn gold_key(stamp: Digest, prepared: &str) -> Digest {
    stamp.then(Digest::of(prepared.as_bytes()))
}

impl Unjudged<'_> {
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
    clock: Clock,
    threads: usize,
    sessions: Arc<Sessions>,
    caches: Mutex<Caches>,
}

struct Caches {
    golds: Cache<Digest, Read, Bytes>,
    verdicts: Cache<Digest, Verdict, Bytes>,
}

/// Weighs a cache's entry by the memory that it takes.
struct Bytes;

impl Weighter<Digest, Read> for Bytes {
    fn weight(&self, _: &Digest, read: &Read) -> u64 {
        let held = read.result.as_ref().map_or_else(|(_, error)| error.len(), |rows| rows.bytes());
        (size_of::<(Digest, Read, RowsRead)>() + held) as u64
    }
}

impl Weighter<Digest, Verdict> for Bytes {
    fn weight(&self, _: &Digest, (_, message): &Verdict) -> u64 {
        (size_of::<(Digest, Verdict)>() + message.as_ref().map_or(0, String::len)) as u64
    }
}

impl Scorer {
    pub fn new(rule: Rule, limits: Limits, clock: Clock, threads: usize) -> Result<Self> {
        if rule == Rule::RVes {
            let cause = "r-ves times each query many times, which only nlsql freeze does";
            return Err(InputError::new("invalid_option", cause).with("option", "rule"));
        }
        let golds = Cache::with_weighter(CACHE_ENTRIES, GOLD_BYTES, Bytes);
        let verdicts = Cache::with_weighter(CACHE_ENTRIES, VERDICT_BYTES, Bytes);
        let caches = Mutex::new(Caches { golds, verdicts });
        let sessions = Arc::new(Sessions::new(limits, IDLE_SESSIONS + threads));
        Ok(Self { rule, clock, threads, sessions, caches })
    }

    /// A verdict for each candidate of each group. `go_on` is called many times a second; if it
    /// returns false, the work stops and gives `None`.
    pub fn score(
        &self,
        groups: &[Group],
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Vec<Vec<Verdict>>>> {
        let mut retries = 1..ATTEMPTS;
        loop {
            match self.attempt(groups, go_on) {
                Err(error) if error.reason() == "database_changed" && retries.next().is_some() => {}
                ended => return ended,
            }
        }
    }

    fn attempt(
        &self,
        groups: &[Group],
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Vec<Vec<Verdict>>>> {
        let stamps = stamps(groups)?;
        let keyed = self.keyed(groups, &stamps);
        let (mut verdicts, unjudged) = self.recall(&keyed);
        let Some(mut reads) = self.read_golds(&unjudged, &stamps, go_on)? else { return Ok(None) };
        let jobs = unjudged.iter().flat_map(|unjudged| self.jobs(unjudged, &reads)).collect();
        let Some(candidates) = self.read(jobs, &stamps, go_on)? else { return Ok(None) };
        reads.extend(candidates);
        for unjudged in &unjudged {
            verdicts.insert(unjudged.key, self.judge(unjudged, &reads)?);
        }
        let of_group =
            |keyed: &KeyedGroup<'_>| keyed.keys.iter().map(|key| verdicts[key].clone()).collect();
        Ok(Some(keyed.iter().map(of_group).collect()))
    }

    fn caches(&self) -> MutexGuard<'_, Caches> {
        self.caches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keyed<'g>(&self, groups: &'g [Group], stamps: &Stamps<'_>) -> Vec<KeyedGroup<'g>> {
        let keyed = groups.iter().map(|group| {
            let stamps: Vec<_> =
                group.databases.iter().map(|database| stamps[database.as_path()]).collect();
            let digest = |sql: &String| Digest::of(sql.as_bytes());
            let parts = stamps.iter().copied().chain(group.golds.iter().map(digest));
            let question = parts.fold(Digest::default(), Digest::then);
            let keys = group.candidates.iter().map(|sql| question.then(digest(sql))).collect();
            let golds = group.golds.iter().map(|gold| self.rule.prepare(gold, true)).collect();
            KeyedGroup { group, stamps, golds, keys }
        });
        keyed.collect()
    }

    /// The verdicts that are remembered, and each other candidate once.
    fn recall<'k>(
        &self,
        all: &'k [KeyedGroup<'k>],
    ) -> (HashMap<Digest, Verdict>, Vec<Unjudged<'k>>) {
        let (mut known, mut unjudged, mut met) = (HashMap::new(), Vec::new(), HashSet::new());
        let caches = self.caches();
        for keyed in all {
            let candidates = keyed.keys.iter().zip(&keyed.group.candidates);
            for (&key, sql) in candidates.filter(|(key, _)| met.insert(**key)) {
                match caches.verdicts.get(&key) {
                    Some(verdict) => drop(known.insert(key, verdict.clone())),
                    None => unjudged.push(Unjudged {
                        keyed,
                        key,
                        sql,
                        prepared: self.rule.prepare(sql, false),
                    }),
                }
            }
        }
        (known, unjudged)
    }

    fn read_golds(
        &self,
        unjudged: &[Unjudged<'_>],
        stamps: &Stamps<'_>,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Reads>> {
        let (mut reads, mut jobs, mut met) = (Reads::new(), Vec::new(), HashSet::new());
        for Unjudged { keyed, .. } in unjudged {
            for (database, &stamp) in keyed.group.databases.iter().zip(&keyed.stamps) {
                let golds = keyed.golds.iter().map(|gold| (gold_key(stamp, gold), gold));
                for (key, gold) in golds.filter(|(key, _)| met.insert(*key)) {
                    match self.caches().golds.get(&key) {
                        Some(read) => drop(reads.insert(key, read.clone())),
                        None => jobs.push((key, self.job(database, gold, Vec::new()))),
                    }
                }
            }
        }
        let Some(new) = self.read(jobs, stamps, go_on)? else { return Ok(None) };
        for (key, gold) in new.iter().filter(|(_, gold)| gold.repeatable) {
            self.caches().golds.insert(*key, gold.clone());
        }
        reads.extend(new);
        Ok(Some(reads))
    }

    /// What must run of a candidate: nothing where every gold has failed.
    fn jobs(&self, unjudged: &Unjudged<'_>, reads: &Reads) -> Vec<(Digest, QueryJob)> {
        if unjudged.is_a_gold() || sql::is_blank(unjudged.sql) {
            return Vec::new();
        }
        let KeyedGroup { group, stamps, golds, .. } = unjudged.keyed;
        let jobs = group.databases.iter().zip(stamps).filter_map(|(database, &stamp)| {
            let results = golds.iter().map(|gold| &reads[&gold_key(stamp, gold)].result);
            let golds: Vec<_> = results.flatten().cloned().collect();
            (!golds.is_empty())
                .then(|| (unjudged.read_key(stamp), self.job(database, &unjudged.prepared, golds)))
        });
        jobs.collect()
    }

    fn job(&self, database: &Path, prepared: &str, golds: Vec<Arc<RowsRead>>) -> QueryJob {
        QueryJob { database: database.into(), sql: prepared.into(), rule: self.rule, golds }
    }

    /// What is read while a database changes belongs to neither version, even if it is an error.
    fn read(
        &self,
        jobs: Vec<(Digest, QueryJob)>,
        stamps: &Stamps<'_>,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Reads>> {
        if jobs.is_empty() {
            return Ok(Some(Reads::new()));
        }
        let Some(reads) = self.run(jobs, go_on).transpose() else { return Ok(None) };
        match stamps.iter().find(|(database, then)| stamp(database).ok() != Some(**then)) {
            Some((database, _)) => {
                let cause = "the database keeps changing while it is read; score against a copy";
                Err(InputError::new("database_changed", cause).in_file(database))
            }
            None => reads.map(Some),
        }
    }

    fn run(
        &self,
        mut keyed: Vec<(Digest, QueryJob)>,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Reads>> {
        keyed.sort_by_cached_key(|(_, job)| {
            (Reverse(sql::slowness(&job.sql)), job.database.clone().into_os_string())
        });
        let (keys, jobs): (Vec<_>, Vec<_>) = keyed.into_iter().unzip();
        self.require_few_left_running()?;
        let sessions = Arc::clone(&self.sessions);
        let mut pool = Pool::with_sessions(jobs, sessions, self.clock.clone(), self.threads);
        let mut read = HashMap::with_capacity(keys.len());
        while !pool.is_done() {
            read.extend(pool.poll(POLL)?.into_iter().map(|(at, ended)| (keys[at], ended)));
            self.require_few_left_running()?;
            if !pool.is_done() && !go_on() {
                return Ok(None);
            }
        }
        Ok(Some(read))
    }

    /// Each holds a thread and its memory, and enough of them would make right answers time out.
    fn require_few_left_running(&self) -> Result<()> {
        let count = self.sessions.left_running();
        if count <= self.threads.max(2) {
            return Ok(());
        }
        let cause = format!(
            "{count} queries are past their time limit and cannot be stopped, so nothing was \
             scored; wait for them to end, or score in a new process with a lower max_memory"
        );
        Err(InputError::new("unstoppable_queries", cause))
    }

    /// Judges the candidate as a snapshot's would be, and remembers the verdict if it may.
    fn judge(&self, unjudged: &Unjudged<'_>, reads: &Reads) -> Result<Verdict> {
        let KeyedGroup { group, stamps, golds, .. } = unjudged.keyed;
        let mut is_repeatable = true;
        let mut executed = |sql, key: &dyn Fn(Digest) -> Digest| {
            let found = stamps.iter().map(|stamp| reads.get(&key(*stamp)));
            is_repeatable &= found.clone().flatten().all(|read| read.repeatable);
            let mut results = found.map(|read| read.map(result));
            let (sql, result) = (Some(Cow::Borrowed(sql)), results.next().flatten());
            Answer { sql, result, on_suite: results.collect(), ..Answer::default() }
        };
        let candidate = executed(unjudged.sql, &|stamp| unjudged.read_key(stamp));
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
            self.caches().verdicts.insert(unjudged.key, (judgement, message.clone()));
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

fn stamps(groups: &[Group]) -> Result<Stamps<'_>> {
    let mut stamps = Stamps::new();
    for database in groups.iter().flat_map(|group| &group.databases) {
        if !stamps.contains_key(database.as_path()) {
            settle(database);
            stamps.insert(database, stamp(database)?);
        }
    }
    Ok(stamps)
}
