//! The agent's end of the memory through which an exact machine and its host talk.

use crate::vm::channel::{receive, send};
use crate::vm::guest::{BUILD, ensure_inside};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// A guest names each such device by its size in MiB.
pub(super) const MAILBOX_BYTES: u64 = 1 << 30;
const DEVICE: &str = "/dev/tearline/1024";

/// QEMU's pvpanic device. It pauses the machine at this very instruction.
const PAUSE_PORT: u64 = 0x505;

pub struct Mailbox(File);

impl Mailbox {
    /// Also gives the first order.
    pub fn greet<T: DeserializeOwned>() -> io::Result<(Self, T)> {
        ensure_inside()?;
        let mailbox = Self(File::options().write(true).open("/dev/port")?);
        let order = mailbox.exchange(Ok(BUILD))?;
        Ok((mailbox, order))
    }

    /// Gives an answer, and takes the next order. The kernel forgets what it has cached whenever the device is closed.
    pub fn exchange<T: DeserializeOwned>(&self, answer: anyhow::Result<impl Serialize>) -> io::Result<T> {
        let mut device = File::options().write(true).open(DEVICE)?;
        send(&mut device, &answer.map_err(|error| format!("{error:#}")))?;
        device.sync_all()?;
        drop(device);
        self.0.write_all_at(&[1], PAUSE_PORT)?;
        receive(&mut File::open(DEVICE)?)
    }
}
