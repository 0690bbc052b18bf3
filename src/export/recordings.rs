//! Checks that a recording from elsewhere is one that a source could have given.
//!
//! Plans, images and judges index by its numbers and make paths of its names, without looking. What
//! passes here gives, under every mask, a tree whose paths all lie below its root. Files are only ever
//! created in such a tree, each at a new name, so nothing is written through a symbolic link.

use super::limits::ImportLimits;
use crate::model::{
    Attribute, Binding, Body, Change, Contents, Digest, Event, FileId, Inode, Name, Operation, Scope, Stream,
};
use crate::pool::format::Geometry;
use crate::pool::{MAX_SLOTS, Promises};
use crate::record::guest::DISK_BYTES;
use crate::record::{Origin, Recording};
use crate::sandbox::SharedPaths;
use anyhow::{Context, Result, bail, ensure};
use std::collections::{HashMap, HashSet};

/// No offset is larger, so that sums of offsets fit an `off_t`.
const MAX_FILE_BYTES: u64 = 1 << 62;
const MAX_NAME_BYTES: usize = libc::NAME_MAX as usize;
const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;

pub(super) fn check(Recording { stream, origin, .. }: &Recording, limits: &ImportLimits) -> Result<()> {
    let mut directories =
        Directories { stream, limits, parents: HashMap::new(), at: HashMap::new(), named: [FileId::ROOT].into() };
    ensure!(matches!(body(stream, FileId::ROOT)?, Body::Directory(_)), "its root is not a directory");
    for (file, inode) in (0..).map(FileId).zip(stream.base.iter()) {
        check_inode(file, inode, &mut directories).with_context(|| format!("inode {}", file.0))?;
    }
    for (at, event) in stream.events.iter().enumerate() {
        check_event(at, event, &mut directories).with_context(|| format!("event {at}"))?;
    }
    match origin {
        Origin::Pool(promises) => {
            check_promises(promises).and_then(|()| check_devices(stream, promises.geometry.devices))
        }
        Origin::BlockLog | Origin::MarkedLog(_) => check_devices(stream, 1),
        Origin::Program => Ok(()),
        Origin::Guest(facts) => {
            check_disks(stream, facts.runs.len())?;
            facts.runs.iter().try_for_each(|run| {
                let origin = Origin::Enclosed(run.program.clone().into());
                check(&Recording { stream: run.stream.clone(), origin, notes: Vec::new() }, limits)
            })
        }
        Origin::Enclosed(program) | Origin::Exact(program, _) => {
            ensure!(
                program.also_folders().iter().all(|it| SharedPaths::can_record(it)),
                "an --also folder is malformed"
            );
            ensure!(program.start.max(program.end).as_secs() < 1 << 33, "its date is out of range");
            Ok(())
        }
    }
}

/// A warning, if a state may hold a symbolic link that leads out of its folder.
pub(super) fn links_out(stream: &Stream) -> Option<String> {
    let target = stream.base.iter().find_map(|inode| match &inode.body {
        Body::Symlink(to) if to.starts_with(b"/") || to.split(|byte| *byte == b'/').any(|part| part == b"..") => {
            Some(to)
        }
        _ => None,
    })?;
    Some(format!(
        "It has symbolic links that may lead out of a state's folder, such as one to {:?}. \
         tearline writes through none, but what you run in an extracted state may.",
        String::from_utf8_lossy(target)
    ))
}

fn body(stream: &Stream, file: FileId) -> Result<&Body> {
    Ok(&stream.base.get(file.0 as usize).with_context(|| format!("there is no inode {}", file.0))?.body)
}

