//! Gives a client the token that it logs in with.

use super::handles::{NO_ERROR, copy_text};
use crate::base::Secret;
use rdkafka::{
    bindings as c,
    client::{Client, ClientContext},
};
use std::{
    ffi::{CString, c_char},
    ptr,
};

/// The end of the year 9999. Only the broker judges how long a token holds, and a newer one replaces it unasked.
const NEVER_MS: i64 = 253_402_300_799_000;

/// An `Err` is why librdkafka refuses the token. It does not quote that.
pub(in crate::kafka) fn set_token<C: ClientContext>(client: &Client<C>, Secret(token): &Secret) -> Result<(), String> {
    let token = CString::new(token.as_str()).map_err(|_| "it has a NUL")?;
    let mut reason = [0 as c_char; 256];
    // SAFETY: the call copies the strings, and writes a C string of at most the given size to `reason`.
    unsafe {
        let status = c::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            NEVER_MS,
            c"tine".as_ptr(),
            ptr::null_mut(),
            0,
            reason.as_mut_ptr(),
            reason.len(),
        );
        if status == NO_ERROR { Ok(()) } else { Err(copy_text(reason.as_ptr())) }
    }
}
