//! What came of a test.

use super::course::Course;
use super::findings::{self, Findings};
use super::hunt::{Trouble, Usual};
use super::promises::bit_names;
use crate::export::TestResult;
use crate::model::decimal::amount;
use crate::model::{Count, Totals};
use crate::search::Searched;
use std::fmt;
use std::path::Path;
use std::time::Duration;

/// What came of a [`CrashTest`](crate::CrashTest). It prints as the findings.
///
/// The counts are of the states that one power cut can leave of the workload. A test can also be red for a later crash
/// or a failed call.
#[must_use = "a report fails no test by itself; use CrashTest::run, or look at passed()"]
#[derive(Clone)]
pub struct Report {
    pub(super) totals: Totals,
    pub(super) executions: u64,
    passed: bool,
    is_red: bool,
    token: Option<String>,
    lines: Vec<String>,
}

/// What a report needs to know of the test.
pub(super) struct Setting<'a> {
    pub usual: &'a Usual,
    /// What a token starts with.
    pub key: &'a str,
    pub name: &'a str,
    pub export: Option<&'a Path>,
    pub took: Duration,
}

impl Report {
    /// Whether all that was asked for has been judged, and none of it is red.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// Whether anything red was found. A test that ran out of time is neither red nor passed.
    pub fn is_red(&self) -> bool {
        self.is_red
    }

    /// How many states there are.
    pub fn states(&self) -> Count {
        self.totals.states.clone()
    }

    /// How many of them are red.
    pub fn red(&self) -> Count {
        self.totals.red.clone()
    }

    /// How many of them have no verdict, such as those past the depth.
    pub fn unjudged(&self) -> Count {
        self.totals.unjudged()
    }

    /// How often the check or the dump ran.
    pub fn executions(&self) -> u64 {
        self.executions
    }

    /// What [`CrashTest::replay`](crate::CrashTest::replay) takes, for the first finding.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub(super) fn new(totals: Totals, ended: Result<(), Trouble>, setting: &Setting) -> Self {
        let (passed, lines) = (ended.is_ok(), Vec::new());
        let mut report = Self { totals, executions: 0, passed, is_red: false, token: None, lines };
        let mut address = None;
        match ended {
            Ok(()) => report.lines.push(report.covered(&setting.usual.course)),
            Err(Trouble::Unjudged(reason)) => report.lines.push(format!("? Unfinished: {reason}.")),
            Err(Trouble::Replayed(complaint)) => report.red_for(format!("In the replayed state, {complaint}")),
            Err(Trouble::Hangs(at)) => {
                let limit = setting.usual.course.closures().options.timeout;
                address = Some(at.to_string()).filter(|address| !address.is_empty());
                let place = address.as_ref().map_or("with no crash".into(), |address| format!("in state {address}"));
                report.red_for(format!("A closure has not ended within {limit:?}, {place}."));
            }
            Err(Trouble::In(course, searched)) => address = report.describe(&course, *searched, setting),
        }
        report.token = address.map(|address| format!("{}:{address}", setting.key));
        let replay = |token| format!("To run that state alone: TEARLINE_REPLAY={token} cargo test {}", setting.name);
        report.lines.extend(report.token.as_ref().map(replay));
        report
    }

    fn red_for(&mut self, reason: String) {
        self.is_red = true;
        self.lines.push(format!("✗ {reason}"));
    }

    fn covered(&self, course: &Course) -> String {
        let options = &course.closures().options;
        let states = match options.bound.depth.filter(|_| self.unjudged() != Count::ZERO) {
            Some(depth) => format!("◐ No red to depth {depth}, with {} states unjudged", amount(&self.unjudged())),
            None => format!("✓ All {} states are green", amount(&self.totals.states)),
        };
        let crashes = if options.crashes == 1 { "one crash".into() } else { format!("{} crashes", options.crashes) };
        format!("{states}: {crashes}, and {} failed call.", if options.fail_calls { "every" } else { "no" })
    }

    /// Gives the address of a red state.
    fn describe(&mut self, course: &Course, searched: Searched, setting: &Setting) -> Option<String> {
        let Searched { totals, diagrams, .. } = &searched;
        let mut stream = course.plan.stream.clone();
        let mut found = Findings { outputs: vec![Vec::new(); diagrams.len()], ..Findings::default() };
        let [red, states, unjudged] = [&totals.red, &totals.states, &totals.unjudged()].map(amount);
        if totals.red != Count::ZERO {
            let stacks = setting.usual.run.tape.stacks.as_ref().filter(|_| course.story.is_empty());
            stacks.iter().for_each(|stacks| findings::add_callers(&mut stream, stacks));
            found = findings::of(course, &stream, &searched, setting.took);
            self.red_for(format!("{red} red of {states} states, and {unjudged} unjudged"));
        } else {
            self.lines.push(format!("? Unfinished: no red, but {unjudged} of {states} states are unjudged."));
            self.lines.extend(totals.by_reason.keys().map(|reason| format!("For some, {reason}.")));
            let open = course.plan.segments.iter().zip(diagrams).filter(|(segment, _)| course.bound.has(segment));
            let least = open.filter_map(|(segment, diagram)| course.plan.shallowest_unjudged(segment, diagram)).min();
            let depth = least.and_then(|depth| depth.checked_sub(1)).filter(|_| totals.by_reason.is_empty());
            self.lines.extend(depth.map(|it| format!("It got to depth {it}. Raise the budget, or ask for a depth.")));
        }
        self.lines.extend(course.story.iter().map(|step| format!("First, {step}.")));
        self.lines.append(&mut found.lines);
        let Some(path) = setting.export else {
            self.lines.push("For the explorer, run it with TEARLINE_EXPORT=FILE.".into());
            return found.address;
        };
        let result = TestResult {
            name: setting.name.into(),
            model: course.plan.model,
            bound: course.bound,
            bits: bit_names(),
            notes: course.story.iter().map(|step| format!("First, {step}.")).collect(),
            stream,
        };
        self.lines.push(match result.write(diagrams, &found.outputs, path) {
            Ok(()) => format!("For the explorer, give {path:?} to `tearline import`."),
            Err(error) => format!("Cannot export to {path:?}: {error}."),
        });
        found.address
    }
}

/// Text from a closure stays text.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.join("\n").chars().try_for_each(|c| match c.is_control() && c != '\n' {
            true => c.escape_default().fmt(f),
            false => c.fmt(f),
        })
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
