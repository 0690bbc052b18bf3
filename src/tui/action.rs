//! The one table behind the keys, the hints, the help, the palette and docs/reference/explorer.md.

use super::screen::{Context, Screen};
use super::screens::BINDINGS;
use crate::inspect::Direction::{self, Backward, Forward};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserAction {
    Step(i32),
    First,
    Last,
    Left,
    Right,
    Deeper,
    /// Moves the details, wherever the focus is.
    Scroll(i32),
    Back,
    /// To the next panel or the one before, and round.
    Panel(Direction),
    NextRed,
    PreviousRed,
    RedState(Direction),
    GoTo,
    Rejudge,
    Filter,
    Runs,
    Start,
    Again,
    Pause,
    Cancel,
    Resume,
    Reload,
    Bookmark,
    Bookmarks,
    Remove,
    Consent,
    Export,
    CopyCommand,
    CopyState,
    NextTheme,
    Mouse,
    Palette,
    Help,
    Quit,
    /// Opens the screen of the binding with this name.
    Open(&'static str),
    /// A screen's own action, by its binding's name.
    Own(&'static str),
}

pub type Opener = fn(&Context) -> Box<dyn Screen>;

pub struct KeyBinding {
    /// What the palette and the user's `[keys]` call it.
    pub name: &'static str,
    pub action: UserAction,
    /// Its usual keys, with spaces between them.
    pub(super) keys: &'static str,
    pub meaning: &'static str,
    /// The one screen on which it applies, if not everywhere.
    pub screen: Option<&'static str>,
    /// Its words on the bottom line, while no screen is open.
    pub(super) hint: Option<&'static str>,
    pub(super) opener: Option<Opener>,
}

const fn bind(name: &'static str, action: UserAction, keys: &'static str, meaning: &'static str) -> KeyBinding {
    KeyBinding { name, action, keys, meaning, screen: None, hint: None, opener: None }
}

impl KeyBinding {
    pub const fn opens(name: &'static str, keys: &'static str, meaning: &'static str, opener: Opener) -> Self {
        Self { opener: Some(opener), ..bind(name, UserAction::Open(name), keys, meaning) }
    }

    /// On that screen its keys hide any others.
    pub const fn on(screen: &'static str, name: &'static str, keys: &'static str, meaning: &'static str) -> Self {
        Self { screen: Some(screen), ..bind(name, UserAction::Own(name), keys, meaning) }
    }

    pub const fn hint(self, words: &'static str) -> Self {
        Self { hint: Some(words), ..self }
    }
}

const LOOKING: &[KeyBinding] = &[
    bind("down", UserAction::Step(1), "Down j", "Down"),
    bind("up", UserAction::Step(-1), "Up k", "Up"),
    bind("page-down", UserAction::Step(16), "PageDown", "Down a page"),
    bind("page-up", UserAction::Step(-16), "PageUp", "Up a page"),
    bind("half-page-down", UserAction::Step(8), "Ctrl-d", "Down half a page"),
    bind("half-page-up", UserAction::Step(-8), "Ctrl-u", "Up half a page"),
    bind("top", UserAction::First, "Home", "To the top"),
    bind("bottom", UserAction::Last, "End G", "To the bottom"),
    bind("open", UserAction::Deeper, "Enter", "Open: a red stream's findings, a segment, a state").hint("open"),
    bind("back", UserAction::Back, "Esc", "Back"),
    bind("right", UserAction::Right, "Right l", "Right, or open"),
    bind("left", UserAction::Left, "Left h", "Left, or back"),
    bind("next-panel", UserAction::Panel(Forward), "Tab", "Next panel"),
    bind("previous-panel", UserAction::Panel(Backward), "BackTab", "Previous panel"),
    bind("details-down", UserAction::Scroll(4), "J", "Scroll the details down"),
    bind("details-up", UserAction::Scroll(-4), "K", "Scroll the details up"),
    bind("next-red", UserAction::NextRed, "n", "Next finding's smallest example").hint("next finding"),
    bind("previous-red", UserAction::PreviousRed, "N", "Previous finding's"),
    bind("next-red-state", UserAction::RedState(Forward), "]", "Next red state"),
    bind("previous-red-state", UserAction::RedState(Backward), "[", "Previous red state"),
    bind("go-to", UserAction::GoTo, "g", "Go to a state by its number"),
    bind("filter", UserAction::Filter, "/", "Filter streams, segments or operations"),
    bind("rejudge", UserAction::Rejudge, "r", "Re-judge this state, and show both verdicts"),
];

const DOING: &[KeyBinding] = &[
    bind("runs", UserAction::Runs, "L", "Scheduled runs, and their threads' lanes"),
    bind("start", UserAction::Start, "a", "Start a run from a command line"),
    bind("again", UserAction::Again, "! F5", "Record and judge this stream again, after a fix"),
    bind("pause", UserAction::Pause, "p", "Pause judging, or go on").hint("pause"),
    bind("cancel", UserAction::Cancel, "X", "Stop judging; what is judged is kept"),
    bind("resume", UserAction::Resume, "R", "Judge the rest of this stream"),
    bind("reload", UserAction::Reload, "Ctrl-r", "Read the store again"),
    bind("bookmark", UserAction::Bookmark, "b", "Bookmark this state, with a note"),
    bind("bookmarks", UserAction::Bookmarks, "B", "List this stream's bookmarks"),
    bind("remove-bookmark", UserAction::Remove, "D", "Remove the bookmark"),
    bind("consent", UserAction::Consent, "A", "Read and allow an imported stream's commands"),
    bind("export", UserAction::Export, "E", "Export this stream and its bookmarks"),
    bind("copy-command", UserAction::CopyCommand, "y", "Copy the command that prints this view"),
    bind("copy-state", UserAction::CopyState, "Y", "Copy the whole state number"),
    bind("next-theme", UserAction::NextTheme, "T", "Next theme"),
    bind("mouse", UserAction::Mouse, "M", "Capture the mouse, or leave it to the terminal"),
    bind("palette", UserAction::Palette, ":", "Palette: any action or theme by name"),
    bind("help", UserAction::Help, "?", "Help"),
    bind("quit", UserAction::Quit, "q", "Quit; what is judged is kept"),
];

pub fn bindings() -> impl Iterator<Item = &'static KeyBinding> + Clone {
    LOOKING.iter().chain(BINDINGS).chain(DOING)
}

pub(super) fn binding(name: &str) -> Option<&'static KeyBinding> {
    bindings().find(|binding| binding.name == name)
}
