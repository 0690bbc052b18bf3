//! The explorer. It draws from snapshots, and never waits on the store, a judge or the GPU.

mod action;
mod draw;
mod explorer;
mod keys;
mod meter;
mod page;
mod preferences;
mod preparing;
mod screen;
mod screens;
mod terminal;
mod text;
mod theme;
mod typing;
mod worker;

pub use action::{UserAction, bindings};
pub use explorer::{CommandParser, Explorer};
pub use keys::Key;
pub use preferences::Preferences;
pub use screen::{Context, Queue, Screen};
pub use terminal::{Console, explore};
pub use theme::{Sign, Theme};
