//! Matrices of weights: how they are loaded for a back end, and their products.

use super::backend::{Backend, rows_like, with_floats};
use crate::{
    Error, Quantization,
    model::{Stored, Weights},
};
use candle_core::{
    DType, Device, Module, Result, Tensor,
    quantized::{GgmlDType, QMatMul, QStorage, QTensor},
};
use rayon::prelude::*;
use sconce::Token;
use sconce_kernel::{Arena, Encoding, Kernel, Matrix, Wanted};
use std::ops::Range;

/// How many rows a thread quantises at a time, for a GPU.
const PIECE_ROWS: usize = 64;

/// Matrices that take the same input. Their outputs stand side by side.
pub(super) struct Linear {
    parts: Parts,
    bias: Option<Tensor>,
}

enum Parts {
    Packed(Kernel, Vec<Matrix>),
    Tensors(Vec<QMatMul>),
}

pub(super) struct Loader<'a> {
    pub weights: &'a Weights,
    pub backend: &'a Backend,
    pub arena: Arena,
    /// Whether the model's activations can be too large for f16.
    pub needs_range: bool,
}

fn encoding(dtype: GgmlDType) -> Option<Encoding> {
    match dtype {
        GgmlDType::F32 => Some(Encoding::F32),
        GgmlDType::F16 => Some(Encoding::F16),
        GgmlDType::BF16 => Some(Encoding::Bf16),
        GgmlDType::Q8_0 => Some(Encoding::Q8_0),
        GgmlDType::Q4_0 => Some(Encoding::Q4_0),
        GgmlDType::Q4_1 => Some(Encoding::Q4_1),
        GgmlDType::Q4K => Some(Encoding::Q4K),
        _ => None,
    }
}

fn float_type(dtype: GgmlDType) -> Option<DType> {
    match dtype {
        GgmlDType::F32 => Some(DType::F32),
        GgmlDType::F16 => Some(DType::F16),
        GgmlDType::BF16 => Some(DType::BF16),
        _ => None,
    }
}

/// The bytes of some rows in another format.
fn converted(stored: &Stored, rows: Range<usize>, format: GgmlDType) -> std::result::Result<Vec<u8>, Error> {
    let floats = stored.floats(rows)?;
    if format == GgmlDType::F32 {
        return Ok(with_floats(&floats, |floats| bytemuck::cast_slice(floats).to_vec())?);
    }
    Ok(QTensor::quantize(&floats, format)?.data()?.into_owned())
}

