//! Strkeys (SEP-23). A ledger has some ten thousand, and `stellar-strkey` takes several times as long over each.

use stellar_xdr::{AccountId, SignerKey};

use super::{Buffer, Render};
use crate::ledger::address::Address;

impl Render for Address {
    #[inline]
    fn render(self, out: &mut Buffer) {
        match &self {
            Self::Account(key) => short(out, b'G', key),
            Self::Contract(id) => short(out, b'C', id),
            Self::LiquidityPool(id) => short(out, b'L', id),
            Self::ClaimableBalance(id) => long(out, b'B', &[&[0], id]),
            Self::MuxedAccount(key, id) => long(out, b'M', &[key, &id.to_be_bytes()]),
            Self::MuxedContract(contract, id) => long(out, b'W', &[contract, &id.to_be_bytes()]),
        }
    }
}

impl Render for &AccountId {
    #[inline]
    fn render(self, out: &mut Buffer) {
        Address::from(self).render(out);
    }
}

impl Render for &SignerKey {
    fn render(self, out: &mut Buffer) {
        match self {
            SignerKey::Ed25519(key) => short(out, b'G', &key.0),
            SignerKey::PreAuthTx(hash) => short(out, b'T', &hash.0),
            SignerKey::HashX(hash) => short(out, b'X', &hash.0),
            SignerKey::Ed25519SignedPayload(signer) => {
                let length = signer.payload.len();
                let padding = &[0; 3][..length.next_multiple_of(4) - length];
                long(out, b'P', &[&signer.ed25519.0, &(length as u32).to_be_bytes(), &signer.payload, padding]);
            }
        }
    }
}

/// The common case, with every length known to the compiler.
fn short(out: &mut Buffer, letter: u8, payload: &[u8; 32]) {
    let mut data = [version(letter); 35];
    data[1..33].copy_from_slice(payload);
    let checksum = crc16(&data[..33]);
    data[33..].copy_from_slice(&checksum.to_le_bytes());
    let groups = data.as_chunks().0;
    let text: [[u8; 8]; 7] = std::array::from_fn(|group| base32(&groups[group]));
    out.0.extend_from_slice(text.as_flattened());
}

fn long(out: &mut Buffer, letter: u8, payload: &[&[u8]]) {
    // The longest is a signed payload: 1 + 32 + 4 + 64 + 2 bytes, rounded up to whole groups.
    let mut data = [0; 105];
    data[0] = version(letter);
    let mut length = 1;
    for part in payload {
        data[length..length + part.len()].copy_from_slice(part);
        length += part.len();
    }
    let checksum = crc16(&data[..length]);
    data[length..length + 2].copy_from_slice(&checksum.to_le_bytes());
    length += 2;
    let end = out.len() + (length * 8).div_ceil(5);
    for group in data.as_chunks().0.iter().take(length.div_ceil(5)) {
        out.0.extend_from_slice(&base32(group));
    }
    out.0.truncate(end);
}

fn version(letter: u8) -> u8 {
    (letter - b'A') << 3
}

#[inline]
fn base32(&[a, b, c, d, e]: &[u8; 5]) -> [u8; 8] {
    let bits = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]);
    let pairs = [30, 20, 10, 0].map(|shift| BASE32_PAIRS[(bits >> shift) as usize % 1024]);
    std::array::from_fn(|at| pairs[at / 2][at % 2])
}

/// The two characters of any 10 bits.
static BASE32_PAIRS: [[u8; 2]; 1024] = {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let (mut pairs, mut bits) = ([[0; 2]; 1024], 0);
    while bits < 1024 {
        pairs[bits] = [alphabet[bits / 32], alphabet[bits % 32]];
        bits += 1;
    }
    pairs
};

/// `CRC_TABLES[n][byte]` is the checksum of `byte` followed by `n` zeros.
static CRC_TABLES: [[u16; 256]; 11] = {
    let mut tables = [[0; 256]; 11];
    let mut index = 0;
    while index < 11 * 256 {
        let (zeros, byte) = (index / 256, index % 256);
        let mut crc = if zeros == 0 { (byte as u16) << 8 } else { tables[zeros - 1][byte] };
        let mut bit = 0;
        while bit < 8 {
            crc = crc << 1 ^ ((crc >> 15) * 0x1021);
            bit += 1;
        }
        tables[zeros][byte] = crc;
        index += 1;
    }
    tables
};

/// CRC-16/XMODEM, in steps of 11 bytes because most strkeys have 33.
#[inline]
fn crc16(data: &[u8]) -> u16 {
    let (blocks, rest) = data.as_chunks::<11>();
    let crc = blocks.iter().fold(0u16, |crc, block| {
        let [high, low] = crc.to_be_bytes();
        let tail = (2..11).fold(0, |sum, at| sum ^ CRC_TABLES[10 - at][usize::from(block[at])]);
        tail ^ CRC_TABLES[10][usize::from(block[0] ^ high)] ^ CRC_TABLES[9][usize::from(block[1] ^ low)]
    });
    rest.iter().fold(crc, |crc, &byte| crc << 8 ^ CRC_TABLES[0][usize::from((crc >> 8) as u8 ^ byte)])
}
