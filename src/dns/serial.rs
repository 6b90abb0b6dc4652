//! Serials: their order, and PowerDNS's rules for moving them.

use crate::invalid::Invalid;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::Offset;

const DAY: u32 = 86_400;
const WEEK: u32 = 7 * DAY;

/// How a change moves the stored serial: a value of PowerDNS's `soa_edit_api`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SerialRule {
    /// Today's `YYYYMMDD01`, or one more than before if that is higher.
    Date,
    Increase,
    /// Unix time.
    Epoch,
    /// To what the zone's [`SerialEdit`] serves.
    Edit,
    /// Likewise, but at least by one.
    EditOrIncrease,
    Keep,
}

/// How the stored serial is changed as it is served: a value of PowerDNS's `soa_edit`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum SerialEdit {
    /// For `YYYYMMDDnn`: at least that of this week's Thursday.
    InceptionIncrement,
    /// Adds the number of weeks since 1970.
    IncrementWeeks,
    /// Unix time.
    Epoch,
    /// At least the Unix time at which this week's Thursday began.
    InceptionEpoch,
    #[default]
    #[strum(serialize = "none", serialize = "")]
    None,
}

impl FromStr for SerialRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_uppercase().as_str() {
            "DEFAULT" => Ok(Self::Date),
            "INCREASE" => Ok(Self::Increase),
            "EPOCH" => Ok(Self::Epoch),
            "SOA-EDIT" => Ok(Self::Edit),
            "SOA-EDIT-INCREASE" => Ok(Self::EditOrIncrease),
            // Terraform's provider sends nothing for an empty value, so its users write this.
            r#""""# => Ok(Self::Keep),
            // Clients mix up the two settings, and PowerDNS then leaves the serial alone.
            other if other == "OFF" || other.parse::<SerialEdit>().is_ok() => Ok(Self::Keep),
            _ => Err(invalid!(
                "{text:?} is no rule for serials; use DEFAULT, INCREASE, EPOCH or OFF"
            )),
        }
    }
}

impl SerialRule {
    /// The serial that follows `serial`. `now` is in Unix seconds.
    pub fn next(self, serial: u32, edit: SerialEdit, now: u32) -> u32 {
        match self {
            Self::Date if serial <= dated(now) => dated(now) + 1,
            Self::Date | Self::Increase => serial.wrapping_add(1),
            Self::Epoch => now,
            Self::Edit => edit.apply(serial, now),
            Self::EditOrIncrease if edit == SerialEdit::InceptionEpoch => {
                now.max(serial.wrapping_add(1))
            }
            Self::EditOrIncrease => edit.apply(serial, now).max(serial.wrapping_add(1)),
            Self::Keep => serial,
        }
    }
}

impl SerialEdit {
    /// The serial to serve for a stored one. `now` is in Unix seconds.
    pub fn apply(self, serial: u32, now: u32) -> u32 {
        // Unix time began on a Thursday.
        let inception = now - now % WEEK;
        let (first, last) = (dated(inception), dated(inception.saturating_add(2 * DAY)) + 99);
        match self {
            Self::InceptionIncrement if serial < first => first + 1,
            Self::InceptionIncrement if serial <= last => (serial + 1).max(first + 2),
            Self::IncrementWeeks => serial.wrapping_add(now / WEEK),
            Self::Epoch => now,
            Self::InceptionEpoch => serial.max(inception),
            Self::InceptionIncrement | Self::None => serial,
        }
    }
}

/// `YYYYMMDD00`, in UTC.
fn dated(time: u32) -> u32 {
    let day = Offset::UTC.to_datetime(Timestamp::from_second(time.into()).unwrap_or_default());
    ((day.year() as u32 * 100 + day.month() as u32) * 100 + day.day() as u32) * 100
}

/// Whether `serial` comes after `other` (RFC 1982).
pub fn is_later(serial: u32, other: u32) -> bool {
    serial.wrapping_sub(other).cast_signed() > 0
}

/// The one that comes after the other.
pub fn later(serial: u32, other: u32) -> u32 {
    if is_later(other, serial) { other } else { serial }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last second of Wednesday, 4 March 2026.
    const NOW: u32 = 1772668799;

    #[test]
    fn serials_move_as_in_powerdns() {
        for (rule, before, after) in [
            ("default", 5, 2026030401),
            ("DEFAULT", 2026030401, 2026030402),
            ("DEFAULT", 3000000000, 3000000001),
            ("INCREASE", u32::MAX, 0),
            ("EPOCH", 7, NOW),
            ("", 7, 7),
            ("NONE", 7, 7),
            ("SOA-EDIT", 7, 7),
            ("SOA-EDIT-INCREASE", 7, 8),
        ] {
            let rule: SerialRule = rule.parse().unwrap();
            assert_eq!(rule.next(before, SerialEdit::None, NOW), after, "{rule:?}");
        }
        assert_eq!(SerialRule::EditOrIncrease.next(7, SerialEdit::InceptionEpoch, NOW), NOW);
        assert!(is_later(0, u32::MAX) && !is_later(1, 1) && !is_later(1, 2));
    }

    #[test]
    fn serials_are_edited_as_in_powerdns() {
        for (edit, stored, served) in [
            ("INCEPTION-INCREMENT", 0, 2026022601),
            ("INCEPTION-INCREMENT", 2026022600, 2026022602),
            ("INCEPTION-INCREMENT", 2026022899, 2026022900),
            ("INCEPTION-INCREMENT", 2026030101, 2026030101),
            ("increment-weeks", 1, 2931),
            ("INCEPTION-EPOCH", 1, NOW + 1 - WEEK),
            ("EPOCH", 1, NOW),
        ] {
            assert_eq!(edit.parse::<SerialEdit>().unwrap().apply(stored, NOW), served, "{edit}");
        }
    }
}
