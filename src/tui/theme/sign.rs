//! Every character past ASCII that the explorer draws of its own, so that a theme can replace it.

macro_rules! signs {
    ($($sign:ident $name:literal $usual:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sign {
            $($sign,)*
        }

        /// Each sign's name in a theme file and its usual character, in the order of [`Sign`].
        pub const SIGNS: &[(&str, char)] = &[$(($name, $usual),)*];
    };
}

signs! {
    Green "green" '✓',
    Red "red" '✗',
    Incomplete "incomplete" '◐',
    Bounded "bounded" '◇',
    Unjudged "unjudged" '?',
    Persisted "persisted" '█',
    Torn "torn" '▌',
    TornStart "torn-start" '▐',
    Absent "absent" '·',
    Selected "selected" '▸',
    Focus "focus" '●',
    Crumb "crumb" '›',
    Ellipsis "ellipsis" '…',
    Down "down" '↓',
    Cursor "cursor" '▏',
    Bookmark "bookmark" '★',
    Mark "mark" '◆',
    Barrier "barrier" '┃',
    Pointer "pointer" '▲',
    Horizontal "horizontal" '─',
    Vertical "vertical" '│',
    Heavy "heavy" '━',
    Branch "branch" '├',
    TopLeft "top-left" '┌',
    TopRight "top-right" '┐',
    BottomLeft "bottom-left" '└',
    BottomRight "bottom-right" '┘',
    Light "light" '░',
    Medium "medium" '▒',
    Dark "dark" '▓',
}

pub const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
