//! The user's theme, keys and use of the mouse.

use super::keys::Keymap;
use super::theme::{Theme, Themes};
use crate::text::toml_file;
use anyhow::Result;
use std::env;
use std::path::{Path, PathBuf};

pub struct Preferences {
    pub theme: Theme,
    pub keymap: Keymap,
    pub mouse: bool,
    pub(super) themes: Themes,
}

impl Preferences {
    /// A theme that is asked for wins over the configured one, and either wins over `NO_COLOR`.
    pub fn of_user(theme: Option<&Path>) -> Result<Self> {
        let base = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = base.or_else(|| Some(env::home_dir()?.join(".config"))).map(|base| base.join("tearline"));
        Self::read(folder.as_deref(), theme, env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
    }

    /// `folder` may hold `config.toml` and `themes/`.
    pub fn read(folder: Option<&Path>, asked: Option<&Path>, colour: bool) -> Result<Self> {
        let file = folder.map(|folder| folder.join("config.toml")).filter(|file| file.exists());
        let settings = file.map(|file| toml_file::read(&file, &["keys"])).transpose()?.unwrap_or_default();
        let (keys, general): (Vec<_>, Vec<_>) = settings.iter().partition(|setting| setting.section == "keys");
        let themes = Themes::in_folder(folder.map(|folder| folder.join("themes")));
        let mut theme = asked.map(|name| themes.load(name, Path::new(""))).transpose()?;
        let mut mouse = true;
        for setting in general {
            match setting.choose("setting", ["theme", "mouse"], |name| name)? {
                "mouse" => mouse = setting.flag()?,
                _ if asked.is_some() => {}
                _ => {
                    let loaded = themes.load(Path::new(setting.text()?), folder.unwrap_or(Path::new("")));
                    theme = Some(loaded.map_err(|error| setting.fail(error))?);
                }
            }
        }
        let theme = theme.map_or_else(|| Theme::built_in(if colour { "terminal" } else { "monochrome" }), Ok)?;
        Ok(Self { theme, keymap: Keymap::new(&keys)?, mouse, themes })
    }
}
