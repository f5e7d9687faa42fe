//! The project's own rules: its layers, and the truth of its examples and docs.

use std::path::{Path, PathBuf};

use crate::support::*;

/// Lowest first. Modules on one line don't know each other.
const LAYERS: [&[&str]; 7] = [
    &["protocol", "os"],
    &["config"],
    &["task", "upstream"],
    &["proxy"],
    &["downstream", "reload"],
    &["app"],
    &["cli"],
];

/// Each file under a path of the project, with its text.
fn files(path: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![(path.clone(), std::fs::read_to_string(path).unwrap())],
    }
}

#[test]
fn a_module_uses_only_lower_layers() {
    let modules = LAYERS.iter().enumerate().flat_map(|(level, names)| names.iter().map(move |name| (level, *name)));
    for (level, module) in modules.clone() {
        for (file, text) in files(format!("src/{module}")) {
            for after in text.split("crate::").skip(1) {
                let used = after.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                let is_lower = modules.clone().any(|(other, name)| name == used && other < level);
                assert!(is_lower || used == module, "{} uses crate::{after:.20}", file.display());
            }
        }
    }
    assert_eq!(files("src/lib.rs")[0].1.lines().filter(|line| line.starts_with("mod ")).count(), modules.count());
}

#[test]
fn the_core_never_asks_which_revision_speaks() {
    for (file, text) in [files("src/proxy"), files("src/task")].concat() {
        assert!(!text.contains("Revision") && !text.contains("Era::"), "{}", file.display());
    }
}

#[test]
fn every_example_and_every_config_in_the_docs_is_valid() {
    let sandbox = Sandbox::empty();
    let schema = jsonschema::validator_for(&sandbox.run(&["schema"]).json()).unwrap();
    assert!(!schema.is_valid(&json!({ "defaults": { "promote_afer": 1 } })));
    let mut configs = [files("examples"), files("lro.toml")].concat();
    configs.retain(|(file, _)| file.extension().is_some_and(|kind| kind == "toml" || kind == "json"));
    let examples = configs.len();
    for (file, text) in [files("README.md"), files("docs")].concat() {
        configs.extend(
            text.split("```toml\n").skip(1).map(|block| (file.clone(), block.split("```").next().unwrap().to_string())),
        );
    }
    assert!(examples > 4 && configs.len() > examples + 4);
    for (file, text) in configs {
        sandbox.save(&text);
        let ran = sandbox.run(&["validate", "--strict"]);
        assert_eq!(ran.status, 0, "{}: {}", file.display(), ran.stderr);
        if file.extension().unwrap() != "json" {
            assert!(schema.is_valid(&toml::from_str(&text).unwrap()), "{}: {text}", file.display());
        }
    }
}

#[test]
fn the_reference_has_every_key() {
    fn keys(schema: &Value) -> Vec<&String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        own.chain(schema.as_object().into_iter().flat_map(|parts| parts.values()).flat_map(keys)).collect()
    }
    let (schema, reference) = (Sandbox::empty().run(&["schema"]).json(), files("docs/config.md").remove(0).1);
    assert!(keys(&schema).len() > 40);
    for key in keys(&schema) {
        assert!(
            [format!("`{key}`"), format!("[{key}"), format!("{key} = ")].iter().any(|form| reference.contains(form)),
            "{key}"
        );
    }
}
