//! Rotary position embeddings, with the ways in which models stretch them to longer contexts.

use crate::model::Fields;
use candle_core::{D, Device, Result, Tensor};
use std::f64::consts::TAU;

pub(crate) struct Rotation {
    /// Radians for each position, for each pair of dimensions that turns.
    frequencies: Vec<f32>,
    /// A sequence that is longer than this turns at these frequencies instead, from its start.
    long: Option<(usize, Vec<f32>)>,
    gain: f32,
}

/// The cosines and sines of one pass.
pub(super) struct Angles([Tensor; 2]);

impl Rotation {
    pub fn new(fields: Fields, dimension: usize) -> std::result::Result<Self, String> {
        let number = |key| fields.optional::<f64>(key);
        let turning = (dimension as f64 * number("partial_rotary_factor")?.unwrap_or(1.0)) as usize;
        if turning == 0 || turning > dimension || turning % 2 == 1 {
            return Err(format!("{turning} of a head's {dimension} dimensions cannot be rotated in pairs"));
        }
        let (theta, pairs): (f64, _) = (fields.required("rope_theta")?, turning / 2);
        let plain = |pair: usize| theta.powf(-(pair as f64) / pairs as f64);
        let each = |frequency: &dyn Fn(usize) -> f64| Vec::from_iter((0..pairs).map(|pair| frequency(pair) as f32));
        let divided = |key| match fields.required::<Vec<f64>>(key)? {
            factors if factors.len() == pairs => Ok(each(&|pair| plain(pair) / factors[pair])),
            _ => Err(format!("`{key}` must have {pairs} factors")),
        };
        let context = number("max_position_embeddings")?.unwrap_or(1.0);
        let original = number("original_max_position_embeddings")?.unwrap_or(context);
        let (factor, mut gain, mut long) = (number("factor")?.unwrap_or(context / original), 1.0, None);
        // The pairs whose share is 1 are slowed by the whole factor.
        let slowed = |share: &dyn Fn(usize) -> f64| {
            each(&|pair| plain(pair) * (1.0 + share(pair).clamp(0.0, 1.0) * (1.0 / factor - 1.0)))
        };
        let kind = fields.optional::<String>("rope_type")?.or(fields.optional("type")?);
        let frequencies = match kind.as_deref().unwrap_or("default") {
            // Dynamic scaling starts beyond the context, where no sequence gets.
            "default" | "none" | "dynamic" => each(&plain),
            "linear" => slowed(&|_| 1.0),
            "factors" => divided("short_factor")?,
            "llama3" => {
                let (low, high): (f64, f64) =
                    (fields.required("low_freq_factor")?, fields.required("high_freq_factor")?);
                slowed(&|pair| (high - original * plain(pair) / TAU) / (high - low))
            }
            "yarn" => {
                let pair_of = |turns: f64| pairs as f64 * (original / (turns * TAU)).ln() / theta.ln();
                let [fast, slow] =
                    [number("beta_fast")?.unwrap_or(32.0), number("beta_slow")?.unwrap_or(1.0)].map(pair_of);
                let (low, high) =
                    if fields.0["truncate"] == false { (fast, slow) } else { (fast.floor(), slow.ceil()) };
                let (low, high) = (low.max(0.0), high.min(turning as f64 - 1.0));
                let boost = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
                let weights = number("mscale")?.zip(number("mscale_all_dim")?).filter(|&(a, b)| a * b != 0.0);
                gain = number("attention_factor")?.unwrap_or(weights.map_or(boost(1.0), |(a, b)| boost(a) / boost(b)));
                slowed(&|pair| (pair as f64 - low) / (high - low).max(0.001))
            }
            "longrope" | "su" => {
                gain = number("attention_factor")?.unwrap_or((1.0 + factor.max(1.0).ln() / original.ln()).sqrt());
                long = Some((original as usize, divided("long_factor")?));
                divided("short_factor")?
            }
            other => return Err(format!("the rotary scaling `{other}` is not supported")),
        };
        Ok(Self { frequencies, long, gain: gain as f32 })
    }

    /// The most tokens of a sequence that is not long.
    pub fn short_limit(&self) -> usize {
        self.long.as_ref().map_or(usize::MAX, |long| long.0)
    }

    /// Takes each token's position, and whether its sequence is long.
    pub(super) fn angles(&self, places: &[(usize, bool)], device: &Device) -> Result<Angles> {
        let angles = places.iter().flat_map(|&(position, is_long)| {
            let frequencies = self.long.as_ref().filter(|_| is_long).map_or(&self.frequencies, |long| &long.1);
            frequencies.iter().map(move |frequency| (position as f32 * frequency).sin_cos())
        });
        let (cosines, sines): (Vec<_>, Vec<_>) = angles.map(|(sin, cos)| (cos * self.gain, sin * self.gain)).unzip();
        let shape = (places.len(), self.frequencies.len());
        Ok(Angles([Tensor::from_vec(cosines, shape, device)?, Tensor::from_vec(sines, shape, device)?]))
    }
}

impl Angles {
    /// Turns `[tokens, heads, dimension]`.
    pub fn turn(&self, heads: &Tensor) -> Result<Tensor> {
        let ([cosines, sines], dimension) = (&self.0, heads.dim(2)?);
        let turning = 2 * cosines.dim(1)?;
        let part = heads.narrow(2, 0, turning)?.contiguous()?.unsqueeze(0)?;
        let turned = candle_nn::rotary_emb::rope_thd(&part, cosines, sines)?.squeeze(0)?;
        if turning == dimension {
            return Ok(turned);
        }
        Tensor::cat(&[turned, heads.narrow(2, turning, dimension - turning)?.contiguous()?], D::Minus1)
    }
}
