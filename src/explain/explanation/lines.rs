//! An explanation as lines of text, for both front ends.

use super::json::{Advice, CauseName, Explanation, Finding, Proof, ProofTotals, Rerun};
use super::steps::EventView;
use crate::inspect::{SiteView, breakage};
use crate::judge::command::{HANGS_NAME, THEN_A_CRASH, UNREPAIRED_NAME, UNSAFE_RECOVERY_NAME};
use crate::model::decimal::{amount, grouped};
use crate::model::{Colour, Conclusion, Count};
use crate::text::words;

/// How many operations of a list are shown, and how many lines of the commands' output.
const STEPS_SHOWN: usize = 4;
const OUTPUT_SHOWN: usize = 6;
/// The same for each side of a dump's difference.
const DIFF_SHOWN: usize = 3;

/// How many findings are told in full, unless all are asked for.
pub const FINDINGS_TOLD: usize = 3;

/// Its text is neither wrapped nor made printable.
#[derive(Clone, Debug)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
    /// A state that the line is about.
    pub state: Option<Count>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Heading,
    Plain,
    Dim,
    Green,
    Red,
    Unjudged,
}

impl Tone {
    pub fn line(self, text: impl Into<String>) -> Line {
        Line { tone: self, text: text.into(), state: None }
    }
}

impl Explanation {
    pub fn lines(&self) -> Vec<Line> {
        [self.finding_lines(usize::MAX), self.advice_lines()].concat()
    }

    /// All that a proof does not change: a line for each finding, and the first few in full.
    pub fn finding_lines(&self, told: usize) -> Vec<Line> {
        let (sign, word) = words::conclusion(self.verdict);
        let red = amount(&self.red);
        let states = words::count(self.states.clone(), "state");
        let mut lines = vec![
            Tone::Heading.line(format!("{sign} {}: {word}, {red} red of {states}", self.name)),
            Tone::Dim.line(format!("  {}", self.model)),
        ];
        if self.unjudged != Count::ZERO {
            let unjudged = words::count(self.unjudged.clone(), "state");
            lines.push(Tone::Unjudged.line(format!("? Unjudged: {unjudged}, which may hold other findings.")));
        }
        match &self.asked {
            Some(asked) => {
                let ending = match asked.verdict {
                    Colour::Red => ". Its finding is told by the state that keeps only the losses that matter.",
                    Colour::Green => ", so there is nothing to explain.",
                    Colour::Unjudged => ", so there is nothing to explain yet.",
                };
                let state = grouped(&asked.state);
                let word = words::colour(asked.verdict).1;
                lines.push(Tone::Plain.line(format!("State {state} is {word}{ending}")));
            }
            None if self.findings.is_empty() => {
                lines.push(Tone::Plain.line("No judged state is red, so there is nothing to explain."));
            }
            None => {}
        }
        let numbered = || self.findings.iter().zip(1..);
        lines.extend(numbered().map(|(finding, number)| Line {
            state: Some(finding.example.clone()),
            ..Tone::Red.line(format!(
                "{} {number} {}{}",
                finding.sign(),
                finding.summary(),
                finding.where_seen().map(|it| format!(" ({it})")).unwrap_or_default()
            ))
        }));
        lines.extend(numbered().take(told).flat_map(|(finding, number)| finding.lines(number)));
        if let Some(more @ 1..) = self.findings.len().checked_sub(told) {
            let more = words::count(more, "more finding");
            lines.extend([Tone::Plain.line(""), Tone::Dim.line(format!("--all tells {more} in full."))]);
        }
        lines
    }

