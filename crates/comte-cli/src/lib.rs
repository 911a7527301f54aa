//! The `comte` command, as a library so that the Python package can offer it too. Only the command is public.
#![forbid(unsafe_code)]

mod batches;
mod bench;
mod demo;
mod device;
mod doctor;
mod files;
mod infer;
mod input;
mod links;
mod model;
mod output;
mod query;
mod serve;
mod session;
mod show;
mod tune;

use std::ffi::OsString;
use std::io;

use clap::Parser;
use clap::error::ErrorKind;

/// Runs models on encrypted data, on a GPU or a CPU
#[derive(Parser)]
#[command(name = "comte", bin_name = "comte", version)]
enum Command {
    /// Read encrypted handwritten digits with a small built-in network
    Demo(demo::Args),
    /// Run an ONNX model on encrypted input, as client and server in one process
    Infer(Box<infer::Args>),
    /// Compile an ONNX model for a server, and write the part of it that clients need
    Compile(Box<files::compile::Args>),
    /// Make a client's secret, public and evaluation keys
    Keygen(files::keygen::Args),
    /// Encrypt samples for a compiled model
    Encrypt(files::encrypt::Args),
    /// Run a compiled model on encrypted samples, with no secret key
    Run(files::run::Args),
    /// Decrypt a model's results
    Decrypt(files::decrypt::Args),
    /// Check one of Comte's files, and show its kind, version, parameters, security and sizes
    Inspect(files::inspect::Args),
    /// Serve compiled models over HTTP, to many clients
    Serve(serve::Args),
    /// Have a server run its model on samples that it cannot see
    Query(query::Args),
    /// Time the paper's workloads, and check their results
    Bench(bench::Args),
    /// Name the GPUs, driver and NVRTC that are found, and check each device's results
    Doctor,
    /// Time the kernels' variants on this GPU, and keep the fastest
    Tune(tune::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        if matches!(self, Self::Serve(_)) {
            show::start_service_log()
        } else {
            show::start_log()
        }
        match self {
            Self::Demo(args) => demo::run(&args),
            Self::Infer(args) => infer::run(&args),
            Self::Compile(args) => files::compile::run(&args),
            Self::Keygen(args) => files::keygen::run(&args),
            Self::Encrypt(args) => files::encrypt::run(&args),
            Self::Run(args) => files::run::run(&args),
            Self::Decrypt(args) => files::decrypt::run(&args),
            Self::Inspect(args) => files::inspect::run(&args),
            Self::Serve(args) => serve::run(&args),
            Self::Query(args) => query::run(&args),
            Self::Bench(args) => bench::run(&args),
            Self::Doctor => doctor::run(),
            Self::Tune(args) => tune::run(&args),
        }
    }
}

/// Runs the command, whose first argument is its own name. The exit status is 1 on failure and 2 on misuse.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let run = |command: Command| show::warnings("", || command.run());
    let (status, message) = match Command::try_parse_from(arguments).map(run) {
        Ok(Ok(())) => return 0,
        // Whoever reads the results, such as `head`, has seen enough.
        Ok(Err(error)) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {
            return 0;
        }
        Ok(Err(error)) => (1, format!("{error:#}")),
        Err(help) if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            let _ = help.print();
            return help.exit_code() as u8;
        }
        Err(misuse) => (2, one_line(&misuse)),
    };
    show::note(format!("error: {}", show::inert(&message)));
    status
}

/// The parser's complaint and its tips, without the usage that follows them.
fn one_line(misuse: &clap::Error) -> String {
    let text = misuse.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let paragraphs = paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let lines: Vec<String> = paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    format!("{}; see --help", lines.join("; "))
}
