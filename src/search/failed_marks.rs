//! What the marks of a run promise once one of its calls has failed.
//!
//! Versions are numbered as in the usual run, and those at the failed run's own marks follow the usual last.

use super::own_versions::{OwnVersion, OwnVersions, Versions};
use bytes::Bytes;
use serde::Serialize;
use std::sync::Arc;

/// What a state is held to, after some of a run's marks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Held {
    /// The version that was promised last, and then those that may be on their way.
    pub legal: Vec<usize>,
    /// The versions that were promised before, the latest first.
    pub older: Vec<usize>,
    /// The run has left out a line, and exited 0. That may promise all that the usual run did, or not.
    pub is_in_doubt: bool,
    /// Set if the promised version is the run's own.
    pub own: Option<OwnPromise>,
    /// Set if any legal version is the run's own. It follows from the marks.
    #[serde(skip)]
    pub own_versions: Option<Arc<OwnVersions>>,
    /// A mark may have been skipped, but since several read alike that cannot be told.
    pub is_ambiguous: bool,
}

/// What the usual run says of a version that the failed run has made for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct OwnPromise {
    /// The usual run's mark with the same text.
    pub twin: Option<usize>,
    /// The version that was promised before that mark.
    pub earlier: usize,
}

impl OwnPromise {
    /// Whether the mark of the version `own` follows no change, unless the usual run's mark with that text follows none
    /// either, or has the same dump.
    pub fn is_empty<V: Versions>(&self, own: usize, versions: &V) -> Result<bool, V::Error> {
        let is_excused = |twin| Ok(versions.are_alike(twin, twin - 1)? || versions.are_alike(twin, own)?);
        Ok(self.twin.map(is_excused).transpose()? != Some(true) && versions.are_alike(own, self.earlier)?)
    }
}

/// One run's marks.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    pub texts: &'a [&'a Bytes],
    /// The user has said which lines are promises.
    pub are_declared: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// It promises what this mark of the usual run did.
    Usual(usize),
    /// A mark has been skipped, so it promises what the run itself shows there.
    Own,
    /// A line that starts like none of the usual run, which is taken to tell of the failure.
    Report,
    /// Exit 0, after a mark was skipped and none has followed.
    EarlyExit,
}

fn without_digits(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
}

fn first_word(shape: &[u8]) -> Option<&[u8]> {
    shape.split(|byte| byte.is_ascii_whitespace() || byte.is_ascii_punctuation()).find(|word| !word.is_empty())
}

fn meanings(usual: Marks, own: &[&Bytes]) -> Vec<Meaning> {
    let shapes: Vec<_> = usual.texts.iter().map(|text| without_digits(text)).collect();
    let starts_alike = |shape: Vec<u8>| shapes.iter().any(|usual| first_word(usual) == first_word(&shape));
    let is_report = |text: &[u8]| !usual.are_declared && !starts_alike(without_digits(text));
    // If no mark is missing, one that differs only in a count or a time is the same mark.
    let is_whole = own.iter().filter(|text| !is_report(text)).map(|text| without_digits(text)).eq(shapes.clone());
    let (mut matched, mut has_parted) = (0, false);
    let meaning = |text: &&Bytes| {
        if is_report(text) {
            Meaning::Report
        } else if is_whole || !has_parted && usual.texts.get(matched) == Some(text) {
            matched += 1;
            Meaning::Usual(matched)
        } else if !has_parted && text[..] == *b"exit" {
            Meaning::EarlyExit
        } else {
            has_parted = true;
            Meaning::Own
        }
    };
    own.iter().map(meaning).collect()
}

/// Those at the marks that promise what the run itself shows, and at its end.
fn own_versions(usual: Marks, own: &[&Bytes], meanings: &[Meaning]) -> OwnVersions {
    let last_usual = usual.texts.len() + 1;
    let usual_marks =
        |is_it: &dyn Fn(&Bytes) -> bool| Vec::from_iter((1..last_usual).filter(|at| is_it(usual.texts[at - 1])));
    let at_marks = (1..=own.len()).filter(|mark| meanings[mark - 1] == Meaning::Own).map(|mark| {
        let twins = usual_marks(&|text| text == own[mark - 1]);
        let shape = without_digits(own[mark - 1]);
        let alike = || Some(usual_marks(&|text| without_digits(text) == shape)).filter(|alike| alike.len() == 1);
        let steps = if twins.is_empty() { alike().unwrap_or_default() } else { twins };
        OwnVersion { version: last_usual + mark, steps }
    });
    let at_end = OwnVersion { version: last_usual + own.len() + 1, steps: vec![last_usual] };
    let parted_at = meanings.iter().filter(|it| matches!(it, Meaning::Usual(_))).count();
    OwnVersions::new(parted_at, at_marks.chain([at_end]).collect())
}

