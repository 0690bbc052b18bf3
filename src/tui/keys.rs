//! Which key does what: the action table, with the user's changes.

use super::action::{KeyBinding, UserAction, bindings};
use crate::text::toml_file::{Setting, unknown};
use anyhow::{Result, anyhow};
use crossterm::event::KeyCode::{self, *};
use crossterm::event::{KeyEvent, KeyModifiers};
use std::fmt;

const NAMED: [(&str, KeyCode); 15] = [
    ("Up", Up),
    ("Down", Down),
    ("Left", Left),
    ("Right", Right),
    ("PageUp", PageUp),
    ("PageDown", PageDown),
    ("Home", Home),
    ("End", End),
    ("Enter", Enter),
    ("Esc", Esc),
    ("Tab", Tab),
    ("BackTab", BackTab),
    ("Backspace", Backspace),
    ("Delete", Delete),
    ("Space", Char(' ')),
];

/// Shift is no part of a key: it shows in the letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl Key {
    /// It quits, whatever the user has bound.
    pub(super) const INTERRUPT: Self = Self { code: Char('c'), modifiers: KeyModifiers::CONTROL };

    /// A single letter keeps its case, except after `Ctrl-`, where a terminal cannot tell the two apart.
    pub fn parse(text: &str) -> Result<Self> {
        let prefixed = text.split_once(['-', '+']).map(|(prefix, rest)| (prefix.to_lowercase(), rest));
        let (modifiers, name) = match prefixed {
            Some((prefix, rest)) if prefix == "ctrl" => (KeyModifiers::CONTROL, rest.to_lowercase()),
            Some((prefix, rest)) if prefix == "alt" => (KeyModifiers::ALT, rest.into()),
            _ => (KeyModifiers::NONE, text.into()),
        };
        let function = name.strip_prefix(['f', 'F']).and_then(|number| number.parse().ok());
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.replace([' ', '-', '_'], "")));
        let code =
            name.parse().ok().map(Char).or(function.filter(|at| (1..=12).contains(at)).map(F)).or(named.map(|it| it.1));
        Ok(Self { code: code.ok_or_else(|| unknown("key", &name, NAMED.map(|(name, _)| name)))?, modifiers })
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        Self { code: event.code, modifiers: event.modifiers & (KeyModifiers::CONTROL | KeyModifiers::ALT) }
    }
}

impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        Self::new(key.code, key.modifiers)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.modifiers {
            KeyModifiers::CONTROL => "Ctrl-",
            KeyModifiers::ALT => "Alt-",
            _ => "",
        })?;
        match NAMED.iter().find(|(_, code)| *code == self.code) {
            Some((name, _)) => f.write_str(name),
            None => self.code.fmt(f),
        }
    }
}

#[derive(Clone)]
pub struct Keymap(Vec<(Key, &'static KeyBinding)>);

impl Keymap {
    /// A setting replaces all of its action's keys, and takes its keys from the actions that usually have them.
    pub(super) fn new(settings: &[&Setting]) -> Result<Self> {
        let (mut map, mut changed) = (Self(Vec::new()), Vec::new());
        for setting in settings {
            let binding = setting.choose("action", bindings(), |binding| binding.name)?;
            changed.push(binding.name);
            for text in setting.texts()? {
                let key = Key::parse(&text).map_err(|error| setting.fail(error))?;
                let other = map.bound(key, binding.screen).map(|other| other.name);
                if let Some(other) = other.or((key == Key::INTERRUPT).then_some("quit")) {
                    return Err(setting.fail(anyhow!("{key} is already the key of {other}")));
                }
                map.0.push((key, binding));
            }
        }
        let own = map.clone();
        for binding in bindings().filter(|binding| !changed.contains(&binding.name)) {
            for key in binding.keys.split(' ').filter(|text| !text.is_empty()).map(Key::parse) {
                let key = key?;
                map.0.extend(own.bound(key, binding.screen).is_none().then_some((key, binding)));
            }
        }
        Ok(map)
    }

    pub(super) fn action(&self, key: Key, screen: Option<&str>) -> Option<UserAction> {
        self.bound(key, screen).or(self.bound(key, None)).map(|binding| binding.action)
    }

    pub fn keys(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(_, binding)| binding.name == name).map(|(key, _)| key.to_string()).collect()
    }

    /// The way to an action, for a hint or a message: its first key, or else the palette.
    pub(super) fn way(&self, name: &str) -> String {
        self.keys(name).into_iter().next().unwrap_or(format!(":{name}"))
    }

    fn bound(&self, key: Key, screen: Option<&str>) -> Option<&'static KeyBinding> {
        self.0.iter().find(|(bound, binding)| *bound == key && binding.screen == screen).map(|(_, binding)| *binding)
    }
}
