//! The JSON form of contract values that the tables use, for callers' own values.

use stellar_xdr::{Limits, ScVal, WriteXdr};

use super::render::Buffer;
use super::{Error, stack};
use crate::ledger::xdr::Reader;

/// `value` as compact JSON, as it stands in columns such as `data_decoded`.
///
/// It fails if the value nests deeper than a ledger [can](crate::ledger::xdr::MAX_NESTING).
///
/// ```
/// use firestellar::extract::scval_to_json;
/// use firestellar::stellar_xdr::ScVal;
///
/// assert_eq!(scval_to_json(&ScVal::from(-5_i128))?, r#"{"type":"i128","value":"-5"}"#);
/// # Ok::<(), firestellar::extract::Error>(())
/// ```
pub fn scval_to_json(value: &ScVal) -> Result<String, Error> {
    let xdr = value.to_xdr(Limits::none()).map_err(Error::encoding)?;
    let mut reader = Reader::new(&xdr);
    let value = reader.take().map_err(Error::encoding)?;
    let mut json = Buffer::default();
    stack::with_room_for(reader.deepest(), || json.value(value))?.map_err(Error::encoding)?;
    Ok(json.into_string())
}
