//! Lays out the screen. Each panel draws from the explorer, and changes nothing but its scroll.

mod details;
mod header;
mod lists;
mod theme;

use super::{
    ACTIONS,
    action::Action,
    explorer::{Explorer, Level, Mode},
};
use crate::app::words::printable;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::{Block, Clear, Paragraph},
};

const LIST_WIDTH: u16 = 32;

/// What the details need, before a second and a third list get room.
const DETAILS_WIDTH: u16 = 56;

pub fn screen(frame: &mut Frame, explorer: &Explorer) {
    let rows = [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(1)];
    let [top, mut body, bottom] = Layout::vertical(rows).areas(frame.area());
    header::draw(frame, top, explorer);
    let room = usize::from(body.width.saturating_sub(DETAILS_WIDTH) / LIST_WIDTH).clamp(1, 3);
    let first = (explorer.level.min(Level::States) as usize + 1).saturating_sub(room);
    for list in [lists::streams, lists::segments, lists::states].iter().skip(first).take(room) {
        let [left, rest] = Layout::horizontal([Constraint::Length(LIST_WIDTH), Constraint::Fill(1)]).areas(body);
        list(frame, left, explorer);
        body = rest;
    }
    details::draw(frame, body, explorer);
    frame.render_widget(bottom_line(explorer, bottom.width), bottom);
    if let Some(notice) = &explorer.notice {
        let lines = details::wrap(&printable(notice), bottom.width.into());
        let height = (lines.len() as u16).min(bottom.bottom());
        let area = Rect { y: bottom.bottom() - height, height, ..bottom };
        frame.render_widget(Clear, area);
        frame.render_widget(Paragraph::new(lines.join("\n")).style(theme::NOTICE), area);
    }
    if let Mode::Help = explorer.mode {
        help(frame);
    }
}

/// The panel with the focus is told by its title's sign as well as its colour.
fn panel(title: &str, focused: bool) -> Block<'static> {
    let title = format!(" {}{} ", if focused { "● " } else { "" }, printable(title));
    Block::bordered().title(title).border_style(if focused { theme::FOCUS } else { theme::PLAIN })
}

fn bottom_line(explorer: &Explorer, width: u16) -> Line<'static> {
    if let Mode::Typing(text) = &explorer.mode {
        let shown = text.chars().count().saturating_sub(usize::from(width).saturating_sub(15));
        return format!("go to state: {}▏", printable(&text.chars().skip(shown).collect::<String>())).into();
    }
    let useful = ACTIONS.iter().filter(|binding| binding.action != Action::Pause || !explorer.snapshot.finished);
    let hints = useful.filter_map(|binding| Some((binding.key_names().swap_remove(0), binding.hint?)));
    hints.flat_map(|(key, hint)| [Span::styled(key, theme::FOCUS), format!(" {hint}  ").into()]).collect()
}

fn help(frame: &mut Frame) {
    let keys = ACTIONS.iter().map(|binding| format!(" {:<16}{}", binding.key_names().join(" "), binding.meaning));
    let legend = [
        "",
        " ✓ green  ✗ red  ◐ incomplete  ◇ bounded  ? unjudged",
        " █ persisted  ▌ torn  0 zeros  · absent  * decides",
    ];
    let lines: Vec<Line> = keys.map(Line::from).chain(legend.map(Line::from)).collect();
    let area = frame.area().centered(Constraint::Length(66), Constraint::Length(lines.len() as u16 + 2));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(panel("help: any key closes it", true)), area);
}
