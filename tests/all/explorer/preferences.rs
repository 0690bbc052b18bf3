//! Themes and keys, built in and the user's own.

use super::{drive, open, two_pools};
use crate::harness::Project;
use ratatui::style::{Color, Style};
use std::collections::HashSet;
use std::path::Path;
use tearline::internals::{Preferences, Sign, Theme, bindings};

fn read(project: &Project, theme: Option<&Path>) -> anyhow::Result<Preferences> {
    Preferences::read(Some(&project.path("config/tearline")), theme, true)
}

#[test]
fn the_manual_lists_every_action_with_its_keys() {
    let manual = include_str!("../../../docs/reference/explorer.md");
    let keymap = read(&Project::new(), None).unwrap().keymap;
    let rows =
        bindings().map(|it| format!("| `{}` | {} | {} |", keymap.keys(it.name).join("` `"), it.name, it.meaning));
    let missing: Vec<_> = rows.filter(|row| !manual.contains(row)).collect();
    assert!(missing.is_empty(), "{}", missing.join("\n"));
}

#[test]
fn no_two_actions_share_a_name_or_a_key() {
    let (keymap, mut names, mut keys) = (read(&Project::new(), None).unwrap().keymap, HashSet::new(), HashSet::new());
    for binding in bindings() {
        assert!(names.insert(binding.name), "{}", binding.name);
        keymap
            .keys(binding.name)
            .into_iter()
            .for_each(|key| assert!(keys.insert((binding.screen, key.clone())), "{key}"));
    }
}

#[test]
fn remapped_keys_act_and_show_in_the_hints() {
    let project = two_pools();
    project.write("config/tearline/config.toml", "\u{feff}[Keys]\r\nNext_Red = ['CTRL-N', 'q']\r\ndown = []\r\n");
    let mut driver = drive(&project);
    driver.explorer.preferences = read(&project, None).unwrap();
    driver.keys("n j");
    driver.shows(r"(?s)▸✓ tiny .*Ctrl-n next finding.*:quit quit");
    driver.keys("q");
    driver.shows("› state");
    assert!(!driver.explorer.is_quitting());
}

#[test]
fn a_users_theme_is_read_as_people_save_it_by_name_or_path() {
    let project = Project::new();
    let text =
        "\u{feff}Base = 'ASCII'\r\n[Styles]\r\nRED = 'Bold #FF0080 on Light-Blue'\r\n[signs]\r\ntop_left = '/'\r\n";
    project.write("config/tearline/themes/Mine.TOML", text);
    project.write("elsewhere.toml", text);
    project.write("config/tearline/config.toml", "theme = 'MINE'\nmouse = false");
    for asked in [None, Some(Path::new("mine")), Some(&project.path("elsewhere.toml"))] {
        let Preferences { theme, mouse, .. } = read(&project, asked).unwrap();
        assert_eq!(theme.red, Style::new().bold().fg(Color::Rgb(255, 0, 128)).bg(Color::LightBlue));
        assert_eq!((theme.sign(Sign::TopLeft), theme.sign(Sign::Red), mouse), ('/', 'X', false));
    }
    assert_eq!(read(&project, Some(Path::new("Light"))).unwrap().theme.name, "light");
}

#[test]
fn a_slip_in_a_file_is_named_with_its_line_and_the_nearest_word() {
    for (file, text, cause) in [
        ("config.toml", "\nmuose = true", r#"config.toml, line 2: unknown setting "muose"; the nearest is "mouse""#),
        ("config.toml", "mouse = 'no'", "line 1: mouse takes true or false"),
        ("config.toml", "theme = 'drak'", r#"line 1: unknown theme "drak"; the nearest is "dark""#),
        ("config.toml", "theme = 'gone.toml'", "cannot read"),
        ("config.toml", "\n\n[key]", r#"line 3: unknown section "key"; the nearest is "keys""#),
        ("config.toml", "[keys]\r\nnext-rde = 'n'", r#"line 2: unknown action "next-rde"; the nearest is "next-red""#),
        ("config.toml", "[keys]\nup = 'PagUp'", r#"line 2: unknown key "PagUp"; the nearest is "PageUp""#),
        ("config.toml", "[keys]\nup = 'u'\ndown = 'u'", "line 3: u is already the key of up"),
        ("config.toml", "[keys]\nup = 'ctrl-c'", "line 2: Ctrl-c is already the key of quit"),
        ("config.toml", "\n[keys", "config.toml, line 2: "),
        ("themes/mine.toml", "[styles]\ngren = 'red'", r#"line 2: unknown style "gren"; the nearest is "green""#),
        (
            "themes/mine.toml",
            "[styles]\nred = 'blod'",
            r#"line 2: unknown colour or effect "blod"; the nearest is "bold""#,
        ),
        ("themes/mine.toml", "[styles]\nred = '#12'", "is not #rrggbb"),
        ("themes/mine.toml", "[styles]\nred = '#1é234'", "is not #rrggbb"),
        ("themes/mine.toml", "[signs]\nred = '赤'", "line 2: red takes one character, one column wide"),
        ("themes/mine.toml", "[signs]\nred = \"\\u001b\"", "line 2: red takes one character"),
        ("themes/mine.toml", "[signs]\nbars = 'abc'", "line 2: bars takes eight characters"),
    ] {
        let project = Project::new();
        project.write(&format!("config/tearline/{file}"), text);
        let asked = file.starts_with("themes").then_some(Path::new("mine"));
        let error = format!("{:#}", read(&project, asked).err().expect(text));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_slip_in_the_configuration_stops_a_run_before_it_records() {
    let project = Project::new();
    project.write("config/tearline/config.toml", "them = 'dark'");
    let mut terminal = open(&project, "pool tiny", (200, 24));
    assert_eq!(terminal.exit_status(), Some(2));
    terminal.shows(r#"error: \S+config.toml, line 1: unknown setting "them""#);
    assert!(!project.path(".tearline").exists());
}

/// The ratio and its floor for text are those of WCAG 2.
#[test]
fn the_themes_with_a_ground_of_their_own_are_readable_on_it() {
    let luminance = |colour| {
        let Color::Rgb(red, green, blue) = colour else { panic!("{colour:?} depends on the terminal") };
        let linear = |part: f64| if part <= 0.04045 { part / 12.92 } else { ((part + 0.055) / 1.055).powf(2.4) };
        let [red, green, blue] = [red, green, blue].map(|part| linear(f64::from(part) / 255.0));
        0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
    };
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("n");
    for name in ["dark", "light", "colour-blind"] {
        driver.explorer.preferences.theme = Theme::built_in(name).unwrap();
        for cell in driver.buffer(160, 50).content {
            let ratio = luminance(cell.fg) / luminance(cell.bg);
            assert!(ratio.max(1.0 / ratio) >= 4.5, "{name}: {cell:?}");
        }
    }
}
