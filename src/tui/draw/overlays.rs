//! What opens over the body: the help, the palette, the bookmarks, and commands that want consent.

use super::lists::ListPanel;
use crate::store::{BookmarkPlace, command_lines};
use crate::tui::action::KeyBinding;
use crate::tui::bindings;
use crate::tui::explorer::{ClickTarget, Explorer, Mode, Prompt};
use crate::tui::keys::Keymap;
use crate::tui::page::TextPage;
use ratatui::Frame;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::Clear;

/// An overlay is as wide as the smallest complete terminal, so that none is cut there.
const WIDTH: u16 = 80;

pub fn draw(frame: &mut Frame, body: Rect, explorer: &mut Explorer) {
    let area = body.centered_horizontally(Constraint::Length(WIDTH));
    let screen = explorer.screen_name();
    let (theme, keymap) = (&explorer.preferences.theme, &explorer.preferences.keymap);
    let width = usize::from(area.width.saturating_sub(3));
    let list = |title: &str, selected: usize, length: usize| {
        let selected = selected.min(length.saturating_sub(1));
        ListPanel { theme, title: title.into(), focused: true, selected, length, behind: ClickTarget::Overlay }
    };
    let low = |rows: usize| {
        let height = (rows + 2).min(area.height.into()) as u16;
        Rect { y: area.bottom() - height, height, ..area }
    };
    let targets = match &explorer.mode {
        Mode::Typing(Prompt::Palette, line, at) => {
            let choices = explorer.choices(&line.text());
            let area = clear(frame, low(choices.len()));
            list("palette", *at, choices.len()).draw(frame, area, |at| {
                let choice = &choices[at];
                let keys = keymap.keys(&choices[at].name);
                let name = Span::styled(theme.clip(&choice.name, 19), theme.heading);
                let meaning = theme.clip(&choice.meaning, width.saturating_sub(28));
                let rest = format!("{meaning} {}", theme.clip(keys.first().map_or("", String::as_str), 8));
                (vec![name, rest.into()], ClickTarget::Choice(at))
            })
        }
        Mode::Bookmarks(at) => {
            let bookmarks = explorer.bookmarks();
            let area = clear(frame, low(bookmarks.len()));
            list("bookmarks", *at, bookmarks.len()).draw(frame, area, |at| {
                let place = match &bookmarks[at].place {
                    BookmarkPlace::State(state) => format!("state {:<16}", theme.number(state, 15)),
                    other => other.to_string(),
                };
                let place = Span::styled(place, theme.mark);
                let note = &bookmarks[at].note;
                (vec![place, theme.clip(note, width.saturating_sub(22)).into()], ClickTarget::Choice(at))
            })
        }
        _ => Vec::new(),
    };
    explorer.targets.extend(targets);

    let mut page = TextPage::new(theme, area);
    let (title, scroll) = match &mut explorer.mode {
        Mode::Help(scroll) => {
            help(&mut page, keymap, screen);
            ("help", scroll)
        }
        Mode::Typing(Prompt::Consent(status, shown), _, scroll) => {
            let warning = "These commands came with an imported file. They would run on this machine with all your \
                           rights, in a copy of a state whose files came with it too.";
            page.add("", warning, theme.notice);
            page.blank();
            command_lines(&status.entry).iter().for_each(|line| page.add("", line, theme.plain));
            // It scrolls no further than it has been drawn, so that no line goes by unseen.
            *scroll = shown.lines.min(*scroll);
            shown.lines = shown.lines.max(*scroll + page.height());
            shown.whole = shown.lines >= page.lines.len();
            page.scroll_key = Some("PageDown".into());
            ("consent", scroll)
        }
        _ => return,
    };
    frame.render_widget(Clear, body);
    page.draw(frame, title, true, scroll);
    explorer.targets.push((area, ClickTarget::Overlay));
}

/// A wide character that started just left of the area would hide its border.
fn clear(frame: &mut Frame, area: Rect) -> Rect {
    frame.render_widget(Clear, area.outer(Margin::new(1, 0)).intersection(frame.area()));
    area
}

/// The keys of the screen that is open come first, and those of the other screens last.
fn help(page: &mut TextPage, keymap: &Keymap, screen: Option<&str>) {
    let plain = page.theme.plain;
    for legend in [
        "✓ green  ✗ red  ◐ incomplete  ◇ bounded  ? unjudged  ★ bookmark",
        "█ persisted  ▌ torn  0 zeros  · absent  * decides the verdict",
    ] {
        page.add(" ", &page.theme.ours(legend), plain);
    }
    let mut all: Vec<&KeyBinding> = bindings().collect();
    all.sort_by_key(|binding| binding.screen.map_or((1, ""), |own| (if Some(own) == screen { 0 } else { 2 }, own)));
    for group in all.chunk_by(|a, b| a.screen == b.screen) {
        page.heading(&group[0].screen.map_or("everywhere".into(), |screen| format!("on the {screen} screen")));
        for binding in group {
            let keys = Some(keymap.keys(binding.name).join(" ")).filter(|keys| !keys.is_empty());
            page.add(&format!(" {:<15} ", keys.unwrap_or(keymap.way(binding.name))), binding.meaning, plain);
        }
    }
}
