//! A folder of versioned schemas. It is read once, so no request ever reaches a file.

use crate::Error;
use sconce::{Checker, Language};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

/// Schemas by `name@version`.
#[derive(Clone, Debug, Default)]
pub struct Store(BTreeMap<String, String>);

fn fault(path: &Path, cause: impl ToString) -> Error {
    Error::Store { path: path.to_owned(), cause: cause.to_string() }
}

/// Without the hidden ones.
fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let entries =
        fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(|cause| fault(folder, cause))?;
    Ok(entries
        .iter()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|entry| !entry.0.starts_with('.'))
        .collect())
}

impl Store {
    /// Reads each `name@version.json` and `name/version.json`, and checks that it compiles.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let (mut store, mut files) = (Self::default(), Vec::new());
        for (name, path) in entries(folder)? {
            match path.is_dir() {
                true => {
                    files.extend(entries(&path)?.into_iter().map(|(version, path)| (format!("{name}@{version}"), path)))
                }
                false => files.push((name, path)),
            }
        }
        for (name, path) in files.iter().filter_map(|(name, path)| {
            Some((name.rsplit_once('.').filter(|parts| parts.1.eq_ignore_ascii_case("json"))?.0, path))
        }) {
            if !name.contains('@') {
                return Err(fault(path, "its name has no version; call it NAME@VERSION.json"));
            }
            let text =
                fs::read_to_string(path).map_err(|cause| fault(path, cause))?.trim_start_matches('\u{feff}').to_owned();
            Checker::json_schema(&text, Language::Default).map_err(|cause| fault(path, cause))?;
            if store.0.insert(name.to_owned(), text).is_some() {
                return Err(fault(path, format!("`{name}` is in the store twice")));
            }
        }
        Ok(store)
    }

    /// A schema's text. The error says what there is.
    pub fn get(&self, name: &str) -> Result<&str, String> {
        self.0.get(name).map(String::as_str).ok_or_else(|| {
            let known = Vec::from_iter(self.0.keys().take(20).map(String::as_str)).join(", ");
            format!(
                "the store has no schema `{name}`; its .json files hold {}",
                if known.is_empty() { "none" } else { &known }
            )
        })
    }
}
