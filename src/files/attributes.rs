//! Reads and writes the modes, owners, extended attributes and times of real files.

use super::dates::DateShift;
use crate::model::{Attributes, Body, Inode, Time};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{FileStat, UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{getegid, geteuid};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

/// The time of an inode whose stream has none, such as a device.
const UNDATED: Time = Time { seconds: 1_000_000_000, nanoseconds: 0 };

/// A security module gives these to every file, so they are the machine's and not the program's.
const LABELS: [&[u8]; 4] = [b"security.selinux", b"security.SMACK64", b"security.ima", b"security.evm"];

pub fn modified(status: &FileStat) -> Time {
    Time { seconds: status.st_mtime, nanoseconds: status.st_mtime_nsec as u32 }
}

/// An inode with this body and all else from the real file.
pub fn read(path: &Path, metadata: &Metadata, body: Body) -> io::Result<Inode> {
    let names = match (!metadata.is_symlink()).then(|| xattr::list_deref(path)).transpose() {
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => None,
        names => names?,
    };
    let mut extended = BTreeMap::new();
    for name in names.into_iter().flatten().filter(|name| !LABELS.iter().any(|it| name.as_bytes().starts_with(it))) {
        let value = xattr::get_deref(path, &name).or_else(|error| match error.kind() {
            // The kernel holds even the owner to the mode.
            io::ErrorKind::PermissionDenied => {
                fs::set_permissions(path, Permissions::from_mode(metadata.mode() | libc::S_IRUSR))?;
                let value = xattr::get_deref(path, &name);
                fs::set_permissions(path, metadata.permissions()).and(value)
            }
            _ => Err(error),
        });
        extended.extend(value?.map(|value| (name.into_vec().into(), value.into())));
    }
    let attributes = Attributes {
        owner: Some(metadata.uid()).filter(|owner| *owner != geteuid().as_raw()),
        group: Some(metadata.gid()).filter(|group| *group != getegid().as_raw()),
        extended,
        modified: Some(Time { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() as u32 }),
        steady_time: None,
    };
    Ok(Inode { permissions: metadata.mode() & 0o7777, body, attributes })
}

/// Gives a new file all that its inode has but the body. The order matters: a change of owner clears a set-uid bit and a
/// capability, and a mode or an ACL may forbid what follows.
pub(super) fn write(path: &Path, status: &FileStat, inode: &Inode, shift: DateShift) -> io::Result<()> {
    let Attributes { owner, group, extended, .. } = &inode.attributes;
    let (owner, group) = (owner.unwrap_or_else(|| geteuid().as_raw()), group.unwrap_or_else(|| getegid().as_raw()));
    if (owner, group) != (status.st_uid, status.st_gid) {
        lchown(path, Some(owner), Some(group)).map_err(blame(path, format!("the owner {owner}:{group}")))?;
    }
    for (name, value) in extended.iter().rev() {
        let name = OsStr::from_bytes(name);
        xattr::set(path, name, value).map_err(blame(path, format!("the attribute {name:?}")))?;
    }
    if !matches!(inode.body, Body::Symlink(_)) {
        fs::set_permissions(path, Permissions::from_mode(inode.permissions))?;
    }
    write_time(path, inode, shift)
}

pub fn write_time(path: &Path, inode: &Inode, shift: DateShift) -> io::Result<()> {
    let Time { seconds, nanoseconds } = shift.shown(inode.attributes.modified.unwrap_or(UNDATED));
    let time = TimeSpec::new(seconds, nanoseconds.into());
    Ok(utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
}

fn blame(path: &Path, what: String) -> impl FnOnce(io::Error) -> io::Error {
    move |error| {
        io::Error::new(error.kind(), format!("{:?} cannot get {what}: {error}", path.file_name().unwrap_or_default()))
    }
}
