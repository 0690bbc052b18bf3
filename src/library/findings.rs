//! Why a stream is red, in words: each cause with its lines of source, and the syncs that would remove them.

use super::closures::Purpose;
use super::course::{Course, State};
use super::judge::ClosureJudge;
use super::promises::bit_names;
use crate::explain::causes::{Cause, CauseKind, Fix, ProofAttempt, Proved, diagnose};
use crate::model::decimal::amount;
use crate::model::{Body, Count, Cube, Event, Frame, Observation, PreparedSegment, Scope, Stream};
use crate::search::{Judge, Outputs, Searched, Stop};
use backtrace::{Backtrace, BacktraceSymbol};
use rustc_hash::FxHashMap;
use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The text has this many causes, and counts the rest.
const CAUSES: usize = 5;

/// A place is given with this many of its callers.
const CALLERS: usize = 3;

/// A proof may take as long as the search did, and this much more.
const PROOF_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Findings {
    pub lines: Vec<String>,
    /// That of the first example.
    pub address: Option<String>,
    /// What was wrong with each example, by segment.
    pub outputs: Vec<Outputs>,
}

/// `stream` is the course's, perhaps with more frames to its sites.
pub(super) fn of(course: &Course, stream: &Stream, searched: &Searched, took: Duration) -> Findings {
    let (plan, mut found) = (&course.plan, Findings::default());
    found.outputs = vec![Vec::new(); plan.segments.len()];
    let soon = || Stop::default().child(Instant::now().checked_add(took + PROOF_TIME));
    let diagnosis = match diagnose(searched, plan, None, &soon()) {
        Ok(diagnosis) => diagnosis,
        Err(error) => return Findings { lines: vec![format!("No findings: {error}.")], ..found },
    };
    for (cause, number) in diagnosis.causes.iter().zip(1..).take(CAUSES) {
        let prepared = PreparedSegment::new(plan.clone(), cause.example.segment);
        let state = State { prepared: &prepared, mask: &cause.example.mask };
        let complaint = course.complaint(&state, Purpose::Verdict).unwrap_or("it passes when it is run again".into());
        let bits: Vec<_> = cause.by_bit.keys().map(|bit| bit_names().swap_remove(*bit).name).collect();
        let (address, bits) = (course.address_of(&state).to_string(), bits.join(" or "));
        found.lines.extend([String::new(), format!("{number}. {bits}, in {} of them:", amount(&cause.red))]);
        found.lines.extend(story(stream, cause).into_iter().map(|line| format!("   {line}")));
        found.lines.push(format!("   In state {address}, {complaint}"));
        found.address.get_or_insert(address);
        let class = Cube::of(&Observation::exactly(&prepared.radices, state.mask));
        found.outputs[cause.example.segment].push((class, complaint));
    }
    found.lines.extend(diagnosis.causes.len().checked_sub(CAUSES + 1).map(|more| format!("And {} more.", more + 1)));
    found.lines.push(String::new());
    if diagnosis.fixes.is_empty() {
        found.lines.push("No sync would help.".into());
        return found;
    }
    let judge_of =
        |plan: &Arc<_>, _: &_| Ok(ClosureJudge::new(course.with_plan(Arc::clone(plan)), false) as Arc<dyn Judge>);
    let partial = searched.totals.unjudged() != Count::ZERO;
    let attempt = ProofAttempt { plan, judge_of: &judge_of, partial, bound: course.bound, stop: &soon() };
    let (fixes, proof) = match attempt.prove(diagnosis.fixes.clone()) {
        Ok(proved) => (proved.fixes.clone(), proof(course, &proved)),
        Err(error) => (diagnosis.fixes, format!("Not proved: {error}.")),
    };
    found.lines.extend(fixes.iter().flat_map(|fix| advice(course, stream, fix)).chain([proof]));
    found
}

