//! Bookmarks, exports and imports. docs/design/exports.md gives the file's layout.
//!
//! An export is someone else's file. `container` unpacks it, `recordings` and `verdicts` check all
//! that other code takes for granted of a stream, and only then does `import` open the store.

mod allowance;
mod bookmarks;
mod consent;
mod container;
mod export;
mod import;
mod parcel;
mod recordings;
mod runs;
mod verdicts;

pub use consent::command_lines;
pub(super) use consent::terms;
pub use container::Sections;
pub use export::{Carried, export};
pub use import::{Arrived, ImportOptions, Imported, import};
pub(super) use parcel::read_plan;
pub(super) use runs::files;
pub(super) use verdicts::read_diagram;
