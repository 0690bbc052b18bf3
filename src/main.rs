fn main() -> std::process::ExitCode {
    tearline::cli::main()
}
