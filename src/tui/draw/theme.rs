//! Styles, from the terminal's own palette so that light and dark ones both read well.

use crate::model::{Conclusion, Fate};
use ratatui::style::Style;

pub const PLAIN: Style = Style::new();
pub const HEADING: Style = Style::new().bold();
pub const FOCUS: Style = Style::new().cyan().bold();
pub const SELECTED: Style = Style::new().reversed();
pub const NOTICE: Style = Style::new().magenta().bold();
pub const QUIET: Style = Style::new().dim();

pub fn conclusion(conclusion: Conclusion) -> Style {
    match conclusion {
        Conclusion::Green => PLAIN.green(),
        Conclusion::Bounded => PLAIN.cyan(),
        Conclusion::Incomplete => PLAIN.magenta(),
        Conclusion::Red => PLAIN.red().bold(),
    }
}

pub fn fate(fate: Fate) -> Style {
    match fate {
        Fate::Persisted => PLAIN,
        Fate::Torn | Fate::Zeros => PLAIN.magenta(),
        Fate::Absent => PLAIN.cyan(),
    }
}
