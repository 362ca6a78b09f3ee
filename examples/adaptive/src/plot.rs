//! A chart for each set-up, of what became of the requests that were sent at each moment.

use std::error::Error;

use plotters::prelude::*;
use workload_examples::load::Tally;

use crate::trial::Outcome;

const BIN: f64 = 0.5;

type Line = (&'static str, RGBColor, fn(&Tally) -> u64);

const LINES: [Line; 3] = [
    ("timed out", RGBColor(205, 50, 50), |it| it.timed_out + it.failed),
    ("refused", RGBColor(225, 160, 30), |it| it.refused),
    ("served", RGBColor(31, 105, 180), |it| it.served),
];

/// Returns the text of an SVG file.
pub fn draw(outcomes: &[(&str, Outcome)], length: f64) -> Result<String, Box<dyn Error>> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1200, 320)).into_drawing_area();
        page.fill(&WHITE)?;
        let areas = page.split_evenly((1, outcomes.len()));
        for (place, (area, (name, outcome))) in areas.iter().zip(outcomes).enumerate() {
            let mut chart = ChartBuilder::on(area)
                .caption(name, ("sans-serif", 20))
                .margin(10)
                .x_label_area_size(24)
                .y_label_area_size(64)
                .build_cartesian_2d(0.0..length, 0.0..1000.0)?;
            chart
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(BLACK.mix(0.08))
                .y_labels(4)
                .x_labels(7)
                .y_desc("requests a second")
                .label_style(("sans-serif", 15))
                .x_label_formatter(&|seconds| format!("{seconds} s"))
                .y_label_formatter(&|value| format!("{value}"))
                .draw()?;
            for (label, colour, count) in LINES {
                let starts = (0..(length / BIN) as u32).map(|bin| f64::from(bin) * BIN);
                let points = starts.map(|at| {
                    (at + BIN / 2.0, count(&outcome.tally(|_| true, &(at..at + BIN))) as f64 / BIN)
                });
                let style = colour.stroke_width(2);
                let series = chart.draw_series(LineSeries::new(points, style))?;
                series
                    .label(label)
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
            }
            if place == 0 {
                let mut legend = chart.configure_series_labels();
                legend
                    .position(SeriesLabelPosition::UpperLeft)
                    .label_font(("sans-serif", 15))
                    .draw()?;
            }
        }
        page.present()?;
    }
    Ok(svg)
}
