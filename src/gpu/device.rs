//! One open adapter, with its errors turned into reasons for leaving work unjudged.

use super::adapter::Adapter;
use crate::search::JudgeError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use wgpu::{BindGroup, BindGroupLayout, Buffer, BufferUsages, CommandEncoder, ComputePipeline};

/// Threads in a workgroup.
pub const GROUP_THREADS: u32 = 128;
/// Their workgroups fit one dimension of a dispatch.
pub const MOST_THREADS: u32 = 1 << 22;
/// Far longer than any batch takes. It keeps a hung card from hanging the run.
const PATIENCE: Duration = Duration::from_secs(120);
const TIMESTAMPS: wgpu::Features =
    wgpu::Features::TIMESTAMP_QUERY.union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);

pub struct Device {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The first error that no scope caught, or the loss of the device. Nothing is trusted after it.
    broken: Arc<OnceLock<String>>,
    /// Otherwise uniforms are bound as storage. lavapipe compiles a shader again for each value of its uniforms, and
    /// keeps every copy.
    has_uniforms: bool,
}

#[derive(Clone, Copy)]
pub enum BufferAccess {
    Read,
    Write,
    Uniform,
}

pub fn unjudged(reason: impl std::fmt::Display) -> JudgeError {
    JudgeError::Unjudged(format!("GPU: {reason}"))
}

