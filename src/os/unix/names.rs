//! The names of this user and this machine.

use rustix::process;

/// The numeric id, since hosts may leave `USER` out of the environment.
pub fn user_id() -> String {
    process::getuid().as_raw().to_string()
}

/// For a task's history.
pub fn user_name() -> String {
    let name = std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).or_else(|_| whoami::username());
    format!("{}@{} (uid {})", name.as_deref().unwrap_or("someone"), host_name(), user_id())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
