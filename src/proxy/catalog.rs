//! The upstreams' lists merged into one, each item with its owner and each tool with its rules.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::apps::{AppSources, Apps, is_app_only};
use super::route::{Route, RuleInputs};
use crate::config::{Config, Diagnostic, Role, RuleTable, Severity, TransportConfig, UpstreamConfig, nearest};
use crate::protocol::ListKind;
use crate::protocol::headers::Mirror;
use crate::protocol::json::{self, Object};
use crate::task::HELPER_TOOLS;
use crate::task::{Digest, Target};
use crate::upstream::{ListItem, Offer, TaskSupport, is_marked_read_only};

/// The longest tool name that model APIs take.
const LONGEST_NAME: usize = 64;
/// Finding the nearest name means comparing with every tool, so only so many rules get one.
const MOST_SUGGESTIONS: usize = 10;

/// Never changed: a new one is built whenever the config or an upstream's offer changes.
#[derive(Default)]
pub struct Catalog {
    /// In the order of the config's upstreams.
    pub offers: Vec<Option<Arc<Offer>>>,
    /// That of the callers that it is for.
    pub role: Option<Arc<Role>>,
    pub fingerprints: Vec<Digest>,
    /// By the name that the host sees. Denied tools are here too.
    pub tools: IndexMap<Arc<str>, Arc<Route>>,
    /// By [`ListKind`], then by the key that the host sees.
    lists: [IndexMap<Arc<str>, CatalogItem>; 4],
    pub apps: Apps,
    pub problems: Vec<Diagnostic>,
    /// Those of the problems that leave a tool unguarded.
    unguarded: Vec<usize>,
}

/// A prompt, resource or template, or a tool before its rules are known.
#[derive(Clone)]
pub struct CatalogItem {
    pub upstream: usize,
    /// The upstream's own name or URI for it.
    pub own_key: Arc<str>,
    /// Under the name that the host sees.
    pub json: Arc<str>,
}

impl Catalog {
    pub fn new(config: &Arc<Config>, offers: Vec<Option<Arc<Offer>>>, role: Option<Arc<Role>>) -> Self {
        let fingerprints = config.upstreams.iter().map(fingerprint).collect();
        let mut catalog = Self { offers, role, fingerprints, ..Self::default() };
        for kind in ListKind::ALL {
            catalog.merge(kind, &config.upstreams);
        }
        catalog.route_tools(config);
        catalog.connect_apps(config);
        catalog
    }

    /// The same, with a problem for each rule that matches no tool, in any role.
    pub fn checked(config: &Arc<Config>, offers: Vec<Option<Arc<Offer>>>, role: Option<Arc<Role>>) -> Self {
        let mut catalog = Self::new(config, offers, role);
        if catalog.offers.len() == config.upstreams.len() && catalog.offers.iter().all(Option::is_some) {
            catalog.find_idle_rules(config);
        }
        catalog
    }

    /// Whether it is what these would give under its own config.
    pub(super) fn is_of(&self, offers: &[Option<Arc<Offer>>], role: Option<&Arc<Role>>) -> bool {
        let address = |offer: &Option<Arc<Offer>>| offer.as_ref().map(Arc::as_ptr);
        self.role.as_ref().map(Arc::as_ptr) == role.map(Arc::as_ptr)
            && offers.iter().map(address).eq(self.offers.iter().map(address))
    }

    /// By the name that the host sees, or that a view calls it.
    pub fn tool(&self, name: &str) -> Option<&Arc<Route>> {
        self.tools.get(name).or_else(|| self.apps.aliases.get(name))
    }

    pub fn list(&self, kind: ListKind) -> &IndexMap<Arc<str>, CatalogItem> {
        &self.lists[kind as usize]
    }

    /// The route to a tool, from the config alone.
    pub(super) fn route_to(&self, config: &Arc<Config>, upstream: usize, name: Arc<str>, own_name: Arc<str>) -> Route {
        self.route_to_listed(config, upstream, name, own_name, &Object::of(None))
    }

