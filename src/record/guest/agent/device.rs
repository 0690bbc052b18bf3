//! Gives the disk to the guest's kernel, through its NBD driver and a pair of sockets.
#![allow(unsafe_code)]

use super::disk::{Disk, Reply, Request, RequestKind, Watch};
use crate::model::Contents;
use crate::record::guest::orders::DISK_BYTES;
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use parking_lot::Mutex;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub(super) const DEVICE: &str = "/dev/nbd0";
pub(super) const QUEUE: &str = "/sys/block/nbd0/queue";

/// From linux/nbd.h and linux/fs.h.
const NBD_SET_SOCK: u64 = 0xab00;
const NBD_SET_BLKSIZE: u64 = 0xab01;
const NBD_DO_IT: u64 = 0xab03;
const NBD_SET_SIZE_BLOCKS: u64 = 0xab07;
const NBD_SET_FLAGS: u64 = 0xab0a;
const BLKDISCARD: u64 = 0x1277;

/// It has flags, and takes flushes, FUA and discards.
const FLAGS: u64 = 1 | 4 | 8 | 32;
const FUA: u16 = 1;
const REPLY_MAGIC: u32 = 0x6744_6698;

pub(super) const MOMENT: Duration = Duration::from_millis(1);

pub(super) struct Device {
    file: File,
    pub disk: Arc<Mutex<Disk>>,
    /// Replies are sent while the disk is locked, so that none mixes with another.
    socket: UnixStream,
}

/// `argument` is a number, or the address of what the request reads or writes.
pub(super) fn control(file: &File, request: u64, argument: u64) -> io::Result<()> {
    // SAFETY: each caller passes what its request takes.
    Ok(Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), request as _, argument) }).map(drop)?)
}

impl Device {
    pub fn attach(sector_bytes: u32) -> Result<Self> {
        let file = File::options().read(true).write(true).open(DEVICE).context("the kernel has no nbd driver")?;
        let (socket, kernels) = UnixStream::pair()?;
        let sector = u64::from(sector_bytes);
        let settings = [
            (NBD_SET_SOCK, kernels.as_raw_fd() as u64),
            (NBD_SET_BLKSIZE, sector),
            (NBD_SET_SIZE_BLOCKS, DISK_BYTES / sector),
            (NBD_SET_FLAGS, FLAGS),
        ];
        settings.into_iter().try_for_each(|(request, value)| control(&file, request, value))?;
        let disk = Arc::new(Mutex::new(Disk::default()));
        let (served, requests, driver) = (disk.clone(), socket.try_clone()?, file.try_clone()?);
        thread::spawn(move || die(serve(&served, &requests)));
        // Any signal that woke this thread would shut the device down.
        thread::spawn(move || {
            die(SigSet::all().thread_block().map_err(Into::into).and_then(|()| control(&driver, NBD_DO_IT, 0)))
        });
        while fs::read_to_string("/sys/block/nbd0/size")?.trim() == "0" {
            thread::sleep(MOMENT);
        }
        // Joined requests would hide which of their blocks the kernel waits for.
        fs::write(format!("{QUEUE}/nomerges"), "2")?;
        fs::write(format!("{QUEUE}/scheduler"), "none")?;
        let device = Self { file, disk, socket };
        device.eject().map(|_| device)
    }

    pub fn insert(&self, contents: Contents, watch: Option<Watch>) {
        let mut disk = self.disk.lock();
        (disk.contents, disk.watch) = (contents, watch);
    }

    pub fn refuse_held(&self) -> io::Result<()> {
        let mut disk = self.disk.lock();
        reply(&self.socket, disk.refuse_waiting())
    }

    /// Takes the disk out once no file system has it, and leaves nothing of it in the kernel's cache.
    pub fn eject(&self) -> Result<(Contents, Option<Watch>)> {
        while let Err(error) = File::options().read(true).custom_flags(libc::O_EXCL).open(DEVICE) {
            if error.kind() != io::ErrorKind::ResourceBusy {
                return Err(error.into());
            }
            thread::sleep(MOMENT);
        }
        self.file.sync_all()?;
        let taken = {
            let mut disk = self.disk.lock();
            (std::mem::take(&mut disk.contents), disk.watch.take())
        };
        // Unlike a flush of the buffers, this also waits for pages that are being read.
        let whole = [0, DISK_BYTES];
        control(&self.file, BLKDISCARD, whole.as_ptr() as u64)?;
        Ok(taken)
    }
}

/// A guest with no disk could only hang.
fn die(ended: io::Result<()>) {
    eprintln!("tearline: the disk is gone: {ended:?}");
    std::process::exit(1);
}

/// It runs only when nothing else can, so the kernel has by then sent all that it would without waiting.
fn serve(disk: &Mutex<Disk>, socket: &UnixStream) -> io::Result<()> {
    // SAFETY: the kernel only reads the parameter.
    Errno::result(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 }) })?;
    let has_request =
        |timeout: PollTimeout| poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1);
    loop {
        let mut requests = Vec::new();
        let mut timeout = if disk.lock().has_waiting() { PollTimeout::ZERO } else { PollTimeout::NONE };
        while has_request(timeout) {
            requests.push(receive(socket)?);
            timeout = PollTimeout::ZERO;
        }
        if !requests.is_empty() {
            let mut disk = disk.lock();
            reply(socket, disk.serve(requests))?;
        } else if is_alone()? && !has_request(PollTimeout::ZERO) {
            let mut disk = disk.lock();
            reply(socket, disk.release())?;
        } else {
            thread::yield_now();
        }
    }
}

/// proc_loadavg(5) has the number of tasks that can run.
fn is_alone() -> io::Result<bool> {
    Ok(fs::read_to_string("/proc/loadavg")?.contains(" 1/"))
}

/// The protocol has a magic number, flags, a type, a handle, an offset and a length, with the high byte first.
fn receive(mut socket: &UnixStream) -> io::Result<Request> {
    let mut header = [0; 28];
    socket.read_exact(&mut header)?;
    let field =
        |range: std::ops::Range<usize>| header[range].iter().fold(0, |value, byte| value << 8 | u64::from(*byte));
    let (offset, length, is_through) = (field(16..24), field(24..28), field(4..6) as u16 & FUA != 0);
    let kind = match field(6..8) {
        0 => RequestKind::Read,
        1 => {
            let mut data = vec![0; length as usize];
            socket.read_exact(&mut data)?;
            RequestKind::Write { data: Some(data.into()), is_through }
        }
        3 => RequestKind::Flush,
        4 => RequestKind::Write { data: None, is_through },
        other => return Err(io::Error::other(format!("it got a request of type {other}"))),
    };
    Ok(Request { handle: field(8..16).to_be_bytes(), range: offset..offset + length, kind })
}

fn reply(mut socket: &UnixStream, replies: impl IntoIterator<Item = Reply>) -> io::Result<()> {
    let mut bytes = Vec::new();
    for (handle, data) in replies {
        let error = if data.is_some() { 0 } else { libc::EIO };
        bytes.extend(
            [&REPLY_MAGIC.to_be_bytes()[..], &error.to_be_bytes(), &handle, &data.unwrap_or_default()].concat(),
        );
    }
    socket.write_all(&bytes)
}
