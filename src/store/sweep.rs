//! Removes what nothing refers to.
//!
//! Keys go in one atomic write, and files only after it, so a stop leaves nothing that names what is gone.

use super::Store;
use super::database::WriteImportance;
use super::error::Result;
use super::runs::RunEntry;
use crate::model::Digest;
use rocksdb::WriteBatch;
use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

/// What is to stay. The verdicts and recordings of these stay with them.
#[derive(Default)]
pub struct Kept {
    pub streams: BTreeSet<Digest>,
    pub runs: BTreeSet<Digest>,
    pub consent: BTreeSet<Digest>,
    pub inputs: BTreeSet<Digest>,
}

impl Store {
    pub fn sweep(&self, kept: &Kept) -> Result<()> {
        let (mut recordings, mut shelves, mut ran) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for entry in self.entries()?.iter().filter(|entry| kept.streams.contains(&entry.id)) {
            recordings.insert(entry.recording);
            shelves.extend(self.outlines(entry.id)?.iter().map(|outline| outline.prefix_key()));
            ran.extend(self.run_of(entry.id)?.filter(|run| kept.runs.contains(&run.id)).map(|_| entry.id));
        }
        recordings.extend(self.run_entries()?.iter().filter(|it| kept.runs.contains(&it.id)).map(|it| it.recording));
        let mut data = BTreeSet::new();
        for recording in &recordings {
            data.extend(self.packs_of(*recording)?.iter().map(|pack| pack.contents));
        }
        let kinds = [
            (&["stream/", "segments/"][..], &kept.streams),
            (&["verdicts/", "tally/", "output/"], &shelves),
            (&["run/", "steps/"], &kept.runs),
            (&["ran/"], &ran),
            (&["recording/", "packs/"], &recordings),
        ];
        let mut batch = WriteBatch::default();
        for (prefix, wanted) in kinds.iter().flat_map(|(kinds, wanted)| kinds.iter().map(move |it| (it, wanted))) {
            self.visit(prefix, |key, _| {
                if is_unwanted(&key[prefix.len()..], wanted) {
                    batch.delete(key);
                }
                Ok(())
            })?;
        }
        for (name, value) in self.scan("label/")? {
            let RunEntry { id, stream, .. } = self.decode(&name, &value)?;
            if !kept.runs.contains(&id) || stream.is_some_and(|stream| !kept.streams.contains(&stream)) {
                batch.delete(format!("label/{name}"));
            }
        }
        self.write(batch, WriteImportance::Turn)?;
        let folders = [
            ("consent", &kept.consent),
            ("inputs", &kept.inputs),
            (super::packs::FOLDER, &data),
            (super::sightings::FOLDER, &kept.streams),
        ];
        for (name, wanted) in folders {
            for file in fs::read_dir(self.path.join(name)).into_iter().flatten().flatten() {
                if is_unwanted(file.file_name().as_encoded_bytes(), wanted) {
                    fs::remove_file(file.path())
                        .map_err(|error| self.other(format!("cannot clear {name}: {error}")))?;
                }
            }
        }
        self.database.compact().map_err(|problem| self.fail(problem))
    }
}

/// Only what starts with a digest is ours to remove.
fn is_unwanted(name: &[u8], wanted: &BTreeSet<Digest>) -> bool {
    let mut id = Digest([0; 32]);
    name.get(..64).is_some_and(|digits| hex::decode_to_slice(digits, &mut id.0).is_ok()) && !wanted.contains(&id)
}

/// The length of all the files in a store's folder.
pub fn bytes_in(folder: &Path) -> io::Result<u64> {
    let size = |entry: fs::DirEntry| match entry.metadata()? {
        found if found.is_dir() => bytes_in(&entry.path()),
        found => Ok(found.len()),
    };
    fs::read_dir(folder)?.map(|entry| size(entry?)).sum()
}