/// One for each count of the failed run's marks, from none to all. `before` of them precede the failure.
pub fn held(usual: Marks, own: &[&Bytes], before: usize) -> Vec<Held> {
    let meanings = meanings(usual, own);
    let last_usual = usual.texts.len() + 1;
    let (mut promised, mut older, mut is_in_doubt) = (0, Vec::new(), false);
    let (mut own_promise, mut is_ambiguous) = (None, false);
    let all_own = Arc::new(own_versions(usual, own, &meanings));
    let count = |texts: &[&Bytes], text: &Bytes| texts.iter().filter(|it| **it == text).count();
    let after = |marks: usize| {
        let version = match marks.checked_sub(1).map(|at| meanings[at]) {
            Some(Meaning::Usual(version)) => Some(version),
            Some(Meaning::Own) => {
                // With nothing pending, a mark and the exit after it have one state, which is held to both.
                if own[marks - 1][..] != *b"exit" {
                    let twin = usual.texts.iter().rposition(|text| *text == own[marks - 1]);
                    own_promise = Some(OwnPromise { twin: twin.map(|at| at + 1), earlier: promised });
                }
                Some(last_usual + marks)
            }
            _ => None,
        };
        let is_exit = |at: usize| own[at][..] == *b"exit" && !matches!(meanings[at], Meaning::Usual(_));
        is_in_doubt |= !usual.are_declared && marks.checked_sub(1).is_some_and(is_exit);
        version.into_iter().for_each(|version| older.insert(0, std::mem::replace(&mut promised, version)));
        let next = (marks..own.len()).find(|at| meanings[*at] != Meaning::Report);
        let own_next = last_usual + next.unwrap_or(own.len()) + 1;
        let legal = match next.map(|at| meanings[at]) {
            _ if promised > last_usual => vec![promised, own_next],
            Some(Meaning::Own) => vec![promised, promised + 1, own_next],
            _ => vec![promised, promised + 1],
        };
        let is_one_of_fewer = |text: &&Bytes| count(own, text) < count(usual.texts, text);
        is_ambiguous |= marks >= before && own.get(marks).is_some_and(is_one_of_fewer);
        let own_versions = legal.iter().any(|version| *version > last_usual).then(|| all_own.clone());
        Held { legal, older: older.clone(), is_in_doubt, own: own_promise, own_versions, is_ambiguous }
    };
    (0..=own.len()).map(after).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The legal versions after each count of marks. The usual run's are 0 to 4, so 5 is that at the first own mark.
    fn legal(own: &[&'static str], are_declared: bool) -> Vec<Vec<usize>> {
        let usual = ["saved 1", "saved 2", "exit"].map(Bytes::from);
        let own: Vec<_> = own.iter().copied().map(Bytes::from).collect();
        let usual = Marks { texts: &Vec::from_iter(&usual), are_declared };
        held(usual, &Vec::from_iter(&own), 0).into_iter().map(|held| held.legal).collect()
    }

    #[test]
    fn marks_promise_what_they_did_until_one_is_skipped() {
        assert_eq!(legal(&["saved 1"], false), [[0, 1], [1, 2]]);
        assert_eq!(legal(&["retrying", "saved 1", "saved 7", "exit"], false), [[0, 1], [0, 1], [1, 2], [2, 3], [3, 4]]);
        assert_eq!(legal(&["saved 1", "exit"], false), [[0, 1], [1, 2], [1, 2]]);
        assert_eq!(
            legal(&["no space", "saved 2", "exit"], false),
            [vec![0, 1, 6], vec![0, 1, 6], vec![6, 7], vec![7, 8]]
        );
        for are_declared in [true, false] {
            assert_eq!(legal(&["saved again"], are_declared), [vec![0, 1, 5], vec![5, 6]]);
        }
    }
}
