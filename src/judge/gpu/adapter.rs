//! The Vulkan adapters that the judge can run on.

use std::fmt;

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
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::VULKAN,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut handles = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN));
    handles.sort_by_key(|handle| match handle.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::Cpu => 2,
        _ => 1,
    });
    handles.into_iter().map(Adapter::new).collect()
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
