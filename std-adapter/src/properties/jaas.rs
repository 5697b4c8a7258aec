//! The user and password in `sasl.jaas.config`. No error quotes the text.

use std::iter::Peekable;
use std::str::Chars;

const SYNTAX: &str = r#"expected a login module, then: required username="..." password="...";"#;

/// Gives the user and the password, which are empty if the text is.
pub(super) fn credentials(text: &str) -> Result<(String, String), &'static str> {
    let (mut tokens, mut user, mut password) = (Tokens(text.chars().peekable()), None, None);
    if tokens.is_at_end() {
        return Ok(Default::default());
    }
    // Shaded builds of the Java client move these classes to other packages.
    if !matches!(tokens.word().rsplit('.').next(), Some("PlainLoginModule" | "ScramLoginModule")) {
        return Err("only PlainLoginModule and ScramLoginModule are supported");
    }
    if !matches!(&*tokens.word().to_ascii_lowercase(), "required" | "requisite" | "sufficient" | "optional") {
        return Err(SYNTAX);
    }
    while !tokens.take(';') && !tokens.is_at_end() {
        let option = tokens.word();
        let value = tokens.take('=').then(|| tokens.value()).flatten().ok_or(SYNTAX)?;
        match option.as_str() {
            "username" => user = Some(value),
            "password" => password = Some(value),
            // This option is for Kerberos, but some providers' files have it anyway.
            "serviceName" => {}
            "tokenauth" => return Err("delegation tokens are not supported"),
            _ => return Err("the login module takes no options but username and password"),
        }
    }
    user.zip(password).filter(|_| tokens.is_at_end()).ok_or(SYNTAX)
}

/// Splits text as Java's `StreamTokenizer` does for Kafka.
struct Tokens<'a>(Peekable<Chars<'a>>);

impl Tokens<'_> {
    fn is_at_end(&mut self) -> bool {
        while self.0.next_if(|c| c.is_whitespace()).is_some() {}
        self.0.peek().is_none()
    }

    fn take(&mut self, mark: char) -> bool {
        !self.is_at_end() && self.0.next_if_eq(&mark).is_some()
    }

    fn word(&mut self) -> String {
        self.is_at_end();
        std::iter::from_fn(|| self.0.next_if(|&c| !c.is_whitespace() && !matches!(c, '=' | ';' | '"' | '\''))).collect()
    }

    fn value(&mut self) -> Option<String> {
        let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) else {
            // Typographic quotes, from a page that was copied, would become part of the password.
            return Some(self.word()).filter(|word| !word.is_empty() && !word.starts_with(['“', '‘']));
        };
        let mut value = String::new();
        loop {
            value.push(match self.0.next()? {
                '\\' => self.escape()?,
                c if c == quote => return Some(value),
                c => c,
            });
        }
    }

    fn escape(&mut self) -> Option<char> {
        Some(match self.0.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let more = (0..if first < '4' { 2 } else { 1 }).map_while(|_| self.0.next_if(|c| c.is_digit(8)));
                more.fold(first as u8 - b'0', |code, digit| code * 8 + (digit as u8 - b'0')).into()
            }
            other => other,
        })
    }
}
