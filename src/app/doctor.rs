//! What this machine offers tearline, and what to do about what it lacks.

use crate::record::guest::USUAL_MAKERS;
use crate::store::{self, Attempt, StoreError};
use crate::text::words;
use crate::vm::{Kernel, cache, tools};
use crate::{gpu, ptrace, sandbox};
use serde::Serialize;
use std::path::Path;
use std::{env, fs};

/// Each tells the Vulkan loader which drivers to use.
const DRIVER_VARIABLES: [&str; 4] =
    ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE"];
const INSTALL_VULKAN: &str = "Install libvulkan1 and the card's Vulkan driver; mesa-vulkan-drivers has AMD's, \
                              Intel's and a slow one that needs no card";

#[derive(Serialize)]
pub struct MachineCheck {
    pub subject: &'static str,
    pub level: Severity,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    /// tearline works another way.
    Warning,
    Error,
}

pub fn examine(store: &Path) -> Vec<MachineCheck> {
    let finding = |subject, (level, detail)| MachineCheck { subject, level, detail };
    vec![
        finding("gpu", adapters()),
        finding("namespaces", namespaces()),
        finding("ptrace", ptrace()),
        finding("store", store_health(store)),
        finding("guest", guest()),
    ]
}

fn adapters() -> (Severity, String) {
    let adapters = gpu::adapters();
    let names = adapters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match adapters.first() {
        Some(best) if best.hardware => (Severity::Ok, names),
        Some(_) => (
            Severity::Warning,
            format!("only {names}, so `--backend auto` uses the CPU reference, and `--shader` is slow"),
        ),
        None => {
            let chooser = DRIVER_VARIABLES.into_iter().find(|name| env::var_os(name).is_some());
            let advice = chooser.map_or(INSTALL_VULKAN.into(), |name| {
                format!("${name} limits the drivers; unset it. {INSTALL_VULKAN}")
            });
            let loss = "so `--backend auto` uses the CPU reference and `--shader` cannot run";
            (Severity::Warning, format!("no Vulkan adapter, {loss}. {advice}."))
        }
    }
}

fn namespaces() -> (Severity, String) {
    let Err(why) = sandbox::namespaces_available() else {
        return (Severity::Ok, "commands run isolated, at one fixed path".into());
    };
    let limits =
        ["user", "mnt", "pid", "net"].map(|kind| setting(&format!("user.max_{kind}_namespaces"), "0", "15000"));
    let others = [
        setting("kernel.unprivileged_userns_clone", "0", "1"),
        setting("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        filter("clone and mount"),
    ];
    let advice = advice(limits.into_iter().chain(others));
    (Severity::Warning, format!("{why}; commands run in a temporary folder and share the network. {advice}."))
}

fn ptrace() -> (Severity, String) {
    let Err(why) = ptrace::ptrace_available() else {
        return (Severity::Ok, "programs can be recorded, and checks observed".into());
    };
    let advice = advice([
        setting("kernel.yama.ptrace_scope", "2", "1"),
        is_set("kernel.yama.ptrace_scope", "3")
            .then(|| "kernel.yama.ptrace_scope is 3, which lasts until a reboot; boot with it at 1".into()),
        status_has("TracerPid")
            .then(|| "tearline is itself being traced; run it outside the debugger or strace".into()),
        filter("ptrace"),
    ]);
    (Severity::Warning, format!("{why}; `run` cannot work, and block logs are judged state by state. {advice}."))
}

/// Names what is missing, and fetches nothing.
fn guest() -> (Severity, String) {
    let tools =
        [tools::QEMU, tools::BUSYBOX, tools::MKFS_EROFS].into_iter().chain(USUAL_MAKERS.map(|(_, tool, _)| tool));
    let missing = tools.filter(|tool| tool.find().is_none()).map(|tool| tool.package);
    let missing = Vec::from_iter(missing.chain(Kernel::usual_image().is_none().then_some(Kernel::PACKAGE))).join(", ");
    match which::which("apt-get") {
        _ if missing.is_empty() => {
            (Severity::Ok, "QEMU, a kernel and the tools for ext4, XFS and btrfs are here".into())
        }
        Ok(_) => (
            Severity::Ok,
            format!("`--fs` and `--vm` will unpack what they need of {missing} in {}", cache().display()),
        ),
        Err(_) => (
            Severity::Warning,
            format!("`--fs` lacks what Debian calls {missing}. Install those, and give a kernel with --kernel."),
        ),
    }
}

/// Every likely cause that was found, since removing one may leave another.
fn advice(causes: impl IntoIterator<Item = Option<String>>) -> String {
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    match causes.is_empty() {
        true => "No kernel setting or filter explains it; look for an AppArmor or SELinux denial in `dmesg`".into(),
        false => causes.join(". "),
    }
}

fn is_set(name: &str, refusing: &str) -> bool {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).is_ok_and(|it| it.trim() == refusing)
}

fn setting(name: &str, refusing: &str, allowing: &str) -> Option<String> {
    is_set(name, refusing).then(|| format!("A kernel setting forbids it; as root, run `sysctl {name}={allowing}`"))
}

fn filter(calls: &str) -> Option<String> {
    status_has("Seccomp").then(|| {
        format!(
            "A seccomp filter is in force, as in a container or a hardened service; allow {calls} in it \
             (Docker: `--security-opt seccomp=unconfined`)"
        )
    })
}

/// Whether a field of this process's status is other than zero.
fn status_has(field: &str) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.split_once(':')).any(|(name, value)| name == field && value.trim() != "0")
}

fn store_health(path: &Path) -> (Severity, String) {
    match count_streams(path) {
        Ok(None) => (Severity::Ok, format!("{} is empty", path.display())),
        Ok(Some(streams)) => (Severity::Ok, format!("{} holds {}", path.display(), words::count(streams, "stream"))),
        Err(error) => (Severity::Error, error.to_string()),
    }
}

/// Reads all of the store on the way.
fn count_streams(path: &Path) -> Result<Option<usize>, StoreError> {
    Attempt::all(path)?;
    let Some(store) = store::read_if_any(path)? else { return Ok(None) };
    store.verify()?;
    let (streams, runs) = (store.statuses()?, store.run_entries()?);
    let mut ids = streams.iter().map(|status| status.entry.id).chain(runs.iter().map(|run| run.id));
    ids.try_for_each(|id| store.bookmarks(id).map(drop))?;
    Ok(Some(streams.len()))
}
