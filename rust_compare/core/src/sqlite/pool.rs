//! Runs a list of queries on worker threads. The thread that polls is the watchdog.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::InterruptHandle;

use super::session::Session;
use crate::error::Result;
use crate::execution::{Execution, Limits};

/// SQLite notices an interrupt only between steps, and one step (`instr` on two huge strings)
/// can take hours. A worker that has not answered this long after its limit is left behind.
const GRACE_SECONDS: f64 = 1.0;

/// Connections that a worker keeps open; each holds a page cache and a file descriptor.
const OPEN_SESSIONS: usize = 2;

/// Finished results that may wait for the next poll.
const BACKLOG: usize = 256;

pub struct Query {
    pub database: PathBuf,
    pub sql: String,
}

struct Work {
    queries: Vec<Query>,
    next: AtomicUsize,
    limits: Limits,
}

struct Running {
    query: usize,
    started: Instant,
    interrupter: InterruptHandle,
}

/// What a worker is running. Whoever takes it out reports that query.
type Slot = Arc<Mutex<Option<Running>>>;
type Report = thread::Result<Result<(usize, Execution)>>;

/// Dropping the pool stops its queries.
pub struct Pool {
    work: Arc<Work>,
    slots: Vec<Slot>,
    sender: SyncSender<Report>,
    receiver: Receiver<Report>,
    unreported: usize,
}

impl Pool {
    /// Starts the queries in their order, so those on one database should stand together.
    pub fn start(queries: Vec<Query>, limits: Limits, threads: usize) -> Self {
        let unreported = queries.len();
        let work = Arc::new(Work { queries, next: AtomicUsize::new(0), limits });
        let (sender, receiver) = sync_channel(BACKLOG);
        let slots = (0..threads.max(1).min(unreported)).map(|_| spawn(&work, &sender)).collect();
        Self { work, slots, sender, receiver, unreported }
    }

    pub fn is_done(&self) -> bool {
        self.unreported == 0
    }

    /// Returns the queries that have ended, each with its position, after at most `wait`.
    /// Time limits are enforced here, so it must be called until [`Self::is_done`].
    pub fn poll(&mut self, wait: Duration) -> Result<Vec<(usize, Execution)>> {
        let deadline = Instant::now() + wait;
        let mut ended = self.stop_overdue();
        while ended.len() < self.unreported.min(BACKLOG) {
            let left = deadline.saturating_duration_since(Instant::now());
            let Ok(report) = self.receiver.recv_timeout(left) else { break };
            ended.push(report.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        self.unreported -= ended.len();
        Ok(ended)
    }

    fn stop_overdue(&mut self) -> Vec<(usize, Execution)> {
        let limits = &self.work.limits;
        let mut abandoned = Vec::new();
        for slot in &mut self.slots {
            let mut guard = lock(slot);
            let Some(running) = &*guard else { continue };
            let seconds = running.started.elapsed().as_secs_f64();
            if seconds > limits.timeout {
                running.interrupter.interrupt();
            }
            if seconds > limits.timeout + GRACE_SECONDS {
                abandoned.push((running.query, Execution::timed_out(limits, seconds)));
                *guard = None;
                drop(guard);
                *slot = spawn(&self.work, &self.sender);
            }
        }
        abandoned
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.work.next.store(self.work.queries.len(), Ordering::Relaxed);
        // An interrupt is lost if it comes just before a query starts, so it is repeated.
        let deadline = Instant::now() + Duration::from_millis(200);
        while self.slots.iter().any(|slot| Arc::strong_count(slot) > 1) && Instant::now() < deadline
        {
            for slot in &self.slots {
                lock(slot).iter().for_each(|running| running.interrupter.interrupt());
            }
            self.receiver.try_iter().for_each(drop);
            thread::sleep(Duration::from_micros(200));
        }
    }
}

fn lock(slot: &Slot) -> MutexGuard<'_, Option<Running>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spawn(work: &Arc<Work>, sender: &SyncSender<Report>) -> Slot {
    let slot = Slot::default();
    let (work, sender, own) = (Arc::clone(work), sender.clone(), Arc::clone(&slot));
    let worker = move || {
        let outcome = catch_unwind(AssertUnwindSafe(|| serve(&work, &own, &sender)));
        // If nobody listens, the pool is gone and nobody needs to know.
        let _ = match outcome {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => sender.send(Ok(Err(error))),
            Err(panic) => sender.send(Err(panic)),
        };
    };
    super::thread().spawn(worker).expect("the system refused a thread");
    slot
}

fn serve(work: &Work, slot: &Slot, sender: &SyncSender<Report>) -> Result<()> {
    let mut sessions: VecDeque<(&PathBuf, Session)> = VecDeque::new();
    loop {
        let index = work.next.fetch_add(1, Ordering::Relaxed);
        let Some(query) = work.queries.get(index) else { return Ok(()) };
        let open = sessions.iter().position(|(path, _)| **path == query.database);
        if open.is_none() {
            sessions.truncate(OPEN_SESSIONS - 1);
            sessions.push_front((&query.database, Session::open(&query.database, work.limits)?));
        }
        let session = &sessions[open.unwrap_or(0)].1;
        let interrupter = session.interrupter();
        *lock(slot) = Some(Running { query: index, started: Instant::now(), interrupter });
        let execution = session.run(&query.sql)?;
        let was_abandoned = lock(slot).take().is_none();
        if was_abandoned || sender.send(Ok(Ok((index, execution)))).is_err() {
            return Ok(());
        }
    }
}
