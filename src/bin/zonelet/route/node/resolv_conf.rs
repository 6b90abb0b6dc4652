//! Takes the lines of release 0.2.0 out of a node's `resolv.conf`, for a pod that was killed
//! before it could do so itself.

use std::io::Write;
use std::path::Path;

const BEGIN: &str = "# BEGIN zonelet\n";
const OPTIONS: &str = "options timeout:1 attempts:3\n";
const END: &str = "# END zonelet\n";

/// Lines that others have put between those stay.
pub fn restore(file: &Path) -> std::io::Result<()> {
    let old = std::fs::read_to_string(file)?;
    let Some((before, rest)) = old.split_once(BEGIN) else { return Ok(()) };
    let after_server = rest.split_once('\n').filter(|(line, _)| line.starts_with("nameserver "));
    let rest = after_server.map_or(rest, |(_, rest)| rest);
    let new = format!("{before}{}", rest.replacen(OPTIONS, "", 1).replacen(END, "", 1));
    // In place, since the file is a mount. It is never empty meanwhile.
    let mut file = std::fs::File::options().write(true).open(file)?;
    file.write_all(new.as_bytes())?;
    file.set_len(new.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_old_lines_go() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let own = "# Docker\r\nnameserver\tfc00::1\r\n";
        let old = format!("{BEGIN}nameserver 10.96.0.53\n{OPTIONS}search b\n{END}{own}");
        std::fs::write(&file, old).unwrap();
        for _ in 0..2 {
            restore(file.path()).unwrap();
            assert_eq!(std::fs::read_to_string(&file).unwrap(), format!("search b\n{own}"));
        }
    }
}
