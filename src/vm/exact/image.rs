//! Read-only erofs images, each made once.

use crate::files::mapped::contents_of;
use crate::files::write_tree;
use crate::model::{Body, Digest, FileId, Image, Inode};
use crate::search::Stop;
use crate::vm::cache::cached;
use crate::vm::error::{VmError, cannot};
use crate::vm::guest::agent;
use crate::vm::tools::{self, MKFS_EROFS};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A machine's devices have one size for good, and an image is padded to it with a hole.
pub(super) const TOOLS_BYTES: u64 = 512 << 20;
pub(super) const ROOT_BYTES: u64 = 4 << 30;

const MAGIC: (u64, [u8; 4]) = (1024, 0xe0f5_e1e2_u32.to_le_bytes());

/// mkfs.erofs takes this for now, and would lower later times to it.
const BUILD_TIME: &str = "4000000000";

pub struct PackedImage {
    pub(super) file: File,
    /// The hash of its bytes.
    pub id: Digest,
}

fn succeed(command: &mut Command) -> io::Result<Vec<u8>> {
    let ended = command.output()?;
    let failure = || io::Error::other(String::from_utf8_lossy(&ended.stderr).trim_end().to_owned());
    if ended.status.success() { Ok(ended.stdout) } else { Err(failure()) }
}

pub(super) fn copy_sparsely(from: &Path, to: &Path) -> io::Result<()> {
    succeed(Command::new("cp").args(["--sparse=always", "--no-preserve=mode", "--"]).args([from, to])).map(drop)
}

/// The libraries that a program loads as it starts, with the loader. A static one, or any other file, has none.
pub fn libraries_of(program: &Path) -> Vec<PathBuf> {
    let listed = succeed(Command::new("ldd").arg(program)).unwrap_or_default();
    let path = |line: &[u8]| {
        let (start, end) = (line.iter().position(|byte| *byte == b'/')?, line.iter().rposition(|byte| *byte == b' ')?);
        Some(OsStr::from_bytes(line.get(start..end)?).into())
    };
    listed.split(|byte| *byte == b'\n').filter_map(path).collect()
}

impl PackedImage {
    /// `key` must cover all of the tree, which is asked for only if the image has not been made.
    pub fn of_tree(key: Digest, tree: impl FnOnce() -> io::Result<Image>, stop: &Stop) -> Result<Self, VmError> {
        Self::pack(key, ROOT_BYTES, tree, stop)
    }

    /// A copy of the user's own, whose contents have this hash.
    pub fn of_file(path: &Path, contents: Digest, stop: &Stop) -> Result<Self, VmError> {
        let mut magic = [0; 4];
        if File::open(path).and_then(|file| file.read_exact_at(&mut magic, MAGIC.0)).is_err() || magic != MAGIC.1 {
            return Err(VmError::Lacking(format!("{} is neither a folder nor an erofs image", path.display())));
        }
        Self::keep(contents, ROOT_BYTES, stop, |image| copy_sparsely(path, image).map_err(cannot("copy the image")))
    }

    /// tearline and its libraries, in one folder.
    pub(super) fn of_agent(stop: &Stop) -> Result<Self, VmError> {
        let (program, mut files) = (agent()?, BTreeMap::new());
        for path in libraries_of(&program).into_iter().chain([program.clone()]) {
            let name = match path.file_name().unwrap_or_default().as_bytes() {
                _ if path == program => b"tearline",
                name if name.starts_with(b"ld-linux") => &b"loader"[..],
                name => name,
            };
            let bytes =
                File::open(&path).and_then(|file| contents_of(&file)).map_err(cannot("read tearline's program"))?;
            files.insert(bytes::Bytes::copy_from_slice(name), bytes);
        }
        let root = Inode::new(0o755, Body::Directory(files.keys().cloned().zip((1..).map(FileId)).collect()));
        let inodes = files.values().map(|bytes| Inode::new(0o755, Body::File(bytes.clone().into())));
        Self::pack(Digest::of(&files), TOOLS_BYTES, || Ok(Image::new([root].into_iter().chain(inodes).collect())), stop)
    }

    fn pack(key: Digest, room: u64, tree: impl FnOnce() -> io::Result<Image>, stop: &Stop) -> Result<Self, VmError> {
        let maker = MKFS_EROFS.need(stop)?;
        Self::keep(key, room, stop, |image| {
            stop.tell(Some("packing the guest's files".into()));
            let make = || {
                let stage = tempfile::tempdir_in(image.with_file_name(""))?;
                write_tree(&tree()?, &stage.path().join("root"))?;
                let mut command = Command::new(maker);
                command.env("SOURCE_DATE_EPOCH", BUILD_TIME).env("LD_LIBRARY_PATH", tools::library_path());
                command.args(["--all-root", "-x-1", "-U7ea211fe-0000-4000-8000-000000000000"]);
                succeed(command.arg(image).arg(stage.path().join("root"))).map(drop)
            };
            make().map_err(cannot("pack the guest's files"))
        })
    }

    fn keep(
        key: Digest,
        room: u64,
        stop: &Stop,
        make: impl FnOnce(&Path) -> Result<(), VmError>,
    ) -> Result<Self, VmError> {
        let unkept = cannot::<io::Error>("keep an image");
        let folder = cached("images", key, stop, |folder| {
            make(&folder.join("image"))?;
            let file = File::options().read(true).write(true).open(folder.join("image")).map_err(&unkept)?;
            let bytes = contents_of(&file).map_err(&unkept)?;
            if bytes.len() as u64 > room {
                return Err(VmError::Lacking(format!("a guest takes at most {} MiB of files", room >> 20)));
            }
            std::fs::write(folder.join("id"), Digest::of(&bytes).0).and_then(|()| file.set_len(room)).map_err(&unkept)
        })?;
        let mut id = Digest([0; 32]);
        File::open(folder.join("id")).and_then(|file| file.read_exact_at(&mut id.0, 0)).map_err(&unkept)?;
        Ok(Self { file: File::open(folder.join("image")).map_err(unkept)?, id })
    }
}
