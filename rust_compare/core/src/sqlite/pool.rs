//! Runs a list of queries on worker threads. The thread that polls is the watchdog.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::InterruptHandle;

use super::clock::Clock;
use super::idle::Sessions;
use super::program::Program;
use super::session::Session;
use crate::error::Result;
use crate::execution::{Execution, Limits, Recorder};
use crate::snapshot::Rows;

/// SQLite notices an interrupt only between steps, and one step (`instr` on two huge strings)
/// can take hours. A worker that has not answered this long after its limit is left behind.
const GRACE_SECONDS: f64 = 1.0;

/// Finished results that may wait for the next poll.
const BACKLOG: usize = 256;

const POLL: Duration = Duration::from_millis(20);

/// What a worker does with a query.
pub trait Job: Send + Sync + 'static {
    type Output: Send + 'static;

    fn database(&self) -> &Path;
    fn run(&self, session: &Session) -> Result<Execution<Self::Output>>;
}

/// A query whose result is recorded for a snapshot.
pub struct Query {
    pub database: PathBuf,
    pub sql: String,
}

impl Job for Query {
    type Output = Rows<'static>;

    fn database(&self) -> &Path {
        &self.database
    }

    fn run(&self, session: &Session) -> Result<Execution> {
        session.run(&self.sql, Recorder::new(session.limits()))
    }
}

/// A query that is compiled and not run.
pub struct Compilation(pub Query);

impl Job for Compilation {
    type Output = Program;

    fn database(&self) -> &Path {
        &self.0.database
    }

    fn run(&self, session: &Session) -> Result<Execution<Program>> {
        session.compile(&self.0.sql)
    }
}

struct Work<J> {
    jobs: Vec<J>,
    next: AtomicUsize,
    sessions: Arc<Sessions>,
    clock: Clock,
}

struct Running {
    query: usize,
    started: Instant,
    interrupter: InterruptHandle,
}

/// What a worker is running. Whoever takes it out reports that query.
type Slot = Arc<Mutex<Option<Running>>>;
/// A job's position, and what came of it.
type Ended<J> = (usize, Execution<<J as Job>::Output>);
type Report<J> = thread::Result<Result<Ended<J>>>;

/// Dropping the pool stops its queries.
pub struct Pool<J: Job = Query> {
    work: Arc<Work<J>>,
    workers: Vec<(Slot, JoinHandle<()>)>,
    sender: SyncSender<Report<J>>,
    receiver: Receiver<Report<J>>,
    unreported: usize,
}

impl<J: Job> Pool<J> {
    /// Starts the jobs in their order, so those on one database should stand together.
    pub fn start(jobs: Vec<J>, limits: Limits, clock: Clock, threads: usize) -> Self {
        Self::with_sessions(jobs, Arc::new(Sessions::new(limits, threads)), clock, threads)
    }

    pub fn with_sessions(
        jobs: Vec<J>,
        sessions: Arc<Sessions>,
        clock: Clock,
        threads: usize,
    ) -> Self {
        let unreported = jobs.len();
        let work = Arc::new(Work { jobs, next: AtomicUsize::new(0), sessions, clock });
        let (sender, receiver) = sync_channel(BACKLOG.min(unreported + 1));
        let workers = (0..threads.max(1).min(unreported)).map(|_| spawn(&work, &sender)).collect();
        Self { work, workers, sender, receiver, unreported }
    }

    pub fn is_done(&self) -> bool {
        self.unreported == 0
    }

    /// Returns the jobs that have ended, after at most `wait`. Time limits are enforced here, so
    /// it must be called until [`Self::is_done`].
    pub fn poll(&mut self, wait: Duration) -> Result<Vec<Ended<J>>> {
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

    /// What came of every job, in their order. `go_on` is asked many times a second; if it gives
    /// false, the work stops and gives `None`.
    pub fn finish(
        mut self,
        mut go_on: impl FnMut() -> Result<bool>,
    ) -> Result<Option<Vec<Execution<J::Output>>>> {
        let mut ended = Vec::with_capacity(self.unreported);
        while !self.is_done() {
            ended.append(&mut self.poll(POLL)?);
            if !self.is_done() && !go_on()? {
                return Ok(None);
            }
        }
        let mut in_order: Vec<_> = ended.iter().map(|_| None).collect();
        ended.into_iter().for_each(|(at, execution)| in_order[at] = Some(execution));
        Ok(in_order.into_iter().collect())
    }

    fn stop_overdue(&mut self) -> Vec<Ended<J>> {
        let limits = &self.work.sessions.limits;
        let mut abandoned = Vec::new();
        for worker in &mut self.workers {
            let mut guard = lock(&worker.0);
            let Some(running) = &*guard else { continue };
            let seconds = running.started.elapsed().as_secs_f64();
            if seconds > limits.timeout {
                running.interrupter.interrupt();
            }
            if seconds > limits.timeout + GRACE_SECONDS {
                abandoned.push((running.query, Execution::timed_out(limits, seconds)));
                *guard = None;
                drop(guard);
                let (_, stuck) = std::mem::replace(worker, spawn(&self.work, &self.sender));
                self.work.sessions.leave_behind(stuck);
            }
        }
        abandoned
    }
}

impl<J: Job> Drop for Pool<J> {
    fn drop(&mut self) {
        self.work.next.store(self.work.jobs.len(), Ordering::Relaxed);
        // An interrupt is lost if it comes just before a query starts, so it is repeated.
        let deadline = Instant::now() + Duration::from_millis(200);
        let is_idle = |thread: &JoinHandle<()>| self.unreported == 0 || thread.is_finished();
        while !self.workers.iter().all(|(_, thread)| is_idle(thread)) && Instant::now() < deadline {
            for (slot, _) in &self.workers {
                lock(slot).iter().for_each(|running| running.interrupter.interrupt());
            }
            self.receiver.try_iter().for_each(drop);
            thread::sleep(Duration::from_micros(200));
        }
        // A thread that is still on its way out could hold a lock across a fork.
        for (_, thread) in self.workers.drain(..) {
            if is_idle(&thread) {
                let _ = thread.join();
            } else {
                self.work.sessions.leave_behind(thread);
            }
        }
    }
}

fn lock(slot: &Slot) -> MutexGuard<'_, Option<Running>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spawn<J: Job>(work: &Arc<Work<J>>, sender: &SyncSender<Report<J>>) -> (Slot, JoinHandle<()>) {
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
    (slot, super::thread().spawn(worker).expect("the system refused a thread"))
}

fn serve<J: Job>(work: &Work<J>, slot: &Slot, sender: &SyncSender<Report<J>>) -> Result<()> {
    work.clock.pin();
    let (sessions, mut held) = (&work.sessions, None::<Session>);
    while let index = work.next.fetch_add(1, Ordering::Relaxed)
        && let Some(job) = work.jobs.get(index)
    {
        let database = job.database();
        if let Some(other) = held.take_if(|session| session.path() != database) {
            sessions.give_back(other);
        }
        let session = match held.take() {
            Some(session) => held.insert(session),
            None => held.insert(sessions.take(database)?),
        };
        let interrupter = session.interrupter();
        *lock(slot) = Some(Running { query: index, started: Instant::now(), interrupter });
        let execution = job.run(session)?;
        let was_abandoned = lock(slot).take().is_none();
        if was_abandoned || sender.send(Ok(Ok((index, execution)))).is_err() {
            return Ok(());
        }
    }
    held.into_iter().for_each(|session| sessions.give_back(session));
    Ok(())
}
