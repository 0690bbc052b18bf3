//! The streams of a store: listing them, and finding one by its name or id.

use super::Store;
use super::entries::Status;
use super::error::{Problem, StoreError};
use crate::model::Digest;
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Listed {
    pub status: Status,
    /// False once a later result has taken its name.
    pub latest: bool,
}

/// None where there is no store yet.
pub fn read_if_any(path: &Path) -> Result<Option<Store>, StoreError> {
    match Store::read(path) {
        Err(error) if matches!(error.problem, Problem::Empty) => Ok(None),
        store => store.map(Some),
    }
}

/// The latest stream under each name, and then those that were replaced.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let names = store.names()?;
    let mut streams: BTreeMap<_, _> = store.statuses()?.into_iter().map(|status| (status.entry.id, status)).collect();
    let mut listed = Vec::new();
    for (name, id) in &names {
        let status = streams.get(id).ok_or_else(|| store.fail(Problem::Damaged(format!("stream/{id}"))))?;
        let mut status = status.clone();
        store.give_name(&mut status.entry, name.clone())?;
        listed.push(Listed { status, latest: true });
    }
    for (_, id) in &names {
        streams.remove(id);
    }
    listed.extend(streams.into_values().map(|status| Listed { status, latest: false }));
    listed[names.len()..].sort_by(|a, b| a.status.entry.name.cmp(&b.status.entry.name));
    Ok(listed)
}

pub fn find(store: &Store, wanted: &str) -> Result<Status> {
    lookup(store, wanted)?.with_context(|| format!("no stream has the name or id {wanted:?}; `tearline ls` lists them"))
}

/// Takes a name, or else a unique prefix of an id, or else a name without its folders or its hash.
pub fn lookup(store: &Store, wanted: &str) -> Result<Option<Status>> {
    let names = store.names()?;
    if let Some((name, id)) = names.iter().find(|(name, _)| name == wanted) {
        return named(store, name.clone(), *id).map(Some);
    }
    let prefix = wanted.to_lowercase();
    let entries = store.entries()?.into_iter().filter(|entry| entry.id.to_string().starts_with(&prefix));
    let mut found: Vec<_> = entries.filter(|_| !prefix.is_empty()).map(|entry| (entry.name, entry.id)).collect();
    if found.is_empty() {
        found.extend(names.into_iter().filter(|(name, _)| is_short_for(wanted, name)));
    }
    match &found[..] {
        [] => Ok(None),
        [(name, id)] => named(store, name.clone(), *id).map(Some),
        several => {
            let several: Vec<_> = several.iter().map(|(name, id)| format!("{} ({name})", id.short())).collect();
            bail!("{wanted:?} could be any of {}", several.join(", "))
        }
    }
}

pub(super) fn is_short_for(wanted: &str, name: &str) -> bool {
    let is_hash = |hash: &str| hash.len() == 6 && hex::decode(hash).is_ok();
    name.ends_with(&format!("/{wanted}"))
        || name.rsplit_once('-').is_some_and(|(it, hash)| it == wanted && is_hash(hash))
}

/// One stream can be the latest under several names.
pub(super) fn named(store: &Store, name: String, id: Digest) -> Result<Status> {
    let mut status = store.status(id)?;
    store.give_name(&mut status.entry, name)?;
    Ok(status)
}
