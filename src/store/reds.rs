//! Red results that have lost their name to a later run, and what a run must ask to clear them.

use super::Store;
use super::entries::StreamEntry;
use super::error::Result;
use super::runs::RaceEntry;
use crate::judge::command::Commands;
use crate::model::{Bound, Conclusion, CrashModel, Digest, NameModel, Tear};
use crate::record::Demands;
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How much a run asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strictness {
    pub model: CrashModel,
    #[serde(default)]
    pub bound: Bound,
    /// A hash of the judge's commands, and not of the files that they run. None if there were none to keep.
    pub judge: Option<Digest>,
    #[serde(default)]
    pub allowed: BTreeSet<String>,
    /// None in format 1.
    pub demands: Option<Demands>,
    /// Of a race.
    #[serde(default)]
    pub schedules: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Displaced {
    pub name: String,
    /// Of a race, its failing run.
    pub stream: Option<Digest>,
    #[serde(default)]
    pub race: bool,
    #[serde(flatten)]
    pub strictness: Strictness,
}

impl Strictness {
    /// The pool has no commands.
    pub fn new(model: CrashModel, bound: Bound, commands: Option<&Commands>, demands: Option<Demands>) -> Self {
        let judge = commands.map_or(Some(Digest::of(&"pool")), |Commands { recover, check, dump, shader, .. }| {
            let shader = shader.as_ref().map(|shader| (&shader.name, &shader.file));
            (check.is_some() || dump.is_some() || shader.is_some()).then(|| Digest::of(&(recover, check, dump, shader)))
        });
        let allowed = commands.into_iter().flat_map(Commands::allowed).collect();
        Self { model, bound, judge, allowed, demands, schedules: 0 }
    }

    pub fn of(entry: &StreamEntry) -> Self {
        Self::new(entry.model, entry.bound, entry.commands.as_ref(), entry.demands.clone())
    }

    /// What a run lacks that asks this much, if it is to clear a red that asked `red`.
    pub fn shortfall(&self, red: &Self) -> Option<String> {
        let rank = |tear| [Tear::None, Tear::Half, Tear::Pages, Tear::Sectors].iter().position(|it| *it == tear);
        let (ours, theirs) = (self.model, red.model);
        let has_sectors = ours.sector_bytes == theirs.sector_bytes
            || theirs.tear == Tear::None
            || ours.tear == Tear::Sectors && theirs.sector_bytes.is_multiple_of(ours.sector_bytes);
        let has_names = ours.names == NameModel::Posix || ours.names == theirs.names;
        let demands = self.demands.clone().unwrap_or_default();
        if red.judge.is_some() && self.judge != red.judge {
            Some("has other commands as its judge".into())
        } else if rank(ours.tear) < rank(theirs.tear) || !has_sectors || !has_names {
            Some(format!("lacks some states of {theirs}"))
        } else if !self.bound.covers(&red.bound) {
            Some(format!("judges only {}", self.bound))
        } else if self.schedules < red.schedules {
            Some(format!("tries fewer than {} schedules", red.schedules))
        } else if let Some(word) = self.allowed.difference(&red.allowed).next() {
            Some(format!("has --allow {word}"))
        } else {
            let wanted = red.demands.as_ref()?;
            if let Some((ours, theirs)) = demands.suite.as_ref().zip(wanted.suite.as_ref()).filter(|it| it.0 != it.1) {
                return Some(format!("is a stream of {ours}, and not of {theirs}"));
            }
            let added = demands.waived.difference(&wanted.waived).next().map(|option| format!("has {option}"));
            let lacking = Vec::from_iter(wanted.required.difference(&demands.required).map(String::as_str));
            added.or((!lacking.is_empty()).then(|| format!("lacks {}", lacking.join(" and "))))
        }
    }
}

/// The latest result of one kind under a name.
pub struct Latest {
    pub verdict: Conclusion,
    pub result: Displaced,
}

impl Latest {
    pub fn of_stream(name: &str, entry: &StreamEntry) -> Self {
        let stream = Some(entry.id);
        let strictness = Strictness::of(entry);
        Self { verdict: entry.conclusion(), result: Displaced { name: name.into(), stream, race: false, strictness } }
    }

    /// One of format 1 asks what its failing run's stream would, as far as is known.
    pub fn of_race(race: &RaceEntry) -> Self {
        let unknown = || {
            let model = CrashModel { names: NameModel::Ordered, ..CrashModel::new(Tear::None) };
            Strictness {
                judge: None,
                schedules: race.schedules,
                ..Strictness::new(model, Bound::default(), None, None)
            }
        };
        let strictness = race.strictness.clone().unwrap_or_else(unknown);
        let result = Displaced { name: race.name.clone(), stream: race.failing_run, race: true, strictness };
        Self { verdict: race.verdict, result }
    }

    pub fn is_after(&self, red: &Displaced) -> bool {
        (&red.name, red.race) == (&self.result.name, self.result.race)
    }

    /// It passes, or is a red that is no easier to clear.
    pub fn settles(&self, red: &Displaced) -> bool {
        self.is_after(red)
            && self.verdict != Conclusion::Incomplete
            && self.result.strictness.shortfall(&red.strictness).is_none()
    }
}

impl Store {
    /// In order of name. The latest results may have settled some.
    pub fn displaced(&self) -> Result<Vec<Displaced>> {
        self.scan("displaced/")?.iter().map(|(name, value)| self.decode_displaced(name, value)).collect()
    }

    /// Format 1 kept no judge with a red, so it is taken from the red's stream. Otherwise any commands would clear it.
    fn decode_displaced(&self, name: &str, value: &[u8]) -> Result<Displaced> {
        let mut red: Displaced = self.decode(name, value)?;
        if let Some(id) = red.stream.filter(|_| !red.race && red.strictness.judge.is_none())
            && let Some(entry) = self.entry(id)?
        {
            red.strictness = Strictness::of(&entry);
        }
        Ok(red)
    }

    /// Those of one name, with their keys.
    fn displaced_from(&self, name: &str) -> Result<Vec<(String, Displaced)>> {
        let prefix = format!("displaced/{name}");
        let own = self.scan(&prefix)?.into_iter().filter(|(rest, _)| rest.is_empty() || rest.starts_with('\0'));
        own.map(|(rest, value)| Ok((format!("{prefix}{rest}"), self.decode_displaced(name, &value)?))).collect()
    }

    /// A result is about to lose its name.
    pub(super) fn displace(&self, batch: &mut WriteBatch, old: &Latest) -> Result<()> {
        let earlier = self.displaced_from(&old.result.name)?;
        earlier.iter().filter(|(_, red)| old.settles(red)).for_each(|(key, _)| batch.delete(key));
        if old.verdict == Conclusion::Red {
            let value = self.encode(&old.result)?;
            batch.put(format!("displaced/{}\0{}", old.result.name, Digest::of(&value)), value);
        }
        Ok(())
    }

    pub(super) fn forget_displaced(&self, batch: &mut WriteBatch, name: &str) -> Result<()> {
        self.displaced_from(name).map(|all| all.iter().for_each(|(key, _)| batch.delete(key)))
    }
}
