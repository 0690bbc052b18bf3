//! A write's old, new and crashed bytes, in hexadecimal and as text.

use super::parts::{self, Loaded, Sheet, ready};
use crate::inspect::{Agreement, ByteRow, ROW_BYTES, WriteBytes};
use crate::model::Fate;
use crate::text::words;
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use std::ops::Range;

pub struct Bytes {
    /// None until a write is chosen for the state.
    event: Option<usize>,
    /// The first row that is shown. None until it is known where the write first differs.
    row: Option<usize>,
    write: Loaded<WriteBytes>,
}

impl Bytes {
    pub fn new(context: &Context) -> Self {
        Self { event: context.event, row: None, write: None }
    }

    fn take(&mut self, write: Result<WriteBytes>) {
        if let Ok(write) = &write {
            (self.event, self.row) = (Some(write.event), Some(write.rows.focus));
        }
        self.write = Some(write);
    }

    fn ask(&self, context: &mut Context) {
        let state = context.state.clone();
        let (event, row) = (self.event, self.row);
        context.ask(
            Queue::Read,
            move |opened, _| opened.write_bytes(&state, event.map_or_else(|| opened.notable_write(&state), Ok)?, row),
            |this: &mut Self, write, _| this.take(write),
        );
    }

    fn find_difference(event: usize, row: usize, context: &mut Context) {
        let state = context.state.clone();
        context.ask(
            Queue::Read,
            move |opened, _| {
                let found = opened.next_difference(&state, event, row)?;
                found.map(|row| opened.write_bytes(&state, event, Some(row))).transpose()
            },
            |this: &mut Self, write, context| match write.transpose() {
                Some(write) => this.take(write),
                None => context.notice("the old, new and crashed bytes are all the same"),
            },
        );
    }
}

impl Screen for Bytes {
    fn name(&self) -> &'static str {
        "bytes"
    }

    fn title(&self) -> String {
        "bytes".into()
    }

    fn load(&mut self, context: &mut Context) {
        self.write = None;
        self.ask(context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = self.event.map_or("bytes".into(), |event| format!("bytes of event {event}"));
        let Some((mut sheet, write)) = Sheet::open(frame, area, theme, &title, &self.write) else { return };
        let top = self.row.unwrap_or(write.rows.focus);
        sheet.top(heading(write, top, sheet.width(), theme));
        let digits = format!("{:x}", write.range.end).len().max(6);
        let rows = (top..).map_while(|row| write.rows.get(row));
        sheet.top(rows.flat_map(|row| lines(row, write, digits, theme)));
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let (Some(write), Some(top)) = (ready(&self.write), self.row) else { return parts::swallows(action) };
        match action {
            UserAction::Own("next-difference") => Self::find_difference(write.event, top, context),
            UserAction::Left | UserAction::Right => {
                match write.neighbours[usize::from(matches!(action, UserAction::Right))] {
                    Some(event) => {
                        (self.event, self.row) = (Some(event), None);
                        self.ask(context);
                    }
                    None => context.notice("there is no further write"),
                }
            }
            _ => {
                let Some(row) = text::step(top, action, write.rows.length.max(1)) else { return false };
                self.row = Some(row);
                self.ask(context);
            }
        }
        true
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("next-difference", "next difference"), ("left", "earlier"), ("right", "later"), ("source", "source")]
    }

    fn event(&self) -> Option<usize> {
        self.event
    }
}

fn heading(write: &WriteBytes, row: usize, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let Range { start, end } = write.range;
    let mut fate = write.fate.map_or(Vec::new(), |fate| parts::fate(theme, fate).into());
    let landed: Vec<_> =
        write.landed.iter().take(width).map(|part| format!("{:#x}..{:#x}", part.start, part.end)).collect();
    let detail = match write.fate {
        None => "issued after the crash".into(),
        Some(_) if !write.pending => "durable before the crash".into(),
        Some(Fate::Torn) if landed.is_empty() => "none of these bytes is in the file".into(),
        Some(Fate::Torn) => format!("only {} landed", landed.join(", ")),
        Some(Fate::Zeros) => "the file has grown, and has none of these bytes".into(),
        Some(_) => "pending at the crash".into(),
    };
    fate.push(theme.clip(&detail, width.saturating_sub(12)).into());
    let size = words::count(end - start, "byte");
    let place = format!("{size} at {start:#x}..{end:#x}, row {} of {}", row + 1, write.rows.length);
    let purpose = Line::styled(theme.clip(&write.purpose, width), theme.heading);
    vec![purpose, fate.into(), Line::styled(place, theme.quiet)]
}

/// One line where the three agree, and otherwise three. A rule precedes a row in which a tear lies.
fn lines(row: &ByteRow, write: &WriteBytes, digits: usize, theme: &Theme) -> Vec<Line<'static>> {
    let edges = write.landed.iter().flat_map(|part| [(part.start, "lands"), (part.end, "is lost")]);
    let here = row.offset.max(write.range.start + 1)..write.range.end.min(row.offset + ROW_BYTES);
    let rule = |(at, rest): (u64, &str)| {
        let rule = theme.sign(Sign::Heavy).to_string().repeat(digits);
        Line::styled(format!("{rule} tear at {at:#x}: from here the write {rest} {rule}"), theme.torn)
    };
    let mut lines: Vec<_> = edges.filter(|(at, _)| here.contains(at)).map(rule).collect();
    let offset = format!("{:0digits$x}", row.offset);
    let mut add = |offset: &str, label: &str, bytes: &[Option<u8>], other: &[Option<u8>]| {
        let style = |at: usize| if bytes[at] == other[at] { theme.plain } else { theme.changed };
        let mut spans = vec![Span::styled(format!("{offset:digits$} {label:<11}"), theme.quiet)];
        for (at, byte) in bytes.iter().enumerate() {
            let hex = byte.map_or("--".into(), |byte| format!("{byte:02x}"));
            spans.extend([if at % 2 == 0 { " " } else { "" }.into(), Span::styled(hex, style(at))]);
        }
        spans.push("  ".into());
        let letter = |byte: u8| if byte == b' ' || byte.is_ascii_graphic() { byte.into() } else { '.' };
        spans.extend((0..bytes.len()).map(|at| Span::styled(bytes[at].map_or(' ', letter).to_string(), style(at))));
        lines.push(spans.into());
    };
    let crashed = match row.agreement() {
        Agreement::Both => None,
        Agreement::Old => Some("crashed=old"),
        Agreement::New => Some("crashed=new"),
        Agreement::Neither => Some("crashed"),
    };
    match crashed {
        None => add(&offset, "all three", &row.new, &row.new),
        Some(label) => {
            add(&offset, "old", &row.old, &row.old);
            add("", "new", &row.new, &row.old);
            add("", label, &row.crashed, &row.new);
        }
    }
    lines
}
