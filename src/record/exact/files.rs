//! The files that an exact machine has: those that the program uses of the host's, or all of a root that the user gives.

use crate::files::mapped::contents_of;
use crate::model::{Body, Digest, FileId, Image, Inode, Time};
use crate::scheduler::{Input, Inputs};
use crate::search::Stop;
use crate::vm::{PackedImage, VmError, libraries_of};
use bytes::Bytes;
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// As Linux has it.
const MOST_LINKS: usize = 40;

#[derive(Clone, Default)]
pub struct RootFiles {
    /// By their paths on the host. Each file has its contents, and none is missing.
    pub inputs: Inputs,
    /// The folder or image among them that is the root, if that is not the host's.
    pub root: Option<OsString>,
    /// Where files are that need not be at their paths, by their contents.
    pub copies: BTreeMap<Digest, PathBuf>,
}

/// What the host has at a path, with a file's contents, and if need be a folder's names.
fn look_at(path: &Path, is_listed: bool) -> Input {
    let file = Input::File { contents: Some(Digest([0; 32])), size: 0, permissions: 0, modified: 0 };
    if is_listed && path.is_dir() { Input::Directory(Some(Vec::new())) } else { file }.here(path)
}

impl RootFiles {
    pub fn of_root(given: &Path) -> io::Result<Self> {
        let root = fs::canonicalize(given)?;
        let mut files = Self { root: Some(root.clone().into()), ..Self::default() };
        files.add_all(&root);
        Ok(files)
    }

    /// All of some files and folders that lie below `root`.
    pub fn of_parts(root: &Path, parts: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut files = Self { root: Some(root.into()), ..Self::default() };
        files.add(root, false);
        parts.into_iter().for_each(|part| files.add_all(&part));
        files
    }

    /// Some folders of tools, with what their links lead to and the libraries of their programs.
    pub fn of_tools(folders: &[PathBuf]) -> Self {
        let mut files = Self::default();
        folders.iter().for_each(|folder| files.add_all(folder));
        let inputs = files.inputs.clone();
        let is_program = |path: &&Path| fs::metadata(path).is_ok_and(|it| it.is_file()) && which::which(path).is_ok();
        for path in inputs.keys().map(Path::new).filter(is_program) {
            libraries_of(path)
                .iter()
                .map(PathBuf::as_path)
                .chain([path])
                .for_each(|it| files.add_way_to(it, MOST_LINKS));
        }
        files
    }

    /// Those that a stored run had, as they were or else as they are now.
    pub fn of_run(inputs: &Inputs, root: Option<OsString>, copies: Option<BTreeMap<Digest, PathBuf>>) -> Self {
        let inputs = inputs.iter().filter(|(_, input)| **input != Input::Missing);
        let chosen = |(path, then): (&OsString, &Input)| {
            (path.clone(), if copies.is_some() { then.clone() } else { then.here(Path::new(path)) })
        };
        let inputs = inputs.map(chosen).filter(|(_, input)| *input != Input::Missing).collect();
        Self { inputs, root, copies: copies.unwrap_or_default() }
    }

    /// Adds what the host has wherever a run found something, or found nothing. Says whether that is more than before.
    pub fn add_used(&mut self, used: &Inputs) -> bool {
        let mut has_grown = false;
        for (path, seen) in used {
            let is_listed = matches!(seen, Input::Directory(Some(_)));
            if self.inputs.get(path).is_none_or(|known| is_listed && *known == Input::Directory(None)) {
                has_grown |= self.add(Path::new(path), is_listed);
            }
        }
        has_grown
    }

    /// Of what a run in the machine found, that in which the host differs.
    pub fn unlike_the_host(found: &Inputs) -> Inputs {
        let differs = |(path, seen): &(&OsString, &Input)| !seen.is_like(&seen.here(Path::new(path)));
        found.iter().filter(differs).map(|(path, seen)| (path.clone(), seen.clone())).collect()
    }

    /// Sockets, devices and what cannot be read are left out.
    fn add(&mut self, path: &Path, is_listed: bool) -> bool {
        let input = Some(look_at(path, is_listed))
            .filter(|it| !matches!(it, Input::Missing | Input::File { contents: None, .. }));
        input.map(|input| self.inputs.insert(path.into(), input)).is_some()
    }

    fn add_all(&mut self, path: &Path) {
        self.add(path, true);
        if let Some(Input::Directory(Some(names))) = self.inputs.get(path.as_os_str()).cloned() {
            names
                .iter()
                .filter(|(name, _)| name != "." && name != "..")
                .for_each(|(name, _)| self.add_all(&path.join(name)));
        }
    }

