//! What one run of the workload has promised, and the verdict that an execution gets against that.
//!
//! Version 0 is the dump of the base, version N that at mark N, and the last that of the final image.

use super::address::Address;
use super::closures::{Closures, Ending, Options, Purpose};
use super::session::Promised;
use super::watch::Failure;
use crate::model::{BitName, Bits, Exit, Leaf, Plan, Recovery, Verdict};
use crate::search::failed_marks::Held;
use crate::search::own_versions::{Lines, Versions};
use bytes::Bytes;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

const CORRUPT: Bits = Bits::only(0);
const LOST: Bits = Bits::only(1);

/// A report quotes this many characters of a value.
const QUOTED: usize = 200;

pub(super) fn bit_names() -> Vec<BitName> {
    let corrupt = "the check fails, or the dump shows no version that the workload passed through";
    let names = [("corrupt", corrupt), ("lost", "the dump shows a version older than the one promised")];
    names.map(|(name, meaning)| BitName { name: name.into(), meaning: meaning.into() }).into()
}

pub(super) struct Promises {
    pub closures: Arc<Closures>,
    plan: Arc<Plan>,
    /// Those that the workload made itself, which are all but the one for its end.
    marks: Arc<[Bytes]>,
    versions: Vec<Version>,
    /// If a call has failed: the usual run, and what each count of marks holds a state to.
    usual: Option<(Arc<Self>, Vec<Held>)>,
}

struct Version {
    /// How many precede it.
    events: usize,
    ending: OnceLock<Ending>,
    lines: OnceLock<Lines>,
}

impl Promises {
    pub fn new(
        closures: Arc<Closures>,
        plan: Arc<Plan>,
        has_ended: bool,
        usual: Option<(Arc<Self>, Vec<Held>)>,
    ) -> Self {
        let version = |events| Version { events, ending: OnceLock::new(), lines: OnceLock::new() };
        let versions =
            [0].into_iter().chain(plan.stream.mark_events()).chain([plan.stream.events.len()]).map(version).collect();
        let mut marks: Vec<_> = plan.stream.marks().cloned().collect();
        marks.truncate(marks.len() - usize::from(has_ended));
        Self { closures, plan, marks: marks.into(), versions, usual }
    }

    pub fn first_marks(&self, count: usize) -> Promised {
        (self.marks.clone(), count)
    }

    pub fn last(&self) -> usize {
        self.versions.len() - 1
    }

    /// The run that has a version, and its number there. Those of a run with a failed call follow the usual run's.
    fn owner(&self, index: usize) -> (&Self, usize) {
        match &self.usual {
            Some((usual, _)) if index <= usual.last() => (usual, index),
            Some((usual, _)) => (self, index - usual.last()),
            None => (self, index),
        }
    }

    pub fn version(&self, index: usize) -> &Ending {
        let (owner, index) = self.owner(index);
        let Version { events, ending, .. } = &owner.versions[index];
        let start = || (owner.plan.crash_free(*events), owner.first_marks(index));
        ending.get_or_init(|| self.closures.execute(start(), Address::default(), Purpose::Verdict).ending)
    }

    fn legal(&self, marks: usize) -> Vec<usize> {
        self.usual.as_ref().map_or_else(|| vec![marks, marks + 1], |(_, held)| held[marks].legal.clone())
    }

    /// The leaf of a state after this many marks.
    pub fn leaf(&self, ending: &Ending, marks: usize) -> Leaf {
        let held = self.usual.as_ref().map(|(_, held)| &held[marks]);
        let shows = |index: &usize| ending.shows_as(self.version(*index));
        // An error is a version only while the dump may still fail as it does at the start. A wreck fails so too.
        let can_match = ending.dump.is_some() && (ending.shown().is_some() || shows(&0));
        let legal = can_match.then(|| self.legal(marks).into_iter().find(shows)).flatten();
        let older = || held.map_or_else(|| (0..marks).rfind(shows), |held| held.older.iter().copied().find(shows));
        let version = legal.or_else(|| ending.shown().and_then(|_| older()));
        let promised = self.legal(marks)[0];
        let is_lost = legal.is_none() || legal == Some(promised) && self.is_empty_mark(promised);
        let (bits, allowed) = match version {
            _ if matches!(ending.check, Some(Err(_))) => (CORRUPT, Bits::NONE),
            None if ending.dump.is_some() => (CORRUPT, Bits::NONE),
            Some(_) if is_lost && self.closures.options.allow_lost => (Bits::NONE, LOST),
            Some(_) if is_lost => (LOST, Bits::NONE),
            _ => (Bits::NONE, Bits::NONE),
        };
        let recovery = Recovery::Commands {
            recover: None,
            check: ending.check.as_ref().map(exit),
            dump: ending.dump.as_ref().map(exit),
            version: version.map(|index| index as u32),
        };
        let verdict = Verdict { recoveries: [recovery, Recovery::NotRun], bits, allowed };
        match held.filter(|_| ending.shown().is_some()) {
            Some(held) => self.after_failure(held, ending, verdict),
            None => Leaf::Judged(verdict),
        }
    }

