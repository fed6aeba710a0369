//! A schema on the command line: its text, and the files beside it that it refers to.

use crate::failure::Failure;
use sconce::{Checker, Error, Options, SchemaErrorKind};
use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};
use url::Url;

/// Reads UTF-8 text of at most `most` bytes, without its byte order mark.
pub fn read_text(source: io::Result<impl Read>, name: &str, most: usize) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let failed = |cause: String| Failure::usage(format!("cannot read {name}: {cause}"));
    source
        .and_then(|source| source.take((most as u64).saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| failed(error.to_string()))?;
    if bytes.len() > most {
        return Err(failed(format!("it is longer than {most} bytes")));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        failed(format!("it is not UTF-8 at byte {}; save it as UTF-8", error.utf8_error().valid_up_to()))
    })?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// A schema that compiles.
pub struct Schema {
    pub text: String,
    pub options: Options,
    pub checker: Checker,
    pub is_stored: bool,
}

impl Schema {
    /// Takes a file's name, the schema itself, or its `name@version` in a store.
    pub fn load(given: &str, store: Option<&Path>, mut options: Options) -> Result<Self, Failure> {
        let is_named = given.contains('@') && !given.contains(['{', '/']) && !Path::new(given).is_file();
        let store = store.filter(|_| is_named).map(sconce_server::Store::open).transpose().map_err(Failure::usage)?;
        let given = store.as_ref().map_or(Ok(given), |store| store.get(given)).map_err(Failure::usage)?;
        let is_inline = (given.trim_start().starts_with(['{', '[']) || ["true", "false"].contains(&given))
            && !Path::new(given).is_file();
        let (name, file) = if is_inline { ("--schema", None) } else { (given, std::path::absolute(given).ok()) };
        let text =
            if is_inline { given.to_owned() } else { read_text(File::open(given), name, options.limits.schema_bytes)? };
        options.base_uri = file.as_ref().and_then(|path| Url::from_file_path(path).ok()).map(String::from);
        loop {
            let error = match Checker::json_schema(&text, options.clone()) {
                Ok(checker) => return Ok(Schema { text, options, checker, is_stored: store.is_some() }),
                Err(Error::Schema(error)) => error,
                Err(error) => return Err(Failure::usage(error)),
            };
            let mut failure = Failure::usage(&error);
            if let (SchemaErrorKind::MissingDocument(uri), Some(file)) = (error.kind(), &file)
                && options.documents.iter().all(|document| document.0 != *uri)
            {
                match beside(file, &text, uri) {
                    Ok(path) => {
                        let document =
                            read_text(File::open(&path), &path.display().to_string(), options.limits.schema_bytes)?;
                        options.documents.push((uri.clone(), document));
                        continue;
                    }
                    Err(cause) => failure = Failure::usage(format!("{error}, and {cause}")),
                }
            }
            let other = options.documents.iter().find(|document| Some(document.0.as_str()) == error.document());
            let (name, text) = other.map_or((name, &text), |(uri, text)| (uri, text));
            return Err(error.span().into_iter().fold(failure, |failure, span| failure.pointing(name, text, span)));
        }
    }
}

/// The file that `uri` names. One below the schema's own `$id` lies as far below the schema's folder.
fn beside(schema: &Path, text: &str, uri: &str) -> Result<PathBuf, String> {
    let root: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let id = root["$id"].as_str().or(root["id"].as_str()).and_then(|id| Url::parse(id).ok());
    let local = Url::parse(uri).ok().and_then(|target| match target.scheme() {
        "file" => target.to_file_path().ok(),
        _ => Url::from_file_path(schema).ok()?.join(&id?.make_relative(&target)?).ok()?.to_file_path().ok(),
    });
    let path = local.ok_or("it is no file beside the schema")?;
    let real = path
        .canonicalize()
        .ok()
        .filter(|real| real.is_file())
        .ok_or_else(|| format!("there is no file {}", path.display()))?;
    let mut folders =
        [schema.parent(), Some(Path::new("."))].into_iter().flatten().filter_map(|folder| folder.canonicalize().ok());
    if folders.any(|folder| folder.parent().is_some() && real.starts_with(folder)) {
        return Ok(real);
    }
    Err(format!("{} is outside both the schema's folder and the current one", path.display()))
}
