//! `lro init`

mod host;

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::Value;

use super::options::DEFAULT_FILE;
use super::output::{self, GREEN, YELLOW};
use crate::app::{Error, Result};
use crate::config::{self, Needs, Source};
use crate::os;

const TEMPLATE: &str = include_str!("template.toml");
const DEMO: &str = r#"# One table for each MCP server. Put your own in place of the demo.
[upstreams.demo]
command = "lro"
args = ["demo"]
# env = { TOKEN = "${MY_TOKEN}" }

# [upstreams.remote]
# url = "https://example.com/mcp"
# headers = { Authorization = "Bearer ${MY_KEY}" }
# prefix = "remote_"
"#;
const ORIGINAL: &str = r#"# Serve this with: lro serve -c lro.toml -- CMD ARGS…
# Or declare the server here, as [upstreams.NAME] with `command` and `args`.

[defaults]
mode = "passthrough" # "auto" would give a handle to any call that turns out slow.
poll_wait = "3s"
timeout = "24h"
"#;

/// Write a commented lro.toml, never over an existing one
#[derive(Args)]
#[command(after_help = "Examples:\n  lro init\n  lro init --from .vscode/mcp.json")]
pub struct Init {
    /// Convert a host's `mcpServers` or `servers` JSON, or the original proxy's JSON
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let text = self.from.as_deref().map_or_else(|| Ok(TEMPLATE.replace("{upstreams}", DEMO)), convert)?;
        Source::new(Some(DEFAULT_FILE.into()), Vec::new()).resolve(Some(&text), Needs::Nothing)?;
        // Private, since a host's file often holds secrets.
        let written = os::private_file().create_new(true).open(DEFAULT_FILE);
        let undo = |_: &_| drop(std::fs::remove_file(DEFAULT_FILE));
        written.and_then(|mut file| file.write_all(text.as_bytes()).inspect_err(undo)).map_err(|cause| {
            Error::Other(match cause.kind() {
                std::io::ErrorKind::AlreadyExists => format!("{DEFAULT_FILE} exists already; move it away first"),
                _ => format!("can't write {DEFAULT_FILE}: {cause}"),
            })
        })?;
        output::line(&format!("{GREEN}✔{GREEN:#} wrote {DEFAULT_FILE}; try it with `lro tools`"))?;
        Ok(())
    }
}

fn convert(file: &Path) -> Result<String> {
    let text = config::read_text(file)?;
    let document: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
        .map_err(|cause| Error::Other(format!("{} is not JSON: {cause}", file.display())))?;
    let Some(servers) = config::host_servers(&document) else {
        let original =
            Source::new(Some(file.into()), Vec::new()).resolve(Some(&format!("{document:#}")), Needs::Nothing)?;
        let mut names: Vec<_> = original.rules.tables().iter().filter_map(|table| table.pattern()).collect();
        names.sort_unstable();
        names.dedup();
        let table = |name| format!("\n[tools.{}]\nmode = \"task\"\n", key(&globset::escape(name)));
        return Ok(names.into_iter().map(table).fold(ORIGINAL.into(), |text: String, table| text + &table));
    };
    let (mut tables, workspace) = (Vec::new(), std::env::current_dir()?);
    for (name, server) in servers {
        match host::upstream(name, server, &workspace.to_string_lossy()) {
            Ok(table) => tables.push(table),
            Err(why) => output::note(&output::paint(YELLOW, &format!("`{name}` is left out: {why}"))),
        }
    }
    match tables.is_empty() {
        true => Err(Error::Other(format!("{} has no server to convert", file.display()))),
        false => Ok(TEMPLATE.replace("{upstreams}", &tables.join("\n"))),
    }
}

/// As TOML writes a key.
fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { quoted(name) }
}

/// JSON's escapes are TOML's too, but for DEL, which only TOML forbids.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', "\\u007f")
}
