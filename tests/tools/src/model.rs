//! Llama-shaped models with random Q4_0 weights, which run as real ones do and need no download.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::cache::Cache;

/// GGUF starts each tensor at a multiple of this.
const ALIGNMENT: usize = 32;
/// A Q4_0 block is a 16-bit scale and 32 four-bit weights.
const BLOCK_BYTES: usize = 18;
const BLOCK_WEIGHTS: usize = 32;
/// 0.004 as a half-precision number, which keeps the activations finite.
const SCALE: u16 = 0x1c19;

/// A model's name and dimensions.
#[derive(Clone, Copy)]
pub struct Model {
    /// The number of parameters, such as `7B`.
    pub name: &'static str,
    layers: usize,
    width: usize,
    feed_forward: usize,
    heads: usize,
    key_heads: usize,
    vocabulary: usize,
}

enum Tensor {
    Matrix { rows: usize, columns: usize },
    Ones(usize),
}

impl Model {
    /// Small enough for lavapipe.
    pub const TINY: Self = Self::new("2M", [2, 256, 512, 4, 2, 1024]);
    /// Decoding this model on a GPU is CPU-bound.
    pub const SMALL: Self = Self::new("135M", [30, 576, 1536, 9, 3, 49152]);
    /// Decoding this model is GPU-bound.
    pub const LARGE: Self = Self::new("7B", [32, 4096, 14336, 32, 8, 32000]);

    const fn new(name: &'static str, shape: [usize; 6]) -> Self {
        let [layers, width, feed_forward, heads, key_heads, vocabulary] = shape;
        Self { name, layers, width, feed_forward, heads, key_heads, vocabulary }
    }

    /// Returns the path of the model's GGUF file, which is written on first use.
    pub fn file(&self, cache: &Cache) -> Result<PathBuf> {
        let path = cache.folder().join(format!("random-{}.gguf", self.name));
        if !path.exists() {
            let partial = NamedTempFile::new_in(cache.folder())?;
            let written = self.write(partial.as_file());
            written.with_context(|| format!("cannot write {}", path.display()))?;
            partial.persist(&path)?;
        }
        Ok(path)
    }

    fn write(&self, file: &File) -> Result<()> {
        let tensors = self.tensors();
        let mut file = BufWriter::new(file);
        file.write_all(&self.header(&tensors))?;
        // Every matrix is a window on the same random blocks, so only the disk limits the speed.
        let largest = tensors.iter().map(|(_, tensor)| tensor.bytes()).max().unwrap_or(0);
        let blocks = random_blocks(largest / BLOCK_BYTES + tensors.len());
        for (index, (_, tensor)) in tensors.iter().enumerate() {
            match tensor {
                Tensor::Matrix { .. } => {
                    file.write_all(&blocks[index * BLOCK_BYTES..][..tensor.bytes()])?;
                }
                Tensor::Ones(count) => file.write_all(&1_f32.to_le_bytes().repeat(*count))?,
            }
        }
        Ok(file.flush()?)
    }

    fn tensors(&self) -> Vec<(String, Tensor)> {
        let Self { width, feed_forward, vocabulary, .. } = *self;
        let key_width = width / self.heads * self.key_heads;
        let matrix = |rows, columns| Tensor::Matrix { rows, columns };
        let ends = [
            ("token_embd", matrix(vocabulary, width)),
            ("output", matrix(vocabulary, width)),
            ("output_norm", Tensor::Ones(width)),
        ];
        let layer = |index| {
            [
                ("attn_norm", Tensor::Ones(width)),
                ("attn_q", matrix(width, width)),
                ("attn_k", matrix(key_width, width)),
                ("attn_v", matrix(key_width, width)),
                ("attn_output", matrix(width, width)),
                ("ffn_norm", Tensor::Ones(width)),
                ("ffn_gate", matrix(feed_forward, width)),
                ("ffn_up", matrix(feed_forward, width)),
                ("ffn_down", matrix(width, feed_forward)),
            ]
            .map(|(name, tensor)| (format!("blk.{index}.{name}.weight"), tensor))
        };
        let ends = ends.map(|(name, tensor)| (format!("{name}.weight"), tensor));
        ends.into_iter().chain((0..self.layers).flat_map(layer)).collect()
    }

    /// Everything before the weights, in version 3 of the format.
    fn header(&self, tensors: &[(String, Tensor)]) -> Vec<u8> {
        let word = |value: usize| (value as u32).to_le_bytes().to_vec();
        let long = |value: usize| (value as u64).to_le_bytes().to_vec();
        let text = |text: &str| [long(text.len()), text.into()].concat();
        // Each value is preceded by the number of its type.
        let integer = |value| [word(4), word(value)].concat();
        let real = |value: f32| [word(6), value.to_le_bytes().into()].concat();
        let string = |value| [word(8), text(value)].concat();
        let settings = [
            ("general.architecture", string("llama")),
            ("tokenizer.ggml.model", string("none")),
            ("llama.context_length", integer(2048)),
            ("llama.block_count", integer(self.layers)),
            ("llama.embedding_length", integer(self.width)),
            ("llama.feed_forward_length", integer(self.feed_forward)),
            ("llama.attention.head_count", integer(self.heads)),
            ("llama.attention.head_count_kv", integer(self.key_heads)),
            ("llama.attention.layer_norm_rms_epsilon", real(1e-5)),
            ("llama.vocab_size", integer(self.vocabulary)),
        ];

        let mut parts = vec![b"GGUF".into(), word(3), long(tensors.len()), long(settings.len())];
        parts.extend(settings.into_iter().flat_map(|(key, value)| [text(key), value]));
        let mut offset = 0;
        for (name, tensor) in tensors {
            let (axes, element_type) = match *tensor {
                Tensor::Matrix { rows, columns } => (vec![columns, rows], 2),
                Tensor::Ones(count) => (vec![count], 0),
            };
            parts.extend([text(name), word(axes.len())]);
            parts.extend(axes.into_iter().map(long));
            parts.extend([word(element_type), long(offset)]);
            // Our shapes are all multiples of the alignment, so nothing needs padding.
            offset += tensor.bytes();
        }
        let mut header = parts.concat();
        header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
        header
    }
}

impl Tensor {
    fn bytes(&self) -> usize {
        match self {
            Self::Matrix { rows, columns } => rows * columns / BLOCK_WEIGHTS * BLOCK_BYTES,
            Self::Ones(count) => 4 * count,
        }
    }
}

fn random_blocks(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count * BLOCK_BYTES];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    for (index, block) in bytes.chunks_exact_mut(BLOCK_BYTES).enumerate() {
        // Weights run from -8 to 7. Changing signs cancels that bias, which would drown the input.
        let sign = (index.count_ones() as u16 & 1) << 15;
        block[..2].copy_from_slice(&(SCALE | sign).to_le_bytes());
    }
    bytes
}
