//! Finds and reads theme files. docs/reference/themes.md gives the format.

use super::Theme;
use super::sign::SIGNS;
use crate::spelling::plain;
use crate::text::toml_file::{self, Setting, unknown};
use anyhow::{Context, Result, anyhow, bail};
use ratatui::style::{Color, Modifier, Style};
use std::fs;
use std::path::{Path, PathBuf};
use unicode_width::UnicodeWidthChar;

const BUILT_IN: [(&str, &str); 6] = [
    ("terminal", include_str!("../../../themes/terminal.toml")),
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("colour-blind", include_str!("../../../themes/colour-blind.toml")),
    ("monochrome", include_str!("../../../themes/monochrome.toml")),
    ("ascii", include_str!("../../../themes/ascii.toml")),
];

const SECTIONS: &[&str] = &["styles", "signs"];

const MODIFIERS: [(&str, Modifier); 5] = [
    ("bold", Modifier::BOLD),
    ("dim", Modifier::DIM),
    ("italic", Modifier::ITALIC),
    ("underlined", Modifier::UNDERLINED),
    ("reversed", Modifier::REVERSED),
];

const COLOURS: &str = "black red green yellow blue magenta cyan gray dark-gray light-red light-green light-yellow \
                       light-blue light-magenta light-cyan white";

/// The themes that have a name: the built-in ones, and the files in the user's folder.
pub struct Themes {
    own: Vec<(String, PathBuf)>,
}

impl Themes {
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        let files = folder.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")));
        let mut own: Vec<_> = files.map(|path| (name_of(&path), path)).collect();
        own.sort();
        Self { own }
    }

    pub fn names(&self) -> Vec<&str> {
        let own = self.own.iter().map(|(name, _)| name.as_str());
        let own = own.filter(|name| BUILT_IN.iter().all(|(built_in, _)| built_in != name));
        BUILT_IN.iter().map(|(name, _)| *name).chain(own).collect()
    }

    /// Takes a name, the user's before a built-in one, or else a path from `folder`.
    pub fn load(&self, wanted: &Path, folder: &Path) -> Result<Theme> {
        let name = plain(&wanted.to_string_lossy());
        let file = match self.own.iter().find(|(own, _)| *own == name) {
            Some((_, file)) => file.clone(),
            None if self.names().contains(&name.as_str()) => return Theme::built_in(&name),
            None if name.contains(['/', '.']) || folder.join(wanted).is_file() => folder.join(wanted),
            None => return Err(unknown("theme", &name, self.names())),
        };
        Theme::of(name_of(&file), &toml_file::read(&file, SECTIONS)?, Theme::built_in("terminal")?)
    }
}

fn name_of(file: &Path) -> String {
    plain(&file.file_stem().unwrap_or_default().to_string_lossy())
}

impl Theme {
    pub fn built_in(name: &str) -> Result<Self> {
        let found = BUILT_IN.iter().find(|(known, _)| *known == plain(name));
        let (name, text) = found.ok_or_else(|| unknown("theme", name, BUILT_IN.map(|(name, _)| name)))?;
        Self::of(name.to_string(), &toml_file::parse(text, name, SECTIONS)?, Self::bare())
    }

    fn of(name: String, settings: &[Setting], mut theme: Self) -> Result<Self> {
        let (top, rest): (Vec<_>, Vec<_>) = settings.iter().partition(|setting| setting.section.is_empty());
        for setting in top {
            setting.choose("setting", ["base"], |name| name)?;
            theme = Self::built_in(setting.text()?).map_err(|error| setting.fail(error))?;
        }
        for setting in rest {
            if setting.section == "styles" {
                let (_, style) = setting.choose("style", theme.styles(), |(name, _)| name)?;
                *style = parse_style(setting.text()?).map_err(|error| setting.fail(error))?;
            } else {
                theme.set_sign(setting)?;
            }
        }
        Ok(Self { name, ..theme })
    }

    fn styles(&mut self) -> [(&'static str, &mut Style); 17] {
        [
            ("text", &mut self.text),
            ("border", &mut self.border),
            ("heading", &mut self.heading),
            ("focus", &mut self.focus),
            ("selected", &mut self.selected),
            ("notice", &mut self.notice),
            ("quiet", &mut self.quiet),
            ("green", &mut self.green),
            ("red", &mut self.red),
            ("incomplete", &mut self.incomplete),
            ("bounded", &mut self.bounded),
            ("persisted", &mut self.persisted),
            ("torn", &mut self.torn),
            ("absent", &mut self.absent),
            ("changed", &mut self.changed),
            ("barrier", &mut self.barrier),
            ("mark", &mut self.mark),
        ]
    }

    /// A sign of any other width would break the layout.
    fn set_sign(&mut self, setting: &Setting) -> Result<()> {
        let names = SIGNS.iter().map(|(name, _)| *name).chain(["bars"]);
        let (at, name) = setting.choose("sign", names.enumerate(), |(_, name)| name)?;
        let signs: Vec<_> = setting.text()?.chars().collect();
        let (wanted, words) = if name == "bars" { (8, "eight characters, each") } else { (1, "one character,") };
        if signs.len() != wanted || signs.iter().any(|c| c.width() != Some(1)) {
            return Err(setting.fail(anyhow!("{name} takes {words} one column wide")));
        }
        match self.signs.get_mut(at) {
            Some(sign) => *sign = signs[0].into(),
            None => self.bars.copy_from_slice(&signs),
        }
        Ok(())
    }
}

/// Such as `bold #ff5555 on black`.
fn parse_style(text: &str) -> Result<Style> {
    let text = text.to_lowercase();
    let mut style = Style::new();
    let colour = |word: &str| {
        let known = COLOURS.split(' ').chain(MODIFIERS.map(|(name, _)| name));
        word.parse::<Color>().map_err(|_| match word.starts_with(|c: char| c == '#' || c.is_ascii_digit()) {
            true => anyhow!("{word:?} is not #rrggbb, or a number from 0 to 255"),
            false => unknown("colour or effect", word, known),
        })
    };
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match MODIFIERS.iter().find(|(name, _)| *name == word) {
            Some((_, modifier)) => style.add_modifier(*modifier),
            None if word == "on" => style.bg(colour(words.next().context("a colour must follow \"on\"")?)?),
            None if style.fg.is_some() && colour(word).is_ok() => bail!("two colours; put \"on\" before a background"),
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}
