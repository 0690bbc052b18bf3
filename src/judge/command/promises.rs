//! Marks that come before the change that they seem to promise.
//!
//! A mark is empty if the dump there is as it was at the mark before, while a change follows.

use super::runner::{ExecutionError, ExecutionResult};
use super::settings::CommandKind;
use super::{CommandJudge, LOST};
use crate::model::{Bits, Digest, Event, Leaf, Scope, Stream, Verdict};
use crate::record::Origin;
use crate::search::Stop;
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// What is known of whether a mark is a promise.
pub(super) enum MarkKind {
    /// The user has said so.
    Declared,
    /// A line of output, which may be a banner.
    Line,
    /// The kernel may have logged it ahead of writes. It has the number of events up to the flush that brought those into
    /// the log, and what the dump shows there.
    Logged(usize, OnceLock<Option<Digest>>),
}

/// By mark. One that is not here promises what had been written by then, and no more.
pub(super) fn promises(stream: &Stream, origin: &Origin) -> BTreeMap<usize, MarkKind> {
    let marks = stream.marks().count();
    let logged = match origin {
        Origin::Enclosed(program) | Origin::Exact(program, _) => {
            let kind = || if program.has_declared_marks { MarkKind::Declared } else { MarkKind::Line };
            let exit = stream.marks().enumerate().filter(|(_, text)| text[..] == *b"exit").last().map(|it| it.0 + 1);
            return (1..=marks).filter(|mark| Some(*mark) != exit).map(|mark| (mark, kind())).collect();
        }
        Origin::MarkedLog(logged) => logged,
        _ => return BTreeMap::new(),
    };
    let mut promises = BTreeMap::new();
    let mut flush = stream.events.len();
    let mut has_write = false;
    let mut mark = marks + 1;
    for (at, event) in stream.events.iter().enumerate().rev() {
        match event {
            Event::Operation(_) => has_write = true,
            Event::Barrier(barrier) if matches!(barrier.scope, Scope::File(_)) => (flush, has_write) = (at, false),
            Event::Barrier(_) => {}
            Event::Mark(_) => {
                mark -= 1;
                let is_uncertain = has_write && logged.contains(&mark);
                promises.extend(is_uncertain.then(|| (mark, MarkKind::Logged(flush, OnceLock::new()))));
            }
        }
    }
    promises
}

impl CommandJudge {
    /// The verdict of a state after this many marks, once it is held to what the last of them may have promised.
    pub(super) fn leaf(
        &self,
        verdict: Verdict,
        ending: ExecutionResult,
        marks: usize,
        stop: &Stop,
    ) -> Result<Leaf, ExecutionError> {
        if let Some((usual, held)) = &self.usual {
            return self.leaf_after_failure((usual, &held[marks]), verdict, ending, stop);
        }
        let Some(later) = ending.shown.map(|_| self.change_after(marks, stop)).transpose()?.flatten() else {
            return Ok(Leaf::Judged(verdict));
        };
        let allows_lost = self.runner.commands.allow_lost;
        let lacks_change = ending.shown == self.version(marks, stop)?.shown && !verdict.is_red();
        let is_only_red_for_dump = verdict.is_red() && ending.succeeds();
        let text = String::from_utf8_lossy(self.plan.stream.marks().nth(marks - 1).map_or(&[][..], |text| text));
        Ok(match self.versions.promises[&marks] {
            MarkKind::Declared if lacks_change && allows_lost => {
                Leaf::Judged(Verdict { allowed: Bits::only(LOST), ..verdict })
            }
            MarkKind::Declared if lacks_change => Leaf::Judged(Verdict { bits: Bits::only(LOST), ..verdict }),
            MarkKind::Line if lacks_change && !allows_lost => Leaf::Unjudged(format!(
                "the line {text:?} comes before a change, and may be a banner or a promise made too early; \
                 --mark REGEX names the lines that promise, and --no-marks leaves only the exit"
            )),
            MarkKind::Logged(..)
                if lacks_change && !allows_lost || ending.shown == Some(later) && is_only_red_for_dump =>
            {
                Leaf::Unjudged(format!(
                    "the log cannot tell whether the mark {text:?} promised the change that follows it, since the kernel \
                     logs a mark ahead of unflushed writes; --marks FILE places it exactly, and --no-marks drops it"
                ))
            }
            _ => Leaf::Judged(verdict),
        })
    }

    /// For an empty mark, what the dump shows once the change is made.
    pub(super) fn change_after(&self, mark: usize, stop: &Stop) -> Result<Option<Digest>, ExecutionError> {
        let promise = self.versions.promises.get(&mark);
        let Some(promise) =
            promise.filter(|it| matches!(it, MarkKind::Logged(..)) || !self.runner.commands.allow_empty_marks)
        else {
            return Ok(None);
        };
        let own = self.version(mark, stop)?.shown;
        if own != self.version(mark - 1, stop)?.shown {
            return Ok(None);
        }
        let MarkKind::Logged(flush, late) = promise else {
            let mut later = (mark + 1..=self.versions.last()).map(|index| Ok(self.version(index, stop)?.shown));
            return later.find(|shown| !matches!(shown, Ok(shown) if *shown == own)).unwrap_or(Ok(None));
        };
        if late.get().is_none() {
            let marks = self.plan.stream.marks_file(mark);
            let shown = self
                .runner(self.plan.crash_free(*flush), &marks, stop)
                .run_alone_if_needed(CommandKind::Recover)?
                .ending()
                .shown;
            late.get_or_init(|| shown);
        }
        Ok(late.get().copied().flatten().filter(|late| Some(*late) != own))
    }
}
