//! Every figure of docs/performance.md, each as a ratio to a floor that is measured beside it.
//! `cargo bench -- stdio http` runs only those groups.

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The benchmark reads /proc, so it runs on Linux only.");
}
