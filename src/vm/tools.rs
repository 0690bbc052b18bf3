//! Finds the programs that a guest needs. One that is not installed is unpacked in the cache, from Debian's package.

use super::cache::{cache, take_turn};
use super::error::{VmError, cannot};
use crate::search::Stop;
use object::{
    Endianness,
    elf::PT_INTERP,
    read::elf::{ElfFile64, ProgramHeader},
};
use std::env;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const FETCH: &str = include_str!("../../assets/vm/fetch.sh");

/// How often a wait looks whether it is to stop.
pub(super) const GLANCE: Duration = Duration::from_millis(50);

/// A program, and Debian's package of it.
#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    pub package: &'static str,
}

pub const QEMU: Tool = Tool { name: "qemu-system-x86_64", package: "qemu-system-x86" };
pub const MKFS_EROFS: Tool = Tool { name: "mkfs.erofs", package: "erofs-utils" };
pub const BUSYBOX: Tool = Tool { name: "busybox", package: "busybox-static" };

impl Tool {
    pub fn find(self) -> Option<PathBuf> {
        let mut found = which::which_in_all(self.name, Some(search_path()), "/").ok()?;
        found.find(|path| self.package != BUSYBOX.package || is_static(path))
    }

    /// Fetches it if it is not here.
    pub fn need(self, stop: &Stop) -> Result<PathBuf, VmError> {
        need(self.name, self.package, None, stop, || self.find())
    }
}

/// It runs before the guest has the host's libraries.
fn is_static(program: &Path) -> bool {
    let bytes = fs::read(program).unwrap_or_default();
    ElfFile64::<Endianness>::parse(&*bytes)
        .is_ok_and(|elf| elf.elf_program_headers().iter().all(|header| header.p_type(elf.endian()) != PT_INTERP))
}

/// The folder that a package is unpacked as.
pub(super) fn unpacked(package: &str) -> PathBuf {
    cache().join("packages").join(package)
}

/// These folders of every unpacked package.
fn in_packages(folders: &[&str]) -> Vec<PathBuf> {
    let mut packages: Vec<_> = fs::read_dir(unpacked("")).into_iter().flatten().flatten().map(|it| it.path()).collect();
    packages.sort();
    packages.iter().flat_map(|it| folders.iter().map(|folder| it.join(folder))).filter(|it| it.is_dir()).collect()
}

fn joined(variable: &str, more: impl IntoIterator<Item = PathBuf>) -> OsString {
    let own = env::var_os(variable).filter(|value| !value.is_empty());
    env::join_paths(own.iter().flat_map(env::split_paths).chain(more)).unwrap_or(own.unwrap_or_default())
}

/// `$PATH`, and after it the administrator's folders and the unpacked ones.
pub fn search_path() -> OsString {
    let unpacked = in_packages(&["usr/bin", "usr/sbin", "bin", "sbin"]);
    joined("PATH", ["/usr/sbin".into(), "/sbin".into()].into_iter().chain(unpacked))
}

/// The `$LD_LIBRARY_PATH` that unpacked programs need.
pub fn library_path() -> OsString {
    joined("LD_LIBRARY_PATH", in_packages(&["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"]))
}

/// What `find` gives, if need be after fetching a package. That of a kernel takes busybox.
pub(super) fn need<T>(
    what: &str,
    package: &str,
    busybox: Option<&Path>,
    stop: &Stop,
    find: impl Fn() -> Option<T>,
) -> Result<T, VmError> {
    if let Some(found) = find() {
        return Ok(found);
    }
    let lacking = |why: &str| VmError::Lacking(format!("a guest needs {what}, which is in Debian's {package}; {why}"));
    if which::which("apt-get").is_err() {
        return Err(lacking("there is no apt-get here to fetch that, so install it yourself"));
    }
    let _turn = take_turn(&unpacked(""), stop)?;
    if !unpacked(package).exists() {
        stop.tell(Some(format!("unpacking {package} in {}", cache().display())));
        let fetched = fetch(package, busybox);
        stop.tell(None);
        if let Some(output) = fetched.map_err(cannot("fetch a package"))? {
            return Err(if stop.requested() {
                VmError::Stopped
            } else {
                lacking(&format!("fetching that failed:\n{output}"))
            });
        }
    }
    find().ok_or_else(|| lacking(&format!("{} does not have it, so remove that folder", unpacked(package).display())))
}

/// Gives what the script printed, if it fails.
fn fetch(package: &str, busybox: Option<&Path>) -> io::Result<Option<String>> {
    let mut output = tempfile::tempfile()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", FETCH, "fetch", package]).args(busybox).current_dir(unpacked("")).stdin(Stdio::null());
    let status = shell.stdout(output.try_clone()?).stderr(output.try_clone()?).status()?;
    let mut printed = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut printed))?;
    Ok((!status.success()).then(|| String::from_utf8_lossy(&printed).trim_end().into()))
}
