//! Reads an export's outer form, and names the sections of a stream.

use super::limits::ImportLimits;
use super::packing::{FORMAT, MAGIC, Sections};
use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::GzDecoder;
use sha2::{Digest, Sha256};
use std::io::Read;

/// Format 2 only adds to format 1, so one reader serves both.
const FORMATS: [&str; 2] = ["1", FORMAT];

/// The first line ends within this many bytes, in any format.
const HEAD_BYTES: u64 = 32;
const MAX_SECTIONS: usize = 256;

const DAMAGED: &str = "it is damaged or cut short";

impl Sections {
    /// Reads a file of at most so many MiB, packed and unpacked.
    pub fn unpack(mut source: impl Read, limit_mebibytes: u32) -> Result<Self> {
        let (limits, mut file) = (ImportLimits::new(limit_mebibytes), Vec::new());
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut file)?;
        let rest = file.strip_prefix(MAGIC.as_bytes()).context("it is not a tearline export")?;
        let format = &rest[..rest.iter().position(|byte| *byte == b'\n').context(DAMAGED)?];
        ensure!(!format.is_empty() && format.iter().all(u8::is_ascii_digit), DAMAGED);
        if FORMATS.iter().all(|known| format != known.as_bytes()) {
            bail!("it has export format {}, and this tearline reads formats up to {FORMAT}", format.escape_ascii());
        }
        let start = MAGIC.len() + format.len() + 1;
        if source.take(limits.bytes() + 1).read_to_end(&mut file)? as u64 > limits.bytes() {
            return Err(limits.exceeded());
        }
        let (covered, sum) = file.split_last_chunk::<32>().context(DAMAGED)?;
        ensure!(Sha256::digest(covered)[..] == *sum, "{DAMAGED}: its SHA-256 does not match");

        let mut body = GzDecoder::new(covered.get(start..).context(DAMAGED)?);
        let mut take = |count: u64| {
            let mut bytes = Vec::new();
            body.by_ref().take(count).read_to_end(&mut bytes).context(DAMAGED).map(|_| bytes)
        };
        let mut sections = Self::default();
        let mut left = limits.bytes();
        while let [name_bytes] = take(1)?[..] {
            let name = String::from_utf8(take(name_bytes.into())?).context(DAMAGED)?;
            let length = u64::from_le_bytes(take(8)?.try_into().ok().context(DAMAGED)?);
            left = left.checked_sub(length).ok_or_else(|| limits.exceeded())?;
            let bytes = take(length)?;
            ensure!(bytes.len() as u64 == length, DAMAGED);
            ensure!(sections.0.insert(name, bytes).is_none() && sections.0.len() <= MAX_SECTIONS, DAMAGED);
        }
        Ok(sections)
    }

    pub fn take(&mut self, name: &str) -> Result<Vec<u8>> {
        self.0.remove(name).with_context(|| format!("it has no {name} section"))
    }
}

pub(super) const STREAM: &str = "stream";

pub(super) const RECORDING: &str = "recording";

pub(super) const BOOKMARKS: &str = "bookmarks";
