//! Networks: a passphrase, the id derived from it, and the names of the well-known ones.

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

/// A Stellar network. Its passphrase salts every transaction hash and contract id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    passphrase: Arc<str>,
    id: [u8; 32],
}

/// A network whose passphrase is public.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownNetwork {
    /// The public network.
    Mainnet,
    /// The test network. It is reset a few times a year and keeps its passphrase.
    Testnet,
    /// The network that previews future protocols.
    Futurenet,
    /// The customary passphrase of private networks, and that of the built-in sample.
    Standalone,
}

impl KnownNetwork {
    /// Every known network.
    pub const ALL: [Self; 4] = [Self::Mainnet, Self::Testnet, Self::Futurenet, Self::Standalone];

    /// The short name, such as `mainnet`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Mainnet => "mainnet",
            Self::Testnet => "testnet",
            Self::Futurenet => "futurenet",
            Self::Standalone => "standalone",
        }
    }

    /// The network passphrase.
    pub const fn passphrase(self) -> &'static str {
        match self {
            Self::Mainnet => "Public Global Stellar Network ; September 2015",
            Self::Testnet => "Test SDF Network ; September 2015",
            Self::Futurenet => "Test SDF Future Network ; October 2022",
            Self::Standalone => "Standalone Network ; February 2017",
        }
    }
}

impl Network {
    /// The network with this passphrase.
    pub fn new(passphrase: &str) -> Self {
        Self { passphrase: passphrase.into(), id: Sha256::digest(passphrase).into() }
    }

    /// The network passphrase.
    pub fn passphrase(&self) -> &str {
        &self.passphrase
    }

    /// The SHA-256 of the passphrase.
    pub fn id(&self) -> &[u8; 32] {
        &self.id
    }

    /// Which of the known networks this is, if any.
    pub fn known(&self) -> Option<KnownNetwork> {
        KnownNetwork::ALL.into_iter().find(|known| known.passphrase() == self.passphrase())
    }
}

impl From<KnownNetwork> for Network {
    fn from(known: KnownNetwork) -> Self {
        Self::new(known.passphrase())
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some(known) => write!(f, "{} ({:?})", known.name(), self.passphrase),
            None => write!(f, "{:?}", self.passphrase),
        }
    }
}
