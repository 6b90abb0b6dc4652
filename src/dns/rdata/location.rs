//! LOC data (RFC 1876).

use super::bytes::{Bytes, put};
use super::lexer::Token;
use super::scalar::decimal;
use crate::invalid::Invalid;

/// The equator and the prime meridian.
const ZERO_ANGLE: i64 = 1 << 31;
/// Angles count thousandths of a second of arc.
const DEGREE: i64 = 3_600_000;
/// Altitudes count centimetres from 100 km below the reference.
const ZERO_ALTITUDE: i64 = 10_000_000;
/// Size, horizontal and vertical precision: 1 m, 10 km and 10 m.
const DEFAULT_SIZES: [u8; 3] = [0x12, 0x16, 0x13];
/// The letters for each direction, and the largest angle.
const AXES: [(&str, &str, i64); 2] = [("N", "S", 90 * DEGREE), ("E", "W", 180 * DEGREE)];

pub(super) fn read(tokens: &[Token], out: &mut Vec<u8>) -> Result<(), Invalid> {
    read_parts(tokens, out).ok_or_else(|| {
        "must be like 52 22 23.5 N 4 53 32 E -2m, optionally followed by three sizes".into()
    })
}

fn read_parts(mut tokens: &[Token], out: &mut Vec<u8>) -> Option<()> {
    let mut angles = Vec::new();
    for (positive, negative, max) in AXES {
        let count = tokens.iter().position(|token| token.is(positive) || token.is(negative))?;
        let parts = tokens.split_off(..count).filter(|parts| (1..=3).contains(&parts.len()))?;
        let part = |at: usize, places| parts.get(at).map_or(Some(0), |t| fixed(t.text, places));
        let minutes = part(1, 0).filter(|&minutes| minutes < 60)?;
        let seconds = part(2, 3).filter(|&seconds| seconds < 60_000)?;
        let angle =
            Some(part(0, 0)? * DEGREE + minutes * 60_000 + seconds).filter(|&a| a <= max)?;
        let sign = if tokens.split_off_first()?.is(positive) { 1 } else { -1 };
        angles.extend(((ZERO_ANGLE + sign * angle) as u32).to_be_bytes());
    }
    let altitude = match tokens.split_off_first()?.text {
        [b'-', depth @ ..] => -centimetres(depth)?,
        height => centimetres(height)?,
    };
    let mut sizes = DEFAULT_SIZES;
    for (size, token) in sizes.get_mut(..tokens.len())?.iter_mut().zip(tokens) {
        let length = centimetres(token.text).filter(|&length| length <= 9_000_000_000)?;
        let exponent = length.checked_ilog10().unwrap_or(0);
        *size = ((length / 10i64.pow(exponent)) as u8) << 4 | exponent as u8;
    }
    out.push(0);
    out.extend(sizes);
    out.extend(angles);
    out.extend(u32::try_from(ZERO_ALTITUDE + altitude).ok()?.to_be_bytes());
    Some(())
}

fn centimetres(text: &[u8]) -> Option<i64> {
    fixed(text.strip_suffix(b"m").unwrap_or(text), 2)
}

/// A number with at most `places` decimals, in units of the last place.
fn fixed(text: &[u8], places: u32) -> Option<i64> {
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let whole = i64::from(decimal(parts.next()?)?) * 10i64.pow(places);
    let Some(fraction) = parts.next().filter(|digits| !digits.is_empty()) else {
        return Some(whole);
    };
    let unused = places.checked_sub(fraction.len().try_into().ok()?)?;
    Some(whole + i64::from(decimal(fraction)?) * 10i64.pow(unused))
}

pub(super) fn show(rest: &mut Bytes, out: &mut String) -> Option<()> {
    let [0, sizes @ ..] = rest.array::<4>()? else { return None };
    for (positive, negative, max) in AXES {
        let signed = i64::from(rest.u32()?) - ZERO_ANGLE;
        let angle = Some(signed.abs()).filter(|&angle| angle <= max)?;
        let (degrees, minutes, seconds) = (angle / DEGREE, angle / 60_000 % 60, angle / 1000 % 60);
        let side = if signed < 0 { negative } else { positive };
        put(out, format_args!("{degrees} {minutes} {seconds}.{:03} {side} ", angle % 1000));
    }
    show_metres(i64::from(rest.u32()?) - ZERO_ALTITUDE, out);
    for size in sizes {
        let ((1..=9, 0..=9) | (0, 0)) = (size >> 4, size & 0xf) else { return None };
        show_metres(i64::from(size >> 4) * 10i64.pow((size & 0xf).into()), out);
    }
    Some(())
}

fn show_metres(centimetres: i64, out: &mut String) {
    let (sign, length) = (if centimetres < 0 { "-" } else { "" }, centimetres.abs());
    put(out, format_args!("{sign}{}.{:02}m ", length / 100, length % 100));
}
