//! The cost of a task, beside other pools. Words on the command line choose sections by name.

mod bystanders;
#[cfg(feature = "integrations")]
mod integrations;
mod layer;
mod measure;
mod plot;
mod pools;
mod routes;
mod sections;
mod slots;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let sections: [(&str, fn()); 17] = [
        ("execute", sections::execute),
        ("awaited", sections::awaited),
        ("free", slots::free),
        ("fleet", slots::in_fleet),
        ("metered", slots::metered),
        ("contended", slots::contended),
        ("apart", slots::apart),
        ("server", slots::server),
        ("threads", layer::threads),
        ("peak", layer::peak),
        ("bystanders", bystanders::all),
        ("workers", sections::workers),
        ("size", sections::size),
        ("routes", routes::look_up),
        ("trickle", sections::trickle),
        ("comparator", sections::comparator),
        #[cfg(feature = "integrations")]
        ("integrations", integrations::section),
        #[cfg(not(feature = "integrations"))]
        ("integrations", || println!("\nThe last section needs `--features integrations`.")),
    ];
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            section();
        }
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("tasks.svg");
    plot::draw(&measure::COMPARISONS.lock().unwrap(), &path).unwrap();
    println!("\nThe plot is in {}", path.display());
}
