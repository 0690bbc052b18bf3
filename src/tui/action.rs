//! The one table behind the keys, the hints, the help and docs/explorer.md.

use crossterm::event::KeyCode::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Step(i32),
    First,
    Last,
    Deeper,
    Back,
    NextRed,
    PreviousRed,
    GoTo,
    Rejudge,
    Pause,
    Cancel,
    Help,
    Quit,
}

pub struct Binding {
    pub action: Action,
    keys: &'static [KeyCode],
    pub meaning: &'static str,
    /// Its words on the bottom line, if it is there.
    pub hint: Option<&'static str>,
}

const fn bind(action: Action, keys: &'static [KeyCode], meaning: &'static str, hint: Option<&'static str>) -> Binding {
    Binding { action, keys, meaning, hint }
}

pub const ACTIONS: &[Binding] = &[
    bind(Action::Step(1), &[Down, Char('j')], "Down", None),
    bind(Action::Step(-1), &[Up, Char('k')], "Up", None),
    bind(Action::Step(16), &[PageDown], "Down a page", None),
    bind(Action::Step(-16), &[PageUp], "Up a page", None),
    bind(Action::First, &[Home], "To the top", None),
    bind(Action::Last, &[End, Char('G')], "To the bottom", None),
    bind(Action::Deeper, &[Enter, Right, Char('l')], "Open: stream, segment, state, its details", Some("open")),
    bind(Action::Back, &[Esc, Left, Char('h')], "Back", None),
    bind(Action::NextRed, &[Char('n')], "Next red state", Some("next red")),
    bind(Action::PreviousRed, &[Char('N')], "Previous red state", None),
    bind(Action::GoTo, &[Char('g')], "Go to a state by its number", Some("go to")),
    bind(Action::Rejudge, &[Char('r')], "Re-judge this state, and show both verdicts", Some("re-judge")),
    bind(Action::Pause, &[Char('p')], "Pause or resume judging", Some("pause")),
    bind(Action::Cancel, &[Char('X')], "Stop judging; what is judged is kept", None),
    bind(Action::Help, &[Char('?')], "Help", Some("help")),
    bind(Action::Quit, &[Char('q')], "Quit; what is judged is kept", Some("quit")),
];

impl Action {
    pub fn of(key: KeyCode) -> Option<Self> {
        ACTIONS.iter().find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
    }
}

impl Binding {
    pub fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(ToString::to_string).collect()
    }
}
