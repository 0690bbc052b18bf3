//! What went wrong in a state that the commands judged: the cause in words, and what the failing ones printed.

use crate::judge::command::{HANGS_NAME, MISHANDLED_NAME, UNREPAIRED_NAME, UNSAFE_RECOVERY_NAME};
use crate::model::{Exit, Recovery};
use crate::record::guest::Trouble;

/// A damaged file can be one very long line.
const WIDTH: usize = 160;

pub fn failure(exit: Option<Exit>) -> Option<Exit> {
    exit.filter(|exit| *exit != Exit::SUCCESS)
}

/// Why a red state is red. None unless commands judged it, and its first recovery is what failed.
pub fn what_broke(recovery: Recovery, bits: &[String]) -> Option<String> {
    if blames_a_sequel(bits) || blames_the_file_system(bits) {
        return None;
    }
    let Recovery::Commands { recover, check, dump, version } = recovery else { return None };
    Some(match (recover, failure(check), failure(dump), version) {
        (Some(Exit::TimedOut), ..) => "recovery times out".into(),
        (_, Some(exit), ..) => format!("the check {exit}"),
        (_, _, Some(exit), None) => format!("the dump {exit}"),
        (.., None) => "the dump shows no legal version".into(),
        (.., Some(_)) => "the dump shows an older version than was promised".into(),
    })
}

pub fn blames_a_sequel(bits: &[String]) -> bool {
    bits.iter().any(|bit| [UNREPAIRED_NAME, UNSAFE_RECOVERY_NAME, MISHANDLED_NAME, HANGS_NAME].contains(&bit.as_str()))
}

pub fn blames_the_file_system(bits: &[impl AsRef<str>]) -> bool {
    bits.iter().any(|bit| Trouble::BITS.iter().any(|(name, _)| *name == bit.as_ref()))
}

/// Each command that failed and printed something, with at most `most` lines of that.
pub fn complaints(transcript: &str, most: usize) -> Vec<(&'static str, Vec<String>)> {
    let mut parts: Vec<(&'static str, bool, Vec<&str>)> = Vec::new();
    for line in transcript.lines().filter(|line| !line.trim().is_empty()) {
        match (heading(line), parts.last_mut()) {
            (Some((name, has_failed)), _) => parts.push((name, has_failed, Vec::new())),
            (None, Some((.., printed))) => printed.push(line),
            (None, None) => {}
        }
    }
    parts.retain(|(_, has_failed, printed)| *has_failed && !printed.is_empty());
    parts.into_iter().map(|(name, _, printed)| (name, ends(&printed, most))).collect()
}

/// The command that a line such as `--check exits 1` names, and whether it failed.
fn heading(line: &str) -> Option<(&'static str, bool)> {
    if line.ends_with(Trouble::HEADING) {
        return Some(("kernel", true));
    }
    let (name, ending) = line.strip_prefix("--")?.split_once(' ')?;
    let name = ["recover", "check", "dump", "then", "fsck"].into_iter().find(|known| *known == name)?;
    let ending = ending.trim_start_matches("again ");
    ["exits ", "dies of ", "times out"]
        .iter()
        .any(|start| ending.starts_with(start))
        .then_some((name, ending != "exits 0"))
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
