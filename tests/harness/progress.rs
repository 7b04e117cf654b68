use indicatif::{ProgressBar, ProgressStyle};

/// On standard error, if that is a terminal.
pub fn progress_bar(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos}/{len} {msg}").unwrap();
    ProgressBar::new(steps).with_style(style)
}
