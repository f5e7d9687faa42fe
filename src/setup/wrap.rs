//! Puts `lro` in front of the servers of a host's file.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::change::{FileChange, Treatment};
use super::command_line::{CommandLine, serve_config};
use super::entry::{ListScope, Reach, ServerEntry};
use super::error::{Result, SetupError};
use super::host_file::HostFile;
use super::hosts::HostApp;
use super::obstacle::obstacle;
use super::record::{RecordFolder, digest};
use super::tool_switches::AllowList;
use super::unwrap::without_fronts;
use super::{merge, remote_entry};
use crate::config::{COMMAND_LINE_UPSTREAM, GivenServer, Needs, Source};
use crate::protocol::shell_command;
use crate::task::CHECK_TOOL;

pub struct WrapOptions {
    /// The full path of `lro`.
    pub program: String,
    /// The servers to wrap. Empty for all.
    pub only: Vec<String>,
    pub arrangement: Arrangement,
}

pub enum Arrangement {
    /// Each entry keeps its name, and gets an `lro` of its own.
    Apart { shared_rules: Option<PathBuf> },
    /// One entry serves a new config, which is beside the host's file unless it is named.
    Merged { config: Option<PathBuf> },
}

impl Arrangement {
    /// Checks that each wrapped server can have this file for its rules.
    pub fn sharing(rules: &Path) -> Result<Self> {
        if !rules.exists() {
            let advice = "first write in it the rules or hooks that all servers share, and no upstreams";
            return Err(SetupError::Refused(format!("{}: there is no such file; {advice}", rules.display())));
        }
        let source = Source::new(Some(rules.into()), GivenServer::command(vec!["server".into()]));
        let config = source.load(Needs::Nothing)?;
        let refuse = |cause| Err(SetupError::Refused(format!("{} can't be shared, as it {cause}", rules.display())));
        if config.upstreams.iter().any(|upstream| &*upstream.name != COMMAND_LINE_UPSTREAM) {
            return refuse("has upstreams, which each entry would start too; name a file that has only rules");
        }
        if config.server.listen.is_some() {
            return refuse("has `listen`, and hosts talk to their entries on stdio; name a file without it");
        }
        Ok(Self::Apart { shared_rules: source.absolute_file() })
    }

    pub fn shared_rules(&self) -> Option<&Path> {
        match self {
            Self::Apart { shared_rules } => shared_rules.as_deref(),
            Self::Merged { .. } => None,
        }
    }
}

pub fn wrap<'a>(file: &'a HostFile, options: &WrapOptions) -> Result<FileChange<'a>> {
    let records = RecordFolder::of(file.path())?;
    let mut change = FileChange::new(file, records.before_wrap(), records.read()?.unwrap_or_default());
    // Rules or a merge that are asked for later apply to what is wrapped already, too.
    let is_plain = matches!(options.arrangement, Arrangement::Apart { shared_rules: None });
    let unwrapped = (!is_plain).then(|| without_fronts(file, &options.only, &change.record)).transpose()?;
    let source = unwrapped.as_ref().unwrap_or(file);
    let mut document = source.value().clone();
    let mut entries = source.entries();
    entries.retain(|entry| options.only.is_empty() || options.only.iter().any(|name| name == entry.name));

    let shared_rules = options.arrangement.shared_rules();
    let apart = match &options.arrangement {
        Arrangement::Apart { .. } => entries.iter().map(|entry| (entry, None)).collect(),
        Arrangement::Merged { config } => {
            merge::merge(&entries, &options.program, config.as_deref(), &mut document, &mut change)?
        }
    };
    for (entry, why_apart) in apart {
        let treatment = match obstacle(entry) {
            Some(why) => Treatment::LeftAlone(why.into()),
            None => {
                let lists = AllowList::all_of(entry, &document);
                change.record.own_helpers.extend(lists.iter().flat_map(|list| list.helpers(source.value())));
                put_in_front(entry, serve_line(entry, &options.program, shared_rules)?, &mut document);
                change.record.originals.insert(entry.place(), entry.fields.clone());
                why_apart.map_or(Treatment::Wrapped, Treatment::WrappedApart)
            }
        };
        change.treatments.push((entry.label(), treatment));
    }
    change.new_text = file.document.rewritten(&document)?;
    change.record.as_wrapped = Some(digest(&change.new_text));
    if !change.is_empty() {
        change.notes.extend(entries.iter().filter_map(|entry| sign_in_advice(entry, shared_rules)));
        change.notes.extend(advice(file));
    }
    Ok(change)
}

/// Up to the server.
fn serve_line(entry: &ServerEntry, program: &str, shared_rules: Option<&Path>) -> Result<Vec<Value>> {
    let mut words = match shared_rules {
        Some(rules) => serve_config(program, rules)?.0,
        None => vec![program.into(), "serve".into()],
    };
    if let Some(limit) = entry.timeout() {
        words.extend(["--call-limit".into(), humantime::format_duration(limit).to_string().replace(' ', "").into()]);
        if let Some(extends) = entry.host.facts().progress_extends_timeout {
            words.push(format!("--progress-extends={extends}").into());
        }
    }
    Ok(words)
}

/// `env` and `cwd` stay where they are: the host gives them to `lro`, and the server inherits them.
fn put_in_front(entry: &ServerEntry, serve: Vec<Value>, document: &mut Value) {
    match (entry.place().get_mut(document), entry.reach()) {
        (Some(fields), Reach::Command(own)) => CommandLine([serve, vec!["--".into()], own.0].concat()).write_to(fields),
        (Some(fields), Reach::Url { url, .. }) => remote_entry::put_in_front(entry.host, url, serve, fields),
        _ => {}
    }
    for list in AllowList::all_of(entry, document) {
        list.add_helpers(document);
    }
}

/// The host's own sign-in doesn't carry over.
fn sign_in_advice(entry: &ServerEntry, shared_rules: Option<&Path>) -> Option<String> {
    let Reach::Url { url, .. } = entry.reach() else { return None };
    if obstacle(entry).is_some() || !remote_entry::may_need_sign_in(entry, url) {
        return None;
    }
    let rules = shared_rules.map(Path::to_string_lossy);
    let words = ["lro", "login"].into_iter().chain(rules.iter().flat_map(|rules| ["-c", rules])).chain([url]);
    let command = remote_entry::is_plain(url).then(|| shell_command(words));
    let step = command.map_or("`lro status` will show the command".into(), |command| format!("run `{command}`"));
    Some(format!("If `{}` needs a sign-in, {step}.", entry.name))
}

fn advice(file: &HostFile) -> Vec<String> {
    let mut advice = Vec::new();
    if file.host == HostApp::ClaudeCode {
        advice
            .push(format!("If Claude Code's settings allow tools one by one, add mcp__NAME__{} to them.", CHECK_TOOL));
    }
    if matches!(file.scope(), ListScope::Project(_)) {
        advice.push("A wrapped file has this machine's path to lro, so unwrap it before you share it.".into());
    }
    advice
}
