//! The legal versions, and the verdict that an execution gets against them.
//!
//! Version 0 is the dump of the base, version N that of the crash-free image at mark N, and the
//! last that of the final image.

use super::promises::{MarkKind, promises};
use super::runner::{Execution, ExecutionError, ExecutionResult};
use super::settings::CommandKind;
use super::{CORRUPT, CommandJudge, LOST, UNREPAIRED};
use crate::model::{Bits, Digest, Exit, Recovery, Stream, Verdict};
use crate::record::Origin;
use crate::search::Stop;
use crate::search::failed_marks::Held;
use crate::search::own_versions::Lines;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// How much of a version's last line the report quotes, in characters.
const PREVIEW: usize = 60;

pub(super) struct LegalVersions {
    /// How many events precede each.
    pub events: Vec<usize>,
    /// Each is learned when first needed, so that a look at one state does not run them all.
    dumps: Vec<OnceLock<LegalVersion>>,
    lines: Vec<OnceLock<Lines>>,
    pub promises: BTreeMap<usize, MarkKind>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LegalVersion {
    pub shown: Option<Digest>,
    /// The same after `--then`.
    pub carried_on: Option<Digest>,
    pub failed: bool,
    words: String,
}

impl LegalVersions {
    pub fn new(stream: &Stream, origin: &Origin) -> Self {
        let events: Vec<_> = [0].into_iter().chain(stream.mark_events()).chain([stream.events.len()]).collect();
        let (dumps, lines) = events.iter().map(|_| (OnceLock::new(), OnceLock::new())).unzip();
        Self { dumps, lines, events, promises: promises(stream, origin) }
    }

    pub fn last(&self) -> usize {
        self.events.len() - 1
    }

    pub fn set(&self, index: usize, version: impl FnOnce() -> LegalVersion) -> &LegalVersion {
        self.dumps[index].get_or_init(version)
    }

    pub fn learn(&self, index: usize, execution: &Execution) -> &LegalVersion {
        self.set(index, || {
            let dump = execution.ran(CommandKind::Dump).filter(|ran| ran.exit == Exit::SUCCESS);
            let words = dump.map_or("nothing yet".into(), |ran| {
                let text = ran.stdout.to_string();
                let end: String = text.lines().last().unwrap_or_default().chars().take(PREVIEW).collect();
                format!("{}, ending {end:?}", ran.stdout_digest.short())
            });
            let ExecutionResult { shown, carried_on, .. } = execution.ending();
            LegalVersion { shown, carried_on: carried_on.map(|it| it.shown), failed: dump.is_none(), words }
        })
    }

    /// Covers the versions that a state after this many marks is compared with.
    pub fn identity(&self, marks: usize) -> Digest {
        let end = self.dumps.last().filter(|end| end.get().is_some_and(|it| it.carried_on.is_some()));
        let versions = self.dumps[..marks + 2].iter().chain(end);
        let shown: Vec<_> = versions.map(|version| version.get().map(|it| (it.shown, it.carried_on))).collect();
        Digest::of(&(shown, matches!(self.promises.get(&marks), Some(MarkKind::Declared))))
    }
}

impl CommandJudge {
    /// The distinct legal versions in order, a line each. They are known once the judge is vetted.
    pub fn legal_versions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut last = None;
        for (index, (version, place)) in self.versions.dumps.iter().zip(self.version_places()).enumerate() {
            if let Some(version) = version.get().filter(|version| version.shown != last) {
                lines.push(format!("{index} {place}: {}", version.words));
                last = version.shown;
            }
        }
        lines
    }

    /// The judge that has a version, and its number there. Those of a run with a failed call follow the usual run's.
    pub(super) fn owner(&self, index: usize) -> (&Self, usize) {
        match &self.usual {
            Some((usual, _)) if index <= usual.versions.last() => (usual, index),
            Some((usual, _)) => (self, index - usual.versions.last()),
            None => (self, index),
        }
    }

    /// The versions that a state may show after this many marks, with the promised one first.
    pub(super) fn legal(&self, marks: usize) -> Vec<usize> {
        self.usual.as_ref().map_or_else(|| vec![marks, marks + 1], |(_, held)| held[marks].legal.clone())
    }

    /// Those, and then the ones that were promised before.
    fn legal_or_older(&self, marks: usize) -> impl Iterator<Item = usize> {
        let held: Option<&Held> = self.usual.as_ref().map(|(_, held)| &held[marks]);
        let older = held.into_iter().flat_map(|held| held.older.iter().copied());
        self.legal(marks).into_iter().chain(older).chain((0..if held.is_some() { 0 } else { marks }).rev())
    }

