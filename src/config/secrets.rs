//! Values that must not reach logs or error messages.

use std::fmt;

/// A shorter value would be found all over ordinary text, and so give itself away.
const SHORTEST: usize = 4;
/// A shorter value under such a name is likelier a setting, as in `SORT_KEY=name`.
const SHORTEST_BY_NAME: usize = 6;
const SECRET_WORDS: [&str; 12] = [
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "jwt",
    "key",
    "passwd",
    "password",
    "secret",
    "signature",
    "token",
];
/// A name that ends so says where a secret is or what kind it is, as `TOKEN_FILE` does.
const ABOUT_SECRETS: [&str; 9] = ["dir", "file", "header", "method", "mode", "name", "path", "type", "url"];

/// The texts to mask, longest first. Each config has its own, and the log gathers those of every config.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        // Output is read a line at a time, so each line of a key is a secret of its own.
        for line in secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST) {
            let quoted = crate::protocol::json::encode(line);
            self.insert(line);
            self.insert(&quoted[1..quoted.len() - 1]);
        }
    }

    fn insert(&mut self, secret: &str) {
        if let Err(at) = self.0.binary_search_by_key(&order(secret), |known| order(known)) {
            self.0.insert(at, secret.into());
        }
    }

    /// These, and what looks like a secret in a config. A secret on a line with a mistake was never
    /// read, and that is the line which the error quotes.
    pub fn with_suspects(&self, config: &str) -> Self {
        let mut all = self.clone();
        let mut in_tokens = false;
        for line in config.lines().map(str::trim) {
            if line.starts_with('[') {
                in_tokens = line.contains("server.token");
            }
            let values = line.split(['"', '\'']).skip(1).step_by(2).filter(|value| !value.contains("${"));
            for value in values.take_while(|_| all.0.len() < self.0.len() + 100).collect::<Vec<_>>() {
                match value.strip_prefix("Bearer ") {
                    Some(token) => all.add(token),
                    None if value.contains("://") => all.add_password_of(value),
                    None if in_tokens && !line.starts_with('[') && !line.contains(&format!("{value}\" =")) => {
                        all.add(value)
                    }
                    None => {}
                }
            }
        }
        all
    }

    /// Adds the password of a URL as it was typed, even if the URL is not valid.
    pub fn add_password_of(&mut self, url: &str) {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        if let Some((_, password)) = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':')) {
            // As in `http://localhost:3000/@scope/mcp`.
            let is_port_and_path = password.ends_with('/')
                && url::Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none());
            if !is_port_and_path {
                self.add(password);
            }
        }
        if let Some((_, password)) = rest.split_once("password=") {
            self.add(password.split('&').next().unwrap_or_default());
        }
    }

    /// Its password, and its parameters that are named as secrets, both as they were typed and decoded.
    pub fn add_those_of_url(&mut self, url: &str) {
        self.add_password_of(url);
        let query = url.split_once('?').map_or("", |(_, query)| query);
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            self.add_if_named_so(&name, &value);
        }
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            self.add_if_named_so(name, value);
        }
    }

    /// The secrets of URLs among a program's arguments, and the values of flags that are named as secrets.
    /// An argument may itself be a shell's command, or a connection string.
    pub fn add_those_of_arguments(&mut self, args: &[String]) {
        self.add_those_of_words(&args.iter().map(String::as_str).collect::<Vec<_>>());
        let parts_words = |character: char| character.is_whitespace() || character == ';';
        let with_words = args.iter().filter(|arg| arg.contains(parts_words));
        for text in with_words.flat_map(|arg| [arg.clone(), arg.replace(['"', '\''], "")]) {
            let words: Vec<_> = text.split(parts_words).filter(|word| !word.is_empty()).collect();
            self.add_those_of_words(&words);
            self.add_password_of_connection_string(&text);
            // Only here, since the variable `PWD` is none.
            let pairs = words.iter().filter_map(|word| word.split_once('='));
            pairs.filter(|(name, _)| name.eq_ignore_ascii_case("pwd")).for_each(|(_, value)| self.add(value));
        }
    }

    /// A value there may have spaces, and within quotes or braces a `;`.
    fn add_password_of_connection_string(&mut self, mut text: &str) {
        while let Some((before, after)) = text.split_once('=') {
            let after = after.trim_start();
            let ended = match after.chars().next() {
                Some('{') => after[1..].split_once('}'),
                Some(quote @ ('"' | '\'')) => after[1..].split_once(quote),
                _ => after.split_once(';'),
            };
            let (value, rest) = ended.unwrap_or((after, ""));
            if before.rsplit(';').next().is_some_and(is_password_setting) {
                self.add(value);
            }
            text = rest;
        }
    }

    fn add_those_of_words(&mut self, args: &[&str]) {
        for (index, arg) in args.iter().enumerate() {
            if arg.contains("://") {
                self.add_those_of_url(arg);
            }
            // As in `--token=…`, `--header=X-Api-Key: …` and `Authorization: Bearer …`.
            let after_flag = arg.strip_prefix("--").and_then(|flag| Some(flag.split_once('=')?.1));
            let texts = [Some(*arg), after_flag].into_iter().flatten();
            for (name, value) in texts.filter_map(|text| text.split_once(['=', ':'])) {
                self.add_if_named_so(name, value.trim());
            }
            if let Some(next) = args.get(index + 1).filter(|next| !next.starts_with('-'))
                && arg.starts_with("--")
                && after_flag.is_none()
            {
                self.add_if_named_so(arg, next);
            }
        }
    }

    /// Those of this process's variables, which is how a host gives a wrapped server its keys.
    pub fn add_those_of_environment(&mut self) {
        for (name, value) in std::env::vars_os() {
            self.add_those_of_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
    }

    /// Its value if it is named as a secret, and the secrets of a URL or a connection string in it.
    pub fn add_those_of_variable(&mut self, name: &str, value: &str) {
        self.add_if_named_so(name, value);
        if value.contains("://") || value.contains('=') {
            self.add_those_of_arguments(&[value.into()]);
        }
    }

    /// Adds the value of a header, a variable, a flag or a URL's parameter, if its name is that of a secret.
    pub fn add_if_named_so(&mut self, name: &str, value: &str) {
        if names_a_secret(name) && value.len() >= SHORTEST_BY_NAME {
            self.add(value);
            if is_password_setting(name) {
                // What looks like its parts would be a connection string's other settings.
                return;
            }
            // As after `Bearer`, and in each cookie.
            for part in value.split(';').filter_map(|part| part.trim().split_once([' ', '='])) {
                self.add(part.1);
            }
        }
    }

    pub fn extend(&mut self, other: &Self) {
        // They have their quoted forms already.
        for secret in &other.0 {
            self.insert(secret);
        }
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn mask(&self, text: &str) -> String {
        self.replace(text, |_| "***".into())
    }

    /// Masks without moving any other byte, so that spans still hold.
    pub fn blank_out(&self, text: &str) -> String {
        self.replace(text, |secret| "*".repeat(secret.len()))
    }

    fn replace(&self, text: &str, cover: impl Fn(&str) -> String) -> String {
        let mut covered = text.to_string();
        for secret in self.0.iter().filter(|secret| text.contains(*secret)) {
            covered = covered.replace(secret, &cover(secret));
        }
        covered
    }
}

pub(super) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let is_secret_word = |word: &&str| *word == "pass" || SECRET_WORDS.iter().any(|secret| word.ends_with(secret));
    words.iter().any(is_secret_word) && !words.last().is_some_and(|last| ABOUT_SECRETS.contains(last))
}

