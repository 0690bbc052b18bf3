//! A line that is being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// The text on each side of the cursor.
#[derive(Default)]
pub struct Typing {
    pub before: String,
    pub after: String,
}

impl Typing {
    pub fn new(text: &str) -> Self {
        Self { before: text.into(), after: String::new() }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.before, self.after)
    }

    /// Pasted lines become one, as a shell would join those that end in a backslash.
    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\\\n", "");
        self.before += &text.trim_end_matches('\n').replace('\n', " ");
    }

    pub fn press(&mut self, key: KeyEvent) {
        let Self { before, after } = self;
        match (key.code, key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)) {
            (KeyCode::Char(c), false) => before.push(c),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(before.pop()),
            (KeyCode::Delete, _) if !after.is_empty() => drop(after.remove(0)),
            (KeyCode::Left, _) => before.pop().into_iter().for_each(|c| after.insert(0, c)),
            (KeyCode::Right, _) if !after.is_empty() => before.push(after.remove(0)),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => after.insert_str(0, &std::mem::take(before)),
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => before.push_str(&std::mem::take(after)),
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('w'), true) => before.truncate(before.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            _ => {}
        }
    }
}
