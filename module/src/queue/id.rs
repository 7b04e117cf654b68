use super::receipt::write_hex;
use super::{Now, Token};

/// Makes ids and tokens. Neither repeats within a process, whatever the clock does, and a random
/// start sets each process apart.
pub struct IdSource {
    process: u64,
    last_micros: u64,
    last_token: u64,
}

impl IdSource {
    pub fn new(mut random: impl FnMut() -> u64) -> Self {
        Self { process: random(), last_micros: 0, last_token: random() }
    }

    /// Ids sort in the order that they were made.
    pub fn id(&mut self, now: Now) -> [u8; 22] {
        self.last_micros = now.micros.max(self.last_micros + 1);
        let mut id = [0; 22];
        write_hex(self.last_micros, &mut id[..14]);
        write_hex(self.process, &mut id[14..]);
        id
    }

    pub fn token(&mut self) -> Token {
        self.last_token = self.last_token.wrapping_add(1);
        Token(self.last_token)
    }
}
