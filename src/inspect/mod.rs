//! Looks into one stored stream: its states, their files and bytes, its events, and a second opinion on a verdict.

pub mod breakage;
mod bytes;
mod counts;
mod extract;
mod files;
mod lanes;
mod map;
mod origin;
mod shares;
mod site;
mod state_view;
mod states;
mod timeline;
mod what_if;
mod window;

pub use bytes::{Agreement, ByteRow, ROW_BYTES, WriteBytes};
pub use counts::ColourCounts;
pub use extract::shell_in;
pub use files::{FileDifference, FileRow, FileShape};
pub use lanes::{Column, ColumnKind, Lanes, MissingSync};
pub use map::StateMap;
pub use origin::EventOrigin;
pub use shares::Shares;
pub use site::SiteView;
pub use state_view::{OperationView, Rejudged, StateView, VerdictView};
pub use states::{Direction, StateRow};
pub use timeline::{EventList, Moment};
pub use what_if::{Flip, WhatIfView};

/// How many rows of a long list are loaded on each side of the one asked for.
const REACH: usize = 128;
