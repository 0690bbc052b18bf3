//! Carries the times of a folder's files over to the run's clock.
//!
//! Real times differ at every set-up. What is kept of them, their order and their rounded ages, mostly does not.

use crate::files::{DateShift, EPOCH, SECOND};
use crate::model::{Digest, FileId, Image, Time};
use crate::ptrace::Timeline;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// When a program is shown that each path in its folder was modified, since 1970. Any other has the run's start,
/// which is the time of the empty path, or else the usual one.
pub type Times = BTreeMap<OsString, Duration>;

/// The time that a stream's base gives to each path, and what stands for it in identities if not itself.
pub type Dates = BTreeMap<PathBuf, (Time, Option<Digest>)>;

const MILLISECOND: i128 = 1_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// The kernel stamps files by a clock that lags less than this.
pub const LAG: Duration = Duration::from_millis(50);

/// A folder in which a set-up is about to run. Times are nanoseconds since 1970.
pub struct MtimeRebase {
    folder: PathBuf,
    started: i128,
    copied: BTreeMap<PathBuf, i128>,
}

impl MtimeRebase {
    /// The files in `folder` have the times of those that they are copies of.
    pub fn begin(folder: PathBuf, timeline: &Timeline) -> io::Result<Self> {
        let mut rebase = Self { folder, started: timeline.now(), copied: BTreeMap::new() };
        rebase.add_copies(Path::new(""), timeline).map(|()| rebase)
    }

    /// So do those below this path.
    pub fn add_copies(&mut self, below: &Path, timeline: &Timeline) -> io::Result<()> {
        let files = walk(&self.folder.join(below))?.into_iter();
        self.copied.extend(files.map(|(path, metadata)| (below.join(path), modified(&metadata, timeline))));
        Ok(())
    }

    /// The set-up has just ended, and the run starts at the next whole second of its clock.
    pub fn end(self, setup: Option<&str>, timeline: &Timeline) -> io::Result<(Times, Dates)> {
        let ended = timeline.now();
        let lag = LAG.as_nanos() as i128;
        let mut files = walk(&self.folder)?;
        let start = timeline.next_second();
        let modified = |metadata: &Metadata| modified(metadata, timeline);
        let is_copied = |path: &Path, time| self.copied.get(path) == Some(&time);
        let is_fresh = |path: &Path, time| !is_copied(path, time) && (self.started - lag..=ended).contains(&time);
        // A directory changes within a tick of its files, so its place among them is chance.
        files.retain(|(path, metadata)| !(metadata.is_dir() && is_fresh(path, modified(metadata))));
        // Whether two writes share a tick is chance too. The inode made later is taken to be written later.
        files.sort_by_key(|(_, metadata)| Reverse((modified(metadata), metadata.ino())));

        let mut times = Times::new();
        let mut newer = None::<(&Path, &Metadata, i128)>;
        for (path, metadata) in &files {
            let time = modified(metadata);
            let age = match newer {
                Some((other, its, age))
                    if modified(its) == time
                        && (!is_fresh(path, time) || its.ino() == metadata.ino() || self.is_copy(path, other)) =>
                {
                    age
                }
                // On the real clock an age needs no carrying over, and a date that the set-up gave is the same every time.
                _ if !is_fresh(path, time) && (timeline.is_real() || time % SECOND == 0 && !is_copied(path, time)) => {
                    start.as_nanos() as i128 - time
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
            let shown = (start.as_nanos() as i128 - age).max(0);
            times.insert(path.into(), Duration::new((shown / SECOND) as u64, (shown % SECOND) as u32));
            newer = Some((path, metadata, age));
        }

        // Files are dated as the program sees them.
        let (mut dates, mut order) = (Dates::new(), TimeOrder::default());
        files.sort_by_key(|(path, metadata)| (modified(metadata), path.clone()));
        for (path, metadata) in &files {
            let time = modified(metadata);
            let shown = Time::from(times[path.as_os_str()]);
            if is_fresh(path, time) || time > ended && !is_copied(path, time) && !timeline.is_real() {
                let from_epoch = shown.in_nanoseconds() - start.as_nanos() as i128 + EPOCH.as_nanos() as i128;
                dates.insert(path.clone(), (Time::from_nanoseconds(from_epoch), None));
                continue;
            }
            // Two checkouts, or two set-ups that date a file from the present, agree on no more than this.
            let place = (!metadata.is_dir()).then(|| order.next(time));
            let steady = Digest::of(&(place, setup.filter(|_| !is_copied(path, time))));
            dates.insert(path.clone(), (DateShift::of_start(start).stored(shown), Some(steady)));
        }
        times.extend((start != EPOCH).then(|| (OsString::new(), start)));
        Ok((times, dates))
    }

    /// For a program that runs freely, and so sees the real times. Only their order counts for reuse.
    pub fn end_in_real_time(self) -> io::Result<(Times, Dates)> {
        let timeline = Timeline::real();
        let mut files = walk(&self.folder)?;
        files.retain(|(_, metadata)| !metadata.is_dir());
        let chance = |path: &Path, metadata: &Metadata| (!self.copied.contains_key(path)).then(|| metadata.ino());
        files.sort_by_key(|(path, metadata)| (modified(metadata, &timeline), chance(path, metadata), path.clone()));
        let (mut dates, mut order) = (Dates::new(), TimeOrder::default());
        for (path, metadata) in files {
            let time = modified(&metadata, &timeline);
            dates.insert(path, (Time::from_nanoseconds(time), Some(Digest::of(&order.next(time)))));
        }
        Ok(([(OsString::new(), timeline.beginning())].into(), dates))
    }

    /// As `cp -p` makes, whose equal time is no chance.
    fn is_copy(&self, one: &Path, other: &Path) -> bool {
        let [one, other] = [one, other].map(|path| self.folder.join(path));
        let size = |path| fs::symlink_metadata(path).ok().filter(Metadata::is_file).map_or(0, |it| it.len());
        size(&one) > 0 && size(&one) == size(&other) && fs::read(&one).ok() == fs::read(&other).ok()
    }
}

/// The places of files among those before them in time, and how many pauses of a second or more lie there.
#[derive(Default)]
struct TimeOrder {
    place: (u32, u32),
    older: Option<i128>,
}

impl TimeOrder {
    fn next(&mut self, time: i128) -> (u32, u32) {
        let pauses = self.older.replace(time).is_some_and(|older| time - older >= SECOND);
        self.place = (self.place.0 + 1, self.place.1 + u32::from(pauses));
        self.place
    }
}

pub fn start_of(times: &Times) -> Duration {
    times.get(OsStr::new("")).copied().unwrap_or(EPOCH)
}

/// Those with which a stream's base was recorded.
pub fn dates_of(base: &Image) -> Dates {
    let mut dates = Dates::new();
    let mut waiting = vec![(PathBuf::new(), FileId::ROOT)];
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

fn modified(metadata: &Metadata, timeline: &Timeline) -> i128 {
    timeline.file_time(Time { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() as u32 }).in_nanoseconds()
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
