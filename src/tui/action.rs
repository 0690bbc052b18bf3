//! The one table behind the keys, the hints, the help, the palette and docs/reference/explorer.md.

use super::{Context, Screen, screens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Step(i32),
    First,
    Last,
    Left,
    Right,
    Deeper,
    /// Moves the details, wherever the focus is.
    Scroll(i32),
    Back,
    NextRed,
    PreviousRed,
    GoTo,
    Rejudge,
    Filter,
    Runs,
    Start,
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

pub struct Binding {
    /// What the palette and the user's `[keys]` call it.
    pub name: &'static str,
    pub action: Action,
    /// Its usual keys, with spaces between them.
    pub(super) keys: &'static str,
    pub meaning: &'static str,
    /// The one screen on which it applies, if not everywhere.
    pub screen: Option<&'static str>,
    /// Its words on the bottom line, while no screen is open.
    pub(super) hint: Option<&'static str>,
    pub(super) opener: Option<Opener>,
}

const fn bind(name: &'static str, action: Action, keys: &'static str, meaning: &'static str) -> Binding {
    Binding { name, action, keys, meaning, screen: None, hint: None, opener: None }
}

impl Binding {
    pub const fn opens(name: &'static str, keys: &'static str, meaning: &'static str, opener: Opener) -> Self {
        Self { opener: Some(opener), ..bind(name, Action::Open(name), keys, meaning) }
    }

    /// On that screen its keys hide any others.
    pub const fn on(screen: &'static str, name: &'static str, keys: &'static str, meaning: &'static str) -> Self {
        Self { screen: Some(screen), ..bind(name, Action::Own(name), keys, meaning) }
    }

    pub const fn hint(self, words: &'static str) -> Self {
        Self { hint: Some(words), ..self }
    }
}

const LOOKING: &[Binding] = &[
    bind("down", Action::Step(1), "Down j", "Down"),
    bind("up", Action::Step(-1), "Up k", "Up"),
    bind("page-down", Action::Step(16), "PageDown", "Down a page"),
    bind("page-up", Action::Step(-16), "PageUp", "Up a page"),
    bind("top", Action::First, "Home", "To the top"),
    bind("bottom", Action::Last, "End G", "To the bottom"),
    bind("open", Action::Deeper, "Enter", "Open: stream, segment, state, its details").hint("open"),
    bind("back", Action::Back, "Esc", "Back"),
    bind("right", Action::Right, "Right l", "Right, or open"),
    bind("left", Action::Left, "Left h", "Left, or back"),
    bind("details-down", Action::Scroll(4), "J", "Scroll the details down"),
    bind("details-up", Action::Scroll(-4), "K", "Scroll the details up"),
    bind("next-red", Action::NextRed, "n", "Next red state").hint("next red"),
    bind("previous-red", Action::PreviousRed, "N", "Previous red state"),
    bind("go-to", Action::GoTo, "g", "Go to a state by its number"),
    bind("filter", Action::Filter, "/", "Filter streams, segments or operations"),
    bind("rejudge", Action::Rejudge, "r", "Re-judge this state, and show both verdicts"),
];

const DOING: &[Binding] = &[
    bind("runs", Action::Runs, "L", "Scheduled runs, and their threads' lanes"),
    bind("start", Action::Start, "a", "Start a run from a command line"),
    bind("pause", Action::Pause, "p", "Pause judging, or go on").hint("pause"),
    bind("cancel", Action::Cancel, "X", "Stop judging; what is judged is kept"),
    bind("resume", Action::Resume, "R", "Judge the rest of this stream"),
    bind("reload", Action::Reload, "Ctrl-r", "Read the store again"),
    bind("bookmark", Action::Bookmark, "b", "Bookmark this state, with a note"),
    bind("bookmarks", Action::Bookmarks, "B", "List this stream's bookmarks"),
    bind("remove-bookmark", Action::Remove, "D", "Remove the bookmark"),
    bind("consent", Action::Consent, "A", "Read and allow an imported stream's commands"),
    bind("export", Action::Export, "E", "Export this stream and its bookmarks"),
    bind("copy-command", Action::CopyCommand, "y", "Copy the command that prints this view"),
    bind("copy-state", Action::CopyState, "Y", "Copy the whole state number"),
    bind("next-theme", Action::NextTheme, "T", "Next theme"),
    bind("mouse", Action::Mouse, "M", "Capture the mouse, or leave it to the terminal"),
    bind("palette", Action::Palette, ":", "Palette: any action or theme by name"),
    bind("help", Action::Help, "?", "Help"),
    bind("quit", Action::Quit, "q", "Quit; what is judged is kept"),
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> + Clone {
    LOOKING.iter().chain(screens::BINDINGS).chain(DOING)
}

pub(super) fn binding(name: &str) -> Option<&'static Binding> {
    bindings().find(|binding| binding.name == name)
}
