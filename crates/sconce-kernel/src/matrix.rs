//! A matrix of weights, repacked from the rows of a model file into [tiles](crate::block).

use crate::{
    Arena, Kernel,
    arena::Region,
    block::{BLOCK, Bytes, Nibbles, Quads, largest, quantize},
    lanes::{Float, LANES, Lanes, with_lanes},
};
use bytemuck::{cast, cast_slice, cast_slice_mut};
use half::{bf16, f16};
use rayon::prelude::*;
use std::{io, ops::Range};

/// About how many bytes a thread reads and repacks at a time. They stay in its cache in between.
const PIECE_BYTES: usize = 128 << 10;

/// How the rows of a model file are stored. The quantised ones are GGUF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the formats' own")]
pub enum Encoding {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q4_0,
    Q4_1,
    Q4K,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F32,
    F16,
    Bf16,
    Bytes,
    Nibbles,
}

/// Weights with one row for each output.
pub struct Matrix {
    pub(crate) format: Format,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    tiles: Region,
}

impl Format {
    fn tile_bytes(self, columns: usize) -> usize {
        match self {
            Self::F32 => 4 * LANES * columns,
            Self::F16 | Self::Bf16 => 2 * LANES * columns,
            Self::Bytes => size_of::<Bytes>() * (columns / BLOCK),
            Self::Nibbles => size_of::<Nibbles>() * (columns / BLOCK),
        }
    }
}

#[inline(always)]
fn half(bytes: &[u8]) -> f16 {
    f16::from_le_bytes([bytes[0], bytes[1]])
}

#[inline(always)]
fn spread(quads: &mut [Quads; 4], lane: usize, values: &[u8]) {
    for (quads, values) in quads.iter_mut().zip(values[..BLOCK / 2].as_chunks().0) {
        quads[lane] = *values;
    }
}

#[inline(always)]
fn pack_bytes(block: &mut Bytes, lane: usize, scale: f16, signed: &[u8]) {
    block.scales[lane] = scale;
    for (quads, values) in block.quads.iter_mut().zip(signed[..BLOCK].as_chunks().0) {
        quads[lane] = (u32::from_ne_bytes(*values) ^ 0x8080_8080).to_ne_bytes();
    }
}

#[inline(always)]
fn pack_floats<const SIZE: usize>(tile: &mut [u8], lane: usize, row: &[u8]) {
    for (column, value) in tile.chunks_exact_mut(SIZE * LANES).zip(row.as_chunks::<SIZE>().0) {
        column.as_chunks_mut().0[lane] = *value;
    }
}

#[inline(always)]
fn pack_quantizing<L: Lanes, F: Float>(lanes: L, tile: &mut [u8], lane: usize, row: &[u8]) {
    for (block, values) in cast_slice_mut::<_, Bytes>(tile).iter_mut().zip(row.chunks_exact(BLOCK * size_of::<F>())) {
        let [low, high]: [[F; LANES]; 2] = bytemuck::pod_read_unaligned(values);
        let values: [f32; BLOCK] = cast([lanes.store(F::load(lanes, &low)), lanes.store(F::load(lanes, &high))]);
        let (scale, bytes) = quantize(lanes, &values, largest(&values));
        pack_bytes(block, lane, f16::from_f32(scale), cast_slice(&bytes));
    }
}

/// Q4_K has eight blocks under two 16-bit factors. Twelve bytes hold a 6-bit scale and a 6-bit minimum for each, and
/// two neighbouring blocks share their bytes, one in the low nibbles and one in the high.
#[inline(always)]
fn pack_q4_k(blocks: &mut [Nibbles], lane: usize, source: &[u8; 144]) {
    let (scale, minimum, six) = (half(source).to_f32(), half(&source[2..]).to_f32(), &source[4..16]);
    for (index, block) in blocks.iter_mut().enumerate() {
        let (own_scale, own_minimum) = match index {
            ..4 => (six[index] & 63, six[index + 4] & 63),
            _ => (six[index + 4] & 15 | six[index - 4] >> 6 << 4, six[index + 4] >> 4 | six[index] >> 6 << 4),
        };
        block.scales[lane] = f16::from_f32(scale * f32::from(own_scale));
        block.offsets[lane] = f16::from_f32(-minimum * f32::from(own_minimum));
        let (shared, shift, mut nibbles) = (&source[16 + index / 2 * BLOCK..][..BLOCK], index % 2 * 4, [0; 16]);
        for (at, nibbles) in nibbles.iter_mut().enumerate() {
            *nibbles = shared[at] >> shift & 15 | shared[at + 16] >> shift << 4;
        }
        spread(&mut block.quads, lane, &nibbles);
    }
}

