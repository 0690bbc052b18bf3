//! Holds a state of a run with a failed call to what that run's marks may have promised.
//!
//! Once a mark is skipped, the legal versions are the run's own. The usual run still tells when one cannot be right.

use super::promises::MarkKind;
use super::runner::{ExecutionError, ExecutionResult};
use super::{CommandJudge, LOST};
use crate::model::{Bits, Leaf, Verdict};
use crate::search::Stop;
use crate::search::failed_marks::{Held, OwnPromise};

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
            return unjudged("the marks read alike, so it is unknown which one the program has skipped; number them");
        }
        if let Some(version) = held.in_doubt.filter(|_| is_strict)
            && self.version(version, stop)?.shown != ending.shown
        {
            return unjudged(
                "the program prints a new line in place of a mark and exits 0, which may tell of the failure or \
                 promise the change; --mark REGEX names the lines that promise",
            );
        }
        let Some(OwnPromise { parted_at, twin, earlier }) = held.own else {
            return usual.leaf(verdict, ending, held.legal[0], stop);
        };
        if ending.shown.is_none() || verdict.is_red() {
            return Ok(Leaf::Judged(verdict));
        }
        let shown = |index: usize| self.version(index, stop).map(|version| version.shown);
        if let Some(twin) = twin.filter(|_| is_strict && !commands.allow_empty_marks)
            && shown(twin)? != shown(twin - 1)?
            && [shown(held.legal[0])?, shown(earlier)?] == [ending.shown; 2]
        {
            return match usual.versions.promises.get(&twin) {
                Some(MarkKind::Declared) => Ok(Leaf::Judged(Verdict { bits: Bits::only(LOST), ..verdict })),
                _ => unjudged(
                    "a line that follows a change with no failure now follows none; --mark REGEX names the lines that promise",
                ),
            };
        }
        // What the usual run keeps from here to its end, no skipped step should take away.
        let own = self.dump_lines(held.legal[0], stop)?;
        let mut lacking: Vec<_> = self.dump_lines(parted_at, stop)?.difference(own).collect();
        for index in parted_at + 1..=usual.versions.last() {
            if !lacking.is_empty() {
                let lines = self.dump_lines(index, stop)?;
                lacking.retain(|line| lines.contains(line));
            }
        }
        match lacking.is_empty() {
            true => Ok(Leaf::Judged(verdict)),
            false => unjudged(
                "a later mark comes with lines missing from the dump that stay to the end with no failure, so data may be \
                 lost; a --check that reads $TEARLINE_MARKS can tell",
            ),
        }
    }
}
