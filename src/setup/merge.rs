//! Replaces the servers of each list in a host's file by one entry, which serves a new config.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::change::{FileChange, NewConfig, Treatment};
use super::command_line::{CommandLine, is_relative, launch_of, serve_config};
use super::convert::{ConfigUse, Conversion};
use super::entry::{ListScope, Reach, ServerEntry, ServerList};
use super::error::{Result, SetupError};
use super::hosts::HostApp;
use super::obstacle::obstacle;
use super::pointer::texts;
use super::record::{MergeRecord, digest};
use super::tool_switches::{allow_merged, allowed_servers, has_own_switches};
use crate::protocol::shell_command;

const RUNNING_WORDS: [&str; 8] = ["run", "exec", "dlx", "tool", "/c", "/C", "npx", "uvx"];

/// An entry that is not merged, and why.
type Unmerged<'e, 'f> = (&'e ServerEntry<'f>, Option<String>);

pub fn merge<'e, 'f>(
    entries: &'e [ServerEntry<'f>],
    program: &str,
    config: Option<&Path>,
    document: &mut Value,
    change: &mut FileChange,
) -> Result<Vec<Unmerged<'e, 'f>>> {
    let beside = change.file.location.with_file_name("lro.toml");
    let config = config.map_or(beside, |path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let mut unmerged = Vec::new();
    for of_list in entries.chunk_by(|one, next| one.list == next.list) {
        let mut merged = Vec::new();
        for entry in of_list {
            let is_alike = |other: &&ServerEntry| are_alike(other, entry);
            let why_not = if has_own_switches(entry, document) {
                Some("the host has switches for its tools that lro can't keep")
            } else {
                merge_obstacle(entry).or(merged.iter().any(is_alike).then_some("another server has the same tools"))
            };
            match why_not {
                Some(why) => unmerged.push((entry, Some(why.into()))),
                None => merged.push(entry),
            }
        }
        if !merged.is_empty() {
            merge_list(&merged, program, numbered(&config, change.new_configs.len()), document, change)?;
        }
    }
    if !change.new_configs.is_empty() {
        change.notes.push("The host's permissions and switches go by a server's name, so set them anew.".into());
    }
    Ok(unmerged)
}

/// Whether they may be the same server. In doubt they are, as a merge would hide the tools of one.
fn are_alike(one: &ServerEntry, other: &ServerEntry) -> bool {
    match (one.reach(), other.reach()) {
        (Reach::Url { url, .. }, Reach::Url { url: other, .. }) => url.split('?').next() == other.split('?').next(),
        (Reach::Command(one), Reach::Command(other)) => {
            let [own, others] = [&one, &other].map(naming_words);
            one.program() == other.program() && (own == others || own.iter().any(|word| others.contains(word)))
        }
        _ => false,
    }
}

/// The first argument that is no flag is the package for `npx` and its like. After `docker run`, any may be.
fn naming_words(line: &CommandLine) -> Vec<&str> {
    let mut words =
        line.args().iter().filter_map(Value::as_str).filter(|word| !word.starts_with('-')).map(without_version);
    match words.next().unwrap_or_default() {
        first if RUNNING_WORDS.contains(&first) => words.filter(|word| !RUNNING_WORDS.contains(word)).collect(),
        first => vec![first],
    }
}

/// As in `image:16`, `@scope/package@1.2` and `package==1.2`.
fn without_version(word: &str) -> &str {
    let name_start = word.rfind(['/', '\\']).unwrap_or(0);
    let version_start = [":", "@", "=="].into_iter().filter_map(|mark| word[name_start..].find(mark)).min();
    version_start.map_or(word, |start| &word[..name_start + start])
}

/// Why it would not work as it does now, if it were merged.
fn merge_obstacle(entry: &ServerEntry) -> Option<&'static str> {
    let launch = launch_of(entry.fields);
    let has_relative_path = |program: &str| {
        let cwd = launch["cwd"].as_str();
        let is_relative_program = program.contains(['/', '\\']) && is_relative(program) && cwd.is_none();
        is_relative_program || cwd.into_iter().chain(launch["envFile"].as_str()).any(is_relative)
    };
    match entry.reach() {
        _ if !entry.is_enabled => Some("it is switched off"),
        Reach::Command(line) if entry.list.scope == ListScope::User && has_relative_path(line.program()) => {
            obstacle(entry).or(Some("it has a path that depends on where the host runs"))
        }
        _ => obstacle(entry),
    }
}

