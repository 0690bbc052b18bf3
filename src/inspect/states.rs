//! Looks into one stored stream: its states, the next red one, and a second opinion.

use super::state_view::{OperationView, Rejudged, StateView, VerdictView};
use crate::judge::FreshVerdict;
use crate::model::{Colour, Count, Digits, Event, Frame, Leaf, OperationDigits, PreparedSegment, Site};
use crate::search::Stop;
use crate::store::StoredStream;
use crate::text::words;
use anyhow::Result;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// A state in a list.
#[derive(Clone, Debug)]
pub struct StateRow {
    pub state: Count,
    pub verdict: Colour,
    /// A sign for the fate of each pending operation.
    pub signs: String,
}

pub(super) fn sign(pending: &OperationDigits, mask: &[u32]) -> &'static str {
    words::landing(pending.fate(mask), pending.lacks_its_start(mask))
}

impl StoredStream {
    /// What the store holds for a state.
    pub fn state(&self, state: &Count) -> Result<StateView> {
        let (segment, diagram, mask) = self.look_up(state)?;
        let entry = &self.status.entry;
        let (leaf, deciding) = (diagram.get(&mask), BTreeSet::from_iter(diagram.deciding_digits(&mask)));
        let last_mark_event = (0..segment.cut).rfind(|at| matches!(self.plan.stream.events[*at], Event::Mark(_)));
        let others =
            self.plan.stream.sites.of_each(&Vec::from_iter(segment.pending.iter().copied().chain(last_mark_event)));
        let landed = |pending: &OperationDigits| {
            let (fate, tear) = (pending.fate(&mask), pending.tear(&mask));
            let event = pending.event;
            let decides = leaf.verdict().is_some() && pending.digits().any(|digit| deciding.contains(&digit));
            let site = self.plan.stream.sites.of(event);
            let frame = site.and_then(|site| site.frames.get(site.focus()?));
            let callers = |site: &Site| {
                site.callers(others.iter().copied()).into_iter().map(|at| site.frames[at].place()).collect()
            };
            OperationView {
                event,
                purpose: self.plan.stream.operation(event).purpose.clone(),
                place: frame.map(Frame::place),
                is_runtimes: frame.is_some_and(Frame::is_runtime),
                callers: site.map(callers).unwrap_or_default(),
                file: frame.and_then(|frame| frame.file.clone()),
                line: frame.and_then(|frame| frame.line),
                thread: site.map(|site| site.thread).filter(|thread| *thread > 0),
                fate,
                sign: sign(pending, &mask),
                tear,
                decides,
            }
        };
        let kept = self.store.outputs(&self.status.outlines[segment.index])?;
        let last_mark = self.plan.stream.marks().take(segment.marks).last();
        Ok(StateView {
            stream: entry.id.to_string(),
            state: state.clone(),
            segment: segment.index,
            verdict: VerdictView::new(leaf, entry, &entry.profile.bits),
            mask: self.plan.digits(segment).operations.iter().map(landed).collect(),
            last_mark: last_mark.map(|text| String::from_utf8_lossy(text).into()),
            class_states: None,
            output: kept.into_iter().find(|(class, _)| class.holds(&mask)).map(|(_, output)| output),
            diff: None,
            recovery: None,
            failed_call: None,
            sequel: None,
            crash_point: self.plan.crash_point(segment, &mask),
        })
    }

    /// Whether [`Self::complete`] has anything to add to a state.
    pub fn is_partial(&self, view: &StateView) -> bool {
        let by_commands = self.status.entry.commands.as_ref().is_some_and(|it| it.shader.is_none() && !it.are_closures);
        by_commands && view.verdict.verdict != Colour::Unjudged && self.may_run()
    }