    fn route_to_listed(
        &self,
        config: &Arc<Config>,
        upstream: usize,
        name: Arc<str>,
        own_name: Arc<str>,
        listing: &Object,
    ) -> Route {
        let settings = &config.upstreams[upstream];
        let fingerprint = self.fingerprints[upstream];
        let target = Target { upstream: settings.name.clone(), fingerprint, tool: name, own_name, wraps_result: false };
        let rule_inputs = RuleInputs { role: self.role.clone(), is_marked_read_only: is_marked_read_only(listing) };
        let mut route = Route::new(upstream, Arc::new(target), config, rule_inputs);
        route.upstream_max_concurrent = settings.max_concurrent;
        route
    }

    fn route_tools(&mut self, config: &Arc<Config>) {
        let greetings = || self.offers.iter().map(|offer| offer.as_ref().map(|offer| &offer.greeting));
        let has_core_tasks: Vec<_> = greetings().map(|said| said.is_some_and(|said| said.has_core_tasks())).collect();
        let has_extension: Vec<_> =
            greetings().map(|said| said.is_some_and(|said| said.has_tasks_extension())).collect();
        for (name, item) in std::mem::take(&mut self.lists[ListKind::Tools as usize]) {
            let tool = Object::of(&*item.json);
            let mut route = self.route_to_listed(config, item.upstream, name.clone(), item.own_key, &tool);
            let output = tool.get("outputSchema");
            route.has_output_schema = output.is_some();
            Arc::make_mut(&mut route.target).wraps_result =
                output.is_some_and(|schema| Object::of(schema).get("type") != Some("\"object\""));
            route.upstream_has_tasks = has_extension[item.upstream]
                || (has_core_tasks[item.upstream] && TaskSupport::of(&tool) != TaskSupport::Forbidden);
            route.mirrors = Mirror::all_in(tool.get("inputSchema").unwrap_or_default()).unwrap_or_default();
            if is_app_only(&item.json) {
                route.rules = route.rules.for_views();
            }
            route.definition = Some(item.json.clone());
            self.tools.insert(name, Arc::new(route));
        }
    }

    fn connect_apps(&mut self, config: &Config) {
        let resources = &self.lists[ListKind::Resources as usize];
        let offered =
            |kind| self.offers.iter().map(|offer| offer.as_ref().map_or(&[][..], |offer| offer.items(kind))).collect();
        let sources = AppSources {
            upstreams: &config.upstreams,
            tools: offered(ListKind::Tools),
            resources: offered(ListKind::Resources),
            resource_owner: &|uri| resources.get(uri).map(|resource| resource.upstream),
        };
        self.apps = Apps::new(&mut self.tools, &sources, &mut self.problems);
    }

    fn merge(&mut self, kind: ListKind, upstreams: &[UpstreamConfig]) {
        let list = &mut self.lists[kind as usize];
        for (index, (settings, offer)) in upstreams.iter().zip(&self.offers).enumerate() {
            let upstream = &settings.name;
            let prefix = if kind.key() == "name" { settings.prefix.as_str() } else { "" };
            for flaw in offer.iter().flat_map(|offer| offer.flaws(kind)) {
                self.problems
                    .push(Diagnostic::warning(format!("`{upstream}`: {flaw}")).help("tell the server's authors"));
            }
            for item in offer.iter().flat_map(|offer| offer.items(kind)) {
                let ListItem { key, json } = with_prefix(item, prefix);
                if kind == ListKind::Tools && HELPER_TOOLS.contains(&&*key) {
                    // Another lro that gives native tasks has no use for them.
                    if !offer.iter().any(|offer| offer.greeting.has_tasks_extension() && offer.greeting.is_of_lro()) {
                        let message = format!("lro's own `{key}` hides that of `{upstream}`");
                        self.problems
                            .push(Diagnostic::warning(message).help("give that upstream a `prefix` to reach it"));
                    }
                    continue;
                }
                if !prefix.is_empty() && key.len() > LONGEST_NAME {
                    let message = format!("`{key}` is longer than the {LONGEST_NAME} characters that model APIs take");
                    let help = format!("shorten the `prefix` of `{upstream}`");
                    self.problems.push(Diagnostic::warning(message).help(help));
                }
                if let Some(taken) = list.get(&key) {
                    self.problems.push(conflict(kind, &key, &upstreams[taken.upstream].name, upstream));
                } else {
                    list.insert(key, CatalogItem { upstream: index, own_key: item.key.clone(), json });
                }
            }
        }
    }

