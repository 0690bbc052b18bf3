//! Packs the files that a guest boots with: busybox, a script and some modules.

use super::kernel::{Kernel, module_name};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// `modules` are listed in `/modules`, but for those that the kernel has no file of.
pub(super) fn pack(busybox: &Path, init: &str, (kernel, modules): (&Kernel, &[&str]), to: &Path) -> io::Result<()> {
    let stage = tempfile::tempdir_in(to.with_file_name(""))?;
    let put = |path: &str, bytes: &[u8]| {
        let path = stage.path().join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, bytes).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
    };
    put("init", init.as_bytes())?;
    put("bin/busybox", &fs::read(busybox)?)?;

    let wanted = kernel.dependencies(modules);
    put("modules", wanted.iter().flat_map(|(name, _)| [name, "\n"]).collect::<String>().as_bytes())?;
    let files: BTreeSet<_> =
        wanted.iter().flat_map(|(_, line)| line.split([':', ' '])).filter(|it| !it.is_empty()).collect();
    let inside = format!("lib/modules/{}", kernel.release);
    for (folder, file) in kernel.modules.iter().flat_map(|folder| files.iter().map(move |file| (folder, file))) {
        put(&format!("{inside}/{file}"), &fs::read(folder.join(file))?)?;
    }
    let names: Vec<_> = files.iter().map(|file| module_name(file)).collect();
    let table = kernel.dependencies(&Vec::from_iter(names.iter().map(String::as_str)));
    put(
        &format!("{inside}/modules.dep"),
        table.iter().flat_map(|(_, line)| [line, "\n"]).collect::<String>().as_bytes(),
    )?;

    let mut archiver = Command::new(busybox);
    archiver.args(["sh", "-c", r#""$0" find . | "$0" cpio -o -H newc -R 0:0"#]).arg(busybox).current_dir(&stage);
    let ended = archiver.stdout(File::create(to)?).output()?;
    if ended.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&ended.stderr))) }
}
