//! Connections that no worker is using, kept for the next query on their database, and the
//! workers that could not be stopped.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use super::session::Session;
use crate::error::Result;
use crate::execution::Limits;

pub struct Sessions {
    pub limits: Limits,
    /// Each holds a page cache and a file descriptor.
    capacity: usize,
    idle: Mutex<Idle>,
}

struct Idle {
    process: u32,
    /// The last used come first.
    sessions: VecDeque<Session>,
    left_behind: Vec<JoinHandle<()>>,
}

impl Sessions {
    pub fn new(limits: Limits, capacity: usize) -> Self {
        let idle = Idle {
            process: std::process::id(),
            sessions: VecDeque::new(),
            left_behind: Vec::new(),
        };
        Self { limits, capacity, idle: Mutex::new(idle) }
    }

    pub fn take(&self, database: &Path) -> Result<Session> {
        let mut idle = self.lock();
        let found = idle.sessions.iter().position(|session| session.path() == database);
        let session = found.and_then(|at| idle.sessions.remove(at));
        drop(idle);
        session.filter(Session::is_current).map_or_else(|| Session::open(database, self.limits), Ok)
    }

    pub fn give_back(&self, session: Session) {
        let mut idle = self.lock();
        idle.sessions.push_front(session);
        idle.sessions.truncate(self.capacity);
    }

    /// Keeps count of a worker that cannot be stopped, and lets every other thread go before it.
    pub fn leave_behind(&self, worker: JoinHandle<()>) {
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::thread::JoinHandleExt;
            // SAFETY: the thread is neither joined nor detached, and all zeros is a valid parameter.
            unsafe {
                let thread = worker.as_pthread_t() as libc::pthread_t;
                libc::pthread_setschedparam(thread, libc::SCHED_IDLE, &std::mem::zeroed());
            }
        }
        self.lock().left_behind.push(worker);
    }

    /// How many of the workers that were left behind still run.
    pub fn left_running(&self) -> usize {
        let mut idle = self.lock();
        idle.left_behind.retain(|worker| !worker.is_finished());
        idle.left_behind.len()
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // After a fork, SQLite forbids any use of the parent's connections, even to close them.
        if std::mem::replace(&mut idle.process, std::process::id()) != idle.process {
            std::mem::forget(std::mem::take(&mut idle.sessions));
            std::mem::forget(std::mem::take(&mut idle.left_behind));
        }
        idle
    }
}
