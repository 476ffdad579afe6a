//! One spelling for each file.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

/// The absolute path with no link and no `..` in it, whether or not the file exists yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}
