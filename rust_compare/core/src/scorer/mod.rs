//! Judges candidates as they come, for rewards: it keeps its connections, what it has read and
//! its verdicts. No thread outlives a call, but for a few whose queries cannot be stopped.
//!
//! A call compiles the texts that are new, runs the golds, and then runs the candidates. Texts
//! with one program run once, and a candidate with its gold's program does not run at all.

mod memory;
mod reading;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::{HashMap, HashSet};

use self::memory::{Compiled, Memory, Read};
use self::reading::{QueryJob, RowsRead};
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::execution::{Execution, Limits};
use crate::judge::{Judge, Judgement, Outcome};
use crate::rule::Rule;
use crate::snapshot::{Answer, QueryResult, Question};
use crate::sql;
use crate::sqlite::{Clock, Compilation, Job, Pool, Query, Sessions, settle, stamp};

const IDLE_SESSIONS: usize = 32;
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

type Reads = HashMap<Digest, Read>;
/// Each database of a call, as it was when the call began.
type Stamps<'g> = HashMap<&'g Path, Digest>;

/// A group with the keys that its work is kept under. They change when a database does.
struct KeyedGroup<'g> {
    group: &'g Group,
    /// Stands for its databases and its golds.
    question: Digest,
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

/// The program of each text that a call needs, by [`text_key`].
struct Programs(HashMap<Digest, Compiled>);

fn text_key(stamp: Digest, prepared: &str) -> Digest {
    stamp.then(Digest::of(prepared.as_bytes()))
}

impl Programs {
    fn of(&self, stamp: Digest, prepared: &str) -> Compiled {
        self.0[&text_key(stamp, prepared)]
    }

    /// The key of what a candidate gave on a database. How much is read of it depends on its golds.
    fn read_key(&self, stamp: Digest, Unjudged { keyed, prepared, .. }: &Unjudged<'_>) -> Digest {
        let own = self.of(stamp, prepared).key;
        let is_a_gold = keyed.golds.iter().any(|gold| self.of(stamp, gold).key == own);
        if is_a_gold { own } else { keyed.question.then(own) }
    }
}

impl KeyedGroup<'_> {
    fn databases(&self) -> impl Iterator<Item = (&PathBuf, Digest)> {
        self.group.databases.iter().zip(self.stamps.iter().copied())
    }
}

/// A query that must be read, unless what it gave is remembered under `key`.
struct Wanted<'k> {
    key: Digest,
    database: &'k Path,
    sql: &'k str,
    program: Compiled,
    golds: Vec<Arc<RowsRead>>,
}

/// What each step of a call needs.
struct Call<'c> {
    stamps: Stamps<'c>,
    go_on: &'c mut dyn FnMut() -> bool,
}

pub struct Scorer {
    rule: Rule,
    clock: Clock,
    threads: usize,
    sessions: Arc<Sessions>,
    memory: Mutex<Memory>,
}