    pub fn advice_lines(&self) -> Vec<Line> {
        let Some(proof) = &self.proof else { return Vec::new() };
        let mut lines = vec![Tone::Plain.line(""), Tone::Heading.line("Advice")];
        lines.extend(self.advice.iter().zip(1..).flat_map(|(advice, number)| advice.lines(number)));
        if self.unjudged != Count::ZERO {
            let doubt = "  ? Not every state was judged, so fewer barriers may do. Judge the rest, and explain again.";
            lines.push(Tone::Unjudged.line(doubt));
        }
        lines.push(Tone::Plain.line(""));
        let barriers = words::count(self.advice.iter().map(|it| 1 + it.repeats.len()).sum::<usize>(), "barrier");
        lines.extend(proof.lines(&barriers));
        for (finding, number) in self.findings.iter().zip(1..) {
            let advice: Vec<_> = finding.advice.iter().map(|at| (at + 1).to_string()).collect();
            let by = if advice.is_empty() { "the advice".into() } else { format!("advice {}", advice.join(", ")) };
            lines.push(match finding.gone {
                Some(true) => Tone::Green.line(format!("  ✓ Finding {number} is gone, by {by}.")),
                Some(false) => Tone::Red.line(format!("  ✗ Finding {number} remains.")),
                None => Tone::Unjudged.line(format!("  ? Finding {number} should go by {by}.")),
            });
        }
        lines
    }
}

