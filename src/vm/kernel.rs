//! The kernel that a guest boots, and its modules.

use super::error::VmError;
use super::tools::{self, BUSYBOX};
use crate::model::Digest;
use crate::search::Stop;
use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Kernel {
    pub image: PathBuf,
    pub contents: Digest,
    /// As `uname -r` gives it.
    pub release: String,
    /// The folder that holds its `modules.dep`. Without one, all must be built in.
    pub modules: Option<PathBuf>,
}

impl Kernel {
    /// Debian's cloud kernel has no 9p.
    pub const PACKAGE: &str = "linux-image-amd64";

    /// The image of the usual one, if that has been fetched.
    pub fn usual_image() -> Option<PathBuf> {
        let files = fs::read_dir(tools::unpacked(Self::PACKAGE).join("boot")).ok()?.flatten();
        files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"vmlinuz-")).map(|file| file.path()).max()
    }

    pub fn usual(stop: &Stop) -> Result<Self, VmError> {
        let what = "a kernel, such as --kernel gives";
        Self::at(&tools::need(what, Self::PACKAGE, Some(&BUSYBOX.need(stop)?), stop, Self::usual_image)?)
    }

    /// Its modules are looked for as if it were installed in `/boot`, then beside it, and then in this machine's `/lib`.
    pub fn at(given: &Path) -> Result<Self, VmError> {
        let unfit = |why: String| VmError::Lacking(format!("cannot boot the kernel {}: {why}", given.display()));
        let image = fs::canonicalize(given).map_err(|error| unfit(error.to_string()))?;
        let bytes = if image.is_file() { fs::read(&image) } else { Ok(Vec::new()) };
        let bytes = bytes.map_err(|error| unfit(error.to_string()))?;
        let release = release(&bytes).ok_or_else(|| unfit("it is no bzImage for x86".into()))?;
        let tops = ["..", "../usr", ".", "/"].map(|top| image.with_file_name(top));
        let folders = tops.into_iter().map(|top| top.join("lib/modules").join(&release));
        let modules = folders.filter(|it| it.join("modules.dep").is_file()).find_map(|it| it.canonicalize().ok());
        Ok(Self { image, contents: Digest::of(&bytes::Bytes::from(bytes)), release, modules })
    }

    /// Of some modules, those that it has as files, each with its line of `modules.dep`.
    pub(super) fn dependencies<'a>(&self, wanted: &[&'a str]) -> Vec<(&'a str, String)> {
        let table = self.modules.as_ref().and_then(|folder| fs::read_to_string(folder.join("modules.dep")).ok());
        let line = |name: &&'a str| {
            let is_its = |line: &&str| module_name(line.split(':').next().unwrap_or_default()) == *name;
            Some((*name, table.as_ref()?.lines().find(is_its)?.to_owned()))
        };
        wanted.iter().filter_map(line).collect()
    }
}

pub(super) fn module_name(file: &str) -> String {
    file.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default().replace('-', "_")
}

/// The x86 boot protocol has "HdrS" at 0x202, and at 0x20e where the version is, counted from 0x200.
fn release(image: &[u8]) -> Option<String> {
    let header = image.get(0x202..0x210).filter(|header| header.starts_with(b"HdrS"))?;
    let at = 0x200 + usize::from(u16::from_le_bytes([header[12], header[13]]));
    Some(CStr::from_bytes_until_nul(image.get(at..)?).ok()?.to_str().ok()?.split(' ').next()?.into())
}
