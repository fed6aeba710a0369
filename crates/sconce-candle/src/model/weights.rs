//! Where each tensor lies in a model's files. The decoder asks by GGUF's names, whichever format holds them.

use crate::Error;
use candle_core::{
    Device, Tensor,
    quantized::{GgmlDType, QStorage, QTensor, gguf_file::Content},
};
use positioned_io::ReadAt;
use safetensors::{Dtype, tensor::Metadata};
use std::{
    collections::HashMap,
    fs::File,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The limit that the safetensors format sets.
const HEADER_BYTES: u64 = 100_000_000;

/// The names of transformers, and GGUF's for the same tensors.
const NAMES: [(&str, &str); 18] = [
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.qkv_proj", "attn_qkv"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.gate_up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// One tensor in a file. A vector counts as a column.
#[derive(Clone)]
pub(crate) struct Stored {
    file: Arc<(PathBuf, File)>,
    /// As the file has it.
    name: String,
    offset: u64,
    pub dtype: GgmlDType,
    pub shape: [usize; 2],
    /// The rows of each head of this size alternate between the head's two halves.
    interleaved: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Weights {
    /// The first file, for errors.
    path: PathBuf,
    tensors: HashMap<String, Stored>,
    pub is_gguf: bool,
}

pub(super) fn open(path: &Path) -> Result<Arc<(PathBuf, File)>, Error> {
    Ok(Arc::new((path.to_owned(), File::open(path).map_err(|cause| Error::bad_file(path, cause))?)))
}

fn gguf_name(name: &str, is_gemma: bool) -> Option<String> {
    let mut name = name;
    while let Some(rest) = name.strip_prefix("model.").or(name.strip_prefix("language_model.")) {
        name = rest;
    }
    let (layer, name) = match name.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) {
        Some((layer, rest)) => (format!("blk.{layer}."), rest),
        None => (String::new(), name),
    };
    let (part, kind) = name.rsplit_once('.')?;
    let part = NAMES.iter().find(|names| names.0 == part)?.1;
    // Only Gemma normalises the attention's output. Elsewhere that name is the norm before the feed-forward layer.
    Some(format!("{layer}{}.{kind}", if part == "post_attention_norm" && !is_gemma { "ffn_norm" } else { part }))
}

fn read_header(file: &File) -> io::Result<(u64, Metadata)> {
    let mut length = [0; 8];
    file.read_exact_at(0, &mut length)?;
    let length = Some(u64::from_le_bytes(length)).filter(|&length| length <= HEADER_BYTES);
    let mut header =
        vec![0; length.ok_or_else(|| io::Error::other("it has no header; is it a Git LFS pointer?"))? as usize];
    file.read_exact_at(8, &mut header)?;
    Ok((8 + header.len() as u64, serde_json::from_slice(&header)?))
}

impl Weights {
    pub fn from_safetensors(paths: &[PathBuf], is_gemma: bool) -> Result<Self, Error> {
        let mut weights = Self { path: paths.first().cloned().unwrap_or_default(), ..Self::default() };
        for path in paths {
            let file = open(path)?;
            let (start, header) = read_header(&file.1)
                .map_err(|cause| Error::bad_file(path, format!("it is not a whole safetensors file: {cause}")))?;
            for (name, info) in header.tensors() {
                let Some(key) = gguf_name(&name, is_gemma) else { continue };
                let dtype = match info.dtype {
                    Dtype::F32 => GgmlDType::F32,
                    Dtype::F16 => GgmlDType::F16,
                    Dtype::BF16 => GgmlDType::BF16,
                    other => return Err(Error::bad_file(path, format!("`{name}` is {other}, not F32, F16 or BF16"))),
                };
                let offset = start.saturating_add(info.data_offsets.0 as u64);
                weights.tensors.insert(key, Stored::new(&file, name, offset, dtype, &info.shape)?);
            }
        }
        Ok(weights)
    }

    /// Adds the tensors of one GGUF file.
    pub fn add_gguf(&mut self, file: &Arc<(PathBuf, File)>, content: &Content) -> Result<(), Error> {
        if !self.is_gguf {
            (self.path, self.is_gguf) = (file.0.clone(), true);
        }
        for (name, info) in &content.tensor_infos {
            let offset = content.tensor_data_offset.saturating_add(info.offset);
            let stored = Stored::new(file, name.clone(), offset, info.ggml_dtype, info.shape.dims())?;
            self.tensors.insert(name.clone(), stored);
        }
        Ok(())
    }

    /// GGUF's `llama` architecture reorders the rows of queries and keys, to rotate neighbours in place of halves.
    pub fn set_interleaved(&mut self, dimension: usize) {
        let turned = self.tensors.iter_mut().filter(|(name, _)| name.contains(".attn_q.") || name.contains(".attn_k."));
        turned.for_each(|(_, stored)| stored.interleaved = Some(dimension));
    }

    pub fn find(&self, name: &str) -> Option<&Stored> {
        self.tensors.get(name)
    }

    pub fn get(&self, name: &str, shape: [usize; 2]) -> Result<&Stored, Error> {
        let stored = self.find(name).ok_or_else(|| {
            let theirs = NAMES.iter().find(|names| name.split('.').any(|part| part == names.1) && !self.is_gguf);
            let also = theirs.map_or(String::new(), |names| format!(" (`{}`)", names.0));
            Error::bad_file(&self.path, format!("the model lacks the tensor `{name}`{also}"))
        })?;
        if stored.shape != shape {
            return Err(
                stored.fault(format!("has the shape {:?}, but the configuration needs {shape:?}", stored.shape))
            );
        }
        Ok(stored)
    }
}

impl Stored {
    fn new(
        file: &Arc<(PathBuf, File)>,
        name: String,
        offset: u64,
        dtype: GgmlDType,
        dims: &[usize],
    ) -> Result<Self, Error> {
        let columns = dims.iter().skip(1).fold(1, |product: usize, &size| product.saturating_mul(size));
        let shape = [dims.first().copied().unwrap_or(1), columns];
        let stored = Self { file: file.clone(), name, offset, dtype, shape, interleaved: None };
        if columns % dtype.block_size() != 0 {
            return Err(stored.fault(format!("has rows that are not whole blocks of {dtype:?}")));
        }
        let end = offset.saturating_add(stored.row_bytes().saturating_mul(shape[0]) as u64);
        match file.1.metadata() {
            Ok(metadata) if end <= metadata.len() => Ok(stored),
            Ok(_) => Err(stored.fault("lies beyond its end, so the file is cut short")),
            Err(cause) => Err(Error::bad_file(&file.0, cause)),
        }
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::bad_file(&self.file.0, format!("the tensor `{}` {cause}", self.name))
    }

    fn row_bytes(&self) -> usize {
        (self.shape[1] / self.dtype.block_size()).saturating_mul(self.dtype.type_size())
    }

    /// Replaces the contents of `bytes` by some rows.
    pub fn read(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<(), Error> {
        let width = self.row_bytes();
        let read = |first: usize, bytes: &mut [u8]| {
            let outcome = self.file.1.read_exact_at(self.offset + (first * width) as u64, bytes);
            outcome.map_err(|cause| self.fault(format!("cannot be read: {cause}")))
        };
        bytes.resize(rows.len() * width, 0);
        let Some(head) = self.interleaved else { return read(rows.start, bytes) };
        let first = rows.start / head * head;
        let mut heads = vec![0; (rows.end.next_multiple_of(head) - first) * width];
        read(first, &mut heads)?;
        for (row, bytes) in rows.zip(bytes.chunks_mut(width)) {
            let source = row / head * head + row % (head / 2) * 2 + row % head / (head / 2);
            bytes.copy_from_slice(&heads[(source - first) * width..][..width]);
        }
        Ok(())
    }

    /// Some rows as they are stored.
    pub fn load(&self, rows: Range<usize>, device: &Device) -> Result<QTensor, Error> {
        let (mut bytes, shape) = (Vec::new(), (rows.len(), self.shape[1]));
        self.read(rows, &mut bytes)?;
        Ok(QTensor::new(QStorage::from_data((&bytes).into(), device, self.dtype)?, shape)?)
    }

    /// Some rows in f32, on the CPU.
    pub fn floats(&self, rows: Range<usize>) -> Result<Tensor, Error> {
        Ok(self.load(rows, &Device::Cpu)?.dequantize(&Device::Cpu)?)
    }

    pub fn to_vec(&self) -> Result<Vec<f32>, Error> {
        Ok(self.floats(0..self.shape[0])?.flatten_all()?.to_vec1()?)
    }
}
