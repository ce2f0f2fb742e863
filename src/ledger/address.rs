//! One type for everything that can hold an asset or be named by a contract.

use stellar_xdr::{
    AccountId, ClaimableBalanceId, ClaimableBalanceIdType, CryptoKeyType, MuxedAccount, PoolId, PublicKey,
    PublicKeyType, ScAddressType,
};

use super::xdr::{Reader, Walked};

/// An `ScAddress`, `MuxedAccount` or `AccountId`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Account([u8; 32]),
    Contract([u8; 32]),
    MuxedAccount([u8; 32], u64),
    ClaimableBalance([u8; 32]),
    LiquidityPool([u8; 32]),
    MuxedContract([u8; 32], u64),
}

impl Address {
    /// Reads an `ScAddress`.
    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'_>) -> Walked<Self> {
        Ok(match reader.arm()? {
            ScAddressType::Account => Self::read_account(reader)?,
            ScAddressType::Contract => Self::Contract(*reader.array()?),
            ScAddressType::MuxedAccount => {
                let id = reader.u64()?;
                Self::MuxedAccount(*reader.array()?, id)
            }
            ScAddressType::ClaimableBalance => match reader.arm()? {
                ClaimableBalanceIdType::ClaimableBalanceIdTypeV0 => Self::ClaimableBalance(*reader.array()?),
            },
            ScAddressType::LiquidityPool => Self::LiquidityPool(*reader.array()?),
            ScAddressType::MuxedContract => {
                let id = reader.u64()?;
                Self::MuxedContract(*reader.array()?, id)
            }
        })
    }

    /// Reads an `AccountId`.
    #[inline(always)]
    pub(crate) fn read_account(reader: &mut Reader<'_>) -> Walked<Self> {
        match reader.arm()? {
            PublicKeyType::PublicKeyTypeEd25519 => Ok(Self::Account(*reader.array()?)),
        }
    }

    /// Reads a `MuxedAccount`.
    #[inline]
    pub(crate) fn read_muxed(reader: &mut Reader<'_>) -> Walked<Self> {
        match reader.arm()? {
            CryptoKeyType::Ed25519 => Ok(Self::Account(*reader.array()?)),
            CryptoKeyType::MuxedEd25519 => {
                let id = reader.u64()?;
                Ok(Self::MuxedAccount(*reader.array()?, id))
            }
            other @ (CryptoKeyType::PreAuthTx | CryptoKeyType::HashX | CryptoKeyType::Ed25519SignedPayload) => {
                Err(reader.unknown_arm("MuxedAccount", other as i32))
            }
        }
    }

    /// The key, id or hash.
    pub(crate) fn bytes(&self) -> &[u8; 32] {
        match self {
            Self::Account(bytes)
            | Self::Contract(bytes)
            | Self::MuxedAccount(bytes, _)
            | Self::ClaimableBalance(bytes)
            | Self::LiquidityPool(bytes)
            | Self::MuxedContract(bytes, _) => bytes,
        }
    }

    pub(crate) fn is_account(self) -> bool {
        matches!(self.base(), Self::Account(_))
    }

    /// The address without its multiplexing id.
    #[inline]
    pub(crate) fn base(self) -> Self {
        match self {
            Self::MuxedAccount(key, _) => Self::Account(key),
            Self::MuxedContract(id, _) => Self::Contract(id),
            Self::Account(_) | Self::Contract(_) | Self::ClaimableBalance(_) | Self::LiquidityPool(_) => self,
        }
    }

    #[inline]
    pub(crate) fn muxed_id(self) -> Option<u64> {
        match self {
            Self::MuxedAccount(_, id) | Self::MuxedContract(_, id) => Some(id),
            Self::Account(_) | Self::Contract(_) | Self::ClaimableBalance(_) | Self::LiquidityPool(_) => None,
        }
    }

    /// The address, if it has a multiplexing id.
    #[inline]
    pub(crate) fn muxed(self) -> Option<Self> {
        self.muxed_id().map(|_| self)
    }
}

impl From<&PublicKey> for Address {
    fn from(PublicKey::PublicKeyTypeEd25519(key): &PublicKey) -> Self {
        Self::Account(key.0)
    }
}

impl From<&AccountId> for Address {
    fn from(account: &AccountId) -> Self {
        Self::from(&account.0)
    }
}

impl From<&MuxedAccount> for Address {
    fn from(account: &MuxedAccount) -> Self {
        match account {
            MuxedAccount::Ed25519(key) => Self::Account(key.0),
            MuxedAccount::MuxedEd25519(muxed) => Self::MuxedAccount(muxed.ed25519.0, muxed.id),
        }
    }
}

impl From<&ClaimableBalanceId> for Address {
    fn from(ClaimableBalanceId::ClaimableBalanceIdTypeV0(hash): &ClaimableBalanceId) -> Self {
        Self::ClaimableBalance(hash.0)
    }
}

impl From<&PoolId> for Address {
    fn from(pool: &PoolId) -> Self {
        Self::LiquidityPool(pool.0.0)
    }
}