#[inline(always)]
fn pack_row(lanes: impl Lanes, format: Format, tile: &mut [u8], lane: usize, encoding: Encoding, row: &[u8]) {
    match (encoding, format) {
        (Encoding::F32, Format::Bytes) => pack_quantizing::<_, f32>(lanes, tile, lane, row),
        (Encoding::F16, Format::Bytes) => pack_quantizing::<_, f16>(lanes, tile, lane, row),
        (Encoding::Bf16, Format::Bytes) => pack_quantizing::<_, bf16>(lanes, tile, lane, row),
        (Encoding::F32, _) => pack_floats::<4>(tile, lane, row),
        (Encoding::F16 | Encoding::Bf16, _) => pack_floats::<2>(tile, lane, row),
        (Encoding::Q8_0, _) => {
            for (block, source) in cast_slice_mut::<_, Bytes>(tile).iter_mut().zip(row.as_chunks::<34>().0) {
                pack_bytes(block, lane, half(source), &source[2..]);
            }
        }
        (Encoding::Q4_0, _) => {
            for (block, source) in cast_slice_mut::<_, Nibbles>(tile).iter_mut().zip(row.as_chunks::<18>().0) {
                (block.scales[lane], block.offsets[lane]) = (half(source), f16::from_f32(-8.0 * half(source).to_f32()));
                spread(&mut block.quads, lane, &source[2..]);
            }
        }
        (Encoding::Q4_1, _) => {
            for (block, source) in cast_slice_mut::<_, Nibbles>(tile).iter_mut().zip(row.as_chunks::<20>().0) {
                (block.scales[lane], block.offsets[lane]) = (half(source), half(&source[2..]));
                spread(&mut block.quads, lane, &source[4..]);
            }
        }
        (Encoding::Q4K, _) => {
            for (blocks, source) in cast_slice_mut(tile).chunks_exact_mut(8).zip(row.as_chunks().0) {
                pack_q4_k(blocks, lane, source);
            }
        }
    }
}

impl Kernel {
    /// Packs a matrix of `[rows, columns]`. `read` puts the bytes of a range of rows in its buffer.
    ///
    /// With `quantize`, floats become 8-bit weights if the rows are whole blocks of 32.
    pub fn pack<E: From<io::Error> + Send>(
        self,
        arena: &Arena,
        [rows, columns]: [usize; 2],
        encoding: Encoding,
        quantize: bool,
        read: impl Fn(Range<usize>, &mut Vec<u8>) -> Result<(), E> + Sync,
    ) -> Result<Matrix, E> {
        let format = match encoding {
            Encoding::Q8_0 => Format::Bytes,
            Encoding::Q4_0 | Encoding::Q4_1 | Encoding::Q4K => Format::Nibbles,
            _ if quantize && columns % BLOCK == 0 => Format::Bytes,
            Encoding::F32 => Format::F32,
            Encoding::F16 => Format::F16,
            Encoding::Bf16 => Format::Bf16,
        };
        let tile_bytes = format.tile_bytes(columns);
        let (mut tiles, per_piece) = (arena.take(rows.div_ceil(LANES) * tile_bytes)?, PIECE_BYTES.div_ceil(tile_bytes));
        let pieces = tiles.par_chunks_mut(per_piece * tile_bytes).enumerate();
        pieces.try_for_each_init(Vec::new, |buffer, (index, piece)| {
            let range = index * per_piece * LANES..rows.min((index + 1) * per_piece * LANES);
            read(range.clone(), buffer)?;
            with_lanes!(self, lanes => lanes.enter(#[inline(always)] || {
                for (index, row) in buffer.chunks_exact(buffer.len() / range.len()).enumerate() {
                    let tile = &mut piece[index / LANES * tile_bytes..][..tile_bytes];
                    pack_row(lanes, format, tile, index % LANES, encoding, row);
                }
            }));
            Ok::<_, E>(())
        })?;
        Ok(Matrix { format, rows, columns, tiles })
    }
}

impl Matrix {
    /// The number of outputs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub(crate) fn tile(&self, index: usize) -> &[u8] {
        let bytes = self.format.tile_bytes(self.columns);
        &self.tiles[index * bytes..][..bytes]
    }

    /// Appends one row, as floats.
    pub fn read_row(&self, row: usize, values: &mut Vec<f32>) {
        let (tile, lane) = (self.tile(row / LANES), row % LANES);
        match self.format {
            Format::F32 => values.extend(cast_slice::<_, [f32; LANES]>(tile).iter().map(|column| column[lane])),
            Format::F16 => {
                values.extend(cast_slice::<_, [f16; LANES]>(tile).iter().map(|column| column[lane].to_f32()))
            }
            Format::Bf16 => {
                values.extend(cast_slice::<_, [bf16; LANES]>(tile).iter().map(|column| column[lane].to_f32()));
            }
            Format::Bytes => cast_slice::<_, Bytes>(tile).iter().for_each(|block| {
                let (scale, bytes) = (block.scales[lane].to_f32(), block.quads.iter().flat_map(|quads| quads[lane]));
                values.extend(bytes.map(|byte| scale * (f32::from(byte) - 128.0)));
            }),
            Format::Nibbles => cast_slice::<_, Nibbles>(tile).iter().for_each(|block| {
                let (scale, offset) = (block.scales[lane].to_f32(), block.offsets[lane].to_f32());
                for shift in [0, 4] {
                    let bytes = block.quads.iter().flat_map(|quads| quads[lane]);
                    values.extend(bytes.map(|byte| scale * f32::from(byte >> shift & 15) + offset));
                }
            }),
        }
    }
}
