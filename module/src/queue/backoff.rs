use super::{Millis, Token};

/// The wait after failed attempt number `attempt`, which doubles up to `cap`.
pub fn get_backoff(attempt: u64, first: Millis, cap: Millis) -> Millis {
    let doublings = attempt.saturating_sub(1).min(63);
    Millis(first.0.saturating_mul(1 << doublings).min(cap.0))
}

/// `wait` less a random 0 to 25%. The delivery's token is the seed, so the same failure always gives
/// the same result.
pub fn add_jitter(wait: Millis, token: Option<Token>) -> Millis {
    let seed = token.map_or(0, |token| token.0);
    Millis(wait.0 - fastrand::Rng::with_seed(seed).u64(0..=wait.0 / 4))
}
