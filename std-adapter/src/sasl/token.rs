//! Bearer tokens, and when the next is fetched.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};
use std::{fmt, thread};

use batchling::{Sasl, TokenRequest};

/// OAUTHBEARER. `fetch` gets a token, or gives `None` if it cannot. It runs on a thread of its own, so it may block;
/// give it a time limit, since only one runs at once.
///
/// A token serves every connection. The next is fetched once half of its life is over, or a broker has refused it.
///
/// ```
/// use batchling_std::sasl::{self, Token};
/// use std::time::Duration;
///
/// let credentials = sasl::oauth_bearer(|| {
///     let token = std::fs::read_to_string("/run/secrets/kafka-token").ok()?;
///     Some(Token::new(token, Duration::from_secs(600)))
/// });
/// ```
pub fn oauth_bearer(fetch: impl Fn() -> Option<Token> + Send + Sync + 'static) -> Sasl {
    let tokens = Arc::new(Tokens { fetch: Box::new(fetch), state: Mutex::default() });
    Sasl::oauth_bearer(move |request| tokens.serve(request))
}

/// A bearer token.
#[derive(Clone)]
#[must_use]
pub struct Token {
    value: String,
    extensions: Vec<(String, String)>,
    /// It is read from the wall clock, which goes on while a machine sleeps.
    issued_at: SystemTime,
    life: Duration,
}

impl Token {
    /// A token that is valid for `life` from now: the `expires_in` of an OAuth reply.
    pub fn new(value: impl Into<String>, life: Duration) -> Self {
        Self { value: value.into(), extensions: Vec::new(), issued_at: SystemTime::now(), life }
    }

    /// Adds a SASL extension, such as Confluent Cloud's `logicalCluster` or `identityPoolId`.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    /// Whether fewer than so many `tenths` of its life are over.
    fn is_younger_than(&self, tenths: u32) -> bool {
        self.issued_at.elapsed().is_ok_and(|age| age < self.life / 10 * tenths)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("life", &self.life).finish_non_exhaustive()
    }
}

struct Tokens {
    fetch: Box<dyn Fn() -> Option<Token> + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    fetching: bool,
    /// When the last fetch ended. The next request for a token clears it.
    fetched_at: Option<SystemTime>,
}

/// A request that comes this soon after a fetch is taken to have waited for it. It gets that fetch's result, even a
/// failure, and starts no other.
const JUST_FETCHED: Duration = Duration::from_secs(1);

impl Tokens {
    fn serve(self: &Arc<Self>, request: TokenRequest<'_>) {
        let mut state = self.state();
        let has_just_fetched =
            state.fetched_at.take().is_some_and(|at| at.elapsed().is_ok_and(|age| age < JUST_FETCHED));
        state.token.take_if(|_| request.follows_refusal());
        if !has_just_fetched && !state.fetching && !state.token.as_ref().is_some_and(|token| token.is_younger_than(5)) {
            let tokens = self.clone();
            let thread = thread::Builder::new().name("batchling-token".into()).spawn(move || tokens.refresh());
            state.fetching = thread.is_ok();
        }
        match &state.token {
            Some(token) if has_just_fetched || token.is_younger_than(9) => {
                request.give_with(&token.value, &token.extensions)
            }
            _ if state.fetching => {}
            _ => request.fail(),
        }
    }

    fn refresh(&self) {
        let fetched = catch_unwind(AssertUnwindSafe(&self.fetch)).ok().flatten();
        let mut state = self.state();
        let token = fetched.or(state.token.take().filter(|old| old.is_younger_than(9)));
        *state = State { token, fetching: false, fetched_at: Some(SystemTime::now()) };
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
