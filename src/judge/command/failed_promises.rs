//! Holds a state of a run with a failed call to what that run's marks may have promised.
//!
//! Once a mark is skipped, the legal versions are the run's own. The usual run tells whether they can be trusted.

use super::promises::MarkKind;
use super::runner::{ExecutionError, ExecutionResult};
use super::segment::passes;
use super::{CommandJudge, LOST};
use crate::model::{Bits, Leaf, Verdict};
use crate::search::Stop;
use crate::search::failed_marks::{Held, OwnPromise};
use crate::search::own_versions::{Lines, Versions};

struct Dumps<'a> {
    judge: &'a CommandJudge,
    stop: &'a Stop,
}

impl Versions for Dumps<'_> {
    type Error = ExecutionError;

    fn are_alike(&self, one: usize, other: usize) -> Result<bool, ExecutionError> {
        Ok(self.judge.version(one, self.stop)?.shown == self.judge.version(other, self.stop)?.shown)
    }

    fn lines(&self, version: usize) -> Result<&Lines, ExecutionError> {
        self.judge.dump_lines(version, self.stop)
    }
}

impl CommandJudge {
    pub(super) fn leaf_after_failure(
        &self,
        (usual, held): (&Self, &Held),
        verdict: Verdict,
        ending: ExecutionResult,
        stop: &Stop,
    ) -> Result<Leaf, ExecutionError> {
        let commands = &self.runner.commands;
        let is_strict = ending.shown.is_some() && !verdict.is_red() && !commands.allow_lost;
        let fails_only_by_dump = verdict.is_red() && ending.shown.is_some() && ending.succeeds();
        let unjudged = |reason: &str| Ok(Leaf::Unjudged(reason.into()));
        if held.is_ambiguous && fails_only_by_dump {
            return unjudged(
                "the marks read alike, so it is unknown which one the program has skipped; have each name its record",
            );
        }
        if held.is_in_doubt && is_strict && self.version(usual.versions.last(), stop)?.shown != ending.shown {
            return unjudged(
                "the program leaves out a mark and exits 0, which may or may not promise the change; have it fail, or \
                 name the lines that promise with --mark REGEX",
            );
        }
        let versions = Dumps { judge: self, stop };
        let leaf = match held.own {
            None => usual.leaf(verdict, ending, held.legal[0], stop)?,
            Some(promise @ OwnPromise { twin: Some(twin), .. })
                if is_strict
                    && !commands.allow_empty_marks
                    && self.version(held.legal[0], stop)?.shown == ending.shown
                    && promise.is_empty(held.legal[0], &versions)? =>
            {
                match usual.versions.promises.get(&twin) {
                    Some(MarkKind::Declared) => Leaf::Judged(Verdict { bits: Bits::only(LOST), ..verdict }),
                    _ => {
                        return unjudged(
                            "a line that follows a change with no failure now follows none; --mark REGEX names the lines that promise",
                        );
                    }
                }
            }
            Some(_) => Leaf::Judged(verdict),
        };
        let own = held.own_versions.as_ref().filter(|_| passes(&leaf) && ending.shown.is_some());
        own.map(|own| own.doubt(&versions)).transpose()?.flatten().map_or(Ok(leaf), |doubt| unjudged(doubt.in_words()))
    }
}
