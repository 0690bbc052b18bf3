//! Tells an exact machine's QEMU to load, run and save, in its own protocol, QMP.

use crate::search::Stop;
use crate::vm::VmError;
use crate::vm::qemu::{Limited, Qemu};
use crate::vm::snapshot::START_LIMIT;
use serde_json::{Value, json};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

/// Each command is a name with arguments. Returns once `is_done` holds of something that QEMU says.
fn command(monitor: &mut Limited, commands: &[(&str, Value)], is_done: fn(&Value) -> bool) -> io::Result<()> {
    for (name, arguments) in commands {
        monitor.write_all(format!("{}\n", json!({"execute": name, "arguments": arguments, "id": name})).as_bytes())?;
    }
    loop {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            monitor.read_exact(&mut byte)?;
            line.extend(byte);
        }
        let said: Value = serde_json::from_slice(&line)?;
        if said.get("error").is_some() || said["data"]["status"] == "failed" {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("QEMU says {said}")));
        } else if is_done(&said) {
            return Ok(());
        }
    }
}

fn is_migrated(said: &Value) -> bool {
    said["data"]["status"] == "completed"
}

/// Memory that is a file stays out of what is saved and loaded.
pub(super) fn begin(qemu: &mut Qemu, devices: Option<String>, stop: &Stop) -> Result<(), VmError> {
    let capabilities = ["x-ignore-shared", "events"].map(|name| json!({"capability": name, "state": true}));
    let first = [("qmp_capabilities", json!({})), ("migrate-set-capabilities", json!({"capabilities": capabilities}))];
    qemu.talk(
        |it| &it.monitor,
        (START_LIMIT, stop),
        |monitor| {
            command(monitor, &first, |said| said["id"] == "migrate-set-capabilities")?;
            let load = devices.map(|path| [("migrate-incoming", json!({"uri": format!("exec:cat {path}")}))]);
            load.map_or(Ok(()), |load| command(monitor, &load, is_migrated))
        },
    )
}

pub(super) fn run_to_pause(qemu: &mut Qemu, limit: Duration, stop: &Stop) -> Result<(), VmError> {
    qemu.talk(
        |it| &it.monitor,
        (limit, stop),
        |monitor| command(monitor, &[("cont", json!({}))], |said| said["event"] == "STOP"),
    )
}

/// Writes the file `devices` in QEMU's folder, and ends it.
pub(super) fn save(qemu: &mut Qemu, stop: &Stop) -> Result<(), VmError> {
    qemu.talk(
        |it| &it.monitor,
        (START_LIMIT, stop),
        |monitor| {
            command(monitor, &[("migrate", json!({"uri": "exec:cat > devices"}))], is_migrated)?;
            command(monitor, &[("quit", json!({}))], |said| said["event"] == "SHUTDOWN")
        },
    )?;
    qemu.end();
    Ok(())
}
