//! What every guest is made of, and the command that starts it.

use super::error::{VmError, cannot};
use super::kernel::Kernel;
use super::tools::{self, BUSYBOX, QEMU};
use crate::files::mapped::contents_of;
use crate::model::Digest;
use crate::search::Stop;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The features that are left out are slow to emulate. Descriptor 1 is the monitor, and 2 the console.
const DEVICES: &str = "-nodefaults -no-user-config -display none -no-reboot -accel tcg -smp 1 \
    -cpu max,la57=off,smap=off,pku=off,erms=off,fsrm=off -serial file:/dev/stderr -chardev socket,id=monitor,fd=1";

/// An oops ends the guest at once.
const PARAMETERS: &str = "console=ttyS0 loglevel=3 panic=-1 oops=panic \
    mitigations=off nokaslr init_on_alloc=0 cryptomgr.notests audit=0 apparmor=0 no_timer_check tsc=reliable";

#[derive(Clone, Debug)]
pub struct Machine {
    qemu: PathBuf,
    pub(super) busybox: PathBuf,
    pub kernel: Kernel,
}

impl Machine {
    /// Fetches what is missing. Without an image it has Debian's kernel.
    pub fn new(kernel: Option<&Path>, stop: &Stop) -> Result<Self, VmError> {
        let given = kernel.map(Kernel::at).transpose()?;
        let (qemu, busybox) = (QEMU.need(stop)?, BUSYBOX.need(stop)?);
        Ok(Self { qemu, busybox, kernel: given.map_or_else(|| Kernel::usual(stop), Ok)? })
    }

    /// The same wherever QEMU and the kernel are.
    pub(super) fn identity(&self) -> Result<Digest, VmError> {
        let qemu = File::open(&self.qemu).and_then(|file| contents_of(&file)).map_err(cannot("read QEMU"))?;
        Ok(Digest::of(&(DEVICES, PARAMETERS, qemu, self.kernel.contents)))
    }

    pub(super) fn tell_of_boot(&self, stop: &Stop) {
        stop.tell(Some(format!("booting Linux {}, which is done once", self.kernel.release)));
    }

    /// With more options for QEMU, and for the kernel.
    pub(super) fn command(&self, devices: &str, parameters: &str) -> Command {
        let mut command = Command::new(&self.qemu);
        command.args(DEVICES.split_whitespace().chain(devices.split_whitespace()));
        command.args(["-append", &format!("{PARAMETERS} {parameters}"), "-kernel"]).arg(&self.kernel.image);
        let top = tools::unpacked(QEMU.package);
        if self.qemu.starts_with(&top) {
            command.env("LD_LIBRARY_PATH", tools::library_path());
            command.env("QEMU_MODULE_DIR", top.join("usr/lib/x86_64-linux-gnu/qemu"));
            command.arg("-L").arg(top.join("usr/share/qemu")).arg("-L").arg(top.join("usr/share/seabios"));
        }
        command
    }
}
