//! Reports the variables that a table names and the environment lacks.

use crate::config::diagnostic::{Diagnostic, Severity};
use crate::config::reader::{ConfigReader, Needs};
use crate::config::secrets::names_a_secret;

/// Reports the unset variables of the table just read, and returns their names.
pub fn report_unset(reader: &mut ConfigReader, severity: Severity, effect: &str) -> Vec<String> {
    let unset = std::mem::take(&mut reader.unset);
    for (name, span) in &unset {
        let help = if names_a_secret(name) {
            "set it".into()
        } else {
            format!("set it, or give a default with ${{{name}:-value}}")
        };
        let diagnostic =
            Diagnostic::error(format!("the variable `{name}` is not set, {effect}")).at(span.clone()).help(help);
        reader.diagnostics.push(Diagnostic { severity, ..diagnostic });
    }
    unset.into_iter().map(|(name, _)| name).collect()
}

/// The same for one of `lro`'s own tables. It is an error only for a command that needs the table.
pub fn report_needed(reader: &mut ConfigReader, needed_from: Needs, table: &str) {
    let fatal = reader.surroundings.needs >= needed_from;
    let severity = if fatal { Severity::Error } else { Severity::Hint };
    report_unset(reader, severity, &format!("and {table} needs it"));
}
