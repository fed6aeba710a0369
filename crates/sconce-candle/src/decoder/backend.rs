//! The steps between the matrix products, each by sconce's CPU kernels or by candle's operations on any device.

use candle_core::{D, Device, Result, Storage, Tensor};
use sconce_kernel::{Activation, Kernel};

/// Activations are f32 on every device.
#[derive(Clone)]
pub(crate) struct Backend {
    pub device: Device,
    /// Only on the CPU. Without it the CPU runs what a GPU would, which is how tests reach that path.
    pub kernel: Option<Kernel>,
}

/// Lends the values of an f32 tensor on the CPU.
pub(crate) fn with_floats<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { candle_core::bail!("the tensor is not on the CPU") };
    Ok(read(&storage.as_slice()?[layout.start_offset()..][..tensor.elem_count()]))
}

/// A tensor on the CPU with as many rows as `like`.
pub(super) fn rows_like(like: &Tensor, values: Vec<f32>) -> Result<Tensor> {
    Tensor::from_vec(values, (like.dim(0)?, ()), &Device::Cpu)
}

impl Backend {
    pub fn new(device: Device) -> Self {
        Self { kernel: device.is_cpu().then(Kernel::best), device }
    }

    pub fn name(&self) -> String {
        match (self.kernel, &self.device) {
            (Some(kernel), _) => format!("cpu ({})", kernel.name()),
            (None, Device::Cpu) => "cpu".into(),
            (None, Device::Cuda(_)) => "cuda".into(),
            (None, Device::Metal(_)) => "metal".into(),
        }
    }

    /// `addend` has the same shape, or is one row.
    pub(super) fn add(&self, rows: &Tensor, addend: &Tensor) -> Result<Tensor> {
        if self.kernel.is_none() {
            return rows.broadcast_add(addend);
        }
        // candle would hand a large sum to a second pool of threads, which fights the first for the cores.
        let mut sums = with_floats(rows, <[f32]>::to_vec)?;
        with_floats(addend, |addend| {
            sums.chunks_mut(addend.len()).for_each(|sums| sums.iter_mut().zip(addend).for_each(|(sum, x)| *sum += x));
        })?;
        rows_like(rows, sums)
    }

    /// Normalises along the last dimension.
    pub(super) fn norm(&self, rows: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
        let Some(kernel) = self.kernel else { return candle_nn::ops::rms_norm(&rows.contiguous()?, weight, epsilon) };
        let values = with_floats(rows, |rows| with_floats(weight, |weight| kernel.norm(rows, weight, epsilon)))??;
        Tensor::from_vec(values, rows.shape(), &Device::Cpu)
    }

    /// Each row holds gates, and then as many values.
    pub(super) fn gate(&self, activation: Activation, rows: &Tensor) -> Result<Tensor> {
        let width = rows.dim(1)? / 2;
        if let Some(kernel) = self.kernel {
            return rows_like(rows, with_floats(rows, |rows| kernel.gate(activation, rows, width))?);
        }
        let (gates, values) = (rows.narrow(D::Minus1, 0, width)?, rows.narrow(D::Minus1, width, width)?);
        values * if activation == Activation::Silu { gates.silu()? } else { gates.gelu()? }
    }

    /// Squeezes values by tanh to stay below the cap.
    pub(super) fn cap(&self, values: Tensor, cap: Option<f32>) -> Result<Tensor> {
        match (cap, self.kernel) {
            (None, _) => Ok(values),
            (Some(cap), Some(kernel)) => rows_like(&values, with_floats(&values, |values| kernel.cap(values, cap))?),
            (Some(cap), None) => (values / f64::from(cap))?.clamp(-20f32, 20f32)?.tanh()? * f64::from(cap),
        }
    }
}
