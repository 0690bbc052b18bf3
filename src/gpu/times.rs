//! Where an adapter's time goes.

use super::device::Device;
use wgpu::{Buffer, CommandEncoder, QuerySet};

/// Times are in seconds, summed over lanes that overlap.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuTimes {
    pub shader_build: f64,
    /// Listing and uploading the judge's tables and the audit's bytes.
    pub tables: f64,
    /// The judge, the audit and the reduction, by the adapter's clock if it has one.
    pub kernels: Option<[f64; 3]>,
    /// Turning what came back into diagram nodes.
    pub read_back: f64,
    pub audited: u64,
    /// How many states counted the judge's look-ups of a location, and the sum.
    pub sampled: u64,
    pub look_ups: u64,
}

impl GpuTimes {
    pub fn add(&mut self, more: Self) {
        self.shader_build += more.shader_build;
        self.tables += more.tables;
        if let Some(more) = more.kernels {
            self.kernels.get_or_insert_default().iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        self.read_back += more.read_back;
        self.audited += more.audited;
        self.sampled += more.sampled;
        self.look_ups += more.look_ups;
    }
}

/// Timestamps around a batch's three stages. It does nothing on an adapter that has none.
pub struct Stopwatch(Option<(QuerySet, Buffer)>);

impl Stopwatch {
    const MARKS: u32 = 4;
    pub const BYTES: u64 = (Self::MARKS * wgpu::QUERY_SIZE) as u64;

    pub fn new(device: &Device) -> Self {
        Self(device.timestamps(Self::MARKS))
    }

    pub fn mark(&self, encoder: &mut CommandEncoder, number: u32) {
        if let Some((set, _)) = &self.0 {
            encoder.write_timestamp(set, number);
        }
    }

    pub fn copy(&self, encoder: &mut CommandEncoder, to: &Buffer, offset: u64) {
        if let Some((set, resolved)) = &self.0 {
            encoder.resolve_query_set(set, 0..Self::MARKS, resolved, 0);
            encoder.copy_buffer_to_buffer(resolved, 0, to, offset, Self::BYTES);
        }
    }

    /// The seconds between the marks, from the words that [`Self::copy`] left.
    pub fn laps(&self, device: &Device, readings: &[u32]) -> Option<[f64; 3]> {
        let ticks: [u64; Self::MARKS as usize] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(readings));
        let lap = |at: usize| ticks[at + 1].saturating_sub(ticks[at]) as f64 * device.tick_seconds();
        self.0.as_ref().map(|_| std::array::from_fn(lap))
    }
}
