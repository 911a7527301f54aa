//! The `comte` command.

fn main() -> std::process::ExitCode {
    comte_cli::run(std::env::args_os()).into()
}
