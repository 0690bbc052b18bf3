//! The tree of a crash state, and how each entry differs from the crash-free image.

use super::parts::{self, List, Loaded, Sheet, ready};
use crate::inspect::{FileDifference, FileRow, FileShape};
use crate::model::decimal::grouped;
use crate::text::words;
use crate::tui::theme::Theme;
use crate::tui::{Context, Queue, Screen, UserAction};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

const SIZE_WIDTH: usize = 14;

#[derive(Default)]
pub struct FilesScreen {
    rows: Loaded<Vec<FileRow>>,
    differing: usize,
    list: List,
}

impl Screen for FilesScreen {
    fn name(&self) -> &'static str {
        "files"
    }

    fn title(&self) -> String {
        "files".into()
    }

    fn load(&mut self, context: &mut Context) {
        let state = context.state.clone();
        self.rows = None;
        context.ask(
            Queue::Read,
            move |opened, _| opened.files(&state),
            |this: &mut Self, rows, _| {
                this.differing = rows.iter().flatten().filter(|row| row.difference.is_some()).count();
                this.list.set_length(rows.as_ref().map_or(0, Vec::len));
                this.rows = Some(rows);
            },
        );
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let Some((mut sheet, rows)) = Sheet::open(frame, area, theme, "crashed files", &self.rows) else { return };
        let names = words::count(rows.len(), "name");
        let width = sheet.width();
        let head = format!("{names}, {} unlike what the program had at that moment", self.differing);
        sheet.top([Line::styled(head, theme.heading), Line::default()]);
        let detail = rows.get(self.list.selected).map_or(String::new(), detail);
        sheet.bottom(parts::exactly(2, parts::wrapped(&detail, width, theme.quiet)));
        self.list.fill(&mut sheet, theme, |at| row(&rows[at], width, theme));
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let (UserAction::Own("next-changed-file"), Some(rows)) = (action, ready(&self.rows)) else {
            return self.list.act(action);
        };
        match parts::seek(self.list.selected, rows.len(), action, |at| rows[at].difference.is_some()) {
            Some(row) => self.list.selected = row,
            None => context.notice("no entry differs"),
        }
        true
    }

    fn click(&mut self, at: Position, _: &mut Context) {
        self.list.click(at);
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        vec![("next-changed-file", "next difference"), ("next-red", "next finding"), ("output", "output")]
    }
}

fn row(row: &FileRow, width: usize, theme: &Theme) -> Vec<Span<'static>> {
    let (suffix, size) = match &row.shape {
        FileShape::File { size } => (String::new(), grouped(&(*size).into())),
        FileShape::Directory => ("/".into(), String::new()),
        FileShape::Symlink { target } => (format!(" -> {target}"), String::new()),
    };
    let (sign, difference) = match (&row.difference, &row.shape) {
        (None, _) => (' ', String::new()),
        (Some(FileDifference::Missing), _) => ('-', "missing".into()),
        (Some(FileDifference::Extra), _) => ('+', "should be gone".into()),
        (Some(FileDifference::InPlaceOf(other)), _) => ('~', format!("should be {}", shape(other))),
        (Some(FileDifference::Access(own)), _) => ('~', own.clone()),
        (Some(FileDifference::Contents { all_zeros: true, .. }), _) => ('~', "all zeros".into()),
        (Some(FileDifference::Contents { crash_free_size, first, .. }), FileShape::File { size })
            if size == crash_free_size =>
        {
            ('~', format!("differs from {first:#x}"))
        }
        (Some(FileDifference::Contents { crash_free_size, .. }), _) => {
            ('~', format!("should be {}", words::count(*crash_free_size, "byte")))
        }
    };
    let name_width = (width * 2 / 5).min(56);
    let name = format!("{}{}{suffix}", "  ".repeat(row.depth.min(name_width / 4)), row.name);
    let difference = theme.clip(&difference, width.saturating_sub(name_width + SIZE_WIDTH + 6));
    let entry = format!("{sign} {}{size:>SIZE_WIDTH$}  ", theme.clip(&name, name_width));
    vec![entry.into(), Span::styled(difference.trim_end().to_owned(), theme.changed)]
}

fn detail(FileRow { name, shape: own, difference, .. }: &FileRow) -> String {
    let own = shape(own);
    match difference {
        None => format!("{name} is {own}, as with no crash."),
        Some(FileDifference::Missing) => format!("{name} is missing. With no crash it is {own}."),
        Some(FileDifference::Extra) => format!("{name} is {own}. With no crash it is not there."),
        Some(FileDifference::InPlaceOf(other)) => format!("{name} is {own}. With no crash it is {}.", shape(other)),
        Some(FileDifference::Access(access)) => format!("{name} is {own}, and has {access} only because of the crash."),
        Some(FileDifference::Contents { crash_free_size, first, .. }) => {
            let other = shape(&FileShape::File { size: *crash_free_size });
            let other = if other == own { "one of that size".into() } else { other };
            format!("{name} is {own}. With no crash it is {other}, and they first differ at {first:#x}.")
        }
    }
}

fn shape(shape: &FileShape) -> String {
    match shape {
        FileShape::File { size } => format!("a file of {}", words::count(*size, "byte")),
        FileShape::Directory => "a directory".into(),
        FileShape::Symlink { target } => format!("a link to {target}"),
    }
}
