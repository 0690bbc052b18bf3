//! The closer looks, a file each. They draw and take keys; `inspect` and `explain` do the rest.

mod bytes;
mod compare;
mod explanation;
mod files;
mod findings;
mod lanes;
mod map;
mod output;
mod parts;
pub mod runs;
mod shares;
mod source;
mod timeline;
mod what_if;

pub use parts::seek;

use crate::tui::action::KeyBinding;
use bytes::Bytes;
use compare::Compare;
use explanation::Explaining;
use files::FilesScreen;
use findings::Findings;
use map::Map;
use output::OutputScreen;
use shares::ByFate;
use source::SourceScreen;
use timeline::Events;
use what_if::WhatIf;

pub const BINDINGS: &[KeyBinding] = &[
    KeyBinding::opens("findings", "F", "The findings, each with its error and its fix", |_| Box::<Findings>::default()),
    KeyBinding::opens("explain", "e", "Explain the red states, and prove the advice", |_| Box::<Explaining>::default())
        .hint("explain"),
    KeyBinding::opens("what-if", "w", "What if: change the fate of operations", |_| Box::<WhatIf>::default()),
    KeyBinding::opens("bytes", "x", "Old, new and crashed bytes of a write", |cx| Box::new(Bytes::new(cx))),
    KeyBinding::opens("files", "f", "The crashed files", |_| Box::<FilesScreen>::default()),
    KeyBinding::opens("output", "o", "The check's output", |_| Box::<OutputScreen>::default()),
    KeyBinding::opens("map", "m", "Map of the segment's states", |_| Box::<Map>::default()).hint("map"),
    KeyBinding::opens("timeline", "t", "Timeline of the stream", |cx| Box::new(Events::new(cx))),
    KeyBinding::opens("shares", "s", "Share of red by each operation's fate", |_| Box::<ByFate>::default()),
    KeyBinding::opens("source", "S", "Source and stack of an operation", |cx| Box::new(SourceScreen::new(cx))),
    KeyBinding::opens("compare", "c", "Pin this state, or compare with the pin", |_| Box::<Compare>::default()),
    KeyBinding::on("what-if", "flip", "Space", "Give the operation its next fate"),
    KeyBinding::on("what-if", "reset", "u", "Undo every change"),
    KeyBinding::on("bytes", "next-difference", "d", "Next difference"),
    KeyBinding::on("files", "next-changed-file", "d", "Next entry that differs"),
    KeyBinding::on("map", "zoom-in", "+ =", "Zoom in"),
    KeyBinding::on("map", "zoom-out", "-", "Zoom out"),
    KeyBinding::on("compare", "pin", "Space", "Pin the cursor's state instead"),
    KeyBinding::on("compare", "states-or-streams", "Tab", "Compare the states, or their streams"),
    KeyBinding::on("runs", "side-by-side", "d", "The passing and the failing run, where they differ"),
    KeyBinding::on("runs", "other-run", "Tab", "Change to the passing run, or the failing one"),
    KeyBinding::on("runs", "check-from-here", "f", "Vary what follows this step, and count the endings"),
];
