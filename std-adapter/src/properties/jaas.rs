//! The login module in `sasl.jaas.config`. No error quotes the text.

use std::iter::Peekable;
use std::str::Chars;

const SYNTAX: &str = r#"expected a login module, then: required username="..." password="...";"#;

#[derive(Default)]
pub(super) struct Module {
    takes_password: bool,
    pub options: Vec<(String, String)>,
}

impl Module {
    /// An empty text gives a module with no options.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (mut tokens, mut options) = (Tokens(text.chars().peekable()), Vec::new());
        if tokens.is_at_end() {
            return Ok(Self::default());
        }
        // Shaded builds of the Java client move these classes to other packages.
        let takes_password = match tokens.word().rsplit('.').next() {
            Some("PlainLoginModule" | "ScramLoginModule") => true,
            Some("OAuthBearerLoginModule") => false,
            _ => return Err("only PlainLoginModule, ScramLoginModule and OAuthBearerLoginModule are supported"),
        };
        if !matches!(&*tokens.word().to_ascii_lowercase(), "required" | "requisite" | "sufficient" | "optional") {
            return Err(SYNTAX);
        }
        while !tokens.take(';') && !tokens.is_at_end() {
            let option = tokens.word();
            options.push((option, tokens.take('=').then(|| tokens.value()).flatten().ok_or(SYNTAX)?));
        }
        tokens.is_at_end().then_some(Self { takes_password, options }).ok_or(SYNTAX)
    }

    /// The user and the password, which are empty if the module takes none. As in Java, other options are ignored.
    pub fn account(&self) -> Result<(String, String), &'static str> {
        let option = |name| self.options.iter().rfind(|(option, _)| option == name).map(|(_, value)| value.clone());
        if option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err("delegation tokens are not supported");
        }
        if self.takes_password {
            option("username").zip(option("password")).ok_or(SYNTAX)
        } else {
            Ok(Default::default())
        }
    }
}

/// Splits text as Java's `StreamTokenizer` does for Kafka.
struct Tokens<'a>(Peekable<Chars<'a>>);

impl Tokens<'_> {
    fn is_at_end(&mut self) -> bool {
        while self.0.next_if(|c| c.is_whitespace()).is_some() || self.skip_comment() {}
        self.0.peek().is_none()
    }

    fn skip_comment(&mut self) -> bool {
        let (mut ahead, mut last) = (self.0.clone(), ' ');
        match (ahead.next(), ahead.next()) {
            (Some('/'), Some('/')) => ahead.find(|&c| c == '\n'),
            (Some('/'), Some('*')) => ahead.find(|&c| (std::mem::replace(&mut last, c), c) == ('*', '/')),
            _ => return false,
        };
        self.0 = ahead;
        true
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
