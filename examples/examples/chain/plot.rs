//! The pages that are served, over time.

use axum::BoxError;
use plotters::prelude::*;

use crate::schedule::{self, CAPACITY, phase_at};
use crate::trial::Trial;

const COLOURS: [RGBColor; 3] =
    [RGBColor(47, 102, 220), RGBColor(168, 98, 0), RGBColor(190, 30, 60)];

pub fn draw(path: &str, trials: &[Trial]) -> Result<(), BoxError> {
    let (end, top) = (schedule::length(), 1.6 * CAPACITY);
    let area = SVGBackend::new(path, (980, 340)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area);
    chart.margin(12).x_label_area_size(36).y_label_area_size(52);
    let mut chart = chart.build_cartesian_2d(0.0..end, 0.0..top)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("seconds")
        .y_desc("pages served a second")
        .draw()?;
    for (phase, span) in schedule::spans() {
        chart
            .draw_series(LineSeries::new([(span.start, 0.0), (span.start, top)], BLACK.mix(0.2)))?;
        chart.draw_series([Text::new(
            phase.name,
            (span.start + 0.2, 0.97 * top),
            ("sans-serif", 14),
        )])?;
    }
    let seconds = (0..end as u32).map(f64::from);
    let possible = |at| phase_at(at).pages * phase_at(at).even_share() * CAPACITY;
    let mut lines = vec![(
        "an even split",
        RGBColor(170, 170, 170),
        Vec::from_iter(seconds.clone().map(possible)),
    )];
    for (trial, colour) in trials.iter().rev().zip(COLOURS) {
        lines.push((
            trial.name,
            colour,
            seconds.clone().map(|at| trial.pages_served(&(at..at + 1.0)) as f64).collect(),
        ));
    }
    for (name, colour, values) in lines {
        let line =
            LineSeries::new(seconds.clone().map(|it| it + 0.5).zip(values), colour.stroke_width(2));
        chart
            .draw_series(line)?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::Coordinate(8, 205)).draw()?;
    Ok(area.present()?)
}
