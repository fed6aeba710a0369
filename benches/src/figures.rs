//! Latency distributions, as table rows and as a plot.

use crate::timing::Outcome;
use anyhow::Result;
use plotters::prelude::*;
use std::path::Path;

pub const HEADER: &str = "| | cases | first mask p50 / p99 | cold step mean / p50 / p99 / p99.9 | warm step p50 / p99 / p99.9 | \
                          first masks + cold steps, ms |\n|---|---|---|---|---|---|";

pub fn sorted(times: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    times
}

pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted.get((sorted.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

/// Sorted times in microseconds.
pub struct Figures {
    first: Vec<f64>,
    cold: Vec<f64>,
    warm: Vec<f64>,
}

fn cells(groups: impl Iterator<Item = Vec<f64>>) -> String {
    let places = |value: f64| if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    let number = |&value: &f64| if value.is_nan() { "-".into() } else { format!("{value:.*}", places(value)) };
    groups.map(|group| group.iter().map(number).collect::<Vec<_>>().join(" / ")).collect::<Vec<_>>().join(" | ")
}

impl Figures {
    pub fn new<'a>(outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> Self {
        Self {
            first: sorted(outcomes.clone().map(|outcome| outcome.first_mask_us)),
            cold: sorted(outcomes.clone().flat_map(|outcome| &outcome.cold_us).copied()),
            warm: sorted(outcomes.flat_map(|outcome| &outcome.warm_us).copied()),
        }
    }

    fn groups(&self) -> [Vec<f64>; 4] {
        let at = |times: &[f64], shares: &[f64]| shares.iter().map(|&share| quantile(times, share)).collect::<Vec<_>>();
        let (cold, tail) = (self.cold.iter().sum::<f64>(), [0.5, 0.99, 0.999]);
        let with_mean = [vec![cold / self.cold.len() as f64], at(&self.cold, &tail)].concat();
        [
            at(&self.first, &[0.5, 0.99]),
            with_mean,
            at(&self.warm, &tail),
            vec![(self.first.iter().sum::<f64>() + cold) / 1e3],
        ]
    }

    pub fn row(&self) -> String {
        cells(self.groups().into_iter())
    }

    pub fn ratios(&self, peer: &Self) -> String {
        let divide = |(ours, theirs): (Vec<f64>, Vec<f64>)| {
            ours.iter().zip(theirs).map(|(ours, theirs)| theirs / ours).collect()
        };
        cells(self.groups().into_iter().zip(peer.groups()).map(divide))
    }
}

/// One panel for each kind of time: the percentile, stretched towards the tail, against the time on a log scale.
pub fn plot(path: &Path, engines: &[(String, Figures)]) -> Result<()> {
    let canvas = SVGBackend::new(path, (1200, 380)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let panels = [("First mask", 1.0..1e7), ("Cold step", 0.1..1e5), ("Warm step", 0.1..1e5)];
    for (index, (area, (title, range))) in canvas.split_evenly((1, 3)).iter().zip(panels).enumerate() {
        let mut builder = ChartBuilder::on(area);
        builder.caption(title, ("sans-serif", 20)).margin(14).x_label_area_size(36).y_label_area_size(64);
        let mut chart = builder.build_cartesian_2d(0.0..3.0, range.log_scale())?;
        let percentile = |nines: &f64| format!("{:.1}", 100.0 - 100.0 * 0.1f64.powf(*nines));
        let mut mesh = chart.configure_mesh();
        mesh.x_labels(4).max_light_lines(0).x_label_formatter(&percentile).y_label_formatter(&|time| time.to_string());
        mesh.x_desc("percentile").y_desc("microseconds").draw()?;
        for ((name, figures), colour) in
            engines.iter().zip([RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115), BLACK, MAGENTA])
        {
            let times = [&figures.first, &figures.cold, &figures.warm][index];
            let points = (1..=60)
                .map(|step| f64::from(step) / 20.0)
                .map(|nines| (nines, quantile(times, 1.0 - 0.1f64.powf(nines))));
            let line = chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
            line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).background_style(WHITE).draw()?;
    }
    Ok(canvas.present()?)
}
