//! XDR without decoding it: a [`Reader`] validates bytes against the [`Schema`] of a `stellar-xdr` type
//! and hands them back as a [`Raw`] value.

mod primitives;
mod raw;
mod reader;
#[rustfmt::skip]
mod schema;

pub use raw::{List, Raw};
pub(crate) use raw::{ListSpan, Run, Span};
pub use reader::{MAX_NESTING, Reader, XdrError, XdrFault};

/// The outcome of walking a value. The error is boxed so that the outcome fits a register.
pub type Walked<T = ()> = Result<T, Box<XdrError>>;

/// A type whose encoding can be validated and stepped over without building it.
///
/// `walk` accepts exactly the bytes that `stellar-xdr` decodes, up to [`MAX_NESTING`].
pub trait Schema {
    /// The encoded size, if it is fixed and any bytes of that size are valid.
    const PLAIN_SIZE: Option<usize> = None;

    /// Advances `reader` past one value.
    fn walk(reader: &mut Reader<'_>) -> Walked;
}

/// The size of a struct whose fields all have a plain size.
const fn plain_sum(mut fields: &[Option<usize>]) -> Option<usize> {
    let mut sum = 0;
    while let [field, rest @ ..] = fields {
        let Some(size) = field else { return None };
        sum += *size;
        fields = rest;
    }
    Some(sum)
}

/// A struct, or a typedef as a struct of one field.
macro_rules! structure {
    ($name:ident: $($field:ty),+) => {
        impl Schema for $name {
            const PLAIN_SIZE: Option<usize> = plain_sum(&[$(<$field>::PLAIN_SIZE),+]);

            #[inline]
            fn walk(reader: &mut Reader<'_>) -> Walked {
                if let Some(size) = Self::PLAIN_SIZE {
                    return reader.skip(size);
                }
                $(<$field>::walk(reader)?;)+
                Ok(())
            }
        }
    };
    (recursive $name:ident: $($field:ty),+) => {
        impl Schema for $name {
            fn walk(reader: &mut Reader<'_>) -> Walked {
                reader.descend()?;
                $(<$field>::walk(reader)?;)+
                reader.ascend();
                Ok(())
            }
        }
    };
}

/// A union, or an enum as a union of empty arms.
macro_rules! choice {
    ($name:ident: $($tags:pat => $arm:ty),+) => {
        impl Schema for $name {
            #[inline]
            fn walk(reader: &mut Reader<'_>) -> Walked {
                choice!(@arms reader $name: $($tags => $arm),+)
            }
        }
    };
    (recursive $name:ident: $($tags:pat => $arm:ty),+) => {
        impl Schema for $name {
            fn walk(reader: &mut Reader<'_>) -> Walked {
                reader.descend()?;
                choice!(@arms reader $name: $($tags => $arm),+)?;
                reader.ascend();
                Ok(())
            }
        }
    };
    (@arms $reader:ident $name:ident: $($tags:pat => $arm:ty),+) => {
        match $reader.tag()? {
            $($tags => <$arm>::walk($reader),)+
            tag => Err($reader.unknown_arm(stringify!($name), tag)),
        }
    };
}

use {choice, structure};
