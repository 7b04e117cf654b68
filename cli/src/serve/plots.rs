//! The geometry of the plots, in a box of 100 by 100 that the page stretches to fit.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::history::{SPAN, Sample};
use crate::text;

/// Until there is more history, a plot is this wide.
const MIN_SPAN: Duration = Duration::from_secs(30);

/// Values over time, up to now.
pub struct Lines {
    /// For each line, its class and the points of an SVG polyline.
    pub lines: Vec<(&'static str, String)>,
    /// The points of the area under the first.
    pub area: String,
    /// The value at the top edge, and the first line's latest.
    pub top: String,
    pub latest: String,
    pub span: String,
}

type Measure = (&'static str, fn(&Sample) -> f32);

impl Lines {
    pub fn backlog(samples: &[Sample]) -> Self {
        Self::new(samples, &[("main", |it| it.backlog)], 1.0, |jobs| text::count(jobs as u64))
    }

    pub fn throughput(samples: &[Sample]) -> Self {
        let measures: [Measure; 2] =
            [("main", |it| it.acked_per_second), ("bad", |it| it.failed_per_second)];
        Self::new(samples, &measures, 1.0, per_second)
    }

    pub fn lateness(samples: &[Sample]) -> Self {
        let show =
            |seconds: f32| text::roughly(Duration::from_millis((seconds * 1000.0).round() as u64));
        let mut plot = Self::new(samples, &[("main", |it| it.lateness)], 0.01, show);
        // The line has gaps.
        plot.area.clear();
        plot
    }

    fn new(
        samples: &[Sample],
        measures: &[Measure],
        min_top: f32,
        show: fn(f32) -> String,
    ) -> Self {
        let values = measures.iter().flat_map(|(_, measure)| samples.iter().map(measure));
        let top = round_up(values.fold(min_top, f32::max));
        let span =
            samples.first().map_or(MIN_SPAN, |first| first.time.elapsed().clamp(MIN_SPAN, SPAN));
        let end = samples.last().map(|last| last.time);
        let x = |sample: &Sample| {
            100.0 - 100.0 * end.map_or(0.0, |end| (end - sample.time).div_duration_f32(span))
        };
        let points = |measure: fn(&Sample) -> f32| {
            let mut points = String::new();
            for sample in samples.iter().filter(|sample| !measure(sample).is_nan()) {
                _ = write!(
                    points,
                    "{:.1},{:.1} ",
                    x(sample),
                    100.0 - 100.0 * measure(sample) / top
                );
            }
            points
        };
        // A line of zeros for failures would only be noise.
        let is_shown = |(class, measure): &&Measure| {
            *class == "main" || samples.iter().any(|it| measure(it) > 0.0)
        };
        let lines: Vec<_> = measures
            .iter()
            .filter(is_shown)
            .map(|&(class, measure)| (class, points(measure)))
            .collect();
        Self {
            area: format!("{:.1},100 {}100,100", samples.first().map_or(100.0, x), lines[0].1),
            lines,
            top: show(top),
            latest: samples
                .last()
                .map(measures[0].1)
                .filter(|it| !it.is_nan())
                .map_or("–".into(), show),
            span: text::roughly(span),
        }
    }
}

fn per_second(rate: f32) -> String {
    if rate > 0.0 && rate < 10.0 {
        format!("{rate:.1}/s")
    } else {
        format!("{}/s", text::count(rate as u64))
    }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f32) -> f32 {
    let power = 10_f32.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|step| step * power)
        .find(|&top| top >= value)
        .unwrap_or(10.0 * power)
}

/// Each plot of what falls due: its title, how long a bar is, and which bars it has, counted from
/// now. Each starts where the one before ends, or that one's jobs would dwarf its own.
const HORIZONS: [(&str, Duration, RangeInclusive<u32>); 3] = [
    ("Next hour", Duration::from_mins(2), 1..=30),
    ("Hours after", Duration::from_hours(1), 2..=24),
    ("Days after", Duration::from_hours(24), 2..=30),
];

/// Where each bar ends.
pub fn forecast_durations() -> Vec<Duration> {
    HORIZONS.into_iter().flat_map(|(_, step, bars)| bars.map(move |bar| step * bar)).collect()
}

/// How many of the `delayed_count` jobs fall due within a day, and after the last bar.
pub fn count_next_day_and_beyond(due_within: &[u64], delayed_count: u64) -> (u64, u64) {
    let day = forecast_durations().iter().position(|&time| time == Duration::from_hours(24));
    let next_day = day.and_then(|index| due_within.get(index)).copied().unwrap_or_default();
    (next_day, delayed_count.saturating_sub(due_within.last().copied().unwrap_or_default()))
}

/// What falls due over one horizon.
pub struct Bars {
    pub title: &'static str,
    pub total: String,
    pub top: String,
    pub start: String,
    pub span: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub x: f32,
    pub width: f32,
    pub height: f32,
    pub label: String,
}

/// `due_within` has a running count for each of [`forecast_durations`].
pub fn forecast(due_within: &[u64]) -> Vec<Bars> {
    let before = std::iter::once(&0).chain(due_within);
    let mut counts =
        due_within.iter().zip(before).map(|(total, before)| total.saturating_sub(*before));
    let plot = |(title, step, bars): (&'static str, Duration, RangeInclusive<u32>)| {
        let (first, last) = (*bars.start(), *bars.end());
        let jobs: Vec<(u32, u64)> = bars.zip(&mut counts).collect();
        let top = round_up(jobs.iter().map(|(_, jobs)| *jobs).fold(1, u64::max) as f32);
        let pitch = 100.0 / jobs.len() as f32;
        let bar = |&(number, jobs): &(u32, u64)| Bar {
            x: pitch * ((number - first) as f32 + 0.1),
            width: pitch * 0.8,
            // A single job must show beside a million.
            height: (100.0 * jobs as f32 / top).max(2.0),
            label: format!(
                "{} in the {} up to {} from now",
                text::counted(jobs, "job"),
                text::roughly(step),
                text::roughly(step * number)
            ),
        };
        Bars {
            title,
            total: text::counted(jobs.iter().map(|(_, jobs)| jobs).sum::<u64>(), "job"),
            top: text::count(top as u64),
            start: if first == 1 { "now".into() } else { format!("in {}", text::roughly(step)) },
            span: text::roughly(step * last),
            bars: jobs.iter().filter(|(_, jobs)| *jobs > 0).map(bar).collect(),
        }
    };
    HORIZONS.into_iter().map(plot).collect()
}
