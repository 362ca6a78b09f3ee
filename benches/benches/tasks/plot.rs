//! The comparisons as bars, two panels to a row.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

use crate::measure::Comparison;

const FIRST: RGBColor = RGBColor(31, 105, 180);
const OTHERS: RGBColor = RGBColor(170, 176, 184);

const WIDTH: i32 = 480;
const NAME_WIDTH: i32 = 150;
const LONGEST_BAR: f64 = 240.0;
const LINE: i32 = 24;

pub fn draw(comparisons: &[Comparison], path: &Path) -> Result<(), Box<dyn Error>> {
    let height = |row: &[Comparison]| {
        (row.iter().map(|it| it.medians.len()).max().unwrap_or(0) as i32 + 2) * LINE
    };
    let total: i32 = comparisons.chunks(2).map(height).sum();
    let page = SVGBackend::new(path, (2 * WIDTH as u32, total as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let font = ("sans-serif", 16).into_font();
    let mut top = LINE / 2;
    for row in comparisons.chunks(2) {
        for (Comparison { title, medians }, left) in row.iter().zip([12, WIDTH + 12]) {
            page.draw(&Text::new(title.as_str(), (left, top), font.style(FontStyle::Bold)))?;
            let slowest = medians.iter().map(|(_, time)| *time).fold(0.0, f64::max);
            for (line, (name, time)) in (1..).zip(medians) {
                let (start, y) = (left + NAME_WIDTH, top + line * LINE);
                let end = start + (time / slowest * LONGEST_BAR) as i32;
                let colour = if line == 1 { FIRST } else { OTHERS };
                page.draw(&Text::new(name.as_str(), (left, y), font.clone()))?;
                page.draw(&Rectangle::new([(start, y - 3), (end, y + 13)], colour.filled()))?;
                page.draw(&Text::new(format!("{time:.0} ns"), (end + 6, y), font.clone()))?;
            }
        }
        top += height(row);
    }
    Ok(page.present()?)
}
