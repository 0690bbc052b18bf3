//! A tree as Nix sees it: names, contents, links and which files are executable.

use crate::model::{Body, Digest, FileId, Image};
use sha2::{Digest as _, Sha256};
use std::collections::{BTreeMap, BTreeSet};

const PIECE_BYTES: u64 = 1 << 20;

pub(super) const DIGITS: &[u8; 32] = b"0123456789abcdfghijklmnpqrsvwxyz";

/// Nix's own digits, from the last byte to the first.
pub(super) fn base32(hash: &[u8]) -> String {
    let digit = |bit: usize| {
        let pair = u16::from_le_bytes([hash[bit / 8], hash.get(bit / 8 + 1).copied().unwrap_or(0)]);
        char::from(DIGITS[usize::from(pair >> (bit % 8)) & 31])
    };
    (0..hash.len() * 8).step_by(5).rev().map(digit).collect()
}

/// As `nix-store --query --hash` prints it.
pub fn nar_hash(image: &Image, file: FileId) -> String {
    let mut hash = Sha256::new();
    write_archive(image, file, &mut |bytes| hash.update(bytes));
    format!("sha256:{}", base32(&hash.finalize()))
}

pub(super) fn write_archive(image: &Image, file: FileId, take: &mut dyn FnMut(&[u8])) {
    let mut archive = Archive(take);
    archive.words(&[b"nix-archive-1"]);
    archive.node(image, file);
}

/// Each string in one has its length before it, and zeros after it up to a multiple of eight.
struct Archive<'a>(&'a mut dyn FnMut(&[u8]));

impl Archive<'_> {
    fn string(&mut self, length: u64, pieces: impl Iterator<Item = impl AsRef<[u8]>>) {
        self.0(&length.to_le_bytes());
        pieces.for_each(|piece| self.0(piece.as_ref()));
        self.0(&[0; 8][..(length.next_multiple_of(8) - length) as usize]);
    }

    fn words(&mut self, words: &[&[u8]]) {
        words.iter().for_each(|word| self.string(word.len() as u64, [word].into_iter()));
    }

    fn node(&mut self, image: &Image, file: FileId) {
        self.words(&[b"(", b"type"]);
        match &image.inode(file).body {
            Body::File(contents) => {
                self.words(if is_executable(image, file) { &[b"regular", b"executable", b""] } else { &[b"regular"] });
                self.words(&[b"contents"]);
                let (size, starts) = (contents.size(), (0..contents.size()).step_by(PIECE_BYTES as usize));
                self.string(size, starts.map(|at| contents.read(at..size.min(at + PIECE_BYTES))));
            }
            Body::Symlink(target) => self.words(&[b"symlink", b"target", target]),
            Body::Directory(entries) => {
                self.words(&[b"directory"]);
                for (name, child) in entries {
                    self.words(&[b"entry", b"(", b"name", name, b"node"]);
                    self.node(image, *child);
                    self.words(&[b")"]);
                }
            }
        }
        self.words(&[b")"]);
    }
}

fn is_executable(image: &Image, file: FileId) -> bool {
    image.inode(file).permissions & libc::S_IXUSR != 0
}

/// The paths at which two trees differ. Their tops are `.`.
pub fn differing_files(one: (&Image, FileId), other: (&Image, FileId)) -> Vec<String> {
    let [one, other] = [one, other].map(|(image, top)| {
        let (mut files, mut waiting) = (BTreeMap::new(), vec![(Vec::new(), top)]);
        while let Some((path, file)) = waiting.pop() {
            waiting.extend(image.entries(file).iter().map(|(name, child)| ([&path[..], b"/", name].concat(), *child)));
            let is_folder = matches!(image.inode(file).body, Body::Directory(_));
            files.insert(path, (!is_folder).then(|| Digest::of(&nar_hash(image, file))));
        }
        files
    });
    let paths: BTreeSet<_> = one.keys().chain(other.keys()).filter(|path| one.get(*path) != other.get(*path)).collect();
    paths.into_iter().map(|path| String::from_utf8_lossy(path.get(1..).unwrap_or(b".")).into()).collect()
}