    /// Adds a file, and each link on the way to it.
    fn add_way_to(&mut self, path: &Path, links_left: usize) {
        let (mut real, mut parts) = (PathBuf::from("/"), path.components());
        while let Some(part) = parts.next() {
            match part {
                Component::ParentDir => _ = real.pop(),
                part => real.push(part),
            }
            if let Ok(target) = fs::read_link(&real) {
                self.add(&real, false);
                let rest = real.with_file_name(target).join(parts.as_path());
                return links_left.checked_sub(1).into_iter().for_each(|left| self.add_way_to(&rest, left));
            }
        }
        self.add(&real, false);
    }

    pub fn pack(&self, stop: &Stop) -> Result<PackedImage, VmError> {
        match self.root.as_ref().map(|root| (Path::new(root), self.inputs.get(root))) {
            Some((path, Some(Input::File { contents: Some(contents), .. }))) => {
                PackedImage::of_file(self.copies.get(contents).map_or(path, PathBuf::as_path), *contents, stop)
            }
            Some((path, None)) => Err(VmError::Lacking(format!("cannot read the root {}", path.display()))),
            _ => PackedImage::of_tree(
                Digest::of(&(&self.inputs, &self.root)),
                || Ok(Image::new(self.tree()?.into())),
                stop,
            ),
        }
    }

    /// A name that was only listed is there as something of its kind, and a run that looks closer finds it unlike the host's.
    pub fn tree(&self) -> io::Result<Vec<Inode>> {
        let mut nodes = BTreeMap::new();
        for (path, input) in &self.inputs {
            let Ok(inside) = Path::new(path).strip_prefix(self.root.as_deref().unwrap_or("/".as_ref())) else {
                continue;
            };
            if let Input::Directory(Some(names)) = input {
                for (name, kind) in names.iter().filter(|(name, _)| name != "." && name != "..") {
                    nodes.entry(inside.join(name)).or_insert(match *kind {
                        libc::DT_DIR => folder(),
                        libc::DT_LNK => Inode::new(0o777, Body::Symlink("not packed".into())),
                        _ => Inode::new(0o600, Body::File(Bytes::new().into())),
                    });
                }
            }
            let inode = match input {
                Input::File { contents, permissions, modified, .. } => {
                    let mut inode = Inode::new(
                        permissions & 0o777 | 0o400,
                        Body::File(self.read(path.as_ref(), *contents)?.into()),
                    );
                    inode.attributes.modified = Some(Time { seconds: *modified, nanoseconds: 0 });
                    inode
                }
                Input::Link(target) => Inode::new(0o777, Body::Symlink(Bytes::copy_from_slice(target.as_bytes()))),
                _ => folder(),
            };
            nodes.insert(inside.into(), inode);
        }
        tree_of(nodes)
    }

    fn read(&self, path: &Path, contents: Option<Digest>) -> io::Result<Bytes> {
        let from = contents.and_then(|contents| self.copies.get(&contents)).map_or(path, PathBuf::as_path);
        let bytes = File::open(from).and_then(|file| contents_of(&file)).ok();
        let is_true = |bytes: &Bytes| contents == Some(Digest(Sha256::digest(bytes).into()));
        bytes.filter(is_true).ok_or_else(|| io::Error::other(format!("{} has changed", path.display())))
    }
}

fn folder() -> Inode {
    Inode::new(0o755, Body::Directory(BTreeMap::new()))
}

/// The tree that has each of these at its relative path, and the folders above them.
pub fn tree_of(nodes: BTreeMap<PathBuf, Inode>) -> io::Result<Vec<Inode>> {
    let mut inodes = vec![folder()];
    for (path, inode) in nodes {
        let (mut at, mut inode, mut parts) = (0, Some(inode), path.components().peekable());
        while let Some(part) = parts.next() {
            let next = FileId(inodes.len() as u32);
            let (Component::Normal(name), Body::Directory(entries)) = (part, &mut inodes[at].body) else {
                return Err(io::Error::other(format!("{} cannot be an input", path.display())));
            };
            at = entries.entry(Bytes::copy_from_slice(name.as_bytes())).or_insert(next).0 as usize;
            if at == inodes.len() {
                inodes.push(inode.take_if(|_| parts.peek().is_none()).unwrap_or_else(folder));
            }
        }
    }
    Ok(inodes)
}