fn is_password_setting(name: &str) -> bool {
    ["password", "pwd"].iter().any(|word| name.trim().eq_ignore_ascii_case(word))
}

/// The parts of a URL's path and query that look like keys: long, and of both letters and digits.
pub fn keys_in_url(url: &str) -> impl Iterator<Item = &str> {
    let after_host = url.split_once("://").and_then(|(_, rest)| rest.split_once('/')).map_or("", |(_, rest)| rest);
    let has = |part: &str, kind: fn(&u8) -> bool| part.bytes().any(|byte| kind(&byte));
    let parts = after_host.split(['/', '?', '&', '=', ' ']);
    parts.filter(move |part| part.len() >= 16 && has(part, u8::is_ascii_digit) && has(part, u8::is_ascii_alphabetic))
}

/// Longest first, so that a secret which holds another is masked whole.
fn order(secret: &str) -> (std::cmp::Reverse<usize>, &str) {
    (std::cmp::Reverse(secret.len()), secret)
}

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} secrets", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_that_are_carried_over_do_not_multiply() {
        let mut read = Secrets::default();
        read.add(r#"a "quoted\ secret"#);
        let mut carried = read.clone();
        for _ in 0..24 {
            let before = std::mem::replace(&mut carried, read.clone());
            carried.extend(&before);
        }
        assert_eq!(carried, read);
    }

    #[test]
    fn secrets_are_found_within_an_argument_and_a_port_is_none() {
        let args =
            ["Server=x;Password=hidden1;Pwd=hidden2", "srv --api-key hidden3", "http://localhost:3000/@acme/mcp"];
        let mut secrets = Secrets::default();
        secrets.add_those_of_arguments(&args.map(String::from));
        assert_eq!(
            secrets.mask(&args.join(" ")),
            format!("Server=x;Password=***;Pwd=*** srv --api-key *** {}", args[2])
        );
    }

    #[test]
    fn a_variable_gives_its_secrets_and_none_of_its_other_settings() {
        for (name, value, secret) in [
            ("DB", "Password=hidden1;Server=localhost;Encrypt=true", "hidden1"),
            ("DB", "Server=localhost; Password=a b phrase;Encrypt=true", "a b phrase"),
            ("DB", "Server=localhost; Pwd = a b phrase", "a b phrase"),
            ("DB", "Server=localhost;Password='ab;hidden1';Encrypt=true", "ab;hidden1"),
            ("DB", "Pwd={ab;hidden1};Server=localhost", "ab;hidden1"),
            ("RUN", "export A=1; auth-server --token=hidden1 --host=localhost", "hidden1"),
            ("CREDENTIALS", "user=alice;pw=hidden1", "hidden1"),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_those_of_variable(name, value);
            assert_eq!(secrets.mask(&format!("{secret} localhost true")), "*** localhost true", "{value}");
        }
    }

    #[test]
    fn a_secret_is_found_in_quotes_and_behind_what_looks_like_a_port() {
        for arg in [
            "srv\t--api-key \"hidden1\"",
            "srv --token='hidden1'",
            "http://me:/hidden1@proxy:3128",
            "https://me:12/hidden1@host/mcp",
        ] {
            let mut secrets = Secrets::default();
            secrets.add_those_of_arguments(&[arg.into()]);
            assert!(!secrets.mask("12/hidden1").contains("hidden1"), "{arg}");
        }
    }

    #[test]
    fn a_value_is_masked_by_its_name() {
        for (name, is_masked) in [
            ("X-Api-Key", true),
            ("apikey", true),
            ("--github-token", true),
            ("X-Region", false),
            ("TOKEN_FILE", false),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_if_named_so(name, "Token the-value");
            assert_eq!(secrets.mask("the-value") == "***", is_masked, "{name}");
        }
    }
}
