//! Lays out the frame. Drawing changes nothing but scrolls, and the targets of the mouse.

mod bottom;
mod details;
mod header;
mod lists;
mod overlays;

use crate::tui::explorer::{ClickTarget, Explorer, Level};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

const LIST_WIDTH: u16 = 32;

/// What the details need, before a second and a third list get room.
const DETAILS_WIDTH: u16 = 56;

pub fn all(frame: &mut Frame, explorer: &mut Explorer) {
    let rows =
        [Constraint::Length(if explorer.runs.is_some() { 2 } else { 3 }), Constraint::Fill(1), Constraint::Length(1)];
    let [top, body, bottom] = Layout::vertical(rows).areas(frame.area());
    let body = header::changes(frame, body, explorer);
    explorer.targets.clear();
    header::draw(frame, top, explorer);
    match (&mut explorer.runs, explorer.screens.last_mut()) {
        (Some(runs), _) => {
            runs.draw(frame, body, &explorer.preferences.theme);
            explorer.targets.push((body, ClickTarget::Runs));
        }
        (_, Some(screen)) => {
            screen.draw(frame, body, &explorer.preferences.theme);
            explorer.targets.push((body, ClickTarget::Screen));
        }
        _ => columns(frame, body, explorer),
    }
    overlays::draw(frame, body, explorer);
    bottom::draw(frame, bottom, explorer);
    explorer.preferences.theme.ground(frame.buffer_mut());
}

fn columns(frame: &mut Frame, mut body: Rect, explorer: &mut Explorer) {
    let room = usize::from(body.width.saturating_sub(DETAILS_WIDTH) / LIST_WIDTH).clamp(1, 3);
    let first = (explorer.level.min(Level::States) as usize + 1).saturating_sub(room);
    let count = if explorer.status().is_some() { room } else { 1 };
    for list in [lists::streams, lists::segments, lists::states].iter().skip(first).take(count) {
        let [left, rest] = Layout::horizontal([Constraint::Length(LIST_WIDTH), Constraint::Fill(1)]).areas(body);
        let targets = list(frame, left, explorer);
        explorer.targets.extend(targets);
        body = rest;
    }
    details::draw(frame, body, explorer);
}
