//! Boots a machine once, and keeps its memory under a hash of what it is made of.

use super::error::{VmError, cannot};
use super::machine::{INIT, MODULES, Machine};
use super::qemu::{Limited, Qemu};
use super::{initramfs, tools};
use crate::log::OrLog;
use crate::search::Stop;
use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Whoever builds kernels makes a new one with each.
const SNAPSHOTS_KEPT: usize = 6;

/// For a boot or a restore, on a machine that is slow and busy.
pub(super) const START_LIMIT: Duration = Duration::from_secs(300);

const SAVE: &str = "migrate_set_parameter max-bandwidth 100G\nmigrate \"exec:cat > memory\"\ninfo migrate\nquit\n";

impl Machine {
    /// Starts QEMU where the guest's first process waits, after a boot if there has been none. Also gives the snapshot.
    pub(super) fn restore(&self, stop: &Stop) -> Result<(Qemu, PathBuf), VmError> {
        let all = tools::cache().join("snapshots");
        let folder = all.join(self.identity().short());
        let _turn = tools::take_turn(&all, stop)?;
        if !folder.exists() {
            drop_oldest(&all).or_log("drop old snapshots");
            stop.tell(Some(format!("booting Linux {}, which is done once", self.kernel.release)));
            let booted = self.boot(&folder, stop);
            stop.tell(None);
            booted?;
        }
        File::open(&folder).and_then(|it| it.set_modified(SystemTime::now())).or_log("date a snapshot");
        let mut command = self.command(&folder);
        command.args(["-incoming", "exec:cat memory"]);
        Ok((Qemu::start(command)?, folder))
    }

    fn boot(&self, folder: &Path, stop: &Stop) -> Result<(), VmError> {
        let unsaved = cannot::<io::Error>("keep a snapshot of the guest");
        let made = tempfile::tempdir_in(folder.with_file_name("")).map_err(&unsaved)?;
        let files = ["initramfs", "memory"].map(|name| made.path().join(name));
        initramfs::pack(&self.busybox, INIT, (&self.kernel, &MODULES), &files[0])
            .map_err(cannot("pack an initramfs"))?;
        let mut qemu = Qemu::start(self.command(made.path()))?;
        qemu.talk(|it| &it.channel, (START_LIMIT, stop), |channel| channel.read_exact(&mut [0; b"ready\n".len()]))?;
        let mut said = Vec::new();
        let save =
            |monitor: &mut Limited| monitor.write_all(SAVE.as_bytes()).and_then(|()| monitor.read_to_end(&mut said));
        qemu.talk(|it| &it.monitor, (START_LIMIT, stop), save)?;
        qemu.end();
        if !String::from_utf8_lossy(&said).contains("completed") {
            return Err(unsaved(io::Error::other(format!("QEMU could not write it to {}", made.path().display()))));
        }
        let synced = files.iter().try_for_each(|file| File::open(file)?.sync_all());
        synced.and_then(|()| fs::rename(&made, folder)).map_err(unsaved)
    }
}

/// Makes room for one more.
fn drop_oldest(all: &Path) -> io::Result<()> {
    let mut kept = fs::read_dir(all)?.collect::<io::Result<Vec<_>>>()?;
    kept.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|it| it.modified()).ok()));
    kept.iter().skip(SNAPSHOTS_KEPT - 1).try_for_each(|entry| fs::remove_dir_all(entry.path()))
}
