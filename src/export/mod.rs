//! Exports and imports. docs/design/exports.md gives the file's layout.

mod container;
mod import;
mod limits;
mod recordings;
mod runs;
mod stream;
mod verdicts;
mod write;

pub use container::Sections;
pub use import::{ImportOptions, ImportSummary, Imported, import};
pub use runs::ExportSummary;
pub use stream::read_plan;
pub use verdicts::read_diagram;
pub use write::export;
