//! A machine that is a pure function of its inputs.
//!
//! Its clock counts instructions, and no device is asynchronous: its files are images in memory, and it talks to the
//! host only while it has paused itself. Its memory is a file, which each guest maps for its own, so one starts at once.

mod image;
mod mailbox;
mod monitor;
mod pause;

pub use image::{PackedImage, libraries_of};
pub use mailbox::Mailbox;

use super::cache::cached;
use super::channel::{receive, send};
use super::error::{VmError, cannot};
use super::guest::BUILD;
use super::initramfs;
use super::machine::Machine;
use super::qemu::Qemu;
use super::snapshot::START_LIMIT;
use crate::model::Digest;
use crate::search::Stop;
use bytes::Bytes;
use image::{ROOT_BYTES, TOOLS_BYTES, copy_sparsely};
use mailbox::MAILBOX_BYTES;
use pause::save_at_a_timer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process;
use std::time::Duration;

const MODULES: &str = "overlay crc32c_generic erofs nfit nd_pmem";

/// An instruction takes 2 to this power of nanoseconds, so the guest's clock goes at roughly the real pace.
const INSTRUCTION_SHIFT: u32 = 2;

/// The clock skips what the guest would wait for.
fn devices() -> String {
    format!(
        "-M pc,nvdimm=on,memory-backend=memory -m 2G,slots=3,maxmem=12G -mon chardev=monitor,mode=control \
         -icount shift={INSTRUCTION_SHIFT},sleep=off -rtc base=2020-01-01,clock=vm -seed 1 -device pvpanic \
         -action panic=pause"
    )
}

const PARAMETERS: &str = "exact=1 nowatchdog sysctl.kernel.sched_rt_runtime_us=-1";

const MEMORY_BYTES: u64 = 2 << 30;

/// QEMU, a kernel and the agent.
pub struct ExactMachine {
    machine: Machine,
    initramfs: Bytes,
    tools: PackedImage,
    /// Of all but the agent, and of all.
    booted: Digest,
    pub identity: Digest,
}

/// A machine that has paused. Its files are held open, so they outlast the cache.
pub struct ExactSnapshot {
    machine: Machine,
    initramfs: File,
    memory: File,
    devices: Option<File>,
    /// The agent's image, and the program's.
    images: [File; 2],
}

/// It runs only while it is being asked something.
pub struct ExactGuest {
    qemu: Qemu,
    mailbox: File,
}

/// How QEMU can open a file of ours, whatever has become of its name.
fn reach(file: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd())
}

fn blank(length: u64) -> io::Result<File> {
    let file = tempfile::tempfile_in(super::cache())?;
    file.set_len(length).map(|()| file)
}

fn unkept(error: io::Error) -> VmError {
    cannot("keep a snapshot of the guest")(error)
}

impl ExactMachine {
    /// Fetches what is missing, and starts nothing.
    pub fn new(stop: &Stop) -> Result<Self, VmError> {
        let machine = Machine::new(None, stop)?;
        let (initramfs, tools) = (initramfs::pack(&machine, MODULES)?, PackedImage::of_agent(stop)?);
        let booted = Digest::of(&(machine.identity()?, devices(), PARAMETERS, &initramfs));
        Ok(Self { identity: Digest::of(&(booted, tools.id)), machine, initramfs, tools, booted })
    }

    /// The machine with `root` as its files, and its agent waiting for the first order.
    pub fn with_root(&self, root: &PackedImage, stop: &Stop) -> Result<ExactSnapshot, VmError> {
        let images = || Ok([self.tools.file.try_clone()?, root.file.try_clone()?]);
        let start_agent = |folder: &Path| {
            let booted =
                cached("snapshots", self.booted, stop, |folder| save_at_a_timer(folder, || self.boot(folder, stop)))?;
            stop.tell(Some("starting the guest".into()));
            ["initramfs", "memory"]
                .into_iter()
                .try_for_each(|it| copy_sparsely(&booted.join(it), &folder.join(it)))
                .map_err(unkept)?;
            let devices = File::open(booted.join("devices")).map_err(unkept)?;
            let snapshot = images().and_then(|images| self.open(folder, Some(devices), images)).map_err(unkept)?;
            let mut guest = snapshot.launch(Some(folder), stop)?;
            if guest.ask::<String>(&(), START_LIMIT, stop)? != BUILD {
                return Err(VmError::Lacking("tearline's program has changed since it started; start it again".into()));
            }
            monitor::save(&mut guest.qemu, stop)
        };
        let folder = cached("stages", Digest::of(&(self.identity, root.id)), stop, |folder| {
            save_at_a_timer(folder, || start_agent(folder))
        })?;
        File::open(folder.join("devices"))
            .and_then(|devices| self.open(&folder, Some(devices), images()?))
            .map_err(unkept)
    }

