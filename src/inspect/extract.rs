//! Gives a user the files of a crash state.

use crate::files::write_tree;
use crate::model::{Count, FileId, Image};
use crate::store::StoredStream;
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

impl StoredStream {
    /// `folder` must be new or empty.
    pub fn extract(&self, state: &Count, folder: &Path) -> Result<()> {
        let (image, _) = self.image(state)?;
        let fail = || format!("cannot extract to {}", folder.display());
        fs::create_dir_all(folder).with_context(fail)?;
        ensure!(fs::read_dir(folder).with_context(fail)?.next().is_none(), "{}: it is not empty", fail());
        // The folder itself stays, since it may be someone's working directory.
        let scratch = tempfile::tempdir_in(folder).with_context(fail)?;
        let tree = scratch.path().join("state");
        write_tree(&image, &tree).with_context(fail)?;
        let names = image.entries(FileId::ROOT).keys().map(|name| OsStr::from_bytes(name));
        names.into_iter().try_for_each(|name| fs::rename(tree.join(name), folder.join(name))).with_context(fail)
    }

    /// Runs `$SHELL` in a temporary copy of a state, with a judge's variables. Returns its exit status.
    pub fn shell(&self, state: &Count) -> Result<u8> {
        let (image, marks) = self.image(state)?;
        shell_in(&image, &marks, self.origin.is_log())
    }
}

pub fn shell_in(image: &Image, marks: &[u8], is_device: bool) -> Result<u8> {
    let scratch = tempfile::Builder::new().prefix("tearline-shell-").tempdir()?;
    let (tree, marks_path) = (scratch.path().join("state"), scratch.path().join("marks"));
    write_tree(image, &tree).and_then(|()| fs::write(&marks_path, marks)).context("cannot write the state")?;
    let program = env::var_os("SHELL").unwrap_or("/bin/sh".into());
    let mut shell = Command::new(&program);
    shell.current_dir(&tree).env("TEARLINE_MARKS", marks_path).env("TEARLINE_ROOT", env::current_dir()?);
    if let (true, Some(name)) = (is_device, image.entries(FileId::ROOT).keys().next()) {
        shell.env("TEARLINE_IMAGE", tree.join(OsStr::from_bytes(name)));
    }
    let status = shell.status().with_context(|| format!("cannot start {}", program.display()))?;
    Ok(status.code().map_or(1, |code| code as u8))
}
