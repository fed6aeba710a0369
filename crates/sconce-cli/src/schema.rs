//! A schema on the command line: its text, and the files beside it that it refers to.

use crate::{failure::Failure, notation};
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

/// A schema's file, as JSON.
fn read_document(path: &Path, options: &Options) -> Result<String, Failure> {
    let name = path.display().to_string();
    match read_text(File::open(path), &name, options.limits.schema_bytes)? {
        text if notation::is_yaml(&name) => {
            notation::from_yaml(&text).map_err(|cause| Failure::usage(format!("cannot read {name} as YAML: {cause}")))
        }
        text => Ok(text),
    }
}

/// A schema that compiles.
pub struct Schema {
    pub text: String,
    pub options: Options,
    pub checker: Checker,
    pub is_stored: bool,
}

impl Schema {
    /// Takes a file's name, the schema itself, its short form, or its `name@version` in a store.
    pub fn load(given: &str, store: Option<&Path>, mut options: Options) -> Result<Self, Failure> {
        let is_named = given.contains('@') && !given.contains(['{', '/']) && !Path::new(given).is_file();
        let store = store.filter(|_| is_named).map(sconce_server::Store::open).transpose().map_err(Failure::usage)?;
        let given = store.as_ref().map_or(Ok(given), |store| store.get(given)).map_err(Failure::usage)?;
        let is_file = Path::new(given).is_file();
        let is_inline = (given.trim_start().starts_with(['{', '[']) || ["true", "false"].contains(&given)) && !is_file;
        let (name, file, text) = if is_inline {
            ("--schema", None, given.to_owned())
        } else if !is_file && notation::is_short(given) {
            let fault =
                |cause| Failure::usage(format!("there is no file `{given}`, and as a schema's short form, {cause}"));
            ("--schema", None, notation::from_short(given).map_err(fault)?)
        } else {
            (given, std::path::absolute(given).ok(), read_document(given.as_ref(), &options)?)
        };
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
                        options.documents.push((uri.clone(), read_document(&path, &options)?));
                        continue;
                    }
                    Err(cause) => failure = Failure::usage(format!("{error}, and {cause}")),
                }
            }
            let other = options.documents.iter().find(|document| Some(document.0.as_str()) == error.document());
            let (name, text) = other.map_or((name, &text), |(uri, text)| (uri, text));
            // The span is one in the JSON that YAML became.
            if notation::is_yaml(name) {
                return Err(Failure::usage(format!("{failure}\n  in {name}")));
            }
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
