//! The guests of one recording. All recordings share a few QEMU processes, and a guest is taken for one order at a time.

use super::file_system::FileSystem;
use super::orders::{Changes, DISK_BYTES, Mounted, Order, Played, Setting, Trouble};
use super::timing::Timing;
use crate::model::{Contents, Digest, Inode};
use crate::sandbox::inherited_environment;
use crate::scheduler::ProgramCommand;
use crate::search::{Stop, all_cores};
use crate::vm::{Guest, Machine, VmError, tools};
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Making and filling a file system may take this long, whatever the time-out.
const SET_UP_LIMIT: Duration = Duration::from_secs(120);

/// Each takes some hundreds of megabytes.
pub fn most_guests() -> usize {
    all_cores().min(8)
}

struct Running {
    idle: Vec<DiskGuest>,
    busy: usize,
}

static RUNNING: Mutex<Running> = Mutex::new(Running { idle: Vec::new(), busy: 0 });
static FREED: Condvar = Condvar::new();

struct DiskGuest {
    key: Digest,
    guest: Guest,
    /// The one that its agent keeps.
    disk: Contents,
}

/// A place among the busy guests.
struct Place;

pub struct Guests {
    pub machine: Machine,
    setting: Setting,
    timeout: Duration,
    /// A guest does not see the host's files change, so it serves no later recording.
    key: Digest,
}

impl Guests {
    /// Fetches what is missing, and starts nothing. `start` is the date at which the program does.
    pub fn new(
        file_system: &FileSystem,
        (root, timeout): (&Path, Duration),
        sector_bytes: u32,
        (token, start): (Digest, Duration),
        stop: &Stop,
    ) -> Result<Self, VmError> {
        let machine = Machine::new(file_system.kernel.as_ref().map(|image| root.join(image)).as_deref(), stop)?;
        file_system.usual_maker().map(|(tool, _)| tool.need(stop)).transpose()?;
        let ours = [
            ("PATH", tools::search_path()),
            ("LD_LIBRARY_PATH", tools::library_path()),
            ("TEARLINE_ROOT", root.into()),
        ];
        let environment = inherited_environment().into_iter().chain(ours.map(|(name, value)| (name.into(), value)));
        let setting = Setting {
            file_system: file_system.clone(),
            sector_bytes,
            root: root.into(),
            environment: environment.collect(),
            start,
        };
        Ok(Self { key: Digest::of(&(token, &setting, machine.kernel.contents)), machine, setting, timeout })
    }

    /// A disk with the file system on it, and these files in that.
    pub(super) fn format(&self, tree: Arc<[Inode]>, stop: &Stop) -> Result<Contents, VmError> {
        let mut disk = Contents::zeros(DISK_BYTES);
        let made: Changes =
            self.ask(&disk, |changes| Order::Format { changes, tree }, self.timeout.max(SET_UP_LIMIT), stop)?;
        made.apply(&mut disk);
        Ok(disk)
    }

    /// The program has no time-out, as on the host.
    pub(super) fn record(
        &self,
        disk: &Contents,
        timing: Timing,
        command: &ProgramCommand,
        stop: &Stop,
    ) -> Result<Played, VmError> {
        self.ask(disk, |changes| Order::Record { changes, timing, command: command.clone() }, Duration::MAX, stop)
    }

    /// Has a kernel recover a disk, at the date `now`. Of the `held` bytes it is given only those that it waits for.
    pub fn mount(&self, disk: &Contents, held: &[Range<u64>], now: Duration, stop: &Stop) -> Result<Mounted, VmError> {
        match self.ask(disk, |changes| Order::Mount { changes, held: held.into(), now }, self.timeout, stop) {
            Err(VmError::Oops(log)) => Ok(Mounted {
                reads: std::iter::once(0..DISK_BYTES).collect(),
                tree: None,
                trouble: Some((Trouble::Oops, format!("{}\n{log}", Trouble::HEADING))),
            }),
            mounted => mounted,
        }
    }

    /// Starts a guest ahead of its first order.
    pub(super) fn warm_up(&self, stop: &Stop) -> Result<(), VmError> {
        let (_place, guest) = self.take(stop)?;
        RUNNING.lock().idle.push(guest);
        Ok(())
    }

    fn ask<T: DeserializeOwned>(
        &self,
        disk: &Contents,
        order: impl FnOnce(Changes) -> Order,
        limit: Duration,
        stop: &Stop,
    ) -> Result<T, VmError> {
        let (_place, mut guest) = self.take(stop)?;
        let answer = guest.guest.ask(&order(Changes::between(&guest.disk, disk)), limit, stop)?;
        guest.disk = disk.clone();
        RUNNING.lock().idle.push(guest);
        Ok(answer)
    }

    fn take(&self, stop: &Stop) -> Result<(Place, DiskGuest), VmError> {
        let mut running = RUNNING.lock();
        while running.busy >= most_guests() {
            if stop.requested() {
                return Err(VmError::Stopped);
            }
            FREED.wait_for(&mut running, Duration::from_millis(50));
        }
        let own = running.idle.iter().position(|guest| guest.key == self.key).map(|at| running.idle.remove(at));
        running.busy += 1;
        let excess = (running.busy + running.idle.len()).saturating_sub(most_guests()).min(running.idle.len());
        running.idle.drain(..excess);
        drop(running);
        let place = Place;
        Ok((place, own.map_or_else(|| self.start(stop), Ok)?))
    }

    /// A crash before it has seen a disk says nothing of any.
    fn start(&self, stop: &Stop) -> Result<DiskGuest, VmError> {
        let started = Guest::start(&self.machine, stop)
            .and_then(|mut guest| guest.ask(&self.setting, SET_UP_LIMIT, stop).map(|()| guest));
        let guest =
            started.map_err(|error| if let VmError::Oops(log) = error { VmError::Ended(log) } else { error })?;
        Ok(DiskGuest { key: self.key, guest, disk: Contents::zeros(DISK_BYTES) })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        RUNNING.lock().busy -= 1;
        FREED.notify_one();
    }
}
