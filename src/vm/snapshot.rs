//! Boots a machine that sees the host's files once, and keeps its memory under a hash of what it is made of.

use super::cache::cached;
use super::error::{VmError, cannot};
use super::initramfs;
use super::machine::Machine;
use super::qemu::{Limited, Qemu};
use crate::model::Digest;
use crate::search::Stop;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// For a boot or a restore, on a machine that is slow and busy.
pub(super) const START_LIMIT: Duration = Duration::from_secs(300);

/// These are loaded before the snapshot, since that is slow. File systems ask for the checksum by name.
const MODULES: &str = "virtio_pci virtio_console 9pnet_virtio 9p overlay nbd crc32c_generic ext4 xfs btrfs fuse";

/// Descriptor 0 is the channel.
const DEVICES: &str = "-M pc -m 1536 -mon chardev=monitor -initrd initramfs \
    -chardev socket,id=channel,fd=0 -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=channel \
    -fsdev local,id=host,path=/,security_model=none,readonly=on,multidevs=remap -device virtio-9p-pci,fsdev=host,mount_tag=host";

/// A task that the kernel has blocked for two minutes ends the guest.
const PARAMETERS: &str = "sysctl.kernel.hung_task_panic=1 nbd.nbds_max=1";

const SAVE: &str = "migrate_set_parameter max-bandwidth 100G\nmigrate \"exec:cat > memory\"\ninfo migrate\nquit\n";

impl Machine {
    /// Starts QEMU where the guest's first process waits, after a boot if there has been none. Also gives the snapshot.
    pub(super) fn restore(&self, stop: &Stop) -> Result<(Qemu, PathBuf), VmError> {
        let files = initramfs::pack(self, MODULES)?;
        let key = Digest::of(&(self.identity()?, DEVICES, PARAMETERS, &files));
        let folder = cached("snapshots", key, stop, |folder| self.boot(&files, folder, stop))?;
        let mut command = self.command_in(&folder);
        command.args(["-incoming", "exec:cat memory"]);
        Ok((Qemu::start(command)?, folder))
    }

    fn command_in(&self, folder: &Path) -> Command {
        let mut command = self.command(DEVICES, PARAMETERS);
        command.current_dir(folder);
        command
    }

    fn boot(&self, initramfs: &[u8], folder: &Path, stop: &Stop) -> Result<(), VmError> {
        self.tell_of_boot(stop);
        let unsaved = cannot::<io::Error>("keep a snapshot of the guest");
        fs::write(folder.join("initramfs"), initramfs).map_err(&unsaved)?;
        let mut qemu = Qemu::start(self.command_in(folder))?;
        qemu.talk(|it| &it.channel, (START_LIMIT, stop), |channel| channel.read_exact(&mut [0; b"ready\n".len()]))?;
        let mut said = Vec::new();
        let save =
            |monitor: &mut Limited| monitor.write_all(SAVE.as_bytes()).and_then(|()| monitor.read_to_end(&mut said));
        qemu.talk(|it| &it.monitor, (START_LIMIT, stop), save)?;
        let failure = || unsaved(io::Error::other(format!("QEMU could not write it to {}", folder.display())));
        String::from_utf8_lossy(&said).contains("completed").then_some(()).ok_or_else(failure)
    }
}