impl Finding {
    pub fn sign(&self) -> &'static str {
        words::conclusion(if self.accepted.is_some() { Conclusion::Accepted } else { Conclusion::Red }).0
    }

    pub fn has_bit(&self, name: &str) -> bool {
        self.oracle_bits.iter().any(|bit| bit == name)
    }

    /// Its headline, and the lines of source behind it.
    pub fn summary(&self) -> String {
        let culprit = self.culprit.as_ref().filter(|culprit| culprit.site.as_ref().is_some_and(SiteView::is_named));
        let culprit = culprit.filter(|_| self.failed_call.is_none());
        format!("{}{}", self.headline, culprit.map(EventView::at).unwrap_or_default())
    }

    /// What real file systems showed, in few words, if any was tried.
    pub fn where_seen(&self) -> Option<String> {
        let (seen, unseen): (Vec<_>, Vec<_>) = self.seen.iter().partition(|it| it.timing.is_some());
        let seen = Some(Vec::from_iter(seen.iter().map(|it| &*it.file_system)).join(", ")).filter(|it| !it.is_empty());
        let parts: Vec<_> =
            seen.map(|it| format!("seen on {it}")).into_iter().chain(unseen.iter().map(|it| it.brief())).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// What the failing commands printed, and how the dump differs, each under a label.
    pub fn evidence(&self, of_output: usize, of_diff: usize) -> Vec<(&'static str, Vec<String>)> {
        let output = self.output.as_deref().unwrap_or_default();
        let mut parts = breakage::complaints(output, of_output);
        if self.failed_call.is_some() {
            let story = output.lines().take_while(|line| *line != THEN_A_CRASH).take(of_output);
            parts.insert(0, ("program", story.map(String::from).collect()));
        }
        parts.extend(self.diff.as_ref().map(|diff| ("diff", diff.lines(of_diff))));
        parts
    }

    /// What to do, where no barrier is the cure.
    pub fn remedy(&self) -> Option<&'static str> {
        match self.cause {
            _ if self.has_bit(UNREPAIRED_NAME) => {
                Some("Make the recovery repair what it passes over, as by cutting a torn tail before the next append.")
            }
            _ if self.has_bit(UNSAFE_RECOVERY_NAME) => Some("Fix the recovery, whose own findings say how."),
            _ if self.order_unknown => Some("Put an msync between any two stores that must land in order."),
            _ if self.acknowledged_early => Some("Write and sync before the mark."),
            CauseName::MissingBarrier => None,
            CauseName::TornWrite => Some("Add a checksum, or write elsewhere and then switch."),
            CauseName::Discard => Some("Write the zeros."),
            CauseName::LeftOnDisk => Some("Run it without --fs, and `explain` names the syncs that it lacks."),
            CauseName::FailedSync => Some("Report the failure, or write the data again before the next sync."),
            CauseName::FailedCall if self.has_bit(HANGS_NAME) => {
                Some("Give up after a few tries, and report the failure.")
            }
            CauseName::FailedCall => Some("Check what the call returns, and finish its work or report the failure."),
            CauseName::CrashFree if self.crash_after.as_ref().is_some_and(|last| last.is_mark) => {
                Some("Finish the change before the mark.")
            }
            CauseName::CrashFree => Some("Make the change in one step, as with a synced temporary file and a rename."),
        }
    }

    pub fn lines(&self, number: usize) -> Vec<Line> {
        let (title, verdict) = match self.cause {
            _ if self.has_bit(UNREPAIRED_NAME) => ("the recovery leaves damage behind", None),
            _ if self.has_bit(UNSAFE_RECOVERY_NAME) => ("the recovery is not safe to crash", None),
            _ if self.acknowledged_early => ("acknowledged before it was written", None),
            CauseName::MissingBarrier => ("a barrier is missing", None),
            CauseName::TornWrite => {
                ("a write is not safe to tear", Some("a write can tear whatever is synced around it"))
            }
            CauseName::Discard => {
                ("a discard is taken for zeros", Some("a device may keep the old bytes, even after a flush"))
            }
            CauseName::FailedSync => (
                "a failed sync is passed over",
                Some("Linux does not write those pages again, though a retry succeeds"),
            ),
            CauseName::FailedCall => ("a failed call is mishandled", None),
            CauseName::LeftOnDisk => ("a real kernel leaves it", None),
            CauseName::CrashFree => {
                ("red with nothing lost", Some("the program passes through this state with no crash"))
            }
        };
        let places = if self.places > 1 { format!(" at {} places", self.places) } else { String::new() };
        let heading = format!("Finding {number}: {title}, {}{places}", words::count(self.red.clone(), "red state"));
        let mut lines = vec![
            Tone::Plain.line(""),
            Line { state: Some(self.example.clone()), ..Tone::Heading.line(heading) },
            Tone::Plain.line(format!("  {}", self.sentence)),
        ];
        lines.extend(match self.order_unknown {
            true => Some(Tone::Unjudged.line(
                "  ? The order of stores to a mapping is unknown. Put an msync between any two that must land in order.",
            )),
            false => verdict.map(|why| Tone::Red.line(format!("  No barrier can help: {why}."))),
        });
        lines.extend(
            self.remedy()
                .filter(|_| !self.order_unknown && !self.acknowledged_early)
                .map(|it| Tone::Plain.line(format!("  {it}"))),
        );
        lines.extend(self.acknowledged_early.then(|| {
            Tone::Red.line(
                "  Write and sync before the mark. If a commit may change nothing, or acknowledgements come in batches, \
                 give --allow empty-marks.",
            )
        }));
        lines.extend(self.copied_from.iter().map(|from| {
            Tone::Red.line(format!(
                "  {from:?} is on another device, as on many machines, so it was copied and not renamed. Make a \
                 temporary file beside its target."
            ))
        }));
        lines.extend(self.mixed.iter().map(|sentence| Tone::Red.line(format!("  {sentence}"))));
        // The state of a failed call has the image of that moment, but may be numbered after later marks.
        let is_call = self.cause == CauseName::FailedCall;
        if !is_call {
            let point =
                self.crash_after.as_ref().map_or("at the start".into(), |step| format!("after {}", step.brief()));
            lines.push(Tone::Dim.line(format!("  {:<11}{point}", "crash")));
        }
        lines.extend(self.until.iter().map(|step| Tone::Dim.line(format!("  {:<11}{}", "until", step.brief()))));
        for steps in [&self.missing, &self.landed] {
            let fate = |step: &EventView| step.fate.map_or("", |fate| words::fate(fate).1);
            let shown = steps.iter().rev().take(STEPS_SHOWN).rev();
            lines.extend(shown.map(|step| Tone::Dim.line(format!("  {:<11}{}", fate(step), step.brief()))));
            let more = (steps.len() > STEPS_SHOWN).then(|| steps.len() - STEPS_SHOWN);
            lines
                .extend(more.map(|more| Tone::Dim.line(format!("  {:<11}and {more} earlier, which --json lists", ""))));
        }
        let example = format!("  {:<11}state {}, in segment {}", "example", grouped(&self.example), self.segment);
        lines.push(Tone::Dim.line(example));
        lines.extend(self.recovery.iter().map(|address| {
            Tone::Plain.line(format!("  {:<11}the stream {address}", if is_call { "run" } else { "recovery" }))
        }));
        for (label, texts) in self.evidence(OUTPUT_SHOWN, DIFF_SHOWN) {
            let labels = std::iter::once(label).chain(std::iter::repeat(""));
            lines.extend(labels.zip(texts).map(|(label, text)| Tone::Plain.line(format!("  {label:<11}{text}"))));
        }
        for (label, sighting) in std::iter::once("real").chain(std::iter::repeat("")).zip(&self.seen) {
            let tone = if sighting.timing.is_some() { Tone::Red } else { Tone::Plain };
            lines.push(tone.line(format!("  {label:<11}{sighting}")));
        }
        let accepted = self.accepted.as_ref().map(|reason| format!(", accepted: {reason}")).unwrap_or_default();
        lines.push(Tone::Dim.line(format!("  {:<11}{}{accepted}", "id", self.id)));
        lines.extend(match &self.rerun {
            Rerun::Same => None,
            Rerun::Flaky(why) => Some(Tone::Unjudged.line(format!("  ? Do not trust this finding: {why}."))),
            Rerun::NotRun(why) => Some(Tone::Unjudged.line(format!("  ? The example was not run again: {why}"))),
        });
        lines
    }
}