/// A file with several lists needs a config for each.
fn numbered(config: &Path, taken: usize) -> PathBuf {
    let stem = config.file_stem().unwrap_or_default().to_string_lossy();
    if taken == 0 { config.into() } else { config.with_file_name(format!("{stem}-{}.toml", taken + 1)) }
}

fn merge_list(
    entries: &[&ServerEntry],
    program: &str,
    config: PathBuf,
    document: &mut Value,
    change: &mut FileChange,
) -> Result<()> {
    let Some(ServerEntry { list, .. }) = entries.first() else { return Ok(()) };
    if config.symlink_metadata().is_ok() {
        return Err(SetupError::Refused(format!("{} exists already; name a new file with -c", config.display())));
    }
    let mut conversion = Conversion::new(change.file, ConfigUse::ByMergedEntry);
    for entry in entries {
        conversion.add(entry);
    }
    let slowest = slowest(entries);
    let text = conversion.finish(slowest.and_then(ServerEntry::timeout), &config)?;

    let name = free_name(list, document);
    let mut fields = new_entry(change.file.host, program, &config, &conversion)?;
    if let Some((entry, key)) = slowest.zip(change.file.host.facts().timeout) {
        fields[key.name] = entry.fields[key.name].clone();
    } else if entries.iter().any(|entry| entry.timeout().is_some()) {
        change.notes.push("The servers' timeouts are left out, as one of them had the host's longer default.".into());
    }
    let originals: Map<_, _> = entries.iter().map(|entry| (entry.name.into(), entry.fields.clone())).collect();
    if let Some(servers) = list.place.object_mut(document) {
        let index = servers.keys().position(|name| originals.contains_key(name)).unwrap_or_default();
        servers.retain(|name, _| !originals.contains_key(name));
        servers.shift_insert(index, name.clone(), fields.clone());
    }
    allow_merged(&name, document);

    change.treatments.extend(entries.iter().map(|entry| (entry.label(), Treatment::Merged(name.clone()))));
    change.notes.extend(conversion.notes);
    let shown = config.display().to_string();
    change.notes.push(format!("{shown} has the servers' secrets too, so keep it out of version control."));
    let check = shell_command(["lro", "validate", "--connect", &shown]);
    change.notes.push(format!("`{check}` shows whether two tools now have one name."));
    let as_written = digest(&text);
    change.record.merges.push(MergeRecord {
        list: list.place.clone(),
        name,
        fields,
        originals,
        config: shown,
        as_written,
    });
    change.new_configs.push(NewConfig { path: config, text });
    Ok(())
}

/// The one entry must wait as long as any of them did.
fn slowest<'e, 'f>(entries: &[&'e ServerEntry<'f>]) -> Option<&'e ServerEntry<'f>> {
    let limit = |entry: &&ServerEntry| entry.timeout().or_else(|| Some(entry.host.facts().timeout?.usual));
    entries.iter().copied().max_by_key(limit).filter(|entry| entry.timeout().is_some())
}

/// Each scope has its own, as a project's entry would hide the user's of the same name.
fn free_name(list: &ServerList, document: &Value) -> String {
    let usual = match list.scope {
        ListScope::User => "lro",
        ListScope::Project(_) => "lro-project",
        ListScope::Local(_) => "lro-local",
    };
    let is_taken = |name: &String| {
        list.place.get(document).get(name).is_some()
            || texts(allowed_servers().get(document)).any(|other| other == name)
    };
    let mut names = [usual.to_string()].into_iter().chain((2..).map(|number| format!("{usual}-{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// Its `env` passes on what only the host knows, or would not let `lro` inherit.
fn new_entry(host: HostApp, program: &str, config: &Path, conversion: &Conversion) -> Result<Value> {
    let form = host.facts().form;
    let mut entry = if form.is_typed { json!({ "type": form.local_type }) } else { json!({}) };
    entry["command"] = if form.has_command_array { json!([]) } else { json!("") };
    serve_config(program, config)?.write_to(&mut entry);
    let variables = conversion.variables();
    if variables.is_empty() {
        return Ok(entry);
    }
    if form.names_variables {
        entry["env_vars"] = variables.keys().cloned().collect();
    } else {
        entry[form.env_key] = json!(variables);
    }
    Ok(entry)
}
