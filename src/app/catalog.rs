//! The streams of a store: listing them, finding one, and the gate.

use super::runs::SUFFIX;
use crate::model::{Conclusion, Digest};
use crate::store::{Attempt, Displaced, Latest, Problem, RaceEntry, Status, Store, StoreError};
use anyhow::{Context, Result, bail, ensure};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

pub struct Listed {
    pub status: Status,
    /// False once a later result has taken its name.
    pub latest: bool,
}

/// The latest result under each name, and the worst of them.
pub struct Gate {
    pub verdict: Conclusion,
    pub streams: Vec<Status>,
    pub races: Vec<RaceEntry>,
    /// The earlier reds that no later run has cleared, each with why the latest does not.
    pub displaced: Vec<(Displaced, String)>,
    /// Each counts as incomplete, whatever came before it under its name.
    pub attempts: Vec<Attempt>,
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

/// The demo's streams are left out.
pub fn gate(path: &Path) -> Result<Gate> {
    let attempts = Attempt::all(path)?;
    let (mut streams, mut races, mut displaced) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(store) = read_if_any(path)? {
        for (name, id) in store.names()? {
            streams.extend((!store.is_demo(&name)?).then(|| named(&store, name, id)).transpose()?);
        }
        (races, displaced) = (store.races()?, standing_reds(&store)?);
    }
    let results = streams.iter().map(|status| status.entry.conclusion()).chain(races.iter().map(|it| it.verdict));
    let results = results.chain(displaced.first().map(|_| Conclusion::Red));
    let worst = results.chain(attempts.first().map(|_| Conclusion::Incomplete)).max();
    Ok(Gate {
        verdict: worst.ok_or_else(|| StoreError::at(path, Problem::Empty))?,
        streams,
        races,
        displaced,
        attempts,
    })
}

pub(super) fn standing_reds(store: &Store) -> Result<Vec<(Displaced, String)>> {
    let (reds, mut latest) = (store.displaced()?, Vec::from_iter(store.races()?.iter().map(Latest::of_race)));
    for (name, id) in store.names()?.into_iter().filter(|(name, _)| reds.iter().any(|red| red.name == *name)) {
        latest.push(Latest::of_stream(&name, &store.status(id)?.entry));
    }
    let with_reason = |red: Displaced| {
        let own = latest.iter().find(|latest| latest.is_after(&red));
        let shortfall = own.and_then(|latest| latest.result.strictness.shortfall(&red.strictness));
        (!own.is_some_and(|latest| latest.settles(&red))).then(|| (red, shortfall.unwrap_or("is incomplete".into())))
    };
    Ok(reds.into_iter().filter_map(with_reason).collect())
}

/// Takes a name out of the gate. Its stream stays, as a replaced one.
/// It takes a name, or one without its folders or its hash, and gives it whole.
pub fn forget(path: &Path, wanted: &str) -> Result<String> {
    let (attempts, store) = (Attempt::all(path)?, read_if_any(path)?);
    ensure!(store.is_some() || !attempts.is_empty(), StoreError::at(path, Problem::Empty));
    let (streams, races) =
        store.map(|store| anyhow::Ok((store.names()?, store.races()?))).transpose()?.unwrap_or_default();
    let names = streams.iter().map(|(name, _)| name).chain(races.iter().map(|race| &race.name));
    let mut names: BTreeSet<_> =
        names.chain(attempts.iter().map(|attempt| &attempt.name)).map(String::as_str).collect();
    let is_whole = names.contains(wanted);
    names.retain(|name| if is_whole { *name == wanted } else { is_short_for(wanted, name.trim_end_matches(SUFFIX)) });
    match Vec::from_iter(names)[..] {
        [] => bail!("nothing has the name {wanted:?}; `tearline gate` lists the names"),
        [name] => Ok(Store::open(path)?.forget(name).map(|()| name.into())?),
        ref several => bail!("{wanted:?} could be any of {}", several.join(", ")),
    }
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
fn named(store: &Store, name: String, id: Digest) -> Result<Status> {
    let mut status = store.status(id)?;
    status.entry.name = name;
    Ok(status)
}
