//! Finds source text and debug files, here or by build id.

use crate::log::OrLog;
use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// SQLite's amalgamation is about half of this.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// The text of a source file. If it is not here, the servers in `$DEBUGINFOD_URLS` are asked.
pub fn find(path: &str, build_id: Option<&str>) -> io::Result<String> {
    read(Path::new(path)).or_else(|error| match build_id.and_then(|id| fetch("source", id, Some(path))) {
        Some(fetched) => read(&fetched),
        None => Err(error),
    })
}

/// Opening a device can have an effect, and the kernel's own files claim to be empty and may block.
pub(super) fn read(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_SOURCE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Where `debuginfod-find` has put a file. It is never run unless the user has named a server.
pub(super) fn fetch(kind: &str, build_id: &str, source: Option<&str>) -> Option<PathBuf> {
    env::var_os("DEBUGINFOD_URLS").filter(|urls| !urls.is_empty())?;
    // Anything else would be taken as an option, or as a file to open.
    if hex::decode(build_id).is_err() || source.is_some_and(|path| !path.starts_with('/')) {
        return None;
    }
    let mut command = Command::new("debuginfod-find");
    let found =
        command.args([kind, build_id]).args(source).stdin(Stdio::null()).output().or_log("run debuginfod-find")?;
    found.status.success().then(|| OsStr::from_bytes(found.stdout.trim_ascii_end()).into())
}
