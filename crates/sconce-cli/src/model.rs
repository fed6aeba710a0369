//! The model on the command line, and where it runs.

use sconce_candle::{DEFAULT_MODEL, DeviceKind, Error, Generator, GeneratorOptions, Model, Quantization};
use std::num::NonZeroUsize;

#[derive(clap::Args)]
#[group(id = "running")]
#[command(next_help_heading = "Model")]
pub struct Arguments {
    /// A preset such as smollm2-1.7b, a model on the Hugging Face hub, a folder, or a GGUF file
    #[arg(long, value_name = "PRESET|HUB_ID|FOLDER|FILE.gguf", default_value = DEFAULT_MODEL)]
    model: String,
    /// auto, cpu, cuda or metal
    #[arg(long, default_value = "auto")]
    device: DeviceKind,
    /// The CPU's threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Quantise weights that are stored as floats: none, q8_0, q4_0, q4_1 or q4_k [default: q8_0 for a preset on the
    /// CPU, and else none]
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<Quantization>,
    /// The most documents that are written at once [default: 16 on the CPU, 128 on a GPU]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
}

impl Arguments {
    /// Without the folders of this machine.
    pub fn name(&self) -> String {
        let path = std::path::Path::new(&self.model);
        path.file_name()
            .filter(|_| path.exists())
            .map_or(self.model.clone(), |name| name.to_string_lossy().into_owned())
    }

    pub fn open(&self) -> Result<Model, Error> {
        self.device.check()?;
        Model::open(&self.model)
    }

    pub fn load(&self, model: &Model) -> Result<Generator, Error> {
        let &Self { device, threads, quantize, batch_size, .. } = self;
        Generator::load_with(model, GeneratorOptions { device, threads, quantize, batch_size, ..Default::default() })
    }
}
