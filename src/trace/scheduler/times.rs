//! Carries the times of a folder's files over to the run's clock.
//!
//! Real times differ at every set-up. What is kept of them, their order and their rounded ages, mostly does not.

use super::clock::EPOCH;
use crate::model::{Digest, FileId, Image, Time};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// When a program is shown that each path in its folder was modified, since 1970. Any other has the run's start.
pub type Times = BTreeMap<OsString, Duration>;

/// The time that a stream's base gives to each path, and what stands for it in identities if not itself.
pub type Dates = BTreeMap<PathBuf, (Time, Option<Digest>)>;

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1000 * MILLISECOND;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// The kernel stamps files by a clock that lags less than this.
pub(in crate::trace) const LAG: Duration = Duration::from_millis(50);

/// A folder in which a set-up is about to run. Times are nanoseconds since 1970.
pub struct Dating {
    folder: PathBuf,
    started: i128,
    copied: BTreeMap<PathBuf, i128>,
}

impl Dating {
    /// The files in `folder` have the times of those that they are copies of.
    pub fn begin(folder: PathBuf) -> io::Result<Self> {
        let copied = walk(&folder)?.into_iter().map(|(path, metadata)| (path, modified(&metadata))).collect();
        Ok(Self { folder, started: now(), copied })
    }

    /// The set-up has just ended, and the run starts at this moment.
    pub fn end(self, setup: Option<&str>) -> io::Result<(Times, Dates)> {
        let (ended, lag, mut files) = (now(), LAG.as_nanos() as i128, walk(&self.folder)?);
        let is_copied = |path: &Path, time| self.copied.get(path) == Some(&time);
        let is_fresh = |path: &Path, time| !is_copied(path, time) && (self.started - lag..=ended).contains(&time);
        // A directory changes within a tick of its files, so its place among them is chance.
        files.retain(|(path, metadata)| !(metadata.is_dir() && is_fresh(path, modified(metadata))));
        // Whether two writes share a tick is chance too. The inode made later is taken to be written later.
        files.sort_by_key(|(_, metadata)| Reverse((modified(metadata), metadata.ino())));

        let (mut times, mut newer) = (Times::new(), None::<(&Path, &Metadata, i128)>);
        for (path, metadata) in &files {
            let time = modified(metadata);
            let age = match newer {
                Some((other, its, age))
                    if modified(its) == time
                        && (!is_fresh(path, time) || its.ino() == metadata.ino() || self.is_copy(path, other)) =>
                {
                    age
                }
                _ => {
                    // A short age is the sum of the pauses since, so that a slow set-up gives the same as a quick one.
                    let (since, was_copied, base) =
                        newer.filter(|(.., age)| *age >= 0).map_or((ended, false, 0), |(path, it, age)| {
                            (modified(it), is_copied(path, modified(it)), age)
                        });
                    let pause = if was_copied == is_copied(path, time) { since - time + lag } else { 0 };
                    let age = rounded(ended - time).unwrap_or(base + pause / SECOND * SECOND);
                    newer.map_or(age, |(.., least)| age.max(least + MILLISECOND))
                }
            };
            let shown = (EPOCH.as_nanos() as i128 - age).max(0);
            times.insert(path.into(), Duration::new((shown / SECOND) as u64, (shown % SECOND) as u32));
            newer = Some((path, metadata, age));
        }

        // What the set-up wrote is dated as the program sees it. What is older keeps its real time, as a check's clock is real.
        let (mut dates, mut order, mut older) = (Dates::new(), (0, 0), None);
        files.sort_by_key(|(path, metadata)| (modified(metadata), path.clone()));
        for (path, metadata) in &files {
            let (time, shown) = (modified(metadata), Time::from(times[path.as_os_str()]));
            if is_fresh(path, time) || time > ended && !is_copied(path, time) {
                dates.insert(path.clone(), (shown, None));
                continue;
            }
            // Two checkouts, or two set-ups that date a file from the present, agree on no more than this.
            if !metadata.is_dir() {
                order =
                    (order.0 + 1, order.1 + u32::from(older.replace(time).is_some_and(|older| time - older >= SECOND)));
            }
            let steady = Digest::of(&((!metadata.is_dir()).then_some(order), setup.filter(|_| !is_copied(path, time))));
            dates.insert(path.clone(), (Time::from_nanoseconds(time), Some(steady)));
        }
        Ok((times, dates))
    }

    /// As `cp -p` makes, whose equal time is no chance.
    fn is_copy(&self, one: &Path, other: &Path) -> bool {
        let [one, other] = [one, other].map(|path| self.folder.join(path));
        let size = |path| fs::symlink_metadata(path).ok().filter(Metadata::is_file).map_or(0, |it| it.len());
        size(&one) > 0 && size(&one) == size(&other) && fs::read(&one).ok() == fs::read(&other).ok()
    }
}

/// Those with which a stream's base was recorded.
pub fn dates_of(base: &Image) -> Dates {
    let (mut dates, mut waiting) = (Dates::new(), vec![(PathBuf::new(), FileId::ROOT)]);
    while let Some((path, file)) = waiting.pop() {
        waiting.extend(base.entries(file).iter().map(|(name, child)| (path.join(OsStr::from_bytes(name)), *child)));
        let attributes = &base.inode(file).attributes;
        dates.extend(attributes.modified.map(|time| (path, (time, attributes.steady_time))));
    }
    dates
}

/// Away from the present for a time to come, and towards it for one past: the set-up has run on since it chose either.
fn rounded(age: i128) -> Option<i128> {
    let unit = match age.abs() {
        _ if (0..MINUTE).contains(&age) => return None,
        ..MINUTE => SECOND,
        span if span < 2 * HOUR => MINUTE,
        span if span < 2 * DAY => HOUR,
        _ => DAY,
    };
    Some(age.div_euclid(unit) * unit)
}

fn modified(metadata: &Metadata) -> i128 {
    i128::from(metadata.mtime()) * SECOND + i128::from(metadata.mtime_nsec())
}

fn now() -> i128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128
}

/// The files, links and directories below a folder, by their paths from it.
fn walk(folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut waiting) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = waiting.pop() {
        for entry in fs::read_dir(folder.join(&directory))? {
            let entry = entry?;
            // A server that the set-up left may have removed it meanwhile.
            let Ok(metadata) = entry.metadata() else { continue };
            let path = directory.join(entry.file_name());
            waiting.extend(metadata.is_dir().then(|| path.clone()));
            if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
                found.push((path, metadata));
            }
        }
    }
    Ok(found)
}