impl Device {
    pub fn open(adapter: &Adapter) -> Result<Self, JudgeError> {
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: adapter.handle.limits(),
            required_features: adapter.handle.features() & (TIMESTAMPS | wgpu::Features::SHADER_INT64),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor))
            .map_err(|error| JudgeError::Fatal(format!("cannot open {adapter}: {error}")))?;
        let broken = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (broken.clone(), broken.clone());
        device.on_uncaptured_error(Arc::new(move |error| drop(on_error.set(error.to_string()))));
        device.set_device_lost_callback(move |_, message| drop(on_loss.set(format!("the device was lost: {message}"))));
        Ok(Self { device, queue, broken, has_uniforms: adapter.hardware })
    }

    pub fn is_broken(&self) -> bool {
        self.broken.get().is_some()
    }

    pub fn has_wide_integers(&self) -> bool {
        self.device.features().contains(wgpu::Features::SHADER_INT64)
    }

    pub fn destroy(&self) {
        self.device.destroy();
    }

    /// A device that refuses work, or does not return it, is given no more.
    fn give_up(&self, cause: impl std::fmt::Display) -> JudgeError {
        unjudged(self.broken.get_or_init(|| format!("the device was lost: {cause}")))
    }

    /// Room for timestamps and a buffer to resolve them into, if the adapter has them.
    pub fn timestamps(&self, count: u32) -> Option<(wgpu::QuerySet, Buffer)> {
        self.device.features().contains(TIMESTAMPS).then(|| {
            let set = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
            let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
            (self.device.create_query_set(&set), self.allocate(u64::from(count * wgpu::QUERY_SIZE), usage))
        })
    }

    pub fn tick_seconds(&self) -> f64 {
        f64::from(self.queue.get_timestamp_period()) * 1e-9
    }

    /// The size of the largest buffer that a shader can see.
    pub fn binding_bytes(&self) -> u64 {
        let limits = self.device.limits();
        limits.max_buffer_size.min(limits.max_storage_buffer_binding_size)
    }

    /// Runs `work`, and drops its result if the device reported any error meanwhile.
    pub fn checked<T>(&self, work: impl FnOnce() -> Result<T, JudgeError>) -> Result<T, JudgeError> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let result = work();
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match self.broken.get().cloned().or(errors.first().map(ToString::to_string)) {
            Some(reason) => Err(unjudged(reason)),
            None => result,
        }
    }

    /// A zeroed buffer for shaders.
    pub fn buffer(&self, bytes: u64) -> Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.allocate(bytes, usage)
    }

    /// A buffer that [`Self::finish`] can read.
    pub fn readback(&self, bytes: u64) -> Buffer {
        self.allocate(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    fn allocate(&self, size: u64, usage: BufferUsages) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    /// An array for shaders. An empty one gets a zeroed element, since a binding cannot be empty.
    pub fn upload<T: bytemuck::Pod>(&self, items: &[T]) -> Buffer {
        let buffer = self.buffer(size_of_val(items).max(size_of::<T>()) as u64);
        self.write(&buffer, items);
        buffer
    }

    /// Room for `count` items, or for one.
    pub fn zeroed<T>(&self, count: u32) -> Buffer {
        self.buffer(u64::from(count.max(1)) * size_of::<T>() as u64)
    }

    pub fn uniform<T: bytemuck::Pod>(&self, item: T) -> Buffer {
        let buffer = self.buffer(size_of::<T>().next_multiple_of(16) as u64);
        self.write(&buffer, &[item]);
        buffer
    }

    pub fn write<T: bytemuck::Pod>(&self, buffer: &Buffer, items: &[T]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(items));
    }

    pub fn layout(&self, bindings: &[BufferAccess]) -> BindGroupLayout {
        let entry = |(binding, access): (u32, &BufferAccess)| {
            let ty = match access {
                BufferAccess::Uniform if self.has_uniforms => wgpu::BufferBindingType::Uniform,
                BufferAccess::Read | BufferAccess::Uniform => wgpu::BufferBindingType::Storage { read_only: true },
                BufferAccess::Write => wgpu::BufferBindingType::Storage { read_only: false },
            };
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
    }

    pub fn bind(&self, layout: &BindGroupLayout, buffers: &[&Buffer]) -> BindGroup {
        let entries = (0..).zip(buffers);
        let entries =
            entries.map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries.collect::<Vec<_>>(),
        })
    }

    #[allow(unsafe_code)]
    pub fn compile(&self, source: &str, entry: &str, groups: &[&BindGroupLayout]) -> ComputePipeline {
        let label = Some(entry);
        let source = if self.has_uniforms { source.into() } else { source.replace("var<uniform>", "var<storage>") };
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop ends. Ours have bounds, and those of a user's shader count their steps.
        let module =
            unsafe { self.device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let groups: Vec<_> = groups.iter().copied().map(Some).collect();
        let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &groups, immediate_size: 0 };
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&layout)),
            module: &module,
            entry_point: Some(entry),
            compilation_options: Default::default(),
            cache: None,
        })
    }

    pub fn encoder(&self) -> CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub fn submit(&self, encoder: CommandEncoder) -> Result<wgpu::SubmissionIndex, JudgeError> {
        self.queue.submit([encoder.finish()]).ok_or_else(|| self.give_up("it refused a batch"))
    }

    /// Submits the commands, waits for them, and shows `read` the words of `readback`.
    pub fn finish<T>(
        &self,
        encoder: CommandEncoder,
        readback: &Buffer,
        read: impl FnOnce(&[u32]) -> T,
    ) -> Result<T, JudgeError> {
        let (sender, mapped) = mpsc::channel();
        let submission = self.submit(encoder)?;
        readback.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(PATIENCE) };
        // wgpu panics if the driver loses the device during the wait.
        let waited = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
        waited.map_err(|_| self.give_up("the driver failed"))?.map_err(|error| self.give_up(error))?;
        // Another lane's poll may be the one that runs the callback.
        mapped.recv_timeout(PATIENCE).map_err(|error| self.give_up(error))?.map_err(|error| self.give_up(error))?;
        let result = read(bytemuck::cast_slice(&readback.get_mapped_range(..).map_err(|error| self.give_up(error))?));
        readback.unmap();
        Ok(result)
    }
}

/// Runs at least `threads` threads. Later passes see what they wrote.
pub fn dispatch(encoder: &mut CommandEncoder, pipeline: &ComputePipeline, groups: &[&BindGroup], threads: u32) {
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(pipeline);
    for (index, group) in (0..).zip(groups) {
        pass.set_bind_group(index, *group, &[]);
    }
    pass.dispatch_workgroups(threads.div_ceil(GROUP_THREADS), 1, 1);
}
