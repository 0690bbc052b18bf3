//! Two states that a power cut can leave, and from which RocksDB does not open by itself.
//!
//! It renames CURRENT to a new manifest before it has synced that manifest's name, and it takes a torn
//! last record of a manifest for damage. In both, what was there before is whole. Going back to it is
//! safe only because the seal refuses a database that has lost a write.

use super::folder::replace_file;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

/// A manifest is cut into blocks. A record has a checksum, a length and a type, and stays within a block.
const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;

/// The manifest to go back to.
pub(super) struct ManifestRepair {
    name: String,
    records: Vec<u8>,
}

impl ManifestRepair {
    /// Nothing, unless the folder is in one of the two states.
    pub fn of(folder: &Path) -> Option<Self> {
        let number = |name: &str| name.strip_prefix("MANIFEST-")?.parse::<u64>().ok();
        let current = number(fs::read_to_string(folder.join("CURRENT")).ok()?.strip_suffix('\n')?)?;
        let manifests = fs::read_dir(folder).ok()?.filter_map(|entry| number(entry.ok()?.file_name().to_str()?));
        let latest = manifests.filter(|it| *it <= current).max()?;
        let name = format!("MANIFEST-{latest:06}");
        let mut records = fs::read(folder.join(&name)).ok()?;
        let torn = records.split_off(sound_bytes(&records));
        (latest != current || !torn.is_empty()).then_some(Self { name, records })
    }

    /// A repaired copy of the folder, made of links, for a reader, which may change nothing.
    pub fn view(&self, folder: &Path) -> io::Result<tempfile::TempDir> {
        let view = tempfile::tempdir()?;
        for entry in fs::read_dir(fs::canonicalize(folder)?)? {
            let entry = entry?;
            symlink(entry.path(), view.path().join(entry.file_name()))?;
        }
        self.apply(view.path())?;
        Ok(view)
    }

    pub fn apply(&self, folder: &Path) -> io::Result<()> {
        replace_file(&folder.join(&self.name), &self.records)?;
        replace_file(&folder.join("CURRENT"), format!("{}\n", self.name).as_bytes())
    }
}

/// How many bytes the records take that come before the first with a wrong checksum.
fn sound_bytes(manifest: &[u8]) -> usize {
    let mut at = 0;
    loop {
        let room = BLOCK_BYTES - at % BLOCK_BYTES;
        let start = if room < HEADER_BYTES { at + room } else { at };
        let Some([a, b, c, d, low, high, rest @ ..]) = manifest.get(start..) else { return at };
        let length = usize::from(u16::from_le_bytes([*low, *high]));
        let masked = |typed| crc32c::crc32c(typed).rotate_right(15).wrapping_add(0xa282_ead8);
        if rest.get(..=length).map(masked) != Some(u32::from_le_bytes([*a, *b, *c, *d])) {
            return at;
        }
        at = start + HEADER_BYTES + length;
    }
}
