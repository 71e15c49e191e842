//! Tells whether a database has changed, without reading it.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{broken, pending_log};
use crate::digest::Digest;
use crate::error::{InputError, Result};

/// A log starts with numbers that are drawn anew whenever it is.
const LOG_HEADER_BYTES: u64 = 32;

/// Changes when the database does, even if its size and modification time are put back.
pub fn stamp(database: &Path) -> Result<Digest> {
    let facts = database.metadata().map_err(|error| InputError::unreadable(database, &error))?;
    if facts.len() == 0 {
        return Err(broken(database, "the file is empty"));
    }
    let own = format!("{} {:?}", describe(&facts), changed(&facts));
    let own = Digest::of_parts(&[database.as_os_str().as_encoded_bytes(), own.as_bytes()]);
    // A log that has just gone is in the database now, whose own stamp will show it.
    let log = pending_log(database).and_then(|log| log_stamp(&log).ok());
    Ok(own.then(log.unwrap_or_default()))
}

/// A file system's clock moves in ticks, and two writes in one tick leave the same times. This
/// waits out the tick of the last write, so that the next is sure to change the stamp.
pub fn settle(database: &Path) {
    let Some(changed) = database.metadata().ok().as_ref().and_then(changed) else { return };
    let is_coarse =
        changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|t| t.subsec_nanos() == 0);
    let tick = Duration::from_millis(if is_coarse { 2000 } else { 20 });
    if let Ok(age) = changed.elapsed() {
        std::thread::sleep(tick.saturating_sub(age));
    }
}

/// As root, SQLite sets a log's owner whenever it opens one, so its change time says nothing.
fn log_stamp(log: &Path) -> io::Result<Digest> {
    let file = File::open(log)?;
    let mut stamp = describe(&file.metadata()?).into_bytes();
    file.take(LOG_HEADER_BYTES).read_to_end(&mut stamp)?;
    Ok(Digest::of(&stamp))
}

fn describe(facts: &Metadata) -> String {
    #[cfg(unix)]
    let identity = {
        use std::os::unix::fs::MetadataExt;
        (facts.dev(), facts.ino())
    };
    #[cfg(not(unix))]
    let identity = facts.created().ok();
    format!("{identity:?} {} {:?}", facts.len(), facts.modified().ok())
}

/// The time of the last change, which unlike the modification time no program can set.
#[cfg(unix)]
fn changed(facts: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since = Duration::new(facts.ctime().try_into().ok()?, facts.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

#[cfg(not(unix))]
fn changed(facts: &Metadata) -> Option<SystemTime> {
    facts.modified().ok()
}
