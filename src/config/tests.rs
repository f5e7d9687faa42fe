use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::protocol::json::tests::seeded;

fn parse(text: &str) -> Result<Config, Report> {
    let variables = |name: &str| match name {
        "SET" => Some("s3cret-value".to_string()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    Source::new(Some("lro.toml".into()), None).parse(Some(text), Needs::StoreAndServer, &variables)
}

fn rules_of(config: &Config, upstream: &str, own_name: &str, name: &str) -> Rules {
    config.rules_for(RuledTool { upstream, own_name, name, is_marked_read_only: false }, None)
}

fn program(config: &Config) -> &Program {
    match &config.upstreams[0].launch.as_ref().unwrap().transport {
        TransportConfig::Stdio(program) => program,
        TransportConfig::Http(_) => panic!("not a program"),
    }
}

#[test]
fn each_key_resolves_on_its_own() {
    let config = parse(
        r#"
        [tools.p_build]
        ttl = 5
        poll_wait = 5
        [upstreams.u]
        command = "x"
        prefix = "p_"
        tools.build.poll_wait = 6
        tools."b*" = { ttl = 3, timeout = 3 }
        [tools."p_*"]
        timeout = 2
        poll_interval = 2
        [tools."*"]
        poll_interval = 4
        [defaults]
        promote_after = 1
        timeout = 1
        "#,
    )
    .unwrap();
    let rules = rules_of(&config, "u", "build", "p_build");
    let seconds = Duration::from_secs;
    assert_eq!(rules.ttl, seconds(5), "a name beats a glob");
    assert_eq!(rules.poll_wait, seconds(6), "an upstream's name beats a top-level name");
    assert_eq!(rules.timeout, Some(seconds(3)), "an upstream's glob beats a later top-level one");
    assert_eq!(rules.poll_interval, seconds(4), "the later glob wins");
    assert_eq!(rules.promote_after, seconds(1));
    assert_eq!(rules.origin("timeout").unwrap(), r#"[upstreams.u.tools."b*"]"#);
    assert_eq!(rules_of(&config, "other", "build", "build").timeout, Some(seconds(1)));
}

#[test]
fn globs_match_names_with_dots_and_slashes() {
    for (glob, name) in [("*", "a/b.c"), ("*.delete", "fs/x.delete"), ("a/*", "a/b/c"), ("*", "..")] {
        let config = parse(&format!("tools.\"{glob}\".action = \"deny\"")).unwrap();
        assert_eq!(rules_of(&config, "u", name, name).action, Action::Deny, "{glob} {name}");
    }
}

#[test]
fn variables_expand_and_their_values_are_masked() {
    let config =
        parse(r#"upstreams.u = { command = "x", env.K = "${SET}", args = ["${NO:-d}", "${EMPTY:-e}", "$${SET} $5"] }"#)
            .unwrap();
    assert_eq!(program(&config).args, ["d", "e", "${SET} $5"]);
    assert_eq!(program(&config).env["K"], "s3cret-value");
    assert_eq!(config.secrets.mask("key s3cret-value"), "key ***");
}

#[test]
fn a_secret_within_a_value_of_env_is_masked() {
    for value in ["postgres://u:hidden1@h/db", "https://h/v1?api_key=hidden1", "Server=x;Password=hidden1;Database=y"] {
        let config = parse(&format!("upstreams.u = {{ command = 'x', env.DATABASE = '{value}' }}")).unwrap();
        assert_eq!(config.secrets.mask(value), value.replace("hidden1", "***"));
    }
}

#[test]
fn a_server_of_the_command_line_keeps_its_rules_and_settings_even_if_its_table_is_disabled() {
    let source = Source::new(Some("lro.toml".into()), Some(GivenServer::Command("x".into(), Vec::new())));
    let text = "[upstreams.default]\nenabled = false\nprefix = 'db_'\ntools.work.action = 'deny'";
    let config = source.resolve(Some(text), Needs::Nothing).unwrap();
    assert_eq!(&*config.upstreams[0].prefix, "db_");
    assert_eq!(rules_of(&config, "default", "work", "work").action, Action::Deny);
    assert!(config.report.to_string().contains("can't be disabled"));
}

#[test]
fn a_disabled_upstream_allows_no_tool() {
    let config = |enabled: bool| {
        let other = format!("upstreams.b = {{ command = 'x', enabled = {enabled}, tools.work.action = 'allow' }}");
        parse(&format!("defaults.action = 'deny'\nupstreams.a.command = 'x'\n{other}")).unwrap()
    };
    assert!(config(false).denies_every_tool(None));
    assert!(!config(true).denies_every_tool(None));
}

#[test]
fn an_unset_variable_stops_only_its_upstream() {
    let config = parse("upstreams.a.command = \"${NO}\"\nupstreams.b.command = \"x\"").unwrap();
    assert!(config.upstreams[0].launch.as_ref().unwrap_err().contains("`NO`"));
    assert!(config.upstreams[1].launch.is_ok());
    assert!(parse("server.tokens.a = \"${NO}\"").unwrap_err().to_string().contains("`NO`"));
}

#[test]
fn a_quoted_line_hides_its_secret() {
    for text in [
        "[server.tokens]\na = \"hunter22\" oops",
        "[store]\nuri = \"postgres://me:hunter22@db/x\"",
        "[server.tokens]\na = \"first-one\"\na = \"hunter22\"",
        "[upstreams.u]\nurl = \"http://h\"\nheader = { Authorization = \"Bearer hunter22\" }",
        "[store]\nurl = \"mysql://me:hunter22@db/x\"",
        "[upstreams.u]\nurl = \"ftp://me:hunter22@host\"",
    ] {
        let shown = parse(text).unwrap_err().render(false);
        assert!(shown.contains("********") && !shown.contains("hunter22"), "{shown}");
    }
}

#[test]
fn the_original_json_makes_tasks_of_enabled_entries() {
    for text in [
        r#"{"go": {"enabled": true}, "x": {"methodName": "off", "enabled": false}}"#,
        r#"[{"methodName": "go", "enabled": true}, {"methodName": "off", "enabled": false}]"#,
    ] {
        let config = parse(text).unwrap();
        let on = rules_of(&config, "default", "go", "go");
        let off = rules_of(&config, "default", "off", "off");
        assert_eq!((on.mode, off.mode), (Mode::Task, Mode::Passthrough));
        assert_eq!((on.poll_wait.as_secs(), on.timeout.unwrap().as_secs()), (3, 86_400));
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_damage_gives_a_config_or_a_located_error(
        edits in prop::collection::vec((0..400usize, 0..6usize, "[\\[\\]{}\"'=.,$*é\n0-9a-z]{0,3}"), 1..4),
    ) {
        let mut text = String::from(
            "[defaults]\nttl = \"1h\"\nrate_limit = { max = 1, window = 2.5 }\n\
             [upstreams.u]\ncommand = \"é\"\nargs = [\"${SET:-x}\"]\n\
             [tools.\"{a,b}*\"]\nargs_schema = { type = \"object\" }\n[limits]\nmax_message = \"1MiB\"\n",
        );
        for (at, length, insert) in edits {
            let start = text.floor_char_boundary(at % text.len());
            text.replace_range(start..text.floor_char_boundary(start + length), &insert);
        }
        if let Err(report) = parse(&text) {
            prop_assert!(report.render(false).contains("lro.toml"));
        }
    }
}
