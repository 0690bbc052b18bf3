//! The crash model: streams, segments, state numbers, images and verdicts. Pure, with no I/O.

mod bound;
mod contents;
mod cube;
pub mod decimal;
mod diagram;
mod digest;
mod digits;
mod image;
mod mask;
mod plan;
mod query;
mod reach;
mod scene;
mod sites;
mod stream;
mod totals;
mod verdict;

pub use bound::{Bound, Portion};
pub use contents::Contents;
pub use cube::{Cube, Observation};
pub use diagram::{Diagram, Leaf, NodeId};
pub use digest::Digest;
pub use digits::{Action, Effect, Fate, Landing, When};
pub use image::{Body, FileId, Image, Inode, Name};
pub use mask::{Block, Mask, Radices};
pub use plan::{MAX_EVENTS, Plan, Segment, TooLarge};
pub use query::Query;
pub use reach::Missing;
pub use scene::Scene;
pub use sites::{Frame, Site, SiteId, Sites};
pub use stream::{Barrier, Binding, Change, CrashModel, Data, Event, NameModel, Operation, Scope, Stream, Tear};
pub use totals::{Conclusion, Totals};
pub use verdict::{BitName, Bits, Exit, Recovery, Verdict};

/// A state number or a count of states. Neither has a fixed width.
pub type Count = num_bigint::BigUint;