impl EventView {
    fn brief(&self) -> String {
        format!("event {}: {}", self.event, self.in_words())
    }
}

impl Advice {
    pub fn lines(&self, number: usize) -> Vec<Line> {
        let mut lines = vec![Tone::Plain.line(format!("  {number}. {}", self.sentence))];
        lines.extend(self.note.iter().map(|note| Tone::Plain.line(format!("     {note}"))));
        if !self.repeats.is_empty() {
            lines.push(
                Tone::Plain.line(format!("     and likewise at {}", words::count(self.repeats.len(), "later place"))),
            );
        }
        let sites = [("after", &self.after.site), ("before", &self.before.site)];
        let threads =
            self.after.site.as_ref().zip(self.before.site.as_ref()).is_some_and(|(a, b)| a.thread != b.thread);
        for (word, site) in sites.into_iter().filter_map(|(word, site)| Some((word, site.as_ref()?))) {
            let Some(frame) = site.own_frames().next().filter(|_| site.is_named() || threads) else { continue };
            let thread =
                if threads { format!(", in thread {} ({})", site.thread, site.thread_name) } else { String::new() };
            lines.push(Tone::Dim.line(format!("     {word} {}{thread}", site.place)));
            let unread = site.no_source.iter().filter(|_| frame.line.is_some());
            lines.extend(unread.map(|why| Tone::Dim.line(format!("       {why}"))));
            lines.extend(site.source.iter().map(|line| {
                let (tone, sign) = if line.current { (Tone::Plain, '>') } else { (Tone::Dim, ' ') };
                tone.line(format!("     {sign} {:>5} | {}", line.number, line.text))
            }));
            for (caller, text) in site.own_frames().skip(1).zip(&site.callers_source) {
                let function = caller.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                let text = text.as_ref().map(|text| format!(": {}", text.trim())).unwrap_or_default();
                lines.push(Tone::Plain.line(format!("       from {}{function}{text}", caller.place())));
            }
        }
        lines
    }
}

impl Proof {
    fn lines(&self, barriers: &str) -> Vec<Line> {
        let (ProofTotals { states, red, unjudged, reasons, settled, .. }, is_green) = match self {
            Self::Untried => return vec![Tone::Unjudged.line("? Not proved yet.")],
            Self::Unproved { reason } => {
                return format!("? Not proved: {reason}").lines().map(|line| Tone::Unjudged.line(line)).collect();
            }
            Self::Green(judged) => (judged, true),
            Self::Red(judged) | Self::Incomplete(judged) => (judged, false),
        };
        let states = words::count(states.clone(), "state");
        let (red, left) = (amount(red), amount(unjudged));
        let with = format!("with {barriers} added, the stream has {states}");
        let first = match (is_green, settled) {
            (true, _) => Tone::Green.line(format!("✓ Proved: {with}, and all are green.")),
            (_, true) => Tone::Red.line(format!("✗ Still red: {with}, {red} of them red. No barrier can help those.")),
            _ => Tone::Unjudged.line(format!("? Not proved: {with}, {red} of them red and {left} unjudged.")),
        };
        let mut lines = vec![first];
        lines.extend(reasons.iter().map(|reason| Tone::Unjudged.line(format!("  {reason}"))));
        if !settled && reasons.is_empty() {
            lines.push(Tone::Unjudged.line("  The proof was stopped, or needs a larger --budget."));
        }
        lines
    }
}
