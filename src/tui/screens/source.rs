//! The thread, the stack and the source line of an event.

use super::parts::{self, List, Loaded, Sheet, ready};
use crate::inspect::{EventOrigin, SiteView};
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

pub struct SourceScreen {
    event: Option<usize>,
    origin: Loaded<EventOrigin>,
    frames: List,
}

impl SourceScreen {
    pub fn new(context: &Context) -> Self {
        Self { event: context.event, origin: None, frames: List::default() }
    }

    /// Sources may be on a slow disk or a server, so this takes the slow lane.
    fn ask(&self, frame: Option<usize>, context: &mut Context) {
        let state = context.state.clone();
        let event = self.event;
        context.ask(
            Queue::Judge,
            move |opened, _| opened.origin(&state, event, frame),
            |this: &mut Self, origin, _| {
                let site = origin.as_ref().ok().and_then(|origin| origin.site.as_ref());
                this.frames.selected = site.map_or(0, |site| site.focus);
                this.frames.set_length(site.map_or(0, |site| site.frames.len()));
                this.event = origin.as_ref().ok().map(|origin| origin.event);
                this.origin = Some(origin);
            },
        );
    }
}

impl Screen for SourceScreen {
    fn name(&self) -> &'static str {
        "source"
    }

    fn title(&self) -> String {
        "source".into()
    }

    fn load(&mut self, context: &mut Context) {
        self.origin = None;
        self.ask(None, context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = ready(&self.origin).map_or("source".into(), |origin| format!("source of event {}", origin.event));
        let Some((mut sheet, origin)) = Sheet::open(frame, area, theme, &title, &self.origin) else { return };
        let width = sheet.width();
        let mut head = origin.fate.map_or(Vec::new(), |fate| parts::fate(theme, fate).into());
        head.push(Span::styled(theme.clip(&origin.text, width.saturating_sub(head.len() * 6)), theme.heading));
        sheet.top([head.into()]);
        let Some(site) = &origin.site else {
            let why = "No stack was recorded for this event. A block log has none, nor has a store to a mapping.";
            return sheet.top(parts::wrapped(why, width, theme.quiet));
        };
        stack_and_source(&mut sheet, site, &mut self.frames, theme);
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let (Some(origin), Some(event)) = (ready(&self.origin), self.event) else { return parts::swallows(action) };
        match action {
            UserAction::Left => self.event = Some(event.saturating_sub(1)),
            UserAction::Right => self.event = Some((event + 1).min(origin.events - 1)),
            _ if self.frames.act(action) => {}
            _ => return false,
        }
        self.ask(Some(self.frames.selected).filter(|_| self.event == Some(origin.event)), context);
        true
    }

    fn click(&mut self, at: Position, context: &mut Context) {
        self.frames.click(at);
        self.ask(Some(self.frames.selected), context);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("down", "caller"), ("left", "earlier"), ("right", "later"), ("bytes", "bytes")]
    }

    fn event(&self) -> Option<usize> {
        self.event
    }
}

pub fn stack_and_source(sheet: &mut Sheet, site: &SiteView, frames: &mut List, theme: &Theme) {
    let width = sheet.width();
    if site.thread > 0 {
        let thread = format!("thread {} ({})", site.thread, site.thread_name);
        sheet.top([Line::styled(theme.clip(&thread, width), theme.quiet)]);
    }
    let height = if site.source.is_empty() { sheet.height().saturating_sub(4) } else { sheet.height() / 3 };
    frames.draw(sheet, height, theme, |at| {
        let frame = &site.frames[at];
        let whole = frame.to_string();
        let brief = frame.function.iter().filter(|_| frame.line.is_some()).map(|name| format!("{name} at "));
        let text = if whole.len() + 2 <= width { whole } else { brief.chain([frame.place()]).collect() };
        let style = if frame.is_runtime() { theme.quiet } else { theme.plain };
        vec![Span::styled(theme.fit(&text, width.saturating_sub(2)), style)]
    });
    sheet.top([Line::styled(theme.sign(Sign::Horizontal).to_string().repeat(width), theme.quiet)]);
    sheet.top(excerpt(site, width, sheet.height(), theme));
}

fn excerpt(site: &SiteView, width: usize, height: usize, theme: &Theme) -> Vec<Line<'static>> {
    if let Some(why) = &site.no_source {
        return parts::wrapped(why, width, theme.quiet);
    }
    let current = site.source.iter().position(|line| line.current).unwrap_or(0);
    let first = current.saturating_sub(height / 2).min(site.source.len().saturating_sub(height));
    let lines = site.source[first..].iter().map(|line| {
        let number = Span::styled(format!("{:>6}  ", line.number), theme.quiet);
        theme.row(line.current, vec![number, theme.clip(&line.text, width.saturating_sub(10)).into()])
    });
    lines.collect()
}
