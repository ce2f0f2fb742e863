//! The schemas of XDR's built-in types.

use stellar_xdr::{BytesM, StringM, VecM};

use super::{Reader, Schema, Walked};

macro_rules! plain {
    ($($type:ty = $size:literal),+) => {$(
        impl Schema for $type {
            const PLAIN_SIZE: Option<usize> = Some($size);

            #[inline]
            fn walk(reader: &mut Reader<'_>) -> Walked {
                reader.skip($size)
            }
        }
    )+};
}

// stellar-xdr reads any word as a bool.
plain!(() = 0, bool = 4, i32 = 4, u32 = 4, i64 = 8, u64 = 8);

impl<const N: usize> Schema for [u8; N] {
    const PLAIN_SIZE: Option<usize> = if N.is_multiple_of(4) { Some(N) } else { None };

    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        reader.padded(N).map(drop)
    }
}

impl<T: Schema, const N: usize> Schema for [T; N] {
    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        repeat::<T>(reader, N)
    }
}

impl<T: Schema, const MAX: u32> Schema for VecM<T, MAX> {
    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        let length = reader.length(MAX)?;
        repeat::<T>(reader, length as usize)
    }
}

impl<const MAX: u32> Schema for BytesM<MAX> {
    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        reader.opaque(MAX).map(drop)
    }
}

impl<const MAX: u32> Schema for StringM<MAX> {
    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        BytesM::<MAX>::walk(reader)
    }
}

impl<T: Schema> Schema for Option<T> {
    #[inline]
    fn walk(reader: &mut Reader<'_>) -> Walked {
        if reader.present()? { T::walk(reader) } else { Ok(()) }
    }
}

#[inline]
fn repeat<T: Schema>(reader: &mut Reader<'_>, count: usize) -> Walked {
    if let Some(size) = T::PLAIN_SIZE {
        return reader.skip(size.saturating_mul(count));
    }
    for _ in 0..count {
        T::walk(reader)?;
    }
    Ok(())
}
