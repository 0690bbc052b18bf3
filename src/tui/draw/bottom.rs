//! The last line: hints or a typed line, and a notice over it.

use crate::text::words::printable;
use crate::tui::explorer::{ClickTarget, Explorer, Mode};
use crate::tui::theme::Theme;
use crate::tui::typing::Typing;
use crate::tui::{action, bindings, text};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph};
use unicode_width::UnicodeWidthStr;

pub fn draw(frame: &mut Frame, area: Rect, explorer: &mut Explorer) {
    let mut floor = area.bottom();
    if let Mode::Typing(purpose, line, _) = &explorer.mode {
        frame.render_widget(typed(&explorer.preferences.theme, purpose.label(), line, area.width.into()), area);
        floor = area.top();
    } else {
        hints(frame, area, explorer);
    }
    if let Some(notice) = &explorer.notice {
        let lines: Vec<_> = notice.lines().flat_map(|line| text::wrap(line, area.width.into())).collect();
        let height = lines.len().min(floor.into()) as u16;
        let area = Rect { y: floor - height, height, ..area };
        frame.render_widget(Clear, area);
        frame.render_widget(Paragraph::new(lines.join("\n")).style(explorer.preferences.theme.notice), area);
        explorer.targets.push((area, ClickTarget::Overlay));
    }
}

/// A line that is too long keeps its cursor in view.
fn typed(theme: &Theme, label: &str, line: &Typing, width: usize) -> Line<'static> {
    let label = printable(label) + " ";
    let room = width.saturating_sub(label.width() + 1);
    let (before, after) = (printable(&line.before), printable(&line.after));
    let left = before.width().min(room - after.width().min(room / 3));
    let [label, cursor] = [label, theme.ours("▏")].map(|text| Span::styled(text, theme.focus));
    Line::from(vec![label, theme.fit(&before, left).into(), cursor, theme.clip(&after, room - left).into()])
}

/// The hints that fit. The last few, which show the way out, always do.
fn hints(frame: &mut Frame, mut area: Rect, explorer: &mut Explorer) {
    let (mut hints, last): (Vec<_>, &[_]) = match (&explorer.mode, explorer.screens.last()) {
        (Mode::Help(_), _) => (vec![("down", "scroll"), ("page-down", "a page")], &[("back", "close")]),
        (Mode::Bookmarks(_), _) => (vec![("open", "go there"), ("remove-bookmark", "remove")], &[("back", "close")]),
        _ if explorer.runs.is_some() => {
            (explorer.runs.iter().flat_map(|runs| runs.hints()).collect(), &[("back", "back"), ("help", "help")])
        }
        (_, Some(screen)) => (screen.hints(), &[("back", "back"), ("help", "help")]),
        (_, None) => {
            let useful = bindings().filter(|it| it.screen.is_none() && (it.name != "pause" || explorer.run.is_some()));
            let hints = useful.filter_map(|it| Some((it.name, it.hint?))).collect();
            (hints, &[("palette", "more"), ("help", "help"), ("quit", "quit")])
        }
    };
    let (theme, keymap) = (&explorer.preferences.theme, &explorer.preferences.keymap);
    let line = |(name, words): &(&str, &str)| {
        Line::from(vec![Span::styled(keymap.way(name), theme.focus), format!(" {words}  ").into()])
    };
    let needed = |hints: &[_]| hints.iter().chain(last).map(|hint| line(hint).width()).sum::<usize>();
    while needed(&hints) > usize::from(area.width) + 2 && hints.pop().is_some() {}
    for hint in hints.iter().chain(last) {
        let place = Rect { width: area.width.min(line(hint).width() as u16), ..area };
        frame.render_widget(line(hint), place);
        explorer.targets.extend(action::binding(hint.0).map(|binding| (place, ClickTarget::Hint(binding.action))));
        area = Rect { x: place.right(), width: area.width - place.width, ..area };
    }
}
