//! Writes an export's outer form: a line with its format, named sections in gzip, and a SHA-256 of all that.

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

pub(super) const MAGIC: &str = "tearline export ";
pub(super) const FORMAT: &str = "2";

pub(super) const VERDICTS: &str = "verdicts";

pub(super) const OUTPUTS: &str = "outputs";

/// An export's contents, by section name.
#[derive(Clone, Default)]
pub struct Sections(pub BTreeMap<String, Vec<u8>>);

impl Sections {
    /// The bytes of the file.
    pub fn pack(&self) -> io::Result<Vec<u8>> {
        let mut packed = GzEncoder::new(format!("{MAGIC}{FORMAT}\n").into_bytes(), Compression::default());
        for (name, bytes) in &self.0 {
            let name_bytes = u8::try_from(name.len()).map_err(io::Error::other)?;
            let head = [&[name_bytes], name.as_bytes(), &(bytes.len() as u64).to_le_bytes()].concat();
            packed.write_all(&head).and_then(|()| packed.write_all(bytes))?;
        }
        let mut file = packed.finish()?;
        file.extend(Sha256::digest(&file));
        Ok(file)
    }
}

/// The only file that an export replaces is an export, or an empty one.
pub(super) fn ensure_free(path: &Path) -> io::Result<()> {
    let is_plain = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        found => found?.is_file(),
    };
    if !is_plain {
        return Err(io::Error::other("it exists, and is not a plain file"));
    }
    let mut start = Vec::new();
    File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_free = start.is_empty() || start == MAGIC.as_bytes();
    if is_free { Ok(()) } else { Err(io::Error::other("it exists, and is not an export")) }
}
