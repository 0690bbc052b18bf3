//! What a guest is made of, and the command that starts it.

use super::error::VmError;
use super::kernel::Kernel;
use super::tools::{self, BUSYBOX, QEMU};
use crate::model::Digest;
use crate::search::Stop;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) const INIT: &str = include_str!("../../assets/vm/init.sh");

/// These are loaded before the snapshot, since that is slow. File systems ask for the checksum by name.
pub(super) const MODULES: [&str; 11] = [
    "virtio_pci",
    "virtio_console",
    "9pnet_virtio",
    "9p",
    "overlay",
    "nbd",
    "crc32c_generic",
    "ext4",
    "xfs",
    "btrfs",
    "fuse",
];

/// The features that are left out are slow to emulate. Descriptor 0 is the channel, 1 the monitor and 2 the console.
const DEVICES: &str = "-nodefaults -no-user-config -display none -no-reboot -accel tcg -M pc -m 1536 -smp 1 \
    -cpu max,la57=off,smap=off,pku=off,erms=off,fsrm=off -serial file:/dev/stderr \
    -chardev socket,id=monitor,fd=1 -mon chardev=monitor \
    -chardev socket,id=channel,fd=0 -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=channel \
    -fsdev local,id=host,path=/,security_model=none,readonly=on,multidevs=remap \
    -device virtio-9p-pci,fsdev=host,mount_tag=host -initrd initramfs";

/// An oops, or a task that the kernel has blocked for two minutes, ends the guest at once.
const PARAMETERS: &str = "console=ttyS0 loglevel=3 panic=-1 oops=panic sysctl.kernel.hung_task_panic=1 \
    mitigations=off nokaslr init_on_alloc=0 cryptomgr.notests audit=0 apparmor=0 no_timer_check tsc=reliable nbd.nbds_max=1";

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

    /// Covers all that a snapshot of it rests on.
    pub(super) fn identity(&self) -> Digest {
        let table = self.kernel.modules.iter().map(|folder| folder.join("modules.dep"));
        let lines = self.kernel.dependencies(&MODULES);
        let modules = lines.iter().flat_map(|(_, line)| line.split([':', ' '])).filter(|file| !file.is_empty());
        let modules = modules.filter_map(|file| Some(self.kernel.modules.as_ref()?.join(file)));
        let files = [self.qemu.clone(), self.busybox.clone()].into_iter().chain(table).chain(modules);
        let stamp = |path: PathBuf| {
            let status = fs::metadata(&path).ok().map(|it| (it.len(), it.modified().ok()));
            (path.into_os_string(), status)
        };
        Digest::of(&(INIT, MODULES, DEVICES, PARAMETERS, self.kernel.contents, Vec::from_iter(files.map(stamp))))
    }

    /// `folder` holds the initramfs.
    pub(super) fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.qemu);
        command.current_dir(folder).args(DEVICES.split_whitespace()).args(["-append", PARAMETERS]);
        command.arg("-kernel").arg(&self.kernel.image);
        let top = tools::unpacked(QEMU.package);
        if self.qemu.starts_with(&top) {
            command.env("LD_LIBRARY_PATH", tools::library_path());
            command.env("QEMU_MODULE_DIR", top.join("usr/lib/x86_64-linux-gnu/qemu"));
            command.arg("-L").arg(top.join("usr/share/qemu")).arg("-L").arg(top.join("usr/share/seabios"));
        }
        command
    }
}