fn check_inode(file: FileId, inode: &Inode, directories: &mut Directories) -> Result<()> {
    let attributes = Inode::new(0, Body::Symlink(Name::new())).access_changes(inode);
    let time = inode.attributes.modified.map(Attribute::Modified);
    attributes.iter().chain(&time).try_for_each(|attribute| check_attribute(&inode.body, attribute))?;
    match &inode.body {
        Body::File(contents) => {
            ensure!(contents.size() <= MAX_FILE_BYTES, "it is too large");
            let mut sound = Contents::zeros(contents.size());
            contents.extents(0..contents.size()).for_each(|(offset, data)| sound.write(offset, data));
            ensure!(Digest::of(&sound) == Digest::of(contents), "its extents overlap or pass its end");
        }
        Body::Symlink(target) => {
            ensure!((1..MAX_PATH_BYTES).contains(&target.len()) && !target.contains(&0), "its target is no path");
        }
        Body::Directory(entries) => {
            for (name, target) in entries {
                directories.bind(&[Binding { directory: file, name: name.clone(), target: Some(*target) }], false)?;
            }
        }
    }
    Ok(())
}

/// Nothing may give a file more rights than its user has.
fn check_attribute(body: &Body, attribute: &Attribute) -> Result<()> {
    match attribute {
        Attribute::Permissions(permissions) => {
            ensure!(*permissions <= 0o7777, "its permissions are out of range");
            let grants = permissions & (libc::S_ISUID | libc::S_ISGID) != 0;
            ensure!(!(grants && matches!(body, Body::File(_))), "it is a set-uid or set-gid file");
        }
        Attribute::Extended { name, .. } => {
            let is_plain = name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_");
            ensure!(is_plain, "it has the privileged attribute {:?}", String::from_utf8_lossy(name));
        }
        Attribute::Modified(time) => ensure!(time.nanoseconds < 1_000_000_000, "its time is out of range"),
        Attribute::Owner(_) | Attribute::Group(_) => {}
    }
    Ok(())
}

fn check_event(at: usize, event: &Event, directories: &mut Directories) -> Result<()> {
    let stream = directories.stream;
    match event {
        Event::Mark(_) => {}
        Event::Barrier(barrier) => {
            ensure!(barrier.called_after <= at, "it returns before it is called");
            match &barrier.scope {
                Scope::File(file) | Scope::Data(file) => body(stream, *file).map(drop)?,
                Scope::Range(file, range) | Scope::Failed(Some(file), range) => {
                    body(stream, *file)?;
                    ensure!(range.start <= range.end, "its range is backwards");
                }
                Scope::Operation(event) | Scope::OperationAndAttributes(event) => {
                    let earlier = stream.events[..at].get(*event);
                    ensure!(matches!(earlier, Some(Event::Operation(_))), "it covers no earlier operation");
                }
                Scope::Failed(_, range) => ensure!(range.start <= range.end, "its range is backwards"),
                Scope::Everything => {}
            }
        }
        Event::Operation(operation) => {
            if let Some(time) = operation.time {
                check_attribute(body(stream, FileId::ROOT)?, &Attribute::Modified(time))?;
            }
            let (file, end) = match &operation.change {
                Change::Attributes { file, set } => {
                    let body = body(stream, *file)?;
                    return set.iter().try_for_each(|attribute| check_attribute(body, attribute));
                }
                Change::Names { bindings, moves_directory } => return directories.bind(bindings, *moves_directory),
                Change::Write { file, offset, data, .. } => (file, offset.saturating_add(data.length())),
                Change::Resize { file, size } | Change::Extend { file, size } => (file, *size),
            };
            ensure!(matches!(body(stream, *file)?, Body::File(_)), "it changes the data of what is not a file");
            ensure!(end <= MAX_FILE_BYTES, "it makes its file too large");
        }
    }
    Ok(())
}

/// Follows where each directory is. One gets its first name in any way, and any other only by a move
/// that takes the name before. Moves land in order, so no mask gives it two names, and the root has none.
struct Directories<'a> {
    stream: &'a Stream,
    limits: &'a ImportLimits,
    /// The directories whose last name no move has taken, with the directory of that name.
    parents: HashMap<FileId, FileId>,
    at: HashMap<(FileId, Name), FileId>,
    named: HashSet<FileId>,
}

