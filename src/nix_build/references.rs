//! What Nix asks of a build's outputs, and of the paths that they refer to, before it takes them.

use super::archive::{DIGITS, write_archive};
use super::builder::output_in;
use super::client::Nix;
use super::derivation::Derivation;
use crate::model::{FileId, Image};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

/// A path of the store starts its name with so many digits.
const HASH_DIGITS: usize = 32;

/// Each attribute, whether it lists what is allowed, and whether it covers indirect references.
const RULES: [(&str, bool, bool); 4] = [
    ("allowedReferences", true, false),
    ("allowedRequisites", true, true),
    ("disallowedReferences", false, false),
    ("disallowedRequisites", false, true),
];

type Paths = BTreeSet<String>;

/// Why Nix would not take the outputs that a build has left in `folder`.
pub fn refusal(nix: &Nix, derivation: &Derivation, folder: &Image) -> Result<Option<String>> {
    let inputs = nix.closure(&nix.inputs_of(derivation)?)?;
    let known: Vec<_> = inputs.iter().chain(derivation.outputs.values()).collect();
    let (mut direct, mut sizes) = (BTreeMap::new(), BTreeMap::new());
    for path in derivation.outputs.values() {
        let (found, bytes) = scan(folder, output_in(folder, path).context("an output is missing")?, &known);
        direct.insert(path, found);
        sizes.insert(path, bytes);
    }
    let structured = derivation.structured()?;
    for (name, path) in &derivation.outputs {
        let mut reached = &direct[path] - &Paths::from([path.clone()]);
        for _ in 0..direct.len() {
            reached.extend(Vec::from_iter(reached.iter().filter_map(|it| direct.get(it)).flatten().cloned()));
        }
        if reached.contains(path) {
            return Ok(Some(format!("the references of its output {name} make a cycle")));
        }
        let outside = Vec::from_iter(reached.iter().filter(|it| !direct.contains_key(it)).cloned());
        let outside = nix.closure(&outside)?;
        reached.extend(outside.iter().cloned());
        // Only structured attributes count an output among its own requisites.
        reached.extend(structured.as_ref().map(|_| path.clone()));
        let checks = structured.as_ref().and_then(|all| all.get("outputChecks")?.get(name));
        let limit = |rule: &str| checks?.get(rule)?.as_u64();
        let own: u64 = reached.iter().filter_map(|it| sizes.get(it)).sum();
        let whole = limit("maxClosureSize").map(|_| nix.size_of(&outside)).transpose()?.unwrap_or(0) + own;
        for (rule, bytes) in [("maxSize", sizes[path]), ("maxClosureSize", whole)] {
            if limit(rule).is_some_and(|most| bytes > most) {
                return Ok(Some(format!("by {rule}, its output {name} is too large at {bytes} bytes")));
            }
        }
        for (rule, allows, is_indirect) in RULES {
            let listed: Option<Vec<String>> = match &structured {
                Some(_) => checks.and_then(|it| serde_json::from_value(it[rule].clone()).ok()),
                None => derivation
                    .environment
                    .get(OsStr::new(rule))
                    .map(|text| text.to_string_lossy().split_whitespace().map(Into::into).collect()),
            };
            let Some(listed) = listed else { continue };
            let listed: BTreeSet<_> = listed.iter().map(|it| derivation.outputs.get(it).unwrap_or(it)).collect();
            if let Some(other) = listed.iter().find(|it| !it.starts_with(derivation.store_folder())) {
                return Ok(Some(format!("its {rule} has the illegal reference {other:?}")));
            }
            let used = if is_indirect { &reached } else { &direct[path] };
            if let Some(other) = used.iter().find(|it| listed.contains(it) != allows) {
                return Ok(Some(format!("by {rule}, its output {name} is not allowed to refer to {other}")));
            }
        }
    }
    Ok(None)
}

/// Those of some paths whose hash is anywhere in a tree's archive, and the size of that.
fn scan(image: &Image, file: FileId, known: &[&String]) -> (Paths, u64) {
    let hash_of = |path: &str| Some(path.rsplit('/').next()?.as_bytes().get(..HASH_DIGITS)?.to_vec());
    let by_hash: BTreeMap<_, _> = known.iter().filter_map(|path| Some((hash_of(path)?, *path))).collect();
    let (mut digits, mut found, mut size) = (Vec::new(), Paths::new(), 0);
    write_archive(image, file, &mut |bytes| {
        size += bytes.len() as u64;
        for byte in bytes {
            if DIGITS.contains(byte) {
                digits.push(*byte)
            } else {
                digits.clear()
            }
            if digits.len() == HASH_DIGITS {
                found.extend(by_hash.get(&digits).map(|path| path.to_string()));
                digits.remove(0);
            }
        }
    });
    (found, size)
}
