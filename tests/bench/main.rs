//! Measures DQ beside its peers, prints the figures of `docs/benchmarks.md` and more, and draws plots.
//! It needs Linux, for the CPU time of a process.

mod load;
mod measures;
mod peers;
mod plots;
mod report;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use harness::progress_bar;

use report::Report;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Measure {
    Workers,
    Prefetch,
    Services,
    Life,
    Memory,
    Groups,
    GroupLimits,
    History,
    Lateness,
    Stalls,
    Budget,
    Neighbours,
    Crowds,
    Commands,
    Operating,
    Inputs,
    Sizes,
    Cluster,
    Work,
}

#[derive(Parser)]
struct Options {
    /// What to measure; by default all
    measures: Vec<Measure>,
    /// How often each figure is measured, for its median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
    /// Where the plots go
    #[arg(long, default_value = "target/bench")]
    plots: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let Options { mut measures, repeats, plots } = Options::parse();
    if measures.is_empty() {
        measures = Measure::value_variants().to_vec();
    }
    std::fs::create_dir_all(&plots)?;
    let mut report = Report::new(progress_bar(measures.len() as u64), repeats.into(), plots);
    for measure in measures {
        report.progress.set_message(format!("{measure:?}"));
        match measure {
            Measure::Workers => measures::workers::run(&mut report),
            Measure::Prefetch => measures::prefetch::run(&mut report),
            Measure::Services => measures::services::run(&mut report),
            Measure::Life => measures::life::run(&mut report)?,
            Measure::Memory => measures::memory::run(&mut report),
            Measure::GroupLimits => measures::group_limits::run(&mut report),
            Measure::Groups => measures::groups::run(&mut report),
            Measure::History => measures::history::run(&mut report),
            Measure::Lateness => measures::lateness::run(&mut report)?,
            Measure::Stalls => measures::stalls::run(&mut report),
            Measure::Budget => measures::budget::run(&mut report),
            Measure::Neighbours => measures::neighbours::run(&mut report),
            Measure::Crowds => measures::crowds::run(&mut report),
            Measure::Commands => measures::commands::run(&mut report),
            Measure::Operating => measures::operating::run(&mut report),
            Measure::Inputs => measures::inputs::run(&mut report),
            Measure::Sizes => measures::sizes::run(&mut report)?,
            Measure::Work => measures::work::run(&mut report),
            Measure::Cluster => measures::cluster::run(&mut report),
        }
        report.progress.inc(1);
    }
    report.finish();
    Ok(())
}