    /// Whether the workload makes marks, and the dump is the same at all of them, at the start and at the end.
    pub fn marks_change_nothing(&self) -> bool {
        !self.marks.is_empty() && (1..=self.last()).all(|index| self.version(index).shows_as(self.version(0)))
    }

    /// Whether a mark of the usual run follows no change, and comes before one, which it may have promised.
    fn is_empty_mark(&self, mark: usize) -> bool {
        let usual = self.usual.as_ref().map_or(self, |(usual, _)| usual);
        let is_alike = |other: usize| usual.version(mark).shows_as(usual.version(other));
        !self.closures.options.allow_empty_marks
            && (1..=usual.marks.len()).contains(&mark)
            && is_alike(mark - 1)
            && !(mark + 1..=usual.last()).all(is_alike)
    }

    /// Once a mark is skipped, the legal versions are the run's own. The usual run tells whether they can be trusted.
    fn after_failure(&self, held: &Held, ending: &Ending, verdict: Verdict) -> Leaf {
        if held.is_ambiguous && verdict.is_red() && ending.failure().is_none() {
            return Leaf::Unjudged(
                "the marks read alike, so it is unknown which one was skipped; have each name its record".into(),
            );
        }
        let Some(own_versions) = held.own_versions.as_ref().filter(|_| !verdict.is_red()) else {
            return Leaf::Judged(verdict);
        };
        let own = held.legal[0];
        let Options { allow_lost, allow_empty_marks, .. } = self.closures.options;
        let promise = held.own.filter(|_| !allow_lost && !allow_empty_marks && ending.shows_as(self.version(own)));
        if promise.is_some_and(|it| it.is_empty(own, self) == Ok(true)) {
            return Leaf::Judged(Verdict { bits: LOST, ..verdict });
        }
        let Ok(doubt) = own_versions.doubt(self);
        doubt.map_or(Leaf::Judged(verdict), |doubt| Leaf::Unjudged(doubt.in_words().into()))
    }

    /// Why a state is red.
    pub fn complaint(&self, ending: &Ending, marks: usize) -> String {
        let quoted = |ending: &Ending| {
            let text = ending.shown().map_or("nothing".into(), |shown| format!("{shown:?}"));
            text.char_indices().nth(QUOTED).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
        };
        ending.failure().unwrap_or_else(|| {
            let mut legal: Vec<_> = self.legal(marks).into_iter().map(|index| quoted(self.version(index))).collect();
            legal.dedup();
            match self.legal(marks).into_iter().any(|index| ending.shows_as(self.version(index))) {
                true => format!("the dump shows {}, as it did before the last mark; if a mark may follow no change, allow_empty_marks", quoted(ending)),
                false => format!("the dump shows {}, and should show {}", quoted(ending), legal.join(" or ")),
            }
        })
    }
}

impl Versions for Promises {
    type Error = Infallible;

    fn are_alike(&self, one: usize, other: usize) -> Result<bool, Infallible> {
        Ok(self.version(one).shows_as(self.version(other)))
    }

    /// As `{:#?}` prints it, but with the brackets of an empty list and the quotes of a whole text on no record's line.
    fn lines(&self, version: usize) -> Result<&Lines, Infallible> {
        let (owner, index) = self.owner(version);
        Ok(owner.versions[index].lines.get_or_init(|| {
            let text = self.version(version).shown().map(|shown| format!("{shown:#?}")).unwrap_or_default();
            let text = text.trim_matches('"').replace("\\n", "\n").replace("[]", "[\n]").replace("{}", "{\n}");
            Lines::of(text.lines().map(|line| line.trim_start().as_bytes()))
        }))
    }
}

/// As a test's process would end.
fn exit<T>(result: &Result<T, Failure>) -> Exit {
    Exit::Code(match result {
        Ok(_) => 0,
        Err(Failure::Error(_)) => 1,
        Err(Failure::Panic(_)) => 101,
    })
}