    /// The first of some versions that shows this.
    fn first_to_show(
        &self,
        versions: impl IntoIterator<Item = usize>,
        shown: Option<Digest>,
        stop: &Stop,
    ) -> Result<Option<usize>, ExecutionError> {
        for index in versions.into_iter().filter(|_| shown.is_some()) {
            if self.version(index, stop)?.shown == shown {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The start or the end of the usual run, if it shows this. No program is running there.
    pub(super) fn at_rest(&self, shown: Option<Digest>, stop: &Stop) -> Result<Vec<usize>, ExecutionError> {
        let ends = [0, self.owner(0).0.versions.last()];
        ends.into_iter().filter_map(|end| self.first_to_show([end], shown, stop).transpose()).collect()
    }

    pub(super) fn version_places(&self) -> impl Iterator<Item = String> {
        let marks = self.plan.stream.marks().map(|text| format!("at mark {:?}", String::from_utf8_lossy(text)));
        ["at the start".into()].into_iter().chain(marks).chain(["at the end".into()])
    }

    /// The commands on the crash-free image of a version. The first and the last get a cold start.
    pub(super) fn run_version(&self, index: usize, stop: &Stop) -> Result<Execution, ExecutionError> {
        let (judge, index) = self.owner(index);
        let image = judge.plan.crash_free(judge.versions.events[index]);
        let marks = judge.plan.stream.marks_file(index);
        let mut runner = judge.runner(image, &marks, stop);
        let is_inner = (1..judge.versions.last()).contains(&index);
        if is_inner { runner.run_quickly() } else { runner.run_alone_if_needed(CommandKind::Recover) }
    }

    /// The verdict of a state after this many marks. Corrupt and lost never go together.
    pub(super) fn verdict(
        &self,
        ending: ExecutionResult,
        marks: usize,
        stop: &Stop,
    ) -> Result<Verdict, ExecutionError> {
        let mut version = self.first_to_show(self.legal_or_older(marks), ending.shown, stop)?;
        let [recover, check, dump] = ending.exits;
        // A failure is a version only where the dump fails that way at the start.
        if dump.is_some_and(|exit| exit != Exit::SUCCESS) && self.version(0, stop)?.shown != ending.shown {
            version = None;
        }
        let failed = ending.exits.contains(&Some(Exit::TimedOut)) || check.is_some_and(|exit| exit != Exit::SUCCESS);
        let is_older = version.is_some_and(|version| !self.legal(marks).contains(&version));
        let (bits, allowed) = match version {
            _ if failed || dump.is_some() && version.is_none() => (Bits::only(CORRUPT), Bits::NONE),
            _ if is_older && self.runner.commands.allow_lost => (Bits::NONE, Bits::only(LOST)),
            _ if is_older => (Bits::only(LOST), Bits::NONE),
            _ => (Bits::NONE, Bits::NONE),
        };
        let is_stuck = bits == Bits::NONE && !self.carries_on(ending, marks, stop)?;
        let bits = if is_stuck { Bits::only(UNREPAIRED) } else { bits };
        let recovery = Recovery::Commands { recover, check, dump, version: version.map(|index| index as u32) };
        Ok(Verdict { recoveries: [recovery, Recovery::NotRun], bits, allowed })
    }

    /// Whether `--then` ends as it does on the crash-free image of a version that the state showed.
    ///
    /// The image at a mark is one that a kill leaves, so what goes wrong after every kill goes wrong there too. It is
    /// the measure only if neither the start nor the end shows that version, and never makes a failure right.
    fn carries_on(&self, ending: ExecutionResult, marks: usize, stop: &Stop) -> Result<bool, ExecutionError> {
        let Some(after) = ending.carried_on else { return Ok(true) };
        let [then, _, check, _] = after.exits;
        if after.timed_out() || check.is_some_and(|exit| exit != Exit::SUCCESS) {
            return Ok(false);
        }
        let succeeds = then == Some(Exit::SUCCESS);
        if ending.shown.is_none() {
            return Ok(succeeds);
        }
        let mut measures = self.at_rest(ending.shown, stop)?;
        if measures.is_empty() && succeeds {
            let in_vain = |shown: Option<Digest>| Some(Digest::of(&(Exit::SUCCESS, shown)));
            let end = self.version(self.owner(0).0.versions.last(), stop)?;
            let own = self.first_to_show(self.legal_or_older(marks), ending.shown, stop)?;
            let own = own.map(|index| self.version(index, stop)).transpose()?;
            // If what it does is lost there, and not at the end, that image is itself unrepaired.
            if end.carried_on != in_vain(end.shown) && own.is_some_and(|it| it.carried_on == in_vain(it.shown)) {
                return Ok(Some(after.shown) != in_vain(ending.shown));
            }
            measures.extend(self.legal_or_older(marks));
        }
        for index in measures {
            let version = self.version(index, stop)?;
            if (version.shown, version.carried_on) == (ending.shown, Some(after.shown)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn dump_lines(&self, index: usize, stop: &Stop) -> Result<&Lines, ExecutionError> {
        let (judge, own) = self.owner(index);
        if let Some(lines) = judge.versions.lines[own].get() {
            return Ok(lines);
        }
        let printed =
            self.run_version(index, stop)?.ran(CommandKind::Dump).map(|ran| ran.stdout.bytes()).unwrap_or_default();
        Ok(judge.versions.lines[own].get_or_init(|| Lines::of(printed.split_inclusive(|byte| *byte == b'\n'))))
    }

    pub(super) fn version(&self, index: usize, stop: &Stop) -> Result<&LegalVersion, ExecutionError> {
        let (judge, own) = self.owner(index);
        match judge.versions.dumps[own].get() {
            Some(version) => Ok(version),
            None => Ok(judge.versions.learn(own, &self.run_version(index, stop)?)),
        }
    }
}
