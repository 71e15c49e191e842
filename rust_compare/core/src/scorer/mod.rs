//! Judges candidates as they come, for rewards: it keeps its connections, the golds' results and
//! its verdicts. No thread outlives a call.

mod reading;
pub mod recent;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;

use self::reading::{Reading, Whole};
use self::recent::Recent;
use crate::digest::Digest;
use crate::error::{InputError, Result};
use crate::execution::{ErrorKind, Execution, Limits};
use crate::judge::{Judgement, Outcome, Weakness};
use crate::rule::{Comparison, Pair, Rule, Side};
use crate::sql;
use crate::sqlite::{Pool, Sessions, pending_log};

const IDLE_SESSIONS: usize = 32;
const GOLD_BYTES: usize = 256 << 20;
const VERDICT_BYTES: usize = 32 << 20;
const POLL: Duration = Duration::from_millis(20);

pub struct Task<'a> {
    pub database: &'a Path,
    pub gold: &'a str,
    pub sql: &'a str,
}

/// With the engine's message, if a query failed.
pub type Verdict = (Judgement, Option<String>);

type Read = Execution<Option<Arc<Whole>>>;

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

    /// A verdict for each task. Queries start in the tasks' order. `go_on` is called many times a
    /// second; if it returns false, the work stops and gives `None`.
    pub fn score(
        &self,
        tasks: &[Task<'_>],
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<Vec<Verdict>>> {
        let keys = self.keys(tasks)?;
        let (mut verdicts, mut golds) = (HashMap::new(), HashMap::new());
        let (mut open, mut new_golds) = (Vec::new(), Vec::new());
        let mut memory = self.memory();
        for (task, &[gold, pair]) in tasks.iter().zip(&keys) {
            if verdicts
                .try_insert(pair, memory.verdicts.get(pair))
                .is_ok_and(|known| known.is_none())
            {
                open.push((task, gold, pair));
                if golds.try_insert(gold, memory.golds.get(gold)).is_ok_and(|known| known.is_none())
                {
                    new_golds.push((gold, self.reading(task.database, task.gold, None)));
                }
            }
        }
        drop(memory);

        let Some(read) = self.read(new_golds, go_on)? else { return Ok(None) };
        for (key, gold) in read {
            if gold.repeatable {
                let bytes = gold.result.iter().flatten().map(|whole| whole.bytes()).sum();
                self.memory().golds.insert(key, gold.clone(), bytes);
            }
            golds.insert(key, Some(gold));
        }
        let gold_of = |key: &Digest| golds[key].as_ref().expect("every gold has been read");
        let candidates = open.iter().filter_map(|(task, gold, pair)| {
            let whole = gold_of(gold).result.clone().ok()?;
            let reading = self.reading(task.database, task.sql, whole);
            let is_the_gold = reading.sql == self.rule.prepare(task.gold, true);
            (!is_the_gold && !sql::is_blank(task.sql)).then_some((*pair, reading))
        });
        let Some(read) = self.read(candidates.collect(), go_on)? else { return Ok(None) };
        for (task, gold, pair) in open {
            let (gold, candidate) = (gold_of(&gold), read.get(&pair).unwrap_or(gold_of(&gold)));
            let verdict = self.judge(task, gold, candidate)?;
            if gold.repeatable && candidate.repeatable {
                let bytes = verdict.1.as_ref().map_or(0, String::len);
                self.memory().verdicts.insert(pair, verdict.clone(), bytes);
            }
            verdicts.insert(pair, Some(verdict));
        }
        Ok(keys.iter().map(|[_, pair]| verdicts[pair].clone()).collect())
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For each task, the key of its gold and that of the pair. They change with the database.
    fn keys(&self, tasks: &[Task<'_>]) -> Result<Vec<[Digest; 2]>> {
        let mut stamps = HashMap::new();
        for task in tasks {
            if !stamps.contains_key(task.database) {
                let now = stamp(task.database)?;
                if self
                    .memory()
                    .stamps
                    .insert(task.database.into(), now)
                    .is_some_and(|then| then != now)
                {
                    self.sessions.close_all();
                }
                stamps.insert(task.database, now);
            }
        }
        let keys = tasks.iter().map(|task| {
            let gold = stamps[task.database].then(Digest::of(task.gold.as_bytes()));
            [gold, gold.then(Digest::of(task.sql.as_bytes()))]
        });
        Ok(keys.collect())
    }

    fn reading(&self, database: &Path, sql: &str, gold: Option<Arc<Whole>>) -> Reading {
        let sql = self.rule.prepare(sql, gold.is_none()).into_owned();
        Reading { database: database.into(), sql, rule: self.rule, gold }
    }

    fn read(
        &self,
        keyed: Vec<(Digest, Reading)>,
        go_on: &mut impl FnMut() -> bool,
    ) -> Result<Option<HashMap<Digest, Read>>> {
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

    fn judge(&self, task: &Task<'_>, gold: &Read, candidate: &Read) -> Result<Verdict> {
        let failed =
            |outcome: Outcome, message: &String| Ok((outcome.into(), Some(message.clone())));
        let (gold, candidate) = match (&gold.result, &candidate.result) {
            (Err((_, message)), _) => return failed(Outcome::GoldError, message),
            _ if sql::is_blank(task.sql) => return Ok((Outcome::NoAnswer.into(), None)),
            (_, Err((ErrorKind::Timeout, message))) => {
                return failed(Outcome::PredTimeout, message);
            }
            (_, Err((_, message))) => return failed(Outcome::PredError, message),
            (Ok(Some(gold)), Ok(Some(candidate))) => (gold.rows(), candidate.rows()),
            _ => return Ok((Outcome::Mismatch.into(), None)),
        };
        let pair = Pair::alone(Side::Stored(&gold), Side::Stored(&candidate), Some(task.gold));
        let judgement = match self.rule.compare(&pair)? {
            Comparison::Undecided => Outcome::Undecided.into(),
            Comparison::Mismatch { score } => Judgement { score, ..Outcome::Mismatch.into() },
            Comparison::Match { same_duplicates, same_order, score } => {
                let (same, texts) =
                    ((same_duplicates, same_order), (Some(task.gold), Some(task.sql)));
                let weakness = Weakness::of(gold.summary.blank, same, texts);
                Judgement { score, weakness, ..Outcome::Match.into() }
            }
        };
        Ok((judgement, None))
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
