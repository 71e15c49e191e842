//! The core of nlsql-gate: everything that decides a verdict.
//!
//! Rows from any source are [`value::Value`]s pushed into a [`value::RowSink`]. One sink, the
//! [`digest::Digester`], reduces them to a [`digest::Summary`], and a [`rule::Rule`] compares two
//! of those. [`judge`] turns that into an outcome, which [`score`] and [`gate`] count.

pub mod accept;
pub mod digest;
pub mod error;
pub mod execution;
pub mod explain;
pub mod files;
pub mod fingerprint;
pub mod frame;
pub mod gate;
mod json;
pub mod judge;
pub mod probe;
mod repeats;
pub mod result_diff;
pub mod rule;
pub mod rules_version;
pub mod score;
pub mod scorer;
pub mod signature;
pub mod snapshot;
pub mod sql;
pub mod sqlite;
pub mod structure;
pub mod value;

/// How many threads parallel work uses unless told otherwise.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The number of rows from which a second thread saves more than it costs.
const WORTH_A_THREAD: u64 = 20_000;

/// Runs both, on two threads if `parallel`. The thread ends here, so `fork` stays safe.
fn both<A: Send, B>(parallel: bool, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    if !parallel {
        return (a(), b());
    }
    std::thread::scope(|scope| {
        let other = scope.spawn(a);
        let b = b();
        (joined(other), b)
    })
}

/// Does the work for each input on a thread of its own, and the first on this one.
fn side_by_side<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let (mut inputs, work) = (inputs.into_iter(), &work);
    let first = inputs.next();
    std::thread::scope(|scope| {
        let others: Vec<_> = inputs.map(|input| scope.spawn(move || work(input))).collect();
        first.map(work).into_iter().chain(others.into_iter().map(joined)).collect()
    })
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
