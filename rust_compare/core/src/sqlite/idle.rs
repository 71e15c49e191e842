//! Connections that no worker is using, kept for the next query on their database.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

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
}

impl Sessions {
    pub fn new(limits: Limits, capacity: usize) -> Self {
        let idle = Idle { process: std::process::id(), sessions: VecDeque::new() };
        Self { limits, capacity, idle: Mutex::new(idle) }
    }

    pub fn take(&self, database: &Path) -> Result<Session> {
        let mut idle = self.lock();
        let found = idle.sessions.iter().position(|session| session.path() == database);
        let session = found.and_then(|at| idle.sessions.remove(at));
        drop(idle);
        session.map_or_else(|| Session::open(database, self.limits), Ok)
    }

    pub fn give_back(&self, session: Session) {
        let mut idle = self.lock();
        idle.sessions.push_front(session);
        idle.sessions.truncate(self.capacity);
    }

    pub fn close_all(&self) {
        self.lock().sessions.clear();
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // After a fork, SQLite forbids any use of the parent's connections, even to close them.
        if std::mem::replace(&mut idle.process, std::process::id()) != idle.process {
            std::mem::forget(std::mem::take(&mut idle.sessions));
        }
        idle
    }
}
