//! Reads cases: JSON Lines (plain, `.xz` or on standard input), or a folder of MaskBench's own files.

use crate::timing::Grammar;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, ser::Formatter, value::RawValue};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::Path,
};

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    schema: Option<Box<RawValue>>,
    regex: Option<String>,
    gbnf: Option<String>,
    lark: Option<String>,
    #[serde(default)]
    pub tests: Vec<Test>,
}

impl Case {
    /// Empty if it has a grammar.
    pub fn schema(&self) -> &str {
        self.schema.as_ref().map_or("", |schema| schema.get())
    }

    pub fn grammar(&self) -> Grammar {
        Grammar { regex: self.regex.clone(), gbnf: self.gbnf.clone(), lark: self.lark.clone() }
    }
}

#[derive(Deserialize)]
pub struct Test {
    pub valid: bool,
    pub text: String,
}

pub fn read(path: &Path) -> Result<Box<dyn Iterator<Item = Result<Case>>>> {
    let name = path.display().to_string();
    let unreadable = || format!("cannot read {name}");
    if path.is_dir() {
        let mut files = fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
            .with_context(unreadable)?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        return Ok(Box::new(
            files.into_iter().map(|file| maskbench(&file).with_context(|| file.display().to_string())),
        ));
    }
    let reader: Box<dyn BufRead> = match path.extension() {
        _ if name == "-" => Box::new(io::stdin().lock()),
        Some(extension) if extension == "xz" => Box::new(BufReader::new(lzma_rust2::XzReader::new(
            BufReader::new(File::open(path).with_context(unreadable)?),
            true,
        ))),
        _ => Box::new(BufReader::new(File::open(path).with_context(unreadable)?)),
    };
    Ok(Box::new(reader.lines().zip(1..).filter_map(move |(line, number)| {
        let parse = |line: String| {
            let line = line.trim_start_matches('\u{feff}').trim();
            Ok((!line.is_empty()).then(|| serde_json::from_str(line)).transpose()?)
        };
        line.map_err(anyhow::Error::from).and_then(parse).with_context(|| format!("{name}, line {number}")).transpose()
    })))
}

fn maskbench(file: &Path) -> Result<Case> {
    #[derive(Deserialize)]
    struct Original {
        schema: Box<RawValue>,
        #[serde(default)]
        tests: Vec<Instance>,
    }
    #[derive(Deserialize)]
    struct Instance {
        valid: bool,
        data: Value,
    }
    let Original { schema, tests } = serde_json::from_str(fs::read_to_string(file)?.trim_start_matches('\u{feff}'))?;
    let test = |Instance { valid, data }| {
        let mut text = Vec::new();
        data.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Spaced))?;
        Ok(Test { valid, text: String::from_utf8(text)? })
    };
    let name = file.file_stem().unwrap_or_default().to_string_lossy().into();
    Ok(Case {
        name,
        schema: Some(schema),
        regex: None,
        gbnf: None,
        lark: None,
        tests: tests.into_iter().map(test).collect::<Result<_>>()?,
    })
}

/// MaskBench writes its instances on one line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
