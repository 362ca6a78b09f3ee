//! The calls at the backend over time.

use axum::BoxError;
use plotters::prelude::*;

use crate::backend::Change;

/// Seconds for each point.
const STEP: f64 = 0.1;

pub fn draw(
    path: &str,
    history: &[Change],
    marks: &[(f64, &str)],
    limit: usize,
) -> Result<(), BoxError> {
    let (start, mut of_first) = (marks[0].0, 0);
    let mut points = Vec::<[f64; 3]>::new();
    for change in history {
        of_first += i32::from(change.replica == 0) * if change.is_start { 1 } else { -1 };
        let at = ((change.at - start) / STEP).floor() * STEP;
        match points.last_mut().filter(|last| last[0] == at) {
            Some(last) => {
                *last = [at, last[1].max(change.in_use as f64), last[2].max(of_first.into())]
            }
            None => points.push([at, change.in_use as f64, of_first.into()]),
        }
    }
    let (end, top) = (points.last().map_or(1.0, |last| last[0]), 1.3 * limit as f64);
    let area = SVGBackend::new(path, (980, 340)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area);
    let mut chart = chart
        .margin(12)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(0.0..end, 0.0..top)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("seconds")
        .y_desc("most calls at the backend")
        .draw()?;
    for (at, name) in marks {
        chart
            .draw_series(LineSeries::new([(at - start, 0.0), (at - start, top)], BLACK.mix(0.2)))?;
        chart.draw_series([Text::new(
            name.to_string(),
            (at - start + 0.1, 0.97 * top),
            ("sans-serif", 14),
        )])?;
    }
    let series = [
        ("all replicas", 1, RGBColor(47, 102, 220)),
        ("the first replica", 2, RGBColor(168, 98, 0)),
    ];
    for (name, column, colour) in series {
        let line =
            LineSeries::new(points.iter().map(|it| (it[0], it[column])), colour.stroke_width(2));
        chart
            .draw_series(line)?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::MiddleRight).draw()?;
    Ok(area.present()?)
}