    fn boot(&self, folder: &Path, stop: &Stop) -> Result<(), VmError> {
        self.machine.tell_of_boot(stop);
        let files = || {
            fs::write(folder.join("initramfs"), &self.initramfs)?;
            File::create(folder.join("memory"))?.set_len(MEMORY_BYTES)?;
            self.open(folder, None, [blank(TOOLS_BYTES)?, blank(ROOT_BYTES)?])
        };
        let snapshot = files().map_err(unkept)?;
        let mut guest = snapshot.launch(Some(folder), stop)?;
        monitor::run_to_pause(&mut guest.qemu, START_LIMIT, stop)?;
        monitor::save(&mut guest.qemu, stop)
    }

    fn open(&self, folder: &Path, devices: Option<File>, images: [File; 2]) -> io::Result<ExactSnapshot> {
        let (initramfs, memory) = (File::open(folder.join("initramfs"))?, File::open(folder.join("memory"))?);
        Ok(ExactSnapshot { machine: self.machine.clone(), initramfs, memory, devices, images })
    }
}

impl ExactSnapshot {
    pub fn start(&self, stop: &Stop) -> Result<ExactGuest, VmError> {
        self.launch(None, stop)
    }

    /// One that is to be saved in a folder writes to its memory's file, and has its threads take turns.
    fn launch(&self, saved_in: Option<&Path>, stop: &Stop) -> Result<ExactGuest, VmError> {
        let mailbox = blank(MAILBOX_BYTES).map_err(cannot("write to the cache"))?;
        let mut command = self.machine.command(&devices(), PARAMETERS);
        let mut back = |id: &str, file: &File, length: u64, options: &str| {
            command
                .arg("-object")
                .arg(format!("memory-backend-file,id={id},mem-path={},size={length},{options}", reach(file)));
        };
        back("memory", &self.memory, MEMORY_BYTES, if saved_in.is_some() { "share=on" } else { "share=off" });
        back("tools", &self.images[0], TOOLS_BYTES, "share=on,readonly=on");
        back("root", &self.images[1], ROOT_BYTES, "share=on,readonly=on");
        back("mailbox", &mailbox, MAILBOX_BYTES, "share=on");
        for device in ["tools,unarmed=on", "root,unarmed=on", "mailbox"] {
            command.arg("-device").arg(format!("nvdimm,memdev={device}"));
        }
        command.args(["-S", "-initrd", &reach(&self.initramfs)]).current_dir(saved_in.unwrap_or(Path::new("/")));
        command.args(self.devices.iter().flat_map(|_| ["-incoming", "defer"]));
        let mut qemu = if saved_in.is_some() { Qemu::start_in_turns(command) } else { Qemu::start(command) }?;
        monitor::begin(&mut qemu, self.devices.as_ref().map(reach), stop)?;
        Ok(ExactGuest { qemu, mailbox })
    }
}

impl ExactGuest {
    /// After any error but [`VmError::Refused`] the guest is gone.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        limit: Duration,
        stop: &Stop,
    ) -> Result<T, VmError> {
        let mailbox = &mut self.mailbox;
        mailbox.rewind().and_then(|()| send(mailbox, order)).map_err(cannot("write to the guest"))?;
        monitor::run_to_pause(&mut self.qemu, limit, stop)?;
        let answer: Result<T, String> =
            mailbox.rewind().and_then(|()| receive(mailbox)).map_err(cannot("read the guest's answer"))?;
        answer.map_err(VmError::Refused)
    }
}