impl Scorer {
    pub fn new(rule: Rule, limits: Limits, clock: Clock, threads: usize) -> Result<Self> {
        if rule == Rule::RVes {
            let cause = "r-ves times each query many times, which only nlsql freeze does";
            return Err(InputError::new("invalid_option", cause).with("option", "rule"));
        }
        let sessions = Arc::new(Sessions::new(limits, IDLE_SESSIONS + threads));
        Ok(Self { rule, clock, threads, sessions, memory: Mutex::default() })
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
        let call = &mut Call { stamps: stamps(groups)?, go_on };
        let keyed = self.keyed(groups, &call.stamps);
        let (mut verdicts, unjudged) = self.recall(&keyed);
        let Some(programs) = self.compile(&unjudged, call)? else { return Ok(None) };
        let golds = wanted_golds(&unjudged, &programs);
        let Some(reads) = self.read(golds, Reads::new(), call)? else { return Ok(None) };
        let candidates = wanted_candidates(&unjudged, &programs, &reads);
        let Some(reads) = self.read(candidates, reads, call)? else { return Ok(None) };
        for unjudged in &unjudged {
            verdicts.insert(unjudged.key, self.judge(unjudged, &programs, &reads)?);
        }
        let of_group =
            |keyed: &KeyedGroup<'_>| keyed.keys.iter().map(|key| verdicts[key].clone()).collect();
        Ok(Some(keyed.iter().map(of_group).collect()))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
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
            KeyedGroup { group, question, stamps, golds, keys }
        });
        keyed.collect()
    }

    /// The verdicts that are remembered, and each other candidate once.
    fn recall<'k>(
        &self,
        all: &'k [KeyedGroup<'k>],
    ) -> (HashMap<Digest, Verdict>, Vec<Unjudged<'k>>) {
        let (mut known, mut unjudged, mut met) = (HashMap::new(), Vec::new(), HashSet::new());
        let memory = self.memory();
        for keyed in all {
            let candidates = keyed.keys.iter().zip(&keyed.group.candidates);
            for (&key, sql) in candidates.filter(|(key, _)| met.insert(**key)) {
                match memory.verdicts.get(&key) {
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

    fn compile(&self, unjudged: &[Unjudged<'_>], call: &mut Call<'_>) -> Result<Option<Programs>> {
        let (mut programs, mut new) = (HashMap::new(), Vec::new());
        let memory = self.memory();
        for Unjudged { keyed, prepared, .. } in unjudged {
            for (database, stamp) in keyed.databases() {
                for sql in keyed.golds.iter().chain([prepared]) {
                    programs.entry(text_key(stamp, sql)).or_insert_with_key(|&key| {
                        memory.programs.get(&key).copied().unwrap_or_else(|| {
                            new.push((stamp, key, database, sql));
                            Compiled { key, is_steady: false, slowness: 0 }
                        })
                    });
                }
            }
        }
        drop(memory);
        new.sort_by_key(|(stamp, ..)| *stamp);
        let job = |&(_, _, database, sql): &(_, _, &PathBuf, &Cow<'_, str>)| {
            Compilation(Query { database: database.clone(), sql: sql.to_string() })
        };
        let Some(ended) = self.run(new.iter().map(job).collect(), call)? else { return Ok(None) };
        let mut memory = self.memory();
        // A text that does not compile stands for itself, and gets its own error when it runs.
        for ((stamp, text, ..), ended) in new.into_iter().zip(ended) {
            let Ok(program) = ended.result else { continue };
            let key = program.key.map_or(text, |key| stamp.then(key));
            let compiled =
                Compiled { key, is_steady: program.key.is_some(), slowness: program.slowness };
            programs.insert(text, compiled);
            memory.programs.insert(text, compiled);
        }
        Ok(Some(Programs(programs)))
    }

    /// Adds what is wanted to `reads`. Each query that is not remembered runs once.
    fn read(
        &self,
        mut wanted: Vec<Wanted<'_>>,
        mut reads: Reads,
        call: &mut Call<'_>,
    ) -> Result<Option<Reads>> {
        let (memory, mut met) = (self.memory(), HashSet::new());
        wanted.retain(|Wanted { key, .. }| {
            if let Some(read) = memory.reads.get(key) {
                reads.insert(*key, read.clone());
            }
            !reads.contains_key(key) && met.insert(*key)
        });
        drop(memory);
        wanted.sort_by_key(|own| (Reverse(own.program.slowness), own.database.as_os_str()));
        let keys: Vec<_> = wanted.iter().map(|own| own.key).collect();
        let jobs = wanted.into_iter().map(|Wanted { database, sql, program, golds, .. }| {
            let (database, sql, is_steady) = (database.into(), sql.into(), program.is_steady);
            QueryJob { database, sql, rule: self.rule, golds, is_steady }
        });
        let Some(ended) = self.run(jobs.collect(), call)? else { return Ok(None) };
        let mut memory = self.memory();
        for (key, read) in keys.into_iter().zip(ended) {
            if read.repeatable {
                memory.reads.insert(key, read.clone());
            }
            reads.insert(key, read);
        }
        Ok(Some(reads))
    }

    /// What is read while a database changes belongs to neither version, even if it is an error.
    fn run<J: Job>(
        &self,
        jobs: Vec<J>,
        call: &mut Call<'_>,
    ) -> Result<Option<Vec<Execution<J::Output>>>> {
        if jobs.is_empty() {
            return Ok(Some(Vec::new()));
        }
        self.require_few_left_running()?;
        let sessions = Arc::clone(&self.sessions);
        let pool = Pool::with_sessions(jobs, sessions, self.clock.clone(), self.threads);
        let ended = pool.finish(|| self.require_few_left_running().map(|()| (call.go_on)()));
        let Some(ended) = ended.transpose() else { return Ok(None) };
        match call.stamps.iter().find(|(database, then)| stamp(database).ok() != Some(**then)) {
            Some((database, _)) => {
                let cause = "the database keeps changing while it is read; score against a copy";
                Err(InputError::new("database_changed", cause).in_file(database))
            }
            None => self.require_few_left_running().and(ended).map(Some),
        }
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
    fn judge(
        &self,
        unjudged: &Unjudged<'_>,
        programs: &Programs,
        reads: &Reads,
    ) -> Result<Verdict> {
        let KeyedGroup { group, stamps, golds, .. } = unjudged.keyed;
        let mut is_repeatable = true;
        let mut executed = |sql, key: &dyn Fn(Digest) -> Digest| {
            let found = stamps.iter().map(|stamp| reads.get(&key(*stamp)));
            is_repeatable &= found.clone().flatten().all(|read| read.repeatable);
            let mut results = found.map(|read| read.map(result));
            let (sql, result) = (Some(Cow::Borrowed(sql)), results.next().flatten());
            Answer { sql, result, on_suite: results.collect(), ..Answer::default() }
        };
        let candidate = executed(unjudged.sql, &|stamp| programs.read_key(stamp, unjudged));
        let mut golds = (group.golds.iter().zip(golds))
            .map(|(sql, prepared)| executed(sql, &|stamp| programs.of(stamp, prepared).key));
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
            self.memory().verdicts.insert(unjudged.key, (judgement, message.clone()));
        }
        Ok((judgement, message))
    }
}

fn wanted_golds<'k>(unjudged: &[Unjudged<'k>], programs: &Programs) -> Vec<Wanted<'k>> {
    let (mut wanted, mut met) = (Vec::new(), HashSet::new());
    for Unjudged { keyed, .. } in unjudged.iter().filter(|own| met.insert(own.keyed.question)) {
        for (database, stamp) in keyed.databases() {
            wanted.extend(keyed.golds.iter().map(|sql| {
                let program = programs.of(stamp, sql);
                Wanted { key: program.key, database, sql, program, golds: Vec::new() }
            }));
        }
    }
    wanted
}

/// A candidate need not run where every gold has failed.
fn wanted_candidates<'k>(
    unjudged: &'k [Unjudged<'k>],
    programs: &Programs,
    reads: &Reads,
) -> Vec<Wanted<'k>> {
    let mut wanted = Vec::new();
    for own in unjudged.iter().filter(|own| !sql::is_blank(own.sql)) {
        for (database, stamp) in own.keyed.databases() {
            let golds = own.keyed.golds.iter().map(|gold| programs.of(stamp, gold).key);
            let golds: Vec<_> = golds.flat_map(|key| &reads[&key].result).cloned().collect();
            if !golds.is_empty() {
                let (key, sql) = (programs.read_key(stamp, own), &*own.prepared);
                wanted.push(Wanted { key, database, sql, program: programs.of(stamp, sql), golds });
            }
        }
    }
    wanted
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
