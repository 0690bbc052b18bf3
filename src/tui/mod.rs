//! The explorer. It draws from snapshots, and never waits on the store, a judge or the GPU.

mod action;
mod draw;
mod explorer;
mod keys;
mod meter;
mod page;
mod preferences;
mod screen;
mod screens;
mod settings;
mod terminal;
mod text;
mod theme;
mod typing;
mod worker;

pub use action::{Action, bindings};
pub use explorer::{Explorer, Grammar};
pub use keys::Key;
pub use preferences::Preferences;
pub use screen::{Context, Lane, Screen};
pub use terminal::explore;
pub use theme::{Sign, Theme};
