//! XDR as JSON in the field layout of Stellar's Go SDK, which scripts written for the Go tool expect.

use std::cell::RefCell;

use firestellar::ledger::Raw;
use firestellar::ledger::xdr::{Reader, Walked};
use firestellar::stellar_xdr::{AccountId, ClaimPredicateType, MuxedAccount};
use serde::ser::{Error, Serialize, SerializeMap, Serializer};

/// An XDR type, with Go's names for its parts.
pub(super) enum Shape {
    /// Also an enum.
    Int,
    Uint,
    Hyper,
    Uhyper,
    Bool,
    /// So many bytes, shown in base64.
    Fixed(usize),
    /// Bytes with a type name of their own. Those without are `Hex`.
    Base64,
    Hex,
    Text,
    Account,
    Muxed,
    /// A `ClaimPredicate`, which the Go SDK prints as Horizon does.
    Predicate,
    Optional(&'static Shape),
    List(&'static Shape),
    Struct(&'static [(&'static str, &'static Shape)]),
    /// The discriminant's name, and the arms that have a value. Every arm is shown, all but one as null.
    Union(&'static str, &'static [(&'static [i32], &'static str, &'static Shape)]),
}

/// A validated value.
pub(super) struct XdrJson<'a> {
    bytes: &'a [u8],
    shape: &'static Shape,
}

impl<'a> XdrJson<'a> {
    pub(super) fn new<T>(value: Raw<'a, T>, shape: &'static Shape) -> Self {
        Self { bytes: value.bytes(), shape }
    }
}

impl Serialize for XdrJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Next { reader: &RefCell::new(Reader::new(self.bytes)), shape: self.shape }.serialize(serializer)
    }
}

/// The value that the reader is at. Serializing it moves the reader on.
#[derive(Clone, Copy)]
struct Next<'r, 'a> {
    reader: &'r RefCell<Reader<'a>>,
    shape: &'static Shape,
}

impl<'a> Next<'_, 'a> {
    fn of(self, shape: &'static Shape) -> Self {
        Self { shape, ..self }
    }

    fn read<T, E: Error>(self, read: impl FnOnce(&mut Reader<'a>) -> Walked<T>) -> Result<T, E> {
        read(&mut self.reader.borrow_mut()).map_err(E::custom)
    }

    fn opaque<E: Error>(self) -> Result<&'a [u8], E> {
        self.read(|reader| reader.opaque(u32::MAX))
    }

    fn serialize_predicate<S: Serializer>(self, serializer: S) -> Result<S::Ok, S::Error> {
        let seconds = || self.read(Reader::array).map(|bytes| i64::from_be_bytes(*bytes));
        let mut map = serializer.serialize_map(None)?;
        match ClaimPredicateType::try_from(self.read(Reader::tag)?).map_err(S::Error::custom)? {
            ClaimPredicateType::Unconditional => map.serialize_entry("unconditional", &true),
            ClaimPredicateType::And => map.serialize_entry("and", &self.of(&Shape::List(&Shape::Predicate))),
            ClaimPredicateType::Or => map.serialize_entry("or", &self.of(&Shape::List(&Shape::Predicate))),
            ClaimPredicateType::Not => map.serialize_entry("not", &self.of(&Shape::Optional(&Shape::Predicate))),
            ClaimPredicateType::BeforeRelativeTime => map.serialize_entry("rel_before", &seconds()?.to_string()),
            ClaimPredicateType::BeforeAbsoluteTime => {
                let seconds = seconds()?;
                map.serialize_entry("abs_before", &any_time(seconds).map_err(S::Error::custom)?)?;
                map.serialize_entry("abs_before_epoch", &seconds.to_string())
            }
        }?;
        map.end()
    }

    /// Kept out of the recursion, whose stack frames it would swell.
    fn serialize_leaf<S: Serializer>(self, serializer: S) -> Result<S::Ok, S::Error> {
        let base64 = |bytes: &[u8]| base64_simd::STANDARD.encode_to_string(bytes);
        match self.shape {
            Shape::Int => i32::from_be_bytes(*self.read(Reader::array)?).serialize(serializer),
            Shape::Uint => u32::from_be_bytes(*self.read(Reader::array)?).serialize(serializer),
            Shape::Hyper => i64::from_be_bytes(*self.read(Reader::array)?).serialize(serializer),
            Shape::Uhyper => u64::from_be_bytes(*self.read(Reader::array)?).serialize(serializer),
            Shape::Bool => self.read(Reader::present)?.serialize(serializer),
            Shape::Fixed(size) => {
                let words = (0..size.div_ceil(4)).map(|_| self.read(Reader::array::<4>).copied());
                base64(&words.collect::<Result<Vec<_>, _>>()?.as_flattened()[..*size]).serialize(serializer)
            }
            Shape::Base64 => base64(self.opaque()?).serialize(serializer),
            Shape::Hex => const_hex::encode(self.opaque()?).serialize(serializer),
            Shape::Text => escape_invalid(self.opaque()?).serialize(serializer),
            Shape::Account => {
                serializer.collect_str(&self.read(Reader::take::<AccountId>)?.decode().map_err(S::Error::custom)?)
            }
            Shape::Muxed => {
                serializer.collect_str(&self.read(Reader::take::<MuxedAccount>)?.decode().map_err(S::Error::custom)?)
            }
            Shape::Predicate | Shape::Optional(_) | Shape::List(_) | Shape::Struct(_) | Shape::Union(..) => {
                self.serialize(serializer)
            }
        }
    }
}

impl Serialize for Next<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shape {
            Shape::Optional(inner) => self.read(Reader::present)?.then_some(self.of(inner)).serialize(serializer),
            Shape::List(item) => {
                serializer.collect_seq((0..self.read(|reader| reader.length(u32::MAX))?).map(|_| self.of(item)))
            }
            Shape::Struct(fields) => serializer.collect_map(fields.iter().map(|(name, shape)| (name, self.of(shape)))),
            Shape::Union(discriminant, arms) => {
                let (tag, mut map) = (self.read(Reader::tag)?, serializer.serialize_map(None)?);
                map.serialize_entry(discriminant, &tag)?;
                for (tags, name, shape) in *arms {
                    map.serialize_entry(name, &tags.contains(&tag).then_some(self.of(shape)))?;
                }
                map.end()
            }
            Shape::Predicate => self.serialize_predicate(serializer),
            _ => self.serialize_leaf(serializer),
        }
    }
}

/// Strings on the chain are any bytes. Those that are not UTF-8, on which the Go tool fails, become `\xNN`.
fn escape_invalid(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// ISO 8601 for any year, since "never" is often written as the largest time. The calendar repeats every 400 years.
fn any_time(seconds: i64) -> Result<String, jiff::Error> {
    const CYCLE_SECONDS: i64 = 146_097 * 86_400;
    let time = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds.rem_euclid(CYCLE_SECONDS))?);
    let year = i64::from(time.year()) + 400 * seconds.div_euclid(CYCLE_SECONDS);
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+05}") };
    Ok(format!("{year}{}", time.strftime("-%m-%dT%H:%M:%SZ")))
}
