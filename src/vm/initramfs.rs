//! Packs the files that a guest boots with: busybox, a script and some modules. The same files give the same bytes.

use super::error::{VmError, cannot};
use super::kernel::module_name;
use super::machine::Machine;
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

const INIT: &str = include_str!("../../assets/vm/init.sh");

/// `modules` are listed in `/modules`, but for those that the kernel has no file of.
pub(super) fn pack(Machine { busybox, kernel, .. }: &Machine, modules: &str) -> Result<Bytes, VmError> {
    let read = |path| fs::read(path).map_err(cannot("pack an initramfs"));
    let lines = |lines: Vec<String>| Vec::from_iter(lines.into_iter().flat_map(|line| (line + "\n").into_bytes()));
    let wanted = kernel.dependencies(&Vec::from_iter(modules.split(' ')));
    let needed: BTreeSet<_> =
        wanted.iter().flat_map(|(_, line)| line.split([':', ' '])).filter(|it| !it.is_empty()).collect();
    let names: Vec<_> = needed.iter().map(|file| module_name(file)).collect();
    let table = kernel.dependencies(&Vec::from_iter(names.iter().map(String::as_str)));
    let inside = format!("lib/modules/{}", kernel.release);
    let mut files = BTreeMap::from([
        ("init".into(), INIT.into()),
        ("bin/busybox".into(), read(busybox.clone())?),
        ("modules".into(), lines(wanted.iter().map(|(name, _)| name.to_string()).collect())),
        (format!("{inside}/modules.dep"), lines(table.into_iter().map(|(_, line)| line).collect())),
    ]);
    for (folder, file) in kernel.modules.iter().flat_map(|folder| needed.iter().map(move |file| (folder, file))) {
        files.insert(format!("{inside}/{file}"), read(folder.join(file))?);
    }

    let folders: BTreeSet<_> =
        files.keys().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect();
    let mut archive = Vec::new();
    folders.into_iter().for_each(|path| add(&mut archive, path, libc::S_IFDIR, &[]));
    files.iter().for_each(|(path, bytes)| add(&mut archive, path, libc::S_IFREG, bytes));
    add(&mut archive, "TRAILER!!!", 0, &[]);
    Ok(archive.into())
}

/// In cpio's "newc" format, with no inode number, owner or time.
fn add(archive: &mut Vec<u8>, path: &str, kind: u32, bytes: &[u8]) {
    let fields = [0, kind as usize | 0o755, 0, 0, 1, 0, bytes.len(), 0, 0, 0, 0, path.len() + 1, 0];
    let header = format!("070701{}{path}\0", fields.map(|field| format!("{field:08x}")).concat());
    for part in [header.as_bytes(), bytes] {
        archive.extend(part);
        archive.resize(archive.len().next_multiple_of(4), 0);
    }
}
