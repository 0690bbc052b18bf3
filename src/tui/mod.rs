//! The explorer. It draws from snapshots, and never waits on the store, a judge or the GPU.

mod action;
mod draw;
mod explorer;
mod meter;
mod worker;

pub use action::ACTIONS;

use crate::{judge::Stop, pipeline::Run, store::Store};
use anyhow::Result;
use crossterm::event::{self, Event, KeyEventKind};
use explorer::Explorer;
use ratatui::DefaultTerminal;
use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};
use worker::Reply;

/// How often it looks for a new snapshot or a signal.
const TICK: Duration = Duration::from_millis(100);

/// Input waits in the terminal while this many messages wait here.
const QUEUE: usize = 256;

enum Message {
    Input(Event),
    InputClosed,
    Reply(Box<Reply>),
}

/// Runs until the user quits or a signal comes. `run` is the pipeline to watch, if there is one.
pub fn explore(store: Arc<Store>, run: Option<&Run>, interrupted: &Stop) -> Result<()> {
    let (sender, messages) = mpsc::sync_channel(QUEUE);
    let mut explorer = Explorer::new(store, run, &sender);
    let result = ratatui::try_init().map_err(Into::into).and_then(|mut terminal| {
        thread::spawn(move || {
            while event::read().is_ok_and(|event| sender.send(Message::Input(event)).is_ok()) {}
            sender.send(Message::InputClosed).ok();
        });
        let result = interact(&mut terminal, &mut explorer, &messages, interrupted);
        // Dropping it would print, and so panic, where the terminal has gone.
        if terminal.show_cursor().is_err() {
            std::mem::forget(terminal);
        }
        result
    });
    ratatui::try_restore().ok();
    drop(messages);
    if interrupted.requested() { Ok(()) } else { result }
}

fn interact(
    terminal: &mut DefaultTerminal,
    explorer: &mut Explorer,
    messages: &mpsc::Receiver<Message>,
    interrupted: &Stop,
) -> Result<()> {
    let mut changed = true;
    while !explorer.quitting && !interrupted.requested() {
        if explorer.follow_run() || changed {
            terminal.draw(|frame| draw::screen(frame, explorer))?;
        }
        let first = messages.recv_timeout(TICK).ok();
        changed = first.is_some();
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => explorer.press(key),
                Message::Input(_) => {}
                Message::InputClosed => return Ok(()),
                Message::Reply(reply) => explorer.receive(*reply),
            }
        }
    }
    Ok(())
}
