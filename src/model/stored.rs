//! How inodes and events are encoded.
//!
//! postcard encodes by position, so a struct cannot gain a field. What format 2 adds goes in a variant of its own, and
//! a value with nothing new has the bytes, and so the identity, that it had in format 1.

use super::attributes::{Attributes, Time};
use super::contents::Contents;
use super::image::{Body, FileId, Inode, Name};
use super::stream::{Barrier, Change, Event, Operation};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredInode {
    permissions: u32,
    body: StoredBody,
}

#[derive(Serialize, Deserialize)]
enum StoredBody {
    File(Contents),
    Directory(BTreeMap<Name, FileId>),
    Symlink(Bytes),
    WithAttributes(Body, Attributes),
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredEvent {
    Operation(Change, String),
    Barrier(Barrier),
    Mark(Bytes),
    DatedOperation(Change, String, Time),
}

impl From<Inode> for StoredInode {
    fn from(Inode { permissions, body, attributes }: Inode) -> Self {
        let body = match body {
            body if attributes != Attributes::default() => StoredBody::WithAttributes(body, attributes),
            Body::File(contents) => StoredBody::File(contents),
            Body::Directory(entries) => StoredBody::Directory(entries),
            Body::Symlink(target) => StoredBody::Symlink(target),
        };
        Self { permissions, body }
    }
}

impl From<StoredInode> for Inode {
    fn from(StoredInode { permissions, body }: StoredInode) -> Self {
        match body {
            StoredBody::File(contents) => Self::new(permissions, Body::File(contents)),
            StoredBody::Directory(entries) => Self::new(permissions, Body::Directory(entries)),
            StoredBody::Symlink(target) => Self::new(permissions, Body::Symlink(target)),
            StoredBody::WithAttributes(body, attributes) => Self { permissions, body, attributes },
        }
    }
}

impl From<Event> for StoredEvent {
    fn from(event: Event) -> Self {
        match event {
            Event::Operation(Operation { change, purpose, time: None }) => Self::Operation(change, purpose),
            Event::Operation(Operation { change, purpose, time: Some(time) }) => {
                Self::DatedOperation(change, purpose, time)
            }
            Event::Barrier(barrier) => Self::Barrier(barrier),
            Event::Mark(text) => Self::Mark(text),
        }
    }
}

impl From<StoredEvent> for Event {
    fn from(event: StoredEvent) -> Self {
        match event {
            StoredEvent::Operation(change, purpose) => Self::Operation(Operation { change, purpose, time: None }),
            StoredEvent::DatedOperation(change, purpose, time) => {
                Self::Operation(Operation { change, purpose, time: Some(time) })
            }
            StoredEvent::Barrier(barrier) => Self::Barrier(barrier),
            StoredEvent::Mark(text) => Self::Mark(text),
        }
    }
}
