//! Makes text from elsewhere safe to log or print.

use std::fmt::Write;

/// Escapes, as JSON would, the characters that could drive a terminal or reorder what it shows.
pub fn escape_controls(text: &str, except: &[char]) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if except.contains(&character) => out.push(character),
            '\n' => out.push_str("\\n"),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                let _ = write!(out, "\\u{:04x}", u32::from(character));
            }
            _ => out.push(character),
        }
    }
    out
}

/// A command for a person to paste into a shell. Only the words that need it are quoted.
pub fn shell_command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // The only error is a NUL, which no path or URL has.
    shlex::try_join(words).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_is_the_same_json() {
        let text = "\"a\u{9b}31m\u{7f}\u{202e}\"";
        let escaped = escape_controls(text, &[]);
        assert!(escaped.is_ascii() && !escaped.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text.trim_matches('"'));
    }
}