    fn find_idle_rules(&mut self, config: &Config) {
        let of_roles = || config.roles.all().iter().map(|role| &role.rules);
        let mut used: HashSet<*const RuleTable> = HashSet::new();
        for (name, route) in &self.tools {
            used.extend(route.rules.tables().iter().map(Arc::as_ptr));
            used.extend(of_roles().flat_map(|rules| rules.tables_for(None, name)).map(|table| Arc::as_ptr(&table)));
        }
        let tables = config.rules.tables().iter().chain(of_roles().flat_map(|rules| rules.tables()));
        let idle = tables.filter(|table| !used.contains(&Arc::as_ptr(table)) && config.applies_to_new_calls(table));
        for (count, (table, pattern)) in idle.filter_map(|table| Some((table, table.pattern()?))).enumerate() {
            let targets = self.tools.values().map(|route| &route.target).filter(|_| count < MOST_SUGGESTIONS);
            let names = targets.filter_map(|target| match table.upstream() {
                Some(upstream) => (*upstream == *target.upstream).then_some(&*target.own_name),
                None => Some(&*target.tool),
            });
            let help = match nearest(pattern, names) {
                _ if HELPER_TOOLS.contains(&pattern) => "rules don't apply to lro's own tools".into(),
                Some(name) => format!("did you mean `{name}`?"),
                None => "`lro tools` lists the names".into(),
            };
            if table.guards() {
                self.unguarded.push(self.problems.len());
            }
            let message = format!("the rule {} matches no tool", table.header());
            self.problems.push(Diagnostic::warning(message).at(table.span.clone()).help(help));
        }
    }

    pub fn has_idle_guard(&self) -> bool {
        !self.unguarded.is_empty()
    }

    /// The problems as a check should weigh them: a guard that guards nothing is an error.
    pub fn strict_problems(&self) -> Vec<Diagnostic> {
        let mut problems = self.problems.clone();
        for index in &self.unguarded {
            problems[*index].severity = Severity::Error;
        }
        problems
    }
}

fn conflict(kind: ListKind, key: &str, first: &str, second: &str) -> Diagnostic {
    let noun = kind.noun();
    let message = format!("`{first}` and `{second}` both offer the {noun} `{key}`, and `{first}` keeps it");
    let help = format!("set `prefix` on `{second}` to have both");
    match kind {
        ListKind::Tools | ListKind::Prompts => Diagnostic::error(message).help(help),
        ListKind::Resources | ListKind::Templates => Diagnostic::warning(message),
    }
}

fn with_prefix(item: &ListItem, prefix: &str) -> ListItem {
    if prefix.is_empty() {
        return item.clone();
    }
    let key = format!("{prefix}{}", item.key);
    ListItem { json: Object::of(&*item.json).edit(&[("name", Some(&json::encode(&key)))]).into(), key: key.into() }
}

/// Leaves out `env` and `headers`, so that a task survives the rotation of a secret.
pub fn fingerprint(upstream: &UpstreamConfig) -> Digest {
    let mut parts = vec![upstream.name.as_bytes().to_vec()];
    match upstream.launch.as_ref().map(|launch| &launch.transport) {
        Ok(TransportConfig::Http(endpoint)) => parts.push(endpoint.url.as_str().into()),
        Ok(TransportConfig::Stdio(program)) => {
            let folder = program.folder();
            let words =
                [folder.as_os_str(), &program.command].into_iter().chain(program.args.iter().map(AsRef::as_ref));
            parts.extend(words.map(|word| word.as_encoded_bytes().to_vec()));
        }
        Err(_) => {}
    }
    Digest::of(&parts)
}
