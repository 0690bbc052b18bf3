//! Arranges a job's namespaces for a scheduled run: its first process id, the kernel's fixed files, and stand-ins.
//!
//! A stand-in may need a path that does not exist, in a folder that we cannot write. So the folders that lead to it are
//! mirrored in the scratch space, everything else in them is bound into the mirror, and that becomes the root.

use super::machine::FIXED_FILES;
use super::run::{Input, StandIns};
use crate::ptrace::{KERNEL_FOLDERS, TraceError, cannot, step};
use crate::sandbox::{Job, c_path};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::Mode;
use nix::unistd;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The program's id is the next, however many processes the set-up made.
const LAST_PROCESS_ID: &[u8] = b"999";

pub fn arrange(job: &Job, stand_ins: Option<&StandIns>) -> Result<(), TraceError> {
    let mut fixed = Vec::new();
    for (number, (path, contents)) in FIXED_FILES.iter().enumerate() {
        fixed.push((
            c_path(&job.provide(&format!("fixed-{number}"), contents.as_bytes())?.0)?,
            c_path(Path::new(path))?,
        ));
    }
    let mirrored = stand_ins.map(|given| mirror(job, given)).transpose().map_err(cannot("put the inputs in place"))?;
    let mirrored = mirrored.iter().flatten().map(|(from, to)| Ok((c_path(from)?, c_path(to)?)));
    let mirrored = mirrored.collect::<Result<Vec<_>, TraceError>>()?;
    job.within(&|| {
        // Some kernels and containers lack one of these files, and then a program cannot read it either.
        let last = open(c"/proc/sys/kernel/ns_last_pid", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty());
        let _ = last.and_then(|file| unistd::write(file, LAST_PROCESS_ID));
        fixed.iter().for_each(|(from, to)| _ = bind(from, to));
        // What another process has removed meanwhile is no input.
        mirrored.iter().try_for_each(|(from, to)| match bind(from, to) {
            Err(Errno::ENOENT) => Ok(()),
            bound => step("put the inputs in place", bound),
        })
    })
}

fn bind(from: &CStr, to: &CStr) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
}

struct Mirror<'a> {
    given: &'a StandIns,
    /// The inputs that are different here, and the folders above them.
    differing: BTreeMap<&'a Path, &'a Input>,
    above: BTreeSet<&'a Path>,
    inside: PathBuf,
    outside: PathBuf,
    binds: Vec<(PathBuf, PathBuf)>,
}

/// Gives the bind mounts to make, in order.
fn mirror(job: &Job, given: &StandIns) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let (inside, outside) = (job.state().with_file_name("root"), job.state_from_outside().with_file_name("root"));
    let mut differing = BTreeMap::new();
    for (path, input) in given.inputs.iter().map(|(path, input)| (Path::new(path), input)) {
        let is_plain = path.is_absolute() && path.components().skip(1).all(|it| matches!(it, Component::Normal(_)));
        if !is_plain || KERNEL_FOLDERS.iter().map(Path::new).chain(inside.parent()).any(|top| path.starts_with(top)) {
            return Err(io::Error::other(format!("{} cannot be an input", path.display())));
        }
        // A listing is given by the scheduler.
        let wanted = if matches!(input, Input::Directory(_)) { &Input::Directory(None) } else { input };
        let behind_link = path.parent().is_some_and(|folder| fs::canonicalize(folder).is_ok_and(|real| real != folder));
        if behind_link || wanted.here(path) != *wanted {
            differing.insert(path, input);
        }
    }
    if differing.is_empty() {
        return Ok(Vec::new());
    }
    let above = differing.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut mirror = Mirror { given, differing, above, inside: inside.clone(), outside, binds: Vec::new() };
    mirror.place(Path::new("/"), true)?;
    mirror.binds.push((inside, "/".into()));
    Ok(mirror.binds)
}

impl Mirror<'_> {
    /// `is_real` says that the folder above is a folder on this machine too.
    fn place(&mut self, path: &Path, is_real: bool) -> io::Result<()> {
        let rest = path.strip_prefix("/").map_err(io::Error::other)?;
        let copy = self.outside.join(rest);
        let real = fs::symlink_metadata(path).ok().filter(|_| is_real);
        match (self.differing.get(path), real) {
            (input, real) if self.above.contains(path) || matches!(input, Some(Input::Directory(_))) => {
                fs::create_dir(&copy)?;
                let is_real = real.is_some_and(|metadata| metadata.is_dir());
                let wanted = self.differing.keys().chain(&self.above).filter(|it| it.parent() == Some(path));
                let mut names: BTreeSet<OsString> = wanted.filter_map(|it| Some(it.file_name()?.into())).collect();
                names.extend(
                    fs::read_dir(path).into_iter().flatten().flatten().filter(|_| is_real).map(|it| it.file_name()),
                );
                names.iter().try_for_each(|name| self.place(&path.join(name), is_real))
            }
            (Some(Input::File { contents, size, permissions, modified }), _) => {
                let mut file = File::create_new(&copy)?;
                if let Some(contents) = contents {
                    let given = self.given.copies.get(contents).map_or(path, PathBuf::as_path);
                    let input = &self.differing[path];
                    if !matches!(input.here(given), Input::File { contents: Some(found), .. } if found == *contents) {
                        return Err(io::Error::other(format!("there is no true copy of {}", path.display())));
                    }
                    io::copy(&mut File::open(given)?, &mut file)?;
                }
                file.set_len(*size)?;
                file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs((*modified).max(0) as u64))?;
                file.set_permissions(Permissions::from_mode(permissions & 0o777))
            }
            (Some(Input::Link(target)), _) => symlink(target, copy),
            (Some(_), _) | (None, None) => Ok(()),
            (None, Some(real)) if real.is_symlink() => symlink(fs::read_link(path)?, copy),
            (None, Some(real)) => {
                self.binds.push((path.into(), self.inside.join(rest)));
                if real.is_dir() { fs::create_dir(copy) } else { File::create_new(copy).map(drop) }
            }
        }
    }
}
