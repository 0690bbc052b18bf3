//! What runs in the guest, as its first process and as root.

mod device;
mod disk;
mod forcing;
mod mounts;

use super::orders::{Changes, DISK_BYTES, Mounted, Order, Played, Setting, Trouble};
use super::source::store_times;
use super::timing::Timing;
use crate::files::{DateShift, WrittenTree};
use crate::model::{Contents, FileId, Image, Inode};
use crate::record::program::record_on_disk;
use crate::record::program::recorder::{RecordError, read_tree};
use crate::scheduler::{ProgramCommand, dates_of};
use crate::vm::Host;
use anyhow::{Context, Result, bail, ensure};
use device::Device;
use disk::Watch;
use forcing::Forcing;
use mounts::{MOUNT_POINT, Mounts};
use nix::sys::statvfs::statvfs;
use nix::time::ClockId;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// With less free space than this, a call may have failed for the lack of it.
const LOW_SPACE_BYTES: u64 = 4 << 20;

/// The file system is made this long before the program starts, so that none of its dates lies ahead.
const HEAD_START: Duration = Duration::from_secs(600);

struct Agent {
    mounts: Mounts,
    device: Device,
    start: Duration,
    kept: Contents,
}

/// Takes orders until the host ends the guest.
pub fn serve() -> Result<u8> {
    let mut host = Host::greet()?;
    let mut agent = match Agent::new(host.order()?) {
        Ok(agent) => agent,
        // An exit would end the guest, perhaps before the answer is out.
        Err(error) => return Ok(host.answer(Err::<(), _>(error)).and_then(|()| host.order())?),
    };
    host.answer(Ok(()))?;
    loop {
        match host.order()? {
            Order::Format { changes, tree } => host.answer(agent.changed(changes).format(tree)),
            Order::Record { changes, timing, command } => host.answer(agent.changed(changes).record(timing, command)),
            Order::Mount { changes, held, now } => host.answer(agent.changed(changes).recover(held, now)),
        }?;
    }
}

/// The program's folder. The file system's own files, such as `lost+found`, are beside it.
fn folder() -> PathBuf {
    Path::new(MOUNT_POINT).join("state")
}

fn set_clock(now: Duration) -> Result<()> {
    ClockId::CLOCK_REALTIME.set_time(now.into()).context("cannot set the guest's clock")
}

fn ensure_room() -> Result<()> {
    let space = statvfs(MOUNT_POINT)?;
    let has_blocks = space.blocks() == 0 || space.blocks_available() * space.fragment_size() >= LOW_SPACE_BYTES;
    let has_inodes = space.files() == 0 || space.files_available() > 0;
    ensure!(has_blocks && has_inodes, "the guest's disk of {} MiB is full", DISK_BYTES >> 20);
    Ok(())
}

impl Agent {
    fn new(setting: Setting) -> Result<Self> {
        let (start, device) = (setting.start, Device::attach(setting.sector_bytes)?);
        Ok(Self { mounts: Mounts::new(setting)?, device, start, kept: Contents::zeros(DISK_BYTES) })
    }

    fn changed(&mut self, changes: Changes) -> &mut Self {
        changes.apply(&mut self.kept);
        self
    }

    fn mount(&mut self) -> Result<()> {
        self.mounts.mount()?.or_else(|log| bail!("the new file system does not mount. {log}"))
    }

    fn format(&mut self, tree: Arc<[Inode]>) -> Result<Changes> {
        set_clock(self.start.saturating_sub(HEAD_START))?;
        self.device.insert(self.kept.clone(), None);
        self.mounts.make()?;
        self.mount()?;
        let mut files = WrittenTree::new(DateShift::of_start(self.start));
        let placed = files.place(&Image::new(tree), FileId::ROOT, folder(), &mut |_, _| {});
        ensure_room()?;
        placed.and_then(|()| Forcing::prepare()).context("cannot put the folder on the guest's disk")?;
        self.mounts.unmount()?;
        Ok(Changes::between(&self.kept, &self.device.eject()?.0))
    }

    fn record(&mut self, timing: Timing, command: ProgramCommand) -> Result<Played> {
        set_clock(self.start)?;
        self.device.insert(self.kept.clone(), None);
        self.mount()?;
        let dates = dates_of(&Image::new(self.read_folder()?));
        nix::unistd::sync();
        let disk = self.device.disk.clone();
        let mounting = Changes::between(&self.kept, &disk.lock().start_log());
        let forcing = Forcing::new(timing, &self.mounts.setting.file_system)?;
        let watcher = move |written: &[PathBuf]| {
            let before = disk.lock().logged();
            forcing.after_call(written);
            before..disk.lock().logged()
        };
        let recorded = record_on_disk(command, (&folder(), dates), Arc::new(watcher));
        ensure_room()?;
        let (recording, spans) = recorded?;
        // An unmount only moves what the journal has to its place, in very many orders.
        let logs_unmount = timing == Timing::Natural && self.mounts.setting.file_system.is_under_test();
        if timing == Timing::Natural && !logs_unmount {
            nix::unistd::sync();
        }
        let early = (!logs_unmount).then(|| self.device.disk.lock().end_log());
        self.mounts.unmount()?;
        let log = early.unwrap_or_else(|| self.device.disk.lock().end_log());
        self.device.eject()?;
        Ok(Played { mounting, log, recording, spans })
    }

    fn recover(&mut self, held: Vec<Range<u64>>, now: Duration) -> Result<Mounted> {
        set_clock(now)?;
        self.device.insert(self.kept.clone(), Some(Watch::new(held)));
        let mounted = self.mounts.mount()?;
        let read = mounted.is_ok().then(|| self.read_folder());
        self.device.refuse_held()?;
        let (tree, mut trouble) = match read {
            None => (None, mounted.err().map(|log| (Trouble::Unmountable, log))),
            Some(Ok(tree)) => (Some(tree), None),
            Some(Err(error @ RecordError::Unreadable { .. })) => {
                (None, Some((Trouble::Unreadable, self.mounts.log(&error.to_string()))))
            }
            Some(Err(error)) => return Err(error.into()),
        };
        self.mounts.unmount()?;
        if trouble.is_none() && self.mounts.setting.file_system.fsck.is_some() {
            // It must not be given what the kernel had read ahead.
            let (recovered, watch) = self.device.eject()?;
            self.device.insert(recovered, watch);
            trouble = self.mounts.check()?.map(|output| (Trouble::Fsck, output));
        }
        let reads = self.device.eject()?.1.map(|watch| watch.reads).unwrap_or_default();
        Ok(Mounted { reads, tree, trouble })
    }

    fn read_folder(&self) -> Result<Arc<[Inode]>, RecordError> {
        let mut tree = read_tree(&folder(), Path::new(""))?;
        store_times(&mut tree, self.start);
        Ok(tree.into())
    }
}
