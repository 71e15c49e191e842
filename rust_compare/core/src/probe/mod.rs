//! Finds matches that are luck: small variants of the database on which the two queries disagree.
//!
//! A [`blueprint`] says what a variant must honour. For one pair, a [`plan`] picks the tables and
//! the values, by what the queries [`aim`] at. The [`search`] has [`draw`] make variants until the
//! [`oracle`] accepts one, which [`shrink`] makes small, [`cause`] explains and [`script`] writes down.

mod aim;
mod blueprint;
mod cause;
mod dates;
mod domain;
mod draw;
mod elsewhere;
mod oracle;
mod plan;
mod pool;
mod rewrite;
mod scratch;
mod script;
mod search;
mod shrink;
mod tree;
mod variant;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde::Serialize;

use self::blueprint::Blueprint;
pub use self::blueprint::Fact;
pub use self::elsewhere::{result_comment, results_differ};
use self::script::Finding;
use crate::error::Result;
use crate::judge::{Judge, Outcome};
use crate::snapshot::{Question, Reader, Reading, Source};
use crate::sql::fingerprint;

#[derive(Debug)]
pub struct Options {
    pub databases: BTreeMap<String, Database>,
    /// The most that are tried for one pair.
    pub variants: u64,
    pub seed: u64,
    pub jobs: Option<usize>,
    pub clock: crate::sqlite::Clock,
}

#[derive(Debug)]
pub struct Database {
    pub path: PathBuf,
    pub facts: Vec<Fact>,
}

/// A candidate that matches its gold.
struct Case {
    question_id: String,
    rank: usize,
    db_id: String,
    text: String,
    /// Each with the columns that count. It is empty if an answer came with no SQL.
    golds: Vec<(String, Vec<usize>)>,
    sql: String,
}

#[derive(Debug, Serialize)]
pub struct Probed {
    question_id: String,
    /// From 1.
    rank: usize,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", content = "detail", rename_all = "snake_case")]
enum Verdict {
    SameSql,
    Agrees,
    Differs(Box<Finding>),
    Untested(Skip),
}

/// Why nothing was learnt of a pair.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Skip {
    NoSql,
    Unparsed,
    Random,
    VirtualTable,
    Fails,
    NoRowSelected,
}

/// Probes every candidate that matches. `progress` is called several times a second with the
/// pairs that are done and their number; if it returns false, the work stops and gives `None`.
pub fn probe(
    source: Source<'_>,
    options: &Options,
    mut progress: impl FnMut(usize, usize) -> bool,
) -> Result<Option<Vec<Probed>>> {
    let snapshot = Reader::open(source)?;
    let (rule, header) = (snapshot.rule(None)?, snapshot.header.clone());
    let judge = Judge::new(rule, header.as_ref());
    let blocks =
        snapshot.fold(&Reading::default(), |cases, question| add_cases(cases, &judge, question))?;
    let cases: Vec<Case> = blocks.into_iter().flatten().collect();
    let mut blueprints = BTreeMap::new();
    for (header, (db_id, source)) in
        header.iter().flat_map(|h| options.databases.iter().map(move |db| (h, db)))
    {
        let is_private = header.limits.get("keep_rows").and_then(|rows| rows.as_u64()) == Some(0);
        let tables = header.databases.get(db_id).map_or(&[][..], |database| &database.tables);
        blueprints.insert(db_id, Blueprint::read(&source.path, tables, &source.facts, is_private)?);
    }

    let (next, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let verdict_on = |case: &Case| match blueprints.get(&case.db_id) {
        _ if case.golds.iter().any(|(gold, _)| fingerprint(gold) == fingerprint(&case.sql)) => {
            Verdict::SameSql
        }
        Some(blueprint) if !case.golds.is_empty() => {
            search::search(case, blueprint, rule, options, &stop).unwrap_or_else(Verdict::Untested)
        }
        _ => Verdict::Untested(Skip::NoSql),
    };
    let mut verdicts = BTreeMap::new();
    std::thread::scope(|scope| {
        let (sender, receiver) = channel();
        for sender in vec![sender; options.jobs.unwrap_or_else(crate::cores).min(cases.len())] {
            let (next, stop, cases, verdict_on) = (&next, &stop, &cases, &verdict_on);
            let work = move || {
                options.clock.pin();
                let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                let mut places =
                    places.take_while(|at| *at < cases.len() && !stop.load(Ordering::Relaxed));
                places.try_for_each(|at| sender.send((at, verdict_on(&cases[at])))).is_ok()
            };
            crate::sqlite::thread().spawn_scoped(scope, work).expect("the system refused a thread");
        }
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok((at, verdict)) => drop(verdicts.insert(at, verdict)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if !stop.load(Ordering::Relaxed) && !progress(verdicts.len(), cases.len()) {
                stop.store(true, Ordering::Relaxed);
            }
        }
    });
    let probed = cases.into_iter().zip(verdicts.into_values());
    let probed = probed.map(|(Case { question_id, rank, .. }, verdict)| Probed {
        question_id,
        rank,
        verdict,
    });
    Ok((!stop.into_inner()).then(|| probed.collect()))
}

fn add_cases(cases: &mut Vec<Case>, judge: &Judge<'_>, question: &Question<'_>) -> Result<()> {
    // A refusal is right or wrong whatever the data.
    if question.expects_no_sql().is_some() {
        return Ok(());
    }
    for (candidate, rank) in question.candidates.iter().zip(1..) {
        if judge.judge(question, Some(candidate))?.outcome != Outcome::Match {
            continue;
        }
        let golds = question.golds().enumerate();
        let golds = golds.filter(|(_, gold)| gold.failure().is_none()).map(|(number, gold)| {
            Some((gold.sql.as_deref()?.to_owned(), question.condition_cols(number).to_vec()))
        });
        cases.push(Case {
            question_id: question.id.to_string(),
            rank,
            db_id: question.db_id.as_deref().unwrap_or_default().into(),
            text: question.text.as_deref().unwrap_or_default().into(),
            golds: candidate.sql.as_ref().and_then(|_| golds.collect()).unwrap_or_default(),
            sql: candidate.sql.as_deref().unwrap_or_default().into(),
        });
    }
    Ok(())
}
