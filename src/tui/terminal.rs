//! Borrows the terminal for the explorer, and gives it back after an error, a panic or a signal.

use super::explorer::Explorer;
use super::preparing::Preparing;
use super::worker::Message;
use super::{Key, Preferences, UserAction};
use crate::log::OrLog;
use crate::search::Stop;
use anyhow::Result;
use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::Show;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event, KeyEventKind,
    MouseEventKind,
};
use crossterm::execute;
use crossterm::style::{ResetColor, force_color_output};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use parking_lot::Mutex;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::SIGQUIT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::panic;
use std::sync::mpsc::{self, SyncSender, TryRecvError};
use std::thread::{self, ThreadId};
use std::time::Duration;

/// How often it looks for a new snapshot or a signal.
const TICK: Duration = Duration::from_millis(100);

/// Room for a whole frame, so that the terminal never shows half of one.
const FRAME_BYTES: usize = 1 << 16;

/// While the terminal is borrowed: the thread that draws, and the panics of the others, to print afterwards.
static BORROWED: Mutex<Option<(ThreadId, Vec<String>)>> = Mutex::new(None);

/// How often the screen of a recording is drawn.
const PREPARING_TICK: Duration = Duration::from_millis(40);

/// The borrowed terminal. Dropping it gives it back.
pub struct Console {
    /// Dropping it would print, and so panic, where the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// What was typed before there was an explorer to take it.
    ahead: Vec<Event>,
}

/// Runs until the user quits or a signal comes.
pub fn explore(explorer: &mut Explorer, interrupted: &Stop) -> Result<()> {
    Console::open()?.explore(explorer, interrupted)
}

impl Console {
    pub fn open() -> Result<Self> {
        let output = BufWriter::with_capacity(FRAME_BYTES, io::stdout());
        let console =
            Self { terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?), ahead: Vec::new() };
        borrow()?;
        // crossterm hears of a resize only from its first poll on, so that must come before the first frame.
        event::poll(Duration::ZERO)?;
        Ok(console)
    }

    /// Shows what `work` tells the stop that it is doing. The key that quits requests the stop.
    pub fn while_preparing<T>(
        &mut self,
        name: &str,
        preferences: &Preferences,
        stop: &Stop,
        work: impl FnOnce() -> T,
    ) -> T {
        let (working, ended) = mpsc::channel::<()>();
        let mut show = move || {
            let mut screen = Preparing::new(name);
            while ended.try_recv() == Err(TryRecvError::Empty) {
                screen.hear(stop.doing());
                self.terminal.draw(|frame| screen.draw(frame, preferences))?;
                let Some(event) = event::poll(PREPARING_TICK)?.then(event::read).transpose()? else { continue };
                let quits =
                    |key: Key| key == Key::INTERRUPT || preferences.keymap.action(key, None) == Some(UserAction::Quit);
                if event.as_key_press_event().is_some_and(|key| quits(key.into())) {
                    stop.request();
                }
                self.ahead.extend(event.is_key_press().then_some(event));
            }
            io::Result::Ok(())
        };
        thread::scope(|scope| {
            let _working = working;
            scope.spawn(move || show().inspect_err(|_| stop.request()).or_log("draw the recording"));
            work()
        })
    }

    /// Runs until the user quits or a signal comes.
    pub fn explore(mut self, explorer: &mut Explorer, interrupted: &Stop) -> Result<()> {
        let result = self.interact(explorer, interrupted);
        if interrupted.requested() { Ok(()) } else { result }
    }

    fn interact(&mut self, explorer: &mut Explorer, interrupted: &Stop) -> Result<()> {
        let sender = explorer.sender();
        thread::spawn(move || read_input(&sender));
        self.ahead.drain(..).for_each(|event| explorer.input(event));
        let mut changed = true;
        let mut captured = false;
        while !explorer.is_quitting() && !interrupted.requested() {
            match (std::mem::replace(&mut captured, explorer.preferences.mouse), captured) {
                (false, true) => execute!(io::stdout(), EnableMouseCapture)?,
                (true, false) => execute!(io::stdout(), DisableMouseCapture)?,
                _ => {}
            }
            if let Some(text) = explorer.take_copied() {
                execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))?;
            }
            if changed {
                self.terminal.draw(|frame| explorer.draw(frame))?;
            }
            changed = explorer.wait(TICK);
        }
        Ok(())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        restore();
    }
}

fn borrow() -> io::Result<()> {
    *BORROWED.lock() = Some((thread::current().id(), Vec::new()));
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if let Some((drawer, panics)) = &mut *BORROWED.lock()
            && *drawer != thread::current().id()
        {
            return panics.push(panic.to_string());
        }
        restore();
        usual(panic);
    }));
    // SIGQUIT still ends tearline at once, for when it is stuck and the signals that ask it to stop do nothing.
    let mut quits = Signals::new([SIGQUIT])?;
    thread::spawn(move || {
        if let Some(signal) = quits.forever().next() {
            let _no_more_frames = io::stdout().lock();
            restore();
            emulate_default_handler(signal).ok();
        }
    });
    // The choice of theme has taken NO_COLOR into account.
    force_color_output(true);
    enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn restore() {
    let Some((_, panics)) = BORROWED.lock().take() else { return };
    execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, ResetColor, LeaveAlternateScreen, Show).ok();
    disable_raw_mode().or_log("restore the terminal");
    for panic in panics {
        writeln!(io::stderr(), "a background thread {panic}").ok();
    }
}

/// Events that change nothing stop here, and cost no frame.
fn read_input(sender: &SyncSender<Message>) {
    while let Ok(event) = event::read() {
        let idle = match &event {
            Event::Key(key) => key.kind == KeyEventKind::Release,
            Event::Mouse(it) => {
                matches!(it.kind, MouseEventKind::Moved | MouseEventKind::Drag(_) | MouseEventKind::Up(_))
            }
            _ => false,
        };
        if !idle && sender.send(Message::Input(event)).is_err() {
            return;
        }
    }
    sender.send(Message::InputClosed).ok();
}
