//! The Vulkan adapters that the judge can run on.

use nix::unistd::dup2_stderr;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::{fmt, io};

#[derive(Clone, Debug)]
pub struct Adapter {
    pub name: String,
    pub driver: String,
    /// False for a rasteriser that runs on the CPU, such as lavapipe.
    pub hardware: bool,
    pub(super) handle: wgpu::Adapter,
}

/// Every Vulkan adapter, the likely fastest first. With no loader or no driver there are none.
pub fn adapters() -> Vec<Adapter> {
    let mut handles = without_stderr(|| {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::VULKAN,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN))
    });
    handles.sort_by_key(|handle| match handle.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::Cpu => 2,
        _ => 1,
    });
    // A card with two drivers is listed by each.
    let mut buses = HashSet::new();
    handles.retain(|handle| {
        let bus = handle.get_info().device_pci_bus_id;
        bus.is_empty() || buses.insert(bus)
    });
    handles.into_iter().map(Adapter::new).collect()
}

/// Mesa's device-selection layer looks for a display, and prints an error where there is none.
fn without_stderr<T>(work: impl FnOnce() -> T) -> T {
    // Two callers at once would leave the null device in place.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let (Ok(saved), Ok(null)) =
        (io::stderr().as_fd().try_clone_to_owned(), File::options().write(true).open("/dev/null"))
    else {
        return work();
    };
    let _ = dup2_stderr(null);
    let result = work();
    let _ = dup2_stderr(saved);
    result
}

impl Adapter {
    fn new(handle: wgpu::Adapter) -> Self {
        let info = handle.get_info();
        Self {
            name: info.name,
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            hardware: info.device_type != wgpu::DeviceType::Cpu,
            handle,
        }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.hardware { "" } else { " (software)" })
    }
}
