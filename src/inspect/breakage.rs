//! What went wrong in a state that the commands judged: the cause in words, and what the failing ones printed.

use crate::model::{Exit, Recovery};

/// A damaged file can be one very long line.
const WIDTH: usize = 160;

pub fn failure(exit: Option<Exit>) -> Option<Exit> {
    exit.filter(|exit| *exit != Exit::SUCCESS)
}

/// Why a red state is red. None unless commands judged it.
pub fn what_broke(recovery: Recovery) -> Option<String> {
    let Recovery::Commands { recover, check, dump, version } = recovery else { return None };
    Some(match (recover, failure(check), failure(dump), version) {
        (Some(Exit::TimedOut), ..) => "recovery times out".into(),
        (_, Some(exit), ..) => format!("the check {exit}"),
        (_, _, Some(exit), None) => format!("the dump {exit}"),
        (.., None) => "the dump shows no legal version".into(),
        (.., Some(_)) => "the dump shows an older version than was promised".into(),
    })
}

/// Each command that failed and printed something, with at most `most` lines of that.
pub fn complaints(recovery: Recovery, transcript: &str, most: usize) -> Vec<(&'static str, Vec<String>)> {
    let Recovery::Commands { recover, check, dump, .. } = recovery else { return Vec::new() };
    let lines: Vec<_> = transcript.lines().collect();
    let (mut rest, mut complaints) = (&lines[..], Vec::new());
    for (name, exit) in [("dump", dump), ("check", check), ("recover", recover)] {
        let heading = exit.map(|exit| format!("--{name} {exit}"));
        let Some(start) = rest.iter().rposition(|line| Some(*line) == heading.as_deref()) else { continue };
        let printed: Vec<_> = rest[start + 1..].iter().copied().filter(|line| !line.trim().is_empty()).collect();
        if failure(exit).is_some() && !printed.is_empty() {
            complaints.insert(0, (name, ends(&printed, most)));
        }
        rest = &rest[..start];
    }
    complaints
}

/// A checker starts with the cause, and a traceback ends with it.
fn ends(lines: &[&str], most: usize) -> Vec<String> {
    let clipped =
        |line: &&str| line.char_indices().nth(WIDTH).map_or(line.to_string(), |(at, _)| format!("{}...", &line[..at]));
    if lines.len() <= most {
        return lines.iter().map(clipped).collect();
    }
    let (first, last) = (most / 3, most - most / 3);
    let mut kept: Vec<_> = lines[..first].iter().chain(&lines[lines.len() - last..]).map(clipped).collect();
    kept[first].insert_str(0, "... ");
    kept
}
