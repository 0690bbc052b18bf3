//! The legal versions, and the verdict that an execution gets against them.
//!
//! Version 0 is the dump of the base, version N that of the crash-free image at mark N, and the
//! last that of the final image.

use super::promises::{MarkKind, promises};
use super::runner::{Execution, ExecutionError, ExecutionResult};
use super::settings::CommandKind;
use super::{CORRUPT, CommandJudge, LOST, UNREPAIRED};
use crate::model::{Bits, Digest, Event, Exit, Recovery, Stream, Verdict};
use crate::record::Origin;
use crate::search::Stop;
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
        let marks = stream.events.iter().enumerate().filter(|(_, event)| matches!(event, Event::Mark(_)));
        let events: Vec<_> = [0].into_iter().chain(marks.map(|(at, _)| at)).chain([stream.events.len()]).collect();
        Self { dumps: events.iter().map(|_| OnceLock::new()).collect(), events, promises: promises(stream, origin) }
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

    pub(super) fn version_places(&self) -> impl Iterator<Item = String> {
        let marks = self.plan.stream.marks().map(|text| format!("at mark {:?}", String::from_utf8_lossy(text)));
        ["at the start".into()].into_iter().chain(marks).chain(["at the end".into()])
    }

    /// The commands on the crash-free image of a version. The first and the last get a cold start.
    pub(super) fn run_version(&self, index: usize, stop: &Stop) -> Result<Execution, ExecutionError> {
        let image = self.plan.crash_free(self.versions.events[index]);
        let marks = self.plan.stream.marks_file(index);
        let mut runner = self.runner(image, &marks, stop);
        let is_inner = (1..self.versions.last()).contains(&index);
        if is_inner { runner.run_quickly() } else { runner.run_alone_if_needed(CommandKind::Recover) }
    }

    /// The verdict of a state after this many marks. Corrupt and lost never go together.
    pub(super) fn verdict(
        &self,
        ending: ExecutionResult,
        marks: usize,
        stop: &Stop,
    ) -> Result<Verdict, ExecutionError> {
        let mut version = None;
        if ending.shown.is_some() {
            for index in [marks, marks + 1].into_iter().chain((0..marks).rev()) {
                if self.version(index, stop)?.shown == ending.shown {
                    version = Some(index);
                    break;
                }
            }
        }
        let [recover, check, dump] = ending.exits;
        // A failure is a version only where the dump fails that way at the start.
        if dump.is_some_and(|exit| exit != Exit::SUCCESS) && self.version(0, stop)?.shown != ending.shown {
            version = None;
        }
        let failed = ending.exits.contains(&Some(Exit::TimedOut)) || check.is_some_and(|exit| exit != Exit::SUCCESS);
        let (bits, allowed) = match version {
            _ if failed || dump.is_some() && version.is_none() => (Bits::only(CORRUPT), Bits::NONE),
            Some(older) if older < marks && self.runner.commands.allow_lost => (Bits::NONE, Bits::only(LOST)),
            Some(older) if older < marks => (Bits::only(LOST), Bits::NONE),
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
        let at_rest = [self.version(0, stop)?, self.version(self.versions.last(), stop)?];
        let at_rest: Vec<_> = at_rest.into_iter().filter(|version| version.shown == ending.shown).collect();
        if !at_rest.is_empty() {
            return Ok(at_rest.iter().any(|version| version.carried_on == Some(after.shown)));
        }
        for index in (1..marks + 2).rev().filter(|_| succeeds) {
            let version = self.version(index, stop)?;
            if (version.shown, version.carried_on) == (ending.shown, Some(after.shown)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn version(&self, index: usize, stop: &Stop) -> Result<&LegalVersion, ExecutionError> {
        match self.versions.dumps[index].get() {
            Some(version) => Ok(version),
            None => Ok(self.versions.learn(index, &self.run_version(index, stop)?)),
        }
    }
}