fn story(stream: &Stream, cause: &Cause) -> Vec<String> {
    let event = |at: usize| event(stream, at);
    match &cause.kind {
        CauseKind::CrashFree { .. } => {
            let moment = cause.example.crash_after.map_or("at the start".into(), |at| format!("after {}", event(at)));
            vec![format!("A crash comes {moment},"), "and all that was written is on the disk.".into()]
        }
        CauseKind::Torn(at) => vec![format!("Only part lands of {}.", event(*at))],
        CauseKind::Discard(at) | CauseKind::Abandoned(at) => vec![format!("A failed sync gives up on {}.", event(*at))],
        CauseKind::Overtaken { missing, fix } => {
            let is_mark = matches!(stream.events[fix.before], Event::Mark(_));
            let (start, rest) = if is_mark { ("A crash follows", "and loses") } else { ("The disk has", "but not") };
            vec![format!("{start} {},", event(fix.before)), format!("{rest} {}.", event(*missing))]
        }
    }
}

fn advice(course: &Course, stream: &Stream, fix: &Fix) -> [String; 2] {
    let path = course.varying.path(fix.file);
    let target = match stream.base[fix.file.0 as usize].body {
        Body::Directory(_) => format!("the directory {}", if path.is_empty() { "." } else { &path }),
        _ => "the file".into(),
    };
    [
        format!("Fix: sync {target} after {},", event(stream, fix.after)),
        format!("     before {}.", event(stream, fix.before)),
    ]
}

fn proof(course: &Course, Proved { totals, settled, .. }: &Proved) -> String {
    let depth = course.bound.depth.map(|depth| format!(" to depth {depth}")).unwrap_or_default();
    match totals.red == Count::ZERO {
        true if *settled => format!("✓ Proved: with that, no state{depth} is red."),
        true => format!("Not proved: with that, {} states are green, and the rest unjudged.", amount(&totals.green)),
        false => format!("With that, {} states are still red.", amount(&totals.red)),
    }
}

/// An event in words, with its place and the callers of that.
pub(super) fn event(stream: &Stream, at: usize) -> String {
    let what = match &stream.events[at] {
        Event::Operation(operation) => operation.purpose.clone(),
        Event::Barrier(barrier) if matches!(barrier.scope, Scope::Failed(..)) => "the failed sync".into(),
        Event::Barrier(_) => "the sync".into(),
        Event::Mark(text) if text[..] == *b"exit" => return "the end of the workload".into(),
        Event::Mark(text) => format!("the mark {:?}", String::from_utf8_lossy(text)),
    };
    let frames = stream.sites.of(at).into_iter().flat_map(|site| &site.frames).filter(|frame| !frame.is_runtime());
    let places: Vec<_> = frames.take(1 + CALLERS).map(place).collect();
    if places.is_empty() { what } else { format!("{what} at {}", places.join(" < ")) }
}

/// A file of the crate under test is given by its path, as the compiler does.
fn place(frame: &Frame) -> String {
    let (file, here) = (frame.file.as_deref().map(Path::new), env::current_dir().unwrap_or_default());
    match (file.map(|file| file.strip_prefix(here).unwrap_or(file)), frame.line) {
        (Some(file), Some(line)) if file.is_relative() => format!("{}:{line}", file.display()),
        _ => frame.place(),
    }
}

/// Gives each site its callers, where the test has debug information.
pub(super) fn add_callers(stream: &mut Stream, stacks: &[Backtrace]) {
    let mut known = FxHashMap::<Vec<_>, Vec<Frame>>::default();
    for (site, stack) in stream.sites.distinct.iter_mut().zip(stacks) {
        let frames = known.entry(stack.frames().iter().map(|frame| frame.ip()).collect()).or_insert_with(|| {
            let mut stack = stack.clone();
            stack.resolve();
            let frame = |symbol: &BacktraceSymbol| Frame {
                function: symbol.name().map(|name| format!("{name:#}")),
                file: symbol.filename().map(|path| path.display().to_string()),
                line: symbol.lineno(),
                ..Frame::default()
            };
            stack.frames().iter().flat_map(|it| it.symbols()).map(frame).filter(|it| it.line.is_some()).collect()
        });
        let Frame { file: Some(file), line, .. } = &site.frames[0] else { continue };
        let is_call = |it: &Frame| it.line == *line && it.file.as_ref().is_some_and(|path| path.ends_with(file));
        if let Some(call) = frames.iter().position(is_call) {
            let is_users = |it: &&Frame| !it.function.as_ref().is_some_and(|name| name.contains("tearline::library::"));
            site.frames = frames[call..].iter().take_while(is_users).cloned().collect();
        }
    }
}
