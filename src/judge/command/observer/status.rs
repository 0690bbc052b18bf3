//! Status and listings. What they would tell of how the state was written out is replaced: blocks in use,
//! a directory's size, free space, the order of names, and every time but that of the last change.

use super::data::seek_instead;
use super::names::{LastLink, PathArgument};
use super::{AfterCall, CallDecision, Observer, StateFile};
use crate::files;
use crate::model::{Name, Query};
use crate::ptrace::{self, CallAction, PAGE_BYTES, StatLayout, Task};
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;

/// Makes a `struct statfs` say that everything is free.
pub(super) fn settle_space(task: Task, address: u64) -> nix::Result<()> {
    use libc::statfs;
    let (blocks, files) = (offset_of!(statfs, f_blocks), offset_of!(statfs, f_files));
    let copies = [
        (blocks, offset_of!(statfs, f_bfree)),
        (blocks, offset_of!(statfs, f_bavail)),
        (files, offset_of!(statfs, f_ffree)),
    ];
    copies.into_iter().try_for_each(|(total, free)| {
        task.write(address + free as u64, &task.read_word(address + total as u64)?.to_ne_bytes())
    })
}

impl Observer {
    pub(super) fn status(&mut self, status: &FileStat, address: u64, layout: StatLayout) -> CallAction<AfterCall> {
        let real = files::modified(status);
        let time = self.job.timeline.as_ref().map_or(real, |timeline| timeline.file_time(real));
        let Some(state_file) = self.state_file(status) else {
            let is_stored = status.st_mode & libc::S_IFMT == libc::S_IFREG || status.st_dev == self.job.device;
            let effect = AfterCall::Status { address, layout, size: None, time };
            return if time != real && is_stored { CallAction::Alone(effect) } else { CallAction::Run };
        };
        self.ask_size(state_file, 0..u64::MAX);
        if let Some(file) = state_file.inode() {
            [Query::Links(file), Query::Access(file), Query::Time(file)].into_iter().for_each(|it| self.log.ask(it));
        }
        let size = if matches!(state_file, StateFile::Directory(_)) { PAGE_BYTES } else { status.st_size as u64 };
        CallAction::Alone(AfterCall::Status { address, layout, size: Some(size), time })
    }

    /// `fstat`, which needs no permission, so that what we find is what the task would.
    pub(super) fn status_of(&mut self, task: Task, descriptor: i32, address: u64) -> CallDecision {
        let status = task.status(descriptor)?;
        Ok(match self.status(&status, address, StatLayout::STAT) {
            CallAction::Alone(AfterCall::Status { size: size @ Some(_), time, .. }) => {
                let written = task.write(address, &StatLayout::settled(&status, size, time));
                written.map_or_else(CallAction::Refuse, |()| CallAction::Answer(0))
            }
            other => other,
        })
    }

    pub(super) fn status_at(
        &mut self,
        task: Task,
        path: PathArgument,
        last: LastLink,
        address: u64,
        layout: StatLayout,
    ) -> CallDecision {
        let place = self.find_existing(task, path, last)?;
        Ok(match place.found.as_ref().map(|node| self.status(&node.status, address, layout)) {
            None | Some(CallAction::Run) => place.entry(),
            Some(entry) => entry,
        })
    }

    pub(super) fn space(&self, status: &FileStat, address: u64) -> CallAction<AfterCall> {
        if status.st_dev == self.job.device { CallAction::Alone(AfterCall::Space(address)) } else { CallAction::Run }
    }

    pub(super) fn space_at(&mut self, task: Task, path: PathArgument, address: u64) -> CallDecision {
        let place = self.find_existing(task, path, LastLink::Follow)?;
        Ok(place.found.as_ref().map_or(place.entry(), |node| self.space(&node.status, address)))
    }

    /// Answers for a directory of the state, in the order of its names. The offset stands for the last name
    /// returned, so a listing goes on rightly after names come and go, and after `seekdir`.
    pub(super) fn list(&mut self, task: Task, descriptor: i32, address: u64, capacity: u32) -> CallDecision {
        let Some((StateFile::Directory(directory), _)) = self.opened(task, descriptor)? else {
            let path = task.path(descriptor)?;
            self.side_effects.met_templates |= path == std::path::Path::new("/proc");
            self.outside.listed(&path);
            return Ok(CallAction::Run);
        };
        self.log.ask(Query::Listing(directory));
        let position = task.position(descriptor)?;
        if position.flags & libc::O_PATH != 0 {
            return Ok(CallAction::Refuse(Errno::EBADF));
        }
        let after = position.offset.checked_sub(1).and_then(|index| self.cursors.get(index as usize));
        let mut entries = ptrace::list(&task.handle(descriptor))?;
        entries.retain(|(name, ..)| after.is_none_or(|after| rank(name) > rank(after)));
        entries.sort_by(|a, b| rank(&a.0).cmp(&rank(&b.0)));

        let mut bytes = Vec::new();
        let mut offset = position.offset;
        for (name, kind, inode) in entries {
            let next = self.cursors.len() as u64 + 1;
            let entry = ptrace::entry(&name, kind, inode, next);
            match bytes.len() + entry.len() > capacity as usize {
                true if bytes.is_empty() => return Ok(CallAction::Refuse(Errno::EINVAL)),
                true => break,
                false => offset = next,
            }
            bytes.extend(entry);
            if !is_dots(&name) {
                // An entry also gives the kind of its inode.
                self.log.ask(Query::Name { directory, name: Name::copy_from_slice(name.as_bytes()) });
            }
            self.cursors.push(name);
        }
        task.write(address, &bytes)?;
        Ok(seek_instead(descriptor, offset, bytes.len() as u64))
    }
}

fn is_dots(name: &OsStr) -> bool {
    name == "." || name == ".."
}

fn rank(name: &OsStr) -> (bool, &OsStr) {
    (!is_dots(name), name)
}
