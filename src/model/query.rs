//! What a run can ask of a crash state. Two states that answer a run's queries alike give the same run.

use super::image::{FileId, Name};
use std::ops::Range;

/// A question about the state as the run found it, before any change of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The bytes of a range, with zeros for holes and past the end. It says nothing of the size.
    Bytes { file: FileId, range: Range<u64> },
    /// The size, raised to the range's start and lowered to its end. `0..u64::MAX` asks it exactly.
    Size { file: FileId, within: Range<u64> },
    /// Which inode a name leads to, if any.
    Name { directory: FileId, name: Name },
    /// Every name in a directory.
    Listing(FileId),
    /// How many names lead to a file, or how many directories a directory holds.
    Links(FileId),
    /// An inode's mode, owner and extended attributes.
    Access(FileId),
    /// When it was modified.
    Time(FileId),
    /// The file of the marks so far.
    Marks,
    /// Anything at all may have been read.
    Everything,
}
