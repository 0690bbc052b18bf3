//! Exports and imports. docs/design/exports.md gives the file's layout.

mod packing;
mod test_result;

pub use test_result::TestResult;

#[cfg(feature = "cli")]
mod container;
#[cfg(feature = "cli")]
mod import;
#[cfg(feature = "cli")]
mod limits;
#[cfg(feature = "cli")]
mod recordings;
#[cfg(feature = "cli")]
mod runs;
#[cfg(feature = "cli")]
mod stream;
#[cfg(feature = "cli")]
mod verdicts;
#[cfg(feature = "cli")]
mod write;

#[cfg(feature = "cli")]
pub use {
    import::{ImportOptions, ImportSummary, Imported, import},
    packing::Sections,
    runs::ExportSummary,
    stream::read_plan,
    verdicts::read_diagram,
    write::export,
};
