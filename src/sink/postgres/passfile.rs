//! libpq's file of passwords, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

/// The password of the first line that has these four values, or `*` in place of any.
pub(super) fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    for line in file.trim_start_matches('\u{FEFF}').lines().filter(|line| !line.starts_with('#')) {
        let parts = split(line);
        if parts.len() > wanted.len() && parts.iter().zip(wanted).all(|(part, value)| part == "*" || part == value) {
            return parts.into_iter().nth(wanted.len());
        }
    }
    None
}

/// A line's parts. A backslash keeps the next character as it is.
fn split(line: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => parts.push(std::mem::take(&mut part)),
            '\\' => part.push(characters.next().unwrap_or(character)),
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_fits_has_the_password() {
        let file = "#db:5432:shop:me:no\r\ndb:5433:*:*:other\r\ndb:*:shop\n*:5432:shop:me:a\\:b\\\\\r\n*:*:*:*:last";
        assert_eq!(find_password(file, ["db", "5432", "shop", "me"]).unwrap(), "a:b\\");
        assert_eq!(find_password(file, ["db", "5432", "shop", "you"]).unwrap(), "last");
        assert_eq!(find_password("", ["db", "5432", "shop", "me"]), None);
    }
}