    /// Runs a command judge for what is not stored: the class, and the outcome without recovery.
    /// A green state on which the commands now fail is shown red.
    pub fn complete(&self, view: &mut StateView, stop: &Stop) -> Result<()> {
        if self.is_partial(view) {
            let again = self.rejudge(&view.state, stop)?;
            if again.agrees || again.fresh.verdict.verdict == Colour::Red && view.verdict.verdict == Colour::Green {
                *view = again.fresh;
            }
            if !again.agrees {
                view.verdict.reason =
                    Some("the commands no longer give the stored verdict; re-judge to see both".into());
            }
        }
        Ok(())
    }

    /// Up to `count` states from `from`, within its segment.
    pub fn rows(&self, from: &Count, count: usize) -> Result<Vec<StateRow>> {
        let (segment, diagram, mut mask) = self.look_up(from)?;
        let digits = self.plan.digits(segment);
        let end = &segment.first + &segment.states;
        let states = (0..count).map(|step| from + step).take_while(|state| *state < end);
        let row = |state| {
            let signs = digits.operations.iter().map(|pending| sign(pending, &mask)).collect();
            let row = StateRow { state, verdict: Colour::of(diagram.get(&mask)), signs };
            diagram.radices().step(&mut mask, 0);
            row
        };
        Ok(states.map(row).collect())
    }

    /// The nearest red state, `from` included. It wraps around the stream's ends.
    pub fn nearest_red(&self, from: &Count, direction: Direction) -> Result<Option<Count>> {
        let own = self.locate(from)?.index;
        let count = self.plan.segments.len();
        for step in 0..=count {
            let index = if direction == Direction::Forward { own + step } else { own + count - step } % count;
            if self.status.tallies[index].first_red.is_none() {
                continue;
            }
            let segment = &self.plan.segments[index];
            let diagram = self.diagram(segment)?;
            let radices = diagram.radices();
            let start = (step == 0).then(|| radices.mask(&(from - &segment.first)));
            let found = match direction {
                Direction::Forward => diagram.next(&start.unwrap_or(vec![0; radices.len()]), Leaf::is_red),
                Direction::Backward => diagram.previous(&start.unwrap_or(radices.all_persisted()), Leaf::is_red),
            };
            if let Some(mask) = found {
                return Ok(Some(radices.offset(&mask) + &segment.first));
            }
        }
        Ok(None)
    }

    /// Judges that very state anew: on the CPU reference, with the stream's commands, or else with its shader.
    pub fn rejudge(&self, state: &Count, stop: &Stop) -> Result<Rejudged> {
        let (segment, diagram, mask) = self.look_up(state)?;
        let prepared = PreparedSegment::new(self.plan.clone(), segment.index);
        let FreshVerdict { leaf, whole, bits, output, diff, sequel, failed_call, class } =
            self.judge_kind()?.examine(prepared, &self.origin, &mask, stop)?;
        let stored = self.state(state)?;
        let entry = &self.status.entry;
        let mut fresh = StateView {
            verdict: VerdictView::new(&whole, entry, &bits),
            output,
            diff,
            recovery: sequel.as_ref().map(|step| format!("{}/{step}", entry.name)),
            sequel,
            failed_call,
            ..stored.clone()
        };
        if let Some(class) = class {
            let Digits { radices, operations, .. } = &*self.plan.digits(segment);
            let left_out = segment.leaves_out_last && class.holds(&radices.all_persisted());
            fresh.class_states = Some((class.count(radices) - u32::from(left_out)).to_string());
            for (landed, pending) in fresh.mask.iter_mut().zip(operations) {
                landed.decides = pending.digits().any(|digit| class.narrows(digit));
            }
        }
        let judge = entry.commands.as_ref().map(|it| (it.can_judge(), it.shader.is_some()));
        let was = diagram.get(&mask);
        let alike = match judge {
            // A shader and a real tool share only red and green.
            Some((true, true)) => Colour::of(&leaf) == Colour::of(was),
            _ => leaf == *was && bits == entry.profile.bits,
        };
        Ok(Rejudged {
            agrees: leaf.verdict().is_some() && alike,
            judge: judge
                .map_or("reference", |(commands, shader)| if commands || !shader { "command" } else { "shader" }),
            stored: stored.verdict,
            fresh,
        })
    }
}
