//! A column of three charts for each case: each figure beside what the backend allows.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::Point;
use crate::backend::{Case, PHASE_LENGTH, Phase};

const MEASURED: RGBColor = RGBColor(31, 105, 180);
const IDEAL: RGBColor = RGBColor(225, 130, 30);

struct Chart {
    unit: &'static str,
    measured: (&'static str, fn(&Point) -> f64),
    ideal: (&'static str, fn(&Case, &Phase) -> f64),
}

const CHARTS: [Chart; 3] = [
    Chart {
        unit: "calls at once",
        measured: ("limit", |point| point.limit),
        ideal: ("the backend's servers", |_, phase| phase.servers as f64),
    },
    Chart {
        unit: "milliseconds",
        measured: ("mean latency", |point| point.latency_ms),
        ideal: ("service time", |_, phase| phase.service_ms),
    },
    Chart {
        unit: "calls a second",
        measured: ("goodput", |point| point.answers_per_second),
        ideal: ("the most possible", Case::possible),
    },
];

/// Returns the text of an SVG file.
pub fn draw(runs: &[(Case, Vec<Point>)]) -> Result<String, Box<dyn Error>> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1100, 690)).into_drawing_area();
        page.fill(&WHITE)?;
        for (column, (case, points)) in page.split_evenly((1, runs.len())).iter().zip(runs) {
            let column = column.titled(case.name, ("sans-serif", 19))?;
            for (area, chart) in column.split_evenly((CHARTS.len(), 1)).iter().zip(&CHARTS) {
                chart.draw(area, case, points)?;
            }
        }
        page.present()?;
    }
    Ok(svg)
}

impl Chart {
    fn draw(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        case: &Case,
        points: &[Point],
    ) -> Result<(), Box<dyn Error>> {
        let length = PHASE_LENGTH.as_secs_f64();
        let measured: Vec<_> = points.iter().map(|p| (p.seconds, self.measured.1(p))).collect();
        let ideal: Vec<_> = (0..)
            .zip(&case.phases)
            .flat_map(|(i, phase)| {
                [i, i + 1].map(|i| (f64::from(i) * length, self.ideal.1(case, phase)))
            })
            .collect();
        let top = measured.iter().chain(&ideal).map(|(_, y)| *y).fold(0.0, f64::max);

        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .x_label_area_size(24)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..length * case.phases.len() as f64, 0.0..top * 1.45)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .y_labels(6)
            .y_desc(self.unit)
            .label_style(("sans-serif", 15))
            .x_label_formatter(&|seconds| format!("{seconds} s"))
            .y_label_formatter(&|value| format!("{value}"))
            .draw()?;
        for (name, line, colour) in
            [(self.measured.0, measured, MEASURED), (self.ideal.0, ideal, IDEAL)]
        {
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(line, style))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperRight)
            .label_font(("sans-serif", 15))
            .draw()?;
        Ok(())
    }
}
