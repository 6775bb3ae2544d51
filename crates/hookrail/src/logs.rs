//! Structured logs, on standard error.

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args, Clone, Copy)]
pub struct Options {
    /// error, warn, info, or debug for a line about every decision and attempt
    #[arg(long, value_name = "LEVEL", env = "HOOKRAIL_LOG_LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    #[arg(
        long,
        value_name = "FORMAT",
        env = "HOOKRAIL_LOG_FORMAT",
        default_value = "json",
        ignore_case = true
    )]
    pub log_format: Format,
}

#[derive(ValueEnum, Clone, Copy)]
pub enum Format {
    Json,
    Text,
}

impl Options {
    pub fn install(self) {
        // The level is for Hookrail's own lines. At theirs, libraries log parameters and so
        // payloads.
        let filter = Targets::new()
            .with_default(self.log_level.min(LevelFilter::WARN))
            .with_target("hookrail", self.log_level)
            .with_target("lapin", LevelFilter::OFF)
            .with_target("actix_http", LevelFilter::OFF)
            .with_target("deadpool", LevelFilter::OFF);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_target(false);
        let lines = match self.log_format {
            Format::Json => lines.json().flatten_event(true).boxed(),
            Format::Text => lines.boxed(),
        };
        tracing_subscriber::registry().with(lines.with_filter(filter)).init();
    }
}
