//! The crash model: streams, segments, state numbers, images and verdicts. Pure, with no I/O.

mod attributes;
mod barriers;
mod bound;
mod contents;
mod crash_model;
mod cube;
pub mod decimal;
mod diagram;
mod digest;
mod digits;
mod effect;
mod history;
mod image;
mod landing;
mod limits;
mod mask;
mod page;
mod parts;
mod plan;
mod query;
mod reach;
mod scene;
mod sites;
mod sizes;
mod stored;
mod stream;
mod totals;
mod verdict;

pub use attributes::{Attribute, Attributes, Time};
pub use bound::{Bound, Portion};
pub use contents::Contents;
pub use crash_model::{CrashModel, NameModel, Rules, Tear};
pub use cube::{Cube, Observation};
pub use diagram::{Diagram, Leaf, NodeId};
pub use digest::Digest;
pub use digits::Digits;
pub use effect::{Action, Effect, SizeDigit, When};
pub use image::{Body, FileId, Image, Inode, Name};
pub use landing::{Fate, Landing};
pub use limits::{MAX_EVENTS, TooLarge};
pub use mask::{Block, Mask, Radices};
pub use plan::{Plan, Segment};
pub use query::Query;
pub use reach::Missing;
pub use scene::Scene;
pub use sites::{Frame, Site, SiteId, Sites};
pub use stream::{Barrier, Binding, Change, Data, Event, Operation, Scope, Stream, WriteKind};
pub use totals::{Conclusion, Totals};
pub use verdict::{BitName, Bits, Exit, Recovery, Verdict};

/// A state number or a count of states. Neither has a fixed width.
pub type Count = num_bigint::BigUint;