impl Loader<'_> {
    fn pack(&self, kernel: Kernel, stored: &Stored, format: GgmlDType) -> std::result::Result<Matrix, Error> {
        // The kernel itself makes 8-bit weights of floats. Formats that it cannot multiply are widened to that.
        let to_bytes = format == GgmlDType::Q8_0 || encoding(format).is_none();
        let given = Some(if to_bytes { stored.dtype } else { format }).filter(|&given| encoding(given).is_some());
        let given = given.unwrap_or(GgmlDType::F32);
        kernel.pack(&self.arena, stored.shape, encoding(given).unwrap_or(Encoding::F32), to_bytes, |rows, bytes| {
            if given == stored.dtype {
                return stored.read(rows, bytes);
            }
            converted(stored, rows, given).map(|converted| *bytes = converted)
        })
    }

    /// The type in which candle multiplies weights that are stored as `stored`.
    fn product_type(&self, stored: DType) -> DType {
        let device = &self.backend.device;
        // Older GPUs lack the kernels for bf16, and only trying one tells.
        let has_bf16 = || {
            let one = Tensor::new(&[[half::bf16::ONE]], device);
            one.and_then(|one| one.index_select(&Tensor::new(&[0u32], device)?, 0)?.matmul(&one)).is_ok()
        };
        match stored {
            _ if device.is_cpu() || stored == DType::F32 => DType::F32,
            _ if (stored == DType::BF16 || self.needs_range) && has_bf16() => DType::BF16,
            _ if self.needs_range => DType::F32,
            _ => DType::F16,
        }
    }

    fn upload(&self, stored: &Stored, format: GgmlDType) -> std::result::Result<QMatMul, Error> {
        let (device, rows, mut bytes) = (&self.backend.device, stored.shape[0], Vec::new());
        if let Some(dtype) = float_type(format) {
            stored.read(0..rows, &mut bytes)?;
            let tensor = Tensor::from_raw_buffer(&bytes, dtype, &stored.shape, &Device::Cpu)?;
            return Ok(QMatMul::Tensor(tensor.to_dtype(self.product_type(dtype))?.to_device(device)?));
        }
        if format == stored.dtype {
            return Ok(QMatMul::from_qtensor(stored.load(0..rows, device)?)?);
        }
        let pieces = (0..rows).into_par_iter().step_by(PIECE_ROWS);
        let pieces = pieces.map(|first| converted(stored, first..rows.min(first + PIECE_ROWS), format));
        bytes = pieces.collect::<std::result::Result<Vec<_>, _>>()?.concat();
        Ok(QMatMul::from_qtensor(QTensor::new(QStorage::from_data((&bytes).into(), device, format)?, &stored.shape)?)?)
    }

    /// `parts` has each matrix's name and number of rows. Only floats are quantised.
    pub fn linear(
        &self,
        parts: &[(String, usize)],
        columns: usize,
        quantize: Quantization,
    ) -> std::result::Result<Linear, Error> {
        let stored = parts.iter().map(|(name, rows)| {
            let stored = self.weights.get(&format!("{name}.weight"), [*rows, columns])?;
            let mut fitting = quantize.formats().iter().filter(|format| columns.is_multiple_of(format.block_size()));
            Ok((stored, *fitting.next().filter(|_| float_type(stored.dtype).is_some()).unwrap_or(&stored.dtype)))
        });
        let stored = stored.collect::<std::result::Result<Vec<_>, Error>>()?.into_iter();
        let loaded = match self.backend.kernel {
            Some(kernel) => {
                let packed = stored.map(|(stored, format)| self.pack(kernel, stored, format));
                Parts::Packed(kernel, packed.collect::<std::result::Result<_, _>>()?)
            }
            None => Parts::Tensors(
                stored.map(|(stored, format)| self.upload(stored, format)).collect::<std::result::Result<_, _>>()?,
            ),
        };
        let mut biases = Vec::new();
        if parts.iter().any(|part| self.weights.find(&format!("{}.bias", part.0)).is_some()) {
            for (name, rows) in parts {
                biases.extend(self.weights.get(&format!("{name}.bias"), [*rows, 1])?.to_vec()?);
            }
        }
        let bias = (!biases.is_empty()).then(|| Tensor::new(biases, &self.backend.device)).transpose()?;
        Ok(Linear { parts: loaded, bias })
    }
}

impl Linear {
    /// Outputs that are not `wanted` may have any value.
    pub fn apply(&self, backend: &Backend, rows: &Tensor, wanted: Option<Wanted>) -> Result<Tensor> {
        let product = match &self.parts {
            Parts::Packed(kernel, parts) => {
                rows_like(rows, with_floats(rows, |rows| kernel.multiply(parts, rows, wanted))?)?
            }
            Parts::Tensors(parts) => {
                let products = parts.iter().map(|part| match part {
                    QMatMul::Tensor(weights) => part.forward(&rows.to_dtype(weights.dtype())?)?.to_dtype(DType::F32),
                    _ => part.forward(rows),
                });
                Tensor::cat(&products.collect::<Result<Vec<_>>>()?, 1)?
            }
        };
        self.bias.as_ref().map_or(Ok(product.clone()), |bias| backend.add(&product, bias))
    }

    /// The first matrix's row for each token.
    pub fn embed(&self, tokens: &[Token], device: &Device) -> Result<Tensor> {
        match &self.parts {
            Parts::Packed(_, parts) => {
                let mut values = Vec::new();
                tokens.iter().for_each(|&token| parts[0].read_row(token as usize, &mut values));
                Tensor::from_vec(values, (tokens.len(), ()), device)
            }
            Parts::Tensors(parts) => parts[0].embedding(&Tensor::new(tokens, device)?)?.to_dtype(DType::F32),
        }
    }
}
