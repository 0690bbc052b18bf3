//! The crash model: streams, segments, state numbers, images and verdicts. Pure, with no I/O.

mod abandoned;
mod attributes;
mod barriers;
mod bound;
mod contents;
mod crash_model;
mod cube;
pub mod decimal;
mod depth;
mod diagram;
mod digest;
mod digits;
mod effect;
mod history;
mod image;
mod limits;
mod mask;
mod operation_digits;
mod owners;
mod page;
mod parts;
mod plan;
mod prepared;
mod query;
mod sites;
mod sizes;
mod special_states;
mod stored;
mod stream;
mod totals;
mod verdict;

pub use attributes::{Attribute, Attributes, Time};
pub use bound::{Bound, BoundedStates};
pub use contents::Contents;
pub use crash_model::{CrashModel, NameModel, Rules, Tear};
pub use cube::{Cube, Observation};
pub use depth::Moments;
pub use diagram::{Diagram, Leaf, NodeId};
pub use digest::Digest;
pub use digits::Digits;
pub use effect::{Action, Effect, SizeDigit, When};
pub use image::{Body, FileId, Image, Inode, Name};
pub use limits::{MAX_EVENTS, TooLarge};
pub use mask::{Block, Mask, Radices};
pub use operation_digits::{Fate, OperationDigits};
pub use plan::{Plan, Segment};
pub use prepared::PreparedSegment;
pub use query::Query;
pub use sites::{Frame, Site, SiteId, Sites};
pub use special_states::MissingCounts;
pub use stream::{Barrier, Binding, Change, Data, Event, Operation, Scope, Stream, WriteKind};
pub use totals::{Colour, Conclusion, Totals};
pub use verdict::{BitName, Bits, Exit, Recovery, Verdict};

/// A state number or a count of states. Neither has a fixed width.
pub type Count = num_bigint::BigUint;
