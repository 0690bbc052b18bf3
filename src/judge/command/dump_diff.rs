//! How a state's dump differs from the nearest legal version.

use super::runner::{Execution, ExecutionError};
use super::settings::CommandKind;
use super::{CommandJudge, LOST, UNREPAIRED};
use crate::model::{Exit, Recovery, Verdict};
use crate::search::Stop;
use serde::Serialize;
use similar::{Algorithm, DiffTag};
use std::time::{Duration, Instant};

/// How many hunks are kept, lines of each side of one, and characters of a line.
const HUNKS: usize = 8;
const LINES: usize = 8;
const WIDTH: usize = 100;

/// A long line is shown from this many bytes before its first difference.
const LEAD: usize = 20;

/// From this many on, zero bytes are counted and not shown.
const ZERO_RUN: usize = 4;

/// After this, the rest of the difference is taken as one hunk.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize)]
pub struct DumpDiff {
    /// The legal version that it is compared with.
    pub version: usize,
    /// Such as `at the start`.
    pub place: String,
    pub hunks: Vec<Hunk>,
    /// In all hunks, of which only the first are kept.
    pub changed_lines: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hunk {
    /// In the legal version, from 1.
    pub line: usize,
    /// The first of the lines that the legal version has here, and their count.
    pub legal: Vec<String>,
    pub legal_lines: usize,
    /// The same for the state.
    pub found: Vec<String>,
    pub found_lines: usize,
}

impl CommandJudge {
    /// None unless the state's dump succeeded, and what it printed is the trouble.
    pub(super) fn dump_diff(
        &self,
        execution: &Execution,
        verdict: &Verdict,
        marks: usize,
        stop: &Stop,
    ) -> Result<Option<DumpDiff>, ExecutionError> {
        let Recovery::Commands { version: shown, .. } = verdict.recoveries[0] else { return Ok(None) };
        let (step, versions) = match shown {
            Some(shown) if verdict.bits.has(UNREPAIRED) => {
                let measure = self.at_rest(execution.ending().shown, stop)?.first().copied();
                (CommandKind::DumpAgain, vec![measure.unwrap_or(shown as usize)])
            }
            Some(_) if !verdict.bits.has(LOST) => return Ok(None),
            _ => (CommandKind::Dump, self.legal(marks)),
        };
        let printed = |execution: &Execution| {
            execution.ran(step).filter(|ran| ran.exit == Exit::SUCCESS).map(|ran| ran.stdout.bytes())
        };
        let Some(found) = printed(execution) else { return Ok(None) };
        let mut diffs = Vec::new();
        for version in versions {
            let (judge, own) = self.owner(version);
            let place = judge.version_places().nth(own).unwrap_or_default();
            let place = if step == CommandKind::Dump { place } else { format!("{place}, after --then") };
            let legal = printed(&self.run_version(version, stop)?).filter(|legal| *legal != found);
            diffs.extend(
                legal.map(|legal| (DumpDiff::new(version, place, &legal, &found), unlike_bytes(&legal, &found))),
            );
        }
        Ok(diffs.into_iter().min_by_key(|(diff, bytes)| (diff.changed_lines, *bytes)).map(|(diff, _)| diff))
    }
}

impl DumpDiff {
    fn new(version: usize, place: String, legal: &[u8], found: &[u8]) -> Self {
        let [legal, found] = [legal, found].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
        let steps =
            similar::capture_diff_slices_deadline(Algorithm::Myers, &legal, &found, Some(Instant::now() + PATIENCE));
        let changes: Vec<_> = steps.iter().filter(|step| step.tag() != DiffTag::Equal).collect();
        let hunk = |step: &&similar::DiffOp| {
            let (legal, found) = (&legal[step.old_range()], &found[step.new_range()]);
            Hunk {
                line: step.old_range().start + 1,
                legal: shown(legal, found),
                legal_lines: legal.len(),
                found: shown(found, legal),
                found_lines: found.len(),
            }
        };
        let changed_lines = changes.iter().map(|step| step.old_range().len() + step.new_range().len()).sum();
        Self { version, place, hunks: changes.iter().take(HUNKS).map(hunk).collect(), changed_lines }
    }

    /// A heading, and then `-` for what is lacking and `+` for what is there instead, up to `most` lines of each.
    pub fn lines(&self, most: usize) -> Vec<String> {
        let first = self.hunks.first().map_or(1, |hunk| hunk.line);
        let mut lines = vec![format!("line {first}: - version {}, {}; + this state", self.version, self.place)];
        let (mut room, mut left_out) = (most, self.changed_lines);
        for hunk in &self.hunks {
            lines.extend((hunk.line != first).then(|| format!("line {}:", hunk.line)));
            for (sign, side) in [('-', &hunk.legal), ('+', &hunk.found)] {
                lines.extend(side.iter().take(room).map(|line| format!("{sign} {line}")));
                left_out -= side.len().min(room);
            }
            room = room.saturating_sub(hunk.legal.len().max(hunk.found.len()));
            if room == 0 {
                break;
            }
        }
        lines.extend((left_out > 0).then(|| format!("and {left_out} more")));
        lines
    }
}

fn unlike_bytes(one: &[u8], other: &[u8]) -> usize {
    one.len().max(other.len()) - one.iter().zip(other).filter(|(a, b)| a == b).count()
}

/// The first of one side's lines, each so that its difference from the other side's can be seen.
fn shown(lines: &[&[u8]], others: &[&[u8]]) -> Vec<String> {
    let show = |(at, line): (usize, &&[u8])| {
        let other = others.get(at).copied().unwrap_or_default();
        let same = line.iter().zip(other).take_while(|(a, b)| a == b).count();
        let skipped = if same > 2 * LEAD { same - LEAD } else { 0 };
        let rest = &line[skipped..];
        let mut text = escaped(rest.strip_suffix(b"\n").unwrap_or(rest));
        if let Some((end, _)) = text.char_indices().nth(WIDTH) {
            text.replace_range(end.., "...");
        } else if !line.ends_with(b"\n") && other.ends_with(b"\n") {
            text += " [no line end]";
        }
        if skipped > 0 { format!("...{text}") } else { text }
    };
    lines.iter().take(LINES).enumerate().map(show).collect()
}

fn escaped(bytes: &[u8]) -> String {
    let run = |run: &[u8]| match run {
        [0, ..] if run.len() >= ZERO_RUN => format!("[{} zero bytes]", run.len()),
        [0, ..] => r"\0".repeat(run.len()),
        _ => run.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii())).collect(),
    };
    bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)).take(WIDTH + 1).map(run).collect()
}
