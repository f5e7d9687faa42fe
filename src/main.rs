fn main() -> std::process::ExitCode {
    lro::main()
}
