//! Where a stream's findings were seen on real file systems. They are a file beside the database, as bookmarks are.

use super::Store;
use super::error::Result;
use super::folder::replace_file;
use crate::model::Digest;
use crate::text::words::count;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{fmt, fs, io};

pub(super) const FOLDER: &str = "sightings";

/// By the id of the finding, and in order of file system.
pub type Sightings = BTreeMap<String, Vec<Sighting>>;

/// What came of looking for one finding on one file system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub file_system: String,
    /// The kernel's release.
    pub kernel: String,
    /// How many timings were searched to the end.
    pub timings: usize,
    /// The first in which it was seen, if any.
    pub timing: Option<String>,
    /// Where the disk that shows it was written.
    pub image: Option<String>,
}

impl Sighting {
    /// For one that was not seen.
    pub fn brief(&self) -> String {
        match self.timings {
            0 => format!("{}: no timing was searched to the end", self.file_system),
            timings => format!("{}: not seen in {}", self.file_system, count(timings, "timing")),
        }
    }
}

impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file_system, kernel, image, .. } = self;
        let Some(timing) = &self.timing else { return f.write_str(&self.brief()) };
        write!(f, "{file_system}: seen on Linux {kernel}, with {timing}")?;
        image.iter().try_for_each(|image| write!(f, "; the disk is {image}"))
    }
}

impl Store {
    pub fn sightings(&self, stream: Digest) -> Result<Sightings> {
        let name = format!("{FOLDER}/{stream}.json");
        match fs::read(self.path.join(&name)) {
            Ok(bytes) => self.decode(&name, &bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Sightings::new()),
            Err(error) => Err(self.other(format!("cannot read {name}: {error}"))),
        }
    }

    /// Each replaces what was known of its finding on its file system, unless only that had seen it.
    pub fn add_sightings(&self, stream: Digest, new: Vec<(String, Sighting)>) -> Result<()> {
        let fail = |error| self.other(format!("cannot keep where the findings were seen: {error}"));
        let turn = self.subfolder(FOLDER).map_err(fail)?;
        turn.lock().map_err(fail)?;
        let mut all = self.sightings(stream)?;
        for (finding, sighting) in new {
            let known = all.entry(finding).or_default();
            known.insert(0, sighting);
            known.sort_by_key(|it| (it.file_system.clone(), it.timing.is_none()));
            known.dedup_by(|later, first| later.file_system == first.file_system);
        }
        replace_file(&self.path.join(format!("{FOLDER}/{stream}.json")), &self.encode(&all)?).map_err(fail)
    }
}
