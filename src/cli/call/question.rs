//! Puts a tool's question to the person at the terminal.

use std::io::Write;
use std::sync::Arc;

use serde_json::Value;

use super::arguments;
use crate::app::Result;
use crate::cli::output::{self, DIM, PLAIN, YELLOW, paint};
use crate::cli::spinner::Spinner;
use crate::protocol::{Request, Response, json};
use crate::task::{Entry, Event};

/// Answers the first open question, unless it goes away first.
pub async fn answer(entry: &Entry, spinner: &Arc<Spinner>) -> Result<()> {
    let Some(question) = entry.task().open_questions().next().cloned() else { return Ok(()) };
    let (spinner, request) = (spinner.clone(), question.request);
    let typed = tokio::task::spawn_blocking(move || spinner.pause(|| ask(&request)));
    let result = tokio::select! {
        typed = typed => typed.ok().flatten().unwrap_or_else(|| r#"{"action":"cancel"}"#.into()),
        _ = entry.when(|task| task.open_questions().all(|open| open.key != question.key)) => return Ok(()),
    };
    entry.update(Event::Answer(vec![(question.key, Response::result(&result))])).await?;
    Ok(())
}

/// The JSON text of the result. `None` if the input ends first.
fn ask(request: &Request) -> Option<String> {
    let params = request.params();
    output::note(&format!("{YELLOW}?{YELLOW:#} {}", output::block(&params.string("message").unwrap_or_default())));
    params.string("url").inspect(|url| output::note(&format!("  Open {}", paint(PLAIN, url))));
    let schema: Value = params.decode("requestedSchema").unwrap_or_default();
    let Some(fields) = schema["properties"].as_object().filter(|fields| !fields.is_empty()) else {
        let action = if is_yes(&prompt("Go on? [y/N]")?) { "accept" } else { "decline" };
        return Some(json::build().put("action", action).end());
    };
    let mut content = json::build();
    for (name, field) in fields {
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        let hint = [&field["description"], &field["enum"], &field["type"]].into_iter().find(|hint| !hint.is_null());
        let label = format!("{} {}", paint(PLAIN, name), paint(DIM, &hint.map(Value::to_string).unwrap_or_default()));
        let value = loop {
            break match prompt(&label)? {
                typed if typed.is_empty() && !field["default"].is_null() => Some(field["default"].to_string()),
                typed if typed.is_empty() && is_required => continue,
                typed if typed.is_empty() => None,
                typed if field["type"] == "boolean" => Some(is_yes(&typed).to_string()),
                typed => Some(arguments::value(&typed, field, &schema)),
            };
        };
        content = content.raw(name, value.as_deref());
    }
    Some(json::build().put("action", "accept").raw("content", &*content.end()).end())
}

fn prompt(label: &str) -> Option<String> {
    write!(anstream::stderr(), "  {label}: ").ok()?;
    Some(std::io::stdin().lines().next()?.ok()?.trim().into())
}

fn is_yes(typed: &str) -> bool {
    matches!(&*typed.to_lowercase(), "y" | "yes" | "true")
}
