//! The streams of a store: listing them, finding one, and the gate.

use crate::{
    model::{Conclusion, Digest},
    store::{Problem, Status, Store},
};
use anyhow::{Result, bail};
use std::collections::BTreeMap;

pub struct Listed {
    pub status: Status,
    /// False once a later result has taken its name.
    pub latest: bool,
}

/// The latest stream under each name, and then those that were replaced.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let names = store.names()?;
    let mut streams: BTreeMap<_, _> = store.statuses()?.into_iter().map(|status| (status.entry.id, status)).collect();
    let mut listed = Vec::new();
    for (name, id) in &names {
        let status = streams.get(id).ok_or_else(|| store.fail(Problem::Damaged(format!("stream/{id}"))))?;
        let mut status = status.clone();
        status.entry.name = name.clone();
        listed.push(Listed { status, latest: true });
    }
    for (_, id) in &names {
        streams.remove(id);
    }
    listed.extend(streams.into_values().map(|status| Listed { status, latest: false }));
    listed[names.len()..].sort_by(|a, b| a.status.entry.name.cmp(&b.status.entry.name));
    Ok(listed)
}

/// The latest result under each name, and the worst of them.
pub fn gate(store: &Store) -> Result<(Conclusion, Vec<Status>)> {
    let latest = store.names()?.into_iter().map(|(name, id)| named(store, name, id));
    let latest = latest.collect::<Result<Vec<_>>>()?;
    let worst = latest.iter().map(|status| status.entry.conclusion()).max();
    Ok((worst.ok_or_else(|| store.fail(Problem::Empty))?, latest))
}

/// Takes a name, or else a unique prefix of an id, or else a name without its folders or its hash.
pub fn find(store: &Store, wanted: &str) -> Result<Status> {
    let names = store.names()?;
    if let Some((name, id)) = names.iter().find(|(name, _)| name == wanted) {
        return named(store, name.clone(), *id);
    }
    let prefix = wanted.to_lowercase();
    let entries = store.entries()?.into_iter().filter(|entry| entry.id.to_string().starts_with(&prefix));
    let mut found: Vec<_> = entries.filter(|_| !prefix.is_empty()).map(|entry| (entry.name, entry.id)).collect();
    if found.is_empty() {
        found.extend(names.into_iter().filter(|(name, _)| {
            name.ends_with(&format!("/{wanted}"))
                || name
                    .rsplit_once('-')
                    .is_some_and(|(program, hash)| program == wanted && hash.len() == 6 && hex::decode(hash).is_ok())
        }));
    }
    match &found[..] {
        [] => bail!("no stream has the name or id {wanted:?}; `tearline ls` lists them"),
        [(name, id)] => named(store, name.clone(), *id),
        several => {
            let several: Vec<_> = several.iter().map(|(name, id)| format!("{} ({name})", id.short())).collect();
            bail!("{wanted:?} could be any of {}", several.join(", "))
        }
    }
}

/// One stream can be the latest under several names.
fn named(store: &Store, name: String, id: Digest) -> Result<Status> {
    let mut status = store.status(id)?;
    status.entry.name = name;
    Ok(status)
}
