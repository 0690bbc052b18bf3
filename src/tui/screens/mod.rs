//! The closer looks, a file each. They draw and take keys; `app::views` and `app::explain` do the rest.

mod bytes;
mod compare;
mod explanation;
mod files;
mod map;
mod output;
mod parts;
pub mod runs;
mod shares;
mod source;
mod timeline;
mod what_if;

pub use parts::seek;

use crate::tui::action::Binding;
use bytes::Bytes;
use compare::Compare;
use explanation::Explaining;
use files::Files;
use map::Map;
use output::Output;
use shares::ByFate;
use source::Source;
use timeline::Events;
use what_if::WhatIf;

pub const BINDINGS: &[Binding] = &[
    Binding::opens("explain", "e", "Explain the red states", |_| Box::<Explaining>::default()).hint("explain"),
    Binding::opens("what-if", "w", "What if: change the fate of operations", |_| Box::<WhatIf>::default()),
    Binding::opens("bytes", "x", "Old, new and crashed bytes of a write", |cx| Box::new(Bytes::new(cx))),
    Binding::opens("files", "f", "The crashed files", |_| Box::<Files>::default()),
    Binding::opens("output", "o", "The check's output", |_| Box::<Output>::default()),
    Binding::opens("map", "m", "Map of the segment's states", |_| Box::<Map>::default()).hint("map"),
    Binding::opens("timeline", "t", "Timeline of the stream", |cx| Box::new(Events::new(cx))),
    Binding::opens("shares", "s", "Share of red by each operation's fate", |_| Box::<ByFate>::default()),
    Binding::opens("source", "S", "Source and stack of an operation", |cx| Box::new(Source::new(cx))),
    Binding::opens("compare", "c", "Pin this state, or compare with the pin", |_| Box::<Compare>::default()),
    Binding::on("what-if", "flip", "Space", "Give the operation its next fate"),
    Binding::on("what-if", "reset", "u", "Undo every change"),
    Binding::on("bytes", "next-difference", "d", "Next difference"),
    Binding::on("files", "next-changed-file", "d", "Next entry that differs"),
    Binding::on("map", "zoom-in", "+ =", "Zoom in"),
    Binding::on("map", "zoom-out", "-", "Zoom out"),
    Binding::on("compare", "pin", "Space", "Pin the cursor's state instead"),
    Binding::on("compare", "states-or-streams", "Tab", "Compare the states, or their streams"),
    Binding::on("runs", "side-by-side", "d", "The passing and the failing run, where they differ"),
    Binding::on("runs", "other-run", "Tab", "Change to the passing run, or the failing one"),
    Binding::on("runs", "check-from-here", "f", "Vary what follows this step, and count the endings"),
];
