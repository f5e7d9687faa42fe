//! Reads a config file's text, and says what to do about a file that has none.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::diagnostic::{Diagnostic, Report};

const MAX_MEBIBYTES: u64 = 4;

/// The text of a config file, without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String, Report> {
    Ok(read_as_saved(path, MAX_MEBIBYTES)?.trim_start_matches('\u{feff}').into())
}

/// With any byte-order mark that it has.
pub fn read_as_saved(path: &Path, max_mebibytes: u64) -> Result<String, Report> {
    let limit = max_mebibytes << 20;
    let refuse =
        |diagnostic| Report { path: path.display().to_string().into(), text: "".into(), diagnostics: vec![diagnostic] };
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(|cause| {
        let error = Diagnostic::error(format!("can't read the file: {cause}"));
        refuse(match cause.kind() {
            io::ErrorKind::NotFound => {
                error.help("`lro init` writes a config; `lro serve -- CMD` wraps a server without one")
            }
            _ => error,
        })
    })?;
    if bytes.len() as u64 > limit {
        return Err(refuse(Diagnostic::error(format!("the file is over the limit of {max_mebibytes} MiB"))));
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(refuse(
            Diagnostic::error("the file is not UTF-8 text")
                .help("save it as UTF-8, not as UTF-16 (\"Unicode\") or in a Windows code page"),
        )),
    }
}

/// TOML can open with `[` too, but never with `[{`, `[]`, `{` or a slash.
pub fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let in_array = text.strip_prefix('[').map(str::trim_start);
    text.starts_with(['{', '/']) || in_array.is_some_and(|rest| rest.starts_with(['{', ']']))
}
