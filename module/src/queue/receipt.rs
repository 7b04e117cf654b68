use super::Timestamp;

/// Marks one delivery.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Token(pub u64);

/// `r`, the token and the due time in hex digits, a dot and the id. It leaves out the lease's end,
/// which EXTEND changes.
#[derive(Debug, PartialEq)]
pub struct Receipt<'a> {
    pub token: Token,
    /// The job's place in line, for RELEASE. Kept here, it costs a leased job no memory.
    pub due: Timestamp,
    pub id: &'a [u8],
}

const TOKEN_DIGITS: usize = 16;
const DUE_DIGITS: usize = 11;

/// `number` as lower-case hex digits that fill `digits`.
pub(super) fn write_hex(number: u64, digits: &mut [u8]) {
    for (place, digit) in digits.iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 15];
    }
}

/// The value of each byte as a hex digit, or 255.
const HEX_VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([255; 256], 0);
    while byte < 128 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

fn read_hex(digits: &[u8]) -> Option<u64> {
    digits
        .iter()
        .map(|&digit| HEX_VALUES[usize::from(digit)])
        .try_fold(0, |number, value| (value < 16).then_some(number << 4 | u64::from(value)))
}

impl<'a> Receipt<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (token, rest) = text.strip_prefix(b"r")?.split_at_checked(TOKEN_DIGITS)?;
        let (due, rest) = rest.split_at_checked(DUE_DIGITS)?;
        let due = Timestamp(read_hex(due)?);
        Some(Self { token: Token(read_hex(token)? ^ due.0), due, id: rest.strip_prefix(b".")? })
    }

    pub fn to_bytes(&self) -> smallvec::SmallVec<u8, 96> {
        let mut text = smallvec::SmallVec::from([b'r'; 1 + TOKEN_DIGITS + DUE_DIGITS]);
        let (token, due) = text[1..].split_at_mut(TOKEN_DIGITS);
        // Masked, so that a receipt with any other due time is stale.
        write_hex(self.token.0 ^ self.due.0, token);
        write_hex(self.due.0, due);
        text.push(b'.');
        text.extend_from_slice_copy(self.id);
        text
    }
}
