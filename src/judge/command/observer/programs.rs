//! Starting programs and processes. The kernel reads an executable and its interpreters with no call of theirs.

use super::names::{LastLink, PathArgument};
use super::read_set::FileUse;
use super::{CallDecision, Observer};
use crate::ptrace::{Call, CallAction, Task};
use object::elf::{ELFMAG, FileHeader64, PT_INTERP, ProgramHeader64};
use object::{LittleEndian, ReadCache, ReadRef};
use std::fs::File;
use std::io::{self, Read};

/// The kernel's `BINPRM_BUF_SIZE`, which bounds a `#!` line.
const HEAD_BYTES: u64 = 256;

/// More scripts, programs and loaders in a row than the kernel follows.
const MOST_INTERPRETERS: usize = 8;

impl Observer {
    pub(super) fn execute(&mut self, task: Task, path: PathArgument, last: LastLink) -> CallDecision {
        let mut place = self.find(task, path, last)?;
        for _ in 0..MOST_INTERPRETERS {
            self.outside.note(&place, FileUse::Read);
            let runnable = place.found.filter(|node| node.kind() == libc::S_IFREG && node.status.st_mode & 0o111 != 0);
            let Some(node) = runnable else { break };
            if let Some(state_file) = place.state_file {
                self.has_mapped = true;
                self.ask_bytes(state_file, 0..u64::MAX, node.status.st_size as u64);
            }
            let Some(interpreter) = interpreter(&File::open(node.handle())?)? else { break };
            place = self.walk(task, libc::AT_FDCWD, &interpreter, LastLink::Follow)?;
        }
        Ok(CallAction::Run)
    }

    pub(super) fn spawn(&mut self, task: Task, call: &Call, flags: u64) -> CallDecision {
        if flags & libc::CLONE_THREAD as u64 != 0 {
            self.free_cores(task, call)?;
        }
        let escapes = libc::CLONE_UNTRACED | libc::CLONE_NEWNS | libc::CLONE_NEWUSER;
        if flags & escapes as u64 == 0 {
            Ok(CallAction::Run)
        } else {
            self.doubt("clone, untraced or into a new namespace")
        }
    }
}

/// The path that a script's first line, or an ELF file's `PT_INTERP`, names.
fn interpreter(file: &File) -> io::Result<Option<Vec<u8>>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let line = line.iter().skip_while(|byte| b" \t".contains(byte));
        return Ok(Some(line.take_while(|byte| !b" \t\n\0".contains(byte)).copied().collect()));
    }
    // A file that is too short for what its header says is not run. A 32-bit one is a doubt at its first call.
    Ok(if head.starts_with(&ELFMAG) { loader(&ReadCache::new(file)) } else { None })
}

/// The header is not validated, since the kernel runs files whose class or version is wrong.
fn loader<'a>(file: impl ReadRef<'a>) -> Option<Vec<u8>> {
    let header: &FileHeader64<LittleEndian> = file.read_at(0).ok()?;
    let (table, count) = (header.e_phoff.get(LittleEndian), header.e_phnum.get(LittleEndian));
    let entries: &[ProgramHeader64<LittleEndian>] = file.read_slice_at(table, count.into()).ok()?;
    let entry = entries.iter().find(|entry| entry.p_type.get(LittleEndian) == PT_INTERP)?;
    let start = entry.p_offset.get(LittleEndian);
    let length = entry.p_filesz.get(LittleEndian).min(libc::PATH_MAX as u64);
    Some(file.read_bytes_at(start, length).ok()?.iter().copied().take_while(|byte| *byte != 0).collect())
}
