//! Whether the versions that a failed run makes for itself can be trusted.
//!
//! Between two marks, the usual run takes a **step**: its dump gains some lines and loses others. A run that has skipped
//! a mark is trusted only while its dump is what those steps make of it, with each skipped one taken whole or not at all.

use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;
use std::sync::OnceLock;

/// The versions of a usual run and of a failed one, as some judge shows them.
pub trait Versions {
    type Error;

    fn are_alike(&self, one: usize, other: usize) -> Result<bool, Self::Error>;

    /// Of its dump.
    fn lines(&self, version: usize) -> Result<&Lines, Self::Error>;
}

/// The hash of each line, in order.
pub struct Lines(Vec<u64>);

#[derive(Debug, PartialEq, Eq)]
pub struct OwnVersions {
    /// The last of the usual run's versions to be promised.
    parted_at: usize,
    versions: Vec<OwnVersion>,
    doubt: OnceLock<Option<Doubt>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// A mark stands for no one step.
    NewMark,
    OtherLines,
}

impl Doubt {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::NewMark => {
                "a mark reads like no one mark of the usual run, so what it promises is unknown; have each name its \
                 record, in the same words whatever fails"
            }
            Self::OtherLines => {
                "after a skipped mark, the dump changes by other lines than with no failure, so data may be lost; if \
                 that is right, or a line holds several records, judge by a check that reads the marks, with no dump"
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct OwnVersion {
    pub version: usize,
    /// The steps that its mark may stand for, each by the usual version that it ends in.
    pub steps: Vec<usize>,
}

impl Lines {
    pub fn of<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        Self(lines.map(|line| FxBuildHasher.hash_one(line)).collect())
    }

    /// Whether those that `other` has too come in its order.
    fn keep_the_order_of(&self, other: &Self) -> bool {
        let (shared, mut rest) = (FxHashSet::from_iter(&other.0), other.0.iter());
        self.0.iter().filter(|line| shared.contains(line)).all(|line| rest.any(|it| it == line))
    }
}

impl OwnVersions {
    pub(super) fn new(parted_at: usize, versions: Vec<OwnVersion>) -> Self {
        Self { parted_at, versions, doubt: OnceLock::new() }
    }

    /// Why they cannot be trusted.
    pub fn doubt<V: Versions>(&self, versions: &V) -> Result<Option<Doubt>, V::Error> {
        if let Some(known) = self.doubt.get() {
            return Ok(*known);
        }
        let mut place = Place { own: self.parted_at, usual: self.parted_at };
        for own in &self.versions {
            let doubt = if own.steps.is_empty() { Doubt::NewMark } else { Doubt::OtherLines };
            let Some(next) = place.advance(own, versions)? else { return Ok(*self.doubt.get_or_init(|| Some(doubt))) };
            place = next;
        }
        Ok(*self.doubt.get_or_init(|| None))
    }
}

/// A version that is trusted, and the usual one that it stands for.
#[derive(Clone, Copy)]
struct Place {
    own: usize,
    usual: usize,
}

impl Place {
    fn advance<V: Versions>(self, next: &OwnVersion, versions: &V) -> Result<Option<Self>, V::Error> {
        for step in next.steps.iter().filter(|step| **step > self.usual) {
            let place = Self { own: next.version, usual: *step };
            if self.leads_to(place, versions)? {
                return Ok(Some(place));
            }
        }
        // A step that was skipped may be made up for.
        let is_late = next.steps.last().is_some_and(|step| *step <= self.usual);
        Ok((is_late && versions.are_alike(next.version, self.usual)?).then_some(Self { own: next.version, ..self }))
    }

    /// A skipped step may have been taken all the same, but not after one that was not.
    fn leads_to<V: Versions>(self, next: Self, versions: &V) -> Result<bool, V::Error> {
        if versions.are_alike(next.own, next.usual)? {
            return Ok(true);
        }
        let together = |three: [usize; 3]| {
            let mut all = Vec::<u64>::new();
            three.into_iter().try_for_each(|version| versions.lines(version).map(|lines| all.extend(&lines.0)))?;
            all.sort_unstable();
            Ok(all)
        };
        // next.own = own + (taken - usual) + (next.usual - the one before it), with what is subtracted moved across.
        let found = together([next.own, self.usual, next.usual - 1])?;
        for taken in self.usual..next.usual {
            if found == together([self.own, taken, next.usual])? {
                return Ok(versions.lines(next.own)?.keep_the_order_of(versions.lines(next.usual)?));
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::failed_marks::{Marks, held};
    use bytes::Bytes;

    impl Versions for Vec<Lines> {
        type Error = ();

        fn are_alike(&self, one: usize, other: usize) -> Result<bool, ()> {
            Ok(self[one].0 == self[other].0)
        }

        fn lines(&self, version: usize) -> Result<&Lines, ()> {
            Ok(&self[version])
        }
    }

    /// A letter is a line. `usual` has the dumps at the start and at the marks 1 to 3, and `own` those at its marks and end.
    fn is_trusted(usual: &str, marks: &str, own: &str) -> bool {
        let last = usual.rsplit(' ').take(1);
        let dumps = usual.split(' ').chain(last.clone()).chain(last).chain(own.split(' '));
        let dumps = Vec::from_iter(dumps.map(|dump| Lines::of(dump.as_bytes().chunks(1))));
        let texts = |marks: &str| Vec::from_iter(marks.split(' ').map(|text| Bytes::from(text.to_owned())));
        let (usual, own) = (texts("one two three exit"), texts(marks));
        let held = held(Marks { texts: &Vec::from_iter(&usual), are_declared: true }, &Vec::from_iter(&own), 0);
        held[own.len()].own_versions.as_ref().is_some_and(|it| it.doubt(&dumps) == Ok(None))
    }

    #[test]
    fn a_skipped_step_is_taken_whole_or_not_at_all() {
        for own in ["ob obc obc", "oaAb oaAbc oaAbc"] {
            assert!(is_trusted("o oaA oaAb oaAbc", "two three", own), "{own}");
        }
        assert!(!is_trusted("o oaA oaAb oaAbc", "two three", "oab oabc oabc"));
        assert!(is_trusted("o a b c", "two three", "b c c"));
        assert!(!is_trusted("o a b c", "two three", "ob oc oc"));
        assert!(!is_trusted("o a ab abc", "two three", "b bc bc"));
    }

    #[test]
    fn nothing_is_lost_made_up_repeated_or_moved_at_any_mark_or_at_the_end() {
        for own in ["b bc bc", "o oc oc", "ox oxc oxc", "obb obbc obbc", "bo boc boc", "ob oc oc", "ob obc ob"] {
            assert!(!is_trusted("o oa oab oabc", "two three", own), "{own}");
        }
    }

    #[test]
    fn a_mark_stands_only_for_the_step_with_its_text() {
        assert!(!is_trusted("o oa oab oabc", "two", "oa oa"));
        assert!(is_trusted("o oa oab oabc", "two7 three", "ob obc obc"));
        assert!(!is_trusted("o oa oab oabc", "new three", "ob obc obc"));
        assert!(is_trusted("o oa oab oabc", "two one three", "ob oab oabc oabc"));
        assert!(!is_trusted("o oa oab oabc", "two one three", "ob ob obc obc"));
    }
}