impl Directories<'_> {
    fn bind(&mut self, bindings: &[Binding], moves: bool) -> Result<()> {
        ensure!(!bindings.is_empty(), "it changes no name");
        for Binding { directory, name, .. } in bindings {
            ensure!(
                matches!(body(self.stream, *directory)?, Body::Directory(_)),
                "it names within what is no directory"
            );
            let is_component = (1..=MAX_NAME_BYTES).contains(&name.len())
                && !matches!(&name[..], b"." | b"..")
                && !name.iter().any(|byte| matches!(byte, b'/' | 0));
            let shown = || String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]);
            ensure!(is_component, "{:?} is not the name of a file", shown());
            if moves && let Some(left) = self.at.remove(&(*directory, name.clone())) {
                self.parents.remove(&left);
            }
        }
        for Binding { directory, name, target } in bindings {
            let Some(target) = *target else { continue };
            if matches!(body(self.stream, target)?, Body::Directory(_)) {
                let may_move = moves && target != FileId::ROOT && !self.parents.contains_key(&target);
                ensure!(self.named.insert(target) || may_move, "it gives a directory a second name");
                self.parents.insert(target, *directory);
                self.at.insert((*directory, name.clone()), target);
                self.climb(target)?;
            }
        }
        Ok(())
    }

    /// No path has more components than half its bytes.
    fn climb(&self, from: FileId) -> Result<()> {
        let above = std::iter::successors(Some(from), |directory| self.parents.get(directory).copied());
        match above.take(MAX_PATH_BYTES / 2).count() {
            depth if depth < MAX_PATH_BYTES / 2 => self.limits.pass(depth as u64 * 4),
            _ => bail!("it puts a directory inside itself, or deeper than a path can go"),
        }
    }
}

/// A block stream's root names its devices, and nothing else ever.
fn check_devices(stream: &Stream, devices: u32) -> Result<()> {
    let Body::Directory(entries) = body(stream, FileId::ROOT)? else { bail!("its root is not a directory") };
    let are_files = stream.base[1..].iter().all(|inode| matches!(inode.body, Body::File(_)));
    let renames = |event: &Event| matches!(event, Event::Operation(it) if it.change.is_journaled());
    let are_named = entries.values().copied().eq((0..devices as usize).map(FileId::device));
    ensure!(are_files && are_named && !stream.events.iter().any(renames), "its devices are not plain files");
    Ok(())
}

/// A guest's root always has one name, which leads to the disk of one of its runs.
fn check_disks(stream: &Stream, runs: usize) -> Result<()> {
    let Body::Directory(entries) = body(stream, FileId::ROOT)? else { bail!("its root is not a directory") };
    let is_disk = |inode: &Inode| matches!(&inode.body, Body::File(disk) if disk.size() == DISK_BYTES);
    let is_sound = |event: &Event| match event {
        Event::Operation(Operation { change: Change::Names { bindings, .. }, .. }) => {
            bindings.iter().all(|it| entries.contains_key(&it.name) && it.target.is_some())
        }
        Event::Operation(Operation { change: Change::Write { offset, data, .. }, .. }) => {
            offset + data.length() <= DISK_BYTES
        }
        Event::Operation(_) => false,
        _ => true,
    };
    let are_disks = stream.base.len() == runs + 1 && stream.base[1..].iter().all(is_disk);
    ensure!(
        entries.len() == 1 && are_disks && stream.events.iter().all(is_sound),
        "its disks are not those of a guest"
    );
    Ok(())
}

fn check_promises(Promises { geometry, versions, blocks }: &Promises) -> Result<()> {
    let Geometry { devices, roots, journal, slots, .. } = geometry;
    let sizes = [(devices, 1..=2), (roots, 3..=32), (journal, 4..=MAX_SLOTS), (slots, 32..=MAX_SLOTS)];
    ensure!(sizes.iter().all(|(size, range)| range.contains(*size)), "its pool has a geometry that no script gives");
    let mut promised = versions.iter().flat_map(|promise| &promise.files).flat_map(|file| &file.blocks);
    ensure!(promised.all(|block| (*block as usize) < blocks.len()), "its pool promises a block that it lacks");
    Ok(())
}
