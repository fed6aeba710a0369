//! The choices in loading and running a model.

use crate::Error;
use candle_core::{Device, quantized::GgmlDType};
use std::{num::NonZeroUsize, str::FromStr};

/// How a [`Generator`](crate::Generator) runs. Set the fields that you need, and fill in the rest with
/// `..GeneratorOptions::default()`.
///
/// The last four change only the speed. On the CPU the output is the same whatever they are.
#[derive(Clone, Copy, Debug)]
pub struct GeneratorOptions {
    /// Where the model runs.
    pub device: DeviceKind,
    /// The CPU's threads. By default, one for each core that the process may use.
    pub threads: Option<NonZeroUsize>,
    /// What becomes of weights that are stored as floats. By default a preset is Q8_0 on the CPU, and the rest is kept.
    pub quantize: Option<Quantization>,
    /// The most documents that are written at once. By default 16 on the CPU and 128 on a GPU.
    pub batch_size: Option<NonZeroUsize>,
    /// Guess the next tokens, and verify them in one pass.
    pub drafts: bool,
    /// Compute a prefix that prompts share only once.
    pub prefix_reuse: bool,
    /// On the CPU, compute only the logits of allowed tokens and their neighbours.
    pub sparse_output: bool,
}

impl Default for GeneratorOptions {
    fn default() -> Self {
        Self {
            device: DeviceKind::Auto,
            threads: None,
            quantize: None,
            batch_size: None,
            drafts: true,
            prefix_reuse: true,
            sparse_output: true,
        }
    }
}

/// Where a model runs. A GPU needs the crate's `cuda` or `metal` feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceKind {
    /// A GPU if the build has its feature and one is present, and else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The first NVIDIA GPU.
    Cuda,
    /// An Apple GPU.
    Metal,
}

impl FromStr for DeviceKind {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            "metal" => Ok(Self::Metal),
            _ => Err("expected auto, cpu, cuda or metal"),
        }
    }
}

impl DeviceKind {
    /// Fails, and says how to get it, if this build lacks the device.
    pub fn check(self) -> Result<(), Error> {
        match self {
            Self::Cuda if !cfg!(feature = "cuda") => {
                Err(Error::MissingFeature { feature: "cuda", needs: "the CUDA toolkit" })
            }
            Self::Metal if !cfg!(feature = "metal") => Err(Error::MissingFeature { feature: "metal", needs: "macOS" }),
            _ => Ok(()),
        }
    }

    /// The device, as candle has it.
    pub fn open(self) -> Result<Device, Error> {
        self.check()?;
        match self {
            Self::Auto => Ok(Self::Cuda.open().or_else(|_| Self::Metal.open()).unwrap_or(Device::Cpu)),
            Self::Cpu => Ok(Device::Cpu),
            Self::Cuda => Device::new_cuda(0).map_err(|cause| Error::Device(cause.to_string())),
            Self::Metal => Device::new_metal(0).map_err(|cause| Error::Device(cause.to_string())),
        }
    }
}

/// A format for weights, with GGUF's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// As they are stored.
    None,
    /// 8 bits and a scale for each 32 weights.
    Q8_0,
    /// 4 bits and a scale for each 32 weights.
    Q4_0,
    /// 4 bits, a scale and an offset for each 32 weights.
    Q4_1,
    /// Like Q4_1, with scales that are searched for. It takes much longer to make.
    Q4K,
}

impl FromStr for Quantization {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match &*name.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "q8_0" => Ok(Self::Q8_0),
            "q4_0" => Ok(Self::Q4_0),
            "q4_1" => Ok(Self::Q4_1),
            "q4_k" | "q4k" => Ok(Self::Q4K),
            _ => Err("expected none, q8_0, q4_0, q4_1 or q4_k"),
        }
    }
}

impl Quantization {
    /// The formats to try, in order: a matrix's rows must be whole blocks.
    pub(crate) fn formats(self) -> &'static [GgmlDType] {
        match self {
            Self::None => &[],
            Self::Q8_0 => &[GgmlDType::Q8_0],
            Self::Q4_0 => &[GgmlDType::Q4_0],
            Self::Q4_1 => &[GgmlDType::Q4_1],
            Self::Q4K => &[GgmlDType::Q4K, GgmlDType::Q4_1],
        }
    }
}
