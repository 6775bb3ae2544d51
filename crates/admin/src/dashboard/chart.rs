//! A figure over time, as bars.

use hookrail_store::reports::figures::Figures;

use super::prelude::*;

/// The drawing is stretched to its box, so these are only proportions.
const HEIGHT: f64 = 100.0;
const STEP: usize = 10;
/// One failure among thousands must still be seen.
const LOWEST: f64 = 4.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    pub label: &'static str,
    /// Over the whole window, or now.
    pub value: String,
    pub tone: &'static str,
    pub address: String,
    width: usize,
    peak: Option<String>,
    bars: Vec<Bar>,
}

struct Bar {
    x: usize,
    height: f64,
    tip: String,
}

impl Chart {
    pub fn of(
        series: &[Figures],
        pick: impl Fn(&Figures) -> f64,
        say: impl Fn(f64) -> String,
    ) -> Self {
        let peak = series.iter().map(&pick).fold(0.0, f64::max);
        let bar = |(index, point): (usize, &Figures)| Bar {
            x: index * STEP,
            height: (pick(point) / peak * HEIGHT).max(LOWEST).round(),
            tip: format!("{}: {}", point.at.strftime("%b %-d, %H:%M"), say(pick(point))),
        };
        Self {
            label: "",
            value: String::new(),
            tone: "busy",
            address: String::new(),
            width: series.len() * STEP,
            peak: (peak > 0.0).then(|| say(peak)),
            bars: series
                .iter()
                .enumerate()
                .filter(|(_, point)| pick(point) > 0.0)
                .map(bar)
                .collect(),
        }
    }

    pub fn titled(
        self,
        label: &'static str,
        value: String,
        tone: &'static str,
        address: &str,
    ) -> Self {
        Self { label, value, tone, address: address.into(), ..self }
    }
}
