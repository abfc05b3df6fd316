//! The `permitsim` command.

fn main() -> std::process::ExitCode {
    permitsim::cli::main()
}
