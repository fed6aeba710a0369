//! Finds a model's files, in a folder or on the Hugging Face hub.

use crate::{Error, Preset};
use hf_hub::{
    HFClientSync, HFError,
    progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler},
};
use indicatif::{ProgressBar, ProgressStyle};
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};

pub(crate) struct Source {
    name: String,
    /// `None` for a folder.
    hub: Option<HFClientSync>,
}

/// Draws on standard error, and only if that is a terminal.
struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                (*bytes_completed, *total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            _ => return,
        };
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

/// Reads a text file, without its byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read_to_string(path).map_err(|cause| Error::bad_file(path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&read_text(path)?).map_err(|cause| Error::bad_file(path, cause))
}

impl Source {
    pub fn new(name: &str) -> Result<Self, Error> {
        let mut source = Self { name: name.to_owned(), hub: None };
        if Path::new(name).is_dir() {
            return Ok(source);
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if Path::new(name).exists() || name.split('/').count() > 2 || !name.split('/').all(is_word) {
            return Err(source.unknown("it is neither a file, a folder nor a hub name such as `owner/model`"));
        }
        source.hub = Some(HFClientSync::new().map_err(|cause| source.failed("the files", &cause))?);
        Ok(source)
    }

    pub fn folder(path: &Path) -> Self {
        Self { name: path.to_string_lossy().into_owned(), hub: None }
    }

    /// Splits `owner/model/file`.
    pub fn of_hub_file(name: &str) -> Result<(Self, &str), Error> {
        let missing =
            || Self::folder(name.as_ref()).unknown("there is no such file, and it is not `owner/model/file.gguf`");
        let (end, _) = name.match_indices('/').nth(1).ok_or_else(missing)?;
        let source = Self::new(&name[..end]).ok().filter(|source| source.hub.is_some() && !name.contains(".."));
        Ok((source.ok_or_else(missing)?, &name[end + 1..]))
    }

    fn unknown(&self, cause: &str) -> Error {
        let mut cause = cause.to_owned();
        if self.hub.is_some() && !self.name.contains('/') {
            cause += &format!(
                ". The presets are {}",
                Vec::from_iter(Preset::all().iter().map(|preset| &*preset.name)).join(", ")
            );
        }
        Error::UnknownModel { name: self.name.clone(), cause }
    }

    fn failed(&self, file: &str, cause: &HFError) -> Error {
        Error::Download { name: self.name.clone(), file: file.to_owned(), cause: cause.to_string() }
    }

    /// A file that is on this machine already.
    pub fn local(&self, file: &str) -> Option<PathBuf> {
        self.known(file).flatten()
    }

    /// `None` if only the hub could tell. The cache also remembers the files that a model lacks.
    fn known(&self, file: &str) -> Option<Option<PathBuf>> {
        let (owner, model) = hf_hub::split_id(&self.name);
        match self
            .hub
            .as_ref()
            .map(|hub| hub.model(owner, model).download_file().filename(file).local_files_only(true).send())
        {
            Some(Err(HFError::EntryNotFound { .. })) => Some(None),
            Some(cached) => cached.ok().map(Some),
            None => Some(Some(Path::new(&self.name).join(file)).filter(|path| path.is_file())),
        }
    }

    /// A file, downloaded if need be, or `None` if the model has no such file.
    pub fn optional(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        let known = self.known(file);
        let Some(hub) = self.hub.as_ref().filter(|_| known.is_none() && !is_offline()) else {
            return Ok(known.flatten());
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let (bar, (owner, model)) =
            (ProgressBar::new(0).with_style(style).with_message(file.to_owned()), hf_hub::split_id(&self.name));
        let outcome =
            hub.model(owner, model).download_file().filename(file).progress(Progress::new(Bar(bar.clone()))).send();
        bar.finish_and_clear();
        match outcome {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
                Err(self.unknown("there is no such file or folder, and the hub does not give it out; check the name, or set HF_TOKEN if it is gated"))
            }
            Err(cause) => Err(self.failed(file, &cause)),
        }
    }

    /// A JSON file's contents, or null if the model has no such file.
    pub fn optional_json(&self, file: &str) -> Result<serde_json::Value, Error> {
        self.optional(file)?.map_or(Ok(serde_json::Value::Null), |path| read_json(&path))
    }

    pub fn required(&self, file: &str) -> Result<PathBuf, Error> {
        self.optional(file)?.ok_or_else(|| match self.hub {
            Some(_) if is_offline() => self.unknown(&format!("HF_HUB_OFFLINE is set, and {file} is not in the cache")),
            Some(_) => {
                self.unknown(&format!("there is no such file or folder, and the hub has no {file} under that name"))
            }
            None => self.unknown(&format!("the folder has no {file}; to use a GGUF file in it, name that file")),
        })
    }

    /// The safetensors files, whether there is one or several.
    pub fn weights(&self) -> Result<Vec<PathBuf>, Error> {
        const SINGLE: &str = "model.safetensors";
        const INDEX: &str = "model.safetensors.index.json";
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: std::collections::HashMap<String, String>,
        }
        if self.local(INDEX).is_none()
            && let Some(single) = self.optional(SINGLE)?
        {
            return Ok(vec![single]);
        }
        let Some(path) = self.optional(INDEX)? else { return Ok(vec![self.required(SINGLE)?]) };
        let shards: std::collections::BTreeSet<_> = read_json::<Index>(&path)?.weight_map.into_values().collect();
        if let Some(shard) =
            shards.iter().find(|shard| Path::new(shard).file_name().is_none_or(|name| name != shard.as_str()))
        {
            return Err(Error::bad_file(path, format!("the shard `{shard}` is not a file beside it")));
        }
        shards.iter().map(|shard| self.required(shard)).collect()
    }
}
