//! The `toolcell` program.

fn main() -> std::process::ExitCode {
    toolcell_cli::main()
}
