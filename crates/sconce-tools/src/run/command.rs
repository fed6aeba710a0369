//! Tools that are programs, declared in a TOML file. No shell is involved, and nothing that the model wrote is an argument.

use super::{Context, Failure, Policy, Registry};
use crate::{Error, Tool};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

/// `EX_TEMPFAIL` of sysexits.h: the program asks to be tried again.
const TRY_AGAIN: i32 = 75;

/// How much of a failed program's standard error the model is shown.
const ERROR_BYTES: u64 = 2048;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    tools: BTreeMap<String, Declared>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    command: Option<Vec<String>>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Value,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    sandbox: bool,
    output_bytes: Option<u64>,
    read_only: Option<bool>,
    idempotent: Option<bool>,
    timeout_seconds: Option<f32>,
    calls_per_minute: Option<usize>,
    scopes: Option<Vec<String>>,
    retries: Option<u32>,
    output_schema: Option<Value>,
    result_bytes: Option<usize>,
}

struct Program {
    /// The first is an absolute path.
    words: Vec<OsString>,
    bubblewrap: Option<OsString>,
    folder: PathBuf,
    env: BTreeMap<String, String>,
    output_bytes: u64,
}

/// Ends a program's whole group, so that nothing which it started outlives the call.
struct Group(#[cfg_attr(not(unix), allow(dead_code))] Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
            rustix::process::kill_process_group(leader, rustix::process::Signal::KILL).ok();
        }
    }
}

async fn read_up_to(pipe: &mut (impl AsyncRead + Unpin), most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(most).read_to_end(&mut bytes).await.map(|_| bytes)
}

impl Program {
    fn new(declared: &Declared, command: &[String], folder: &Path) -> Result<Self, String> {
        let find = |program: &str| which::which_in(program, std::env::var_os("PATH"), folder).map(OsString::from);
        let (program, rest) = command.split_first().ok_or("its `command` is empty")?;
        let missing = |_| "it asks for the sandbox, and bubblewrap (`bwrap`) is not installed";
        let bubblewrap = declared.sandbox.then(|| find("bwrap")).transpose().map_err(missing)?;
        let mut words = vec![find(program).map_err(|_| format!("there is no program `{program}` that can be run"))?];
        words.extend(rest.iter().map(OsString::from));
        Ok(Self {
            words,
            bubblewrap,
            folder: folder.to_owned(),
            env: declared.env.clone(),
            output_bytes: declared.output_bytes.unwrap_or(1 << 20),
        })
    }

    async fn call(&self, arguments: Value, context: Context) -> io::Result<Result<Value, Failure>> {
        let (walls, _filter) = self.bubblewrap.as_ref().map(|_| super::sandbox::arguments()).transpose()?.unzip();
        let words = Vec::from_iter(self.bubblewrap.iter().chain(walls.iter().flatten()).chain(&self.words));
        let mut command = tokio::process::Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env_clear().envs(&self.env);
        command.env("SCONCE_IDEMPOTENCY_KEY", context.idempotency_key).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let group = Group(child.id());
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, mut output), mut errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        // A program need not read its arguments.
        let write = async move { Ok(input.write_all(format!("{arguments}\n").as_bytes()).await.ok()) };
        let read = async {
            let bytes = read_up_to(&mut output, self.output_bytes.saturating_add(1)).await?;
            Some(bytes)
                .filter(|bytes| bytes.len() as u64 <= self.output_bytes)
                .ok_or_else(|| io::Error::other(format!("it wrote more than {} bytes", self.output_bytes)))
        };
        let complain = async {
            Ok((
                read_up_to(&mut errors, ERROR_BYTES).await?,
                tokio::io::copy(&mut errors, &mut tokio::io::sink()).await?,
            )
                .0)
        };
        // What it left running would hold the pipes open.
        let end = async { child.wait().await.inspect(|_| drop(group)) };
        let (_, output, errors, status) = tokio::try_join!(write, read, complain, end)?;
        let cause = format!("the command failed ({status}): {}", String::from_utf8_lossy(&errors).trim());
        Ok(match status.code() {
            Some(0) => {
                Ok(serde_json::from_slice(&output)
                    .unwrap_or_else(|_| String::from_utf8_lossy(&output).trim_end().into()))
            }
            Some(TRY_AGAIN) => Err(Failure::retryable(cause)),
            _ => Err(Failure::new(cause)),
        })
    }
}

impl Declared {
    fn apply(self, policy: &mut Policy, timeout: Option<Duration>) {
        policy.is_mutating = self.read_only.map_or(policy.is_mutating, |is_read_only| !is_read_only);
        policy.is_idempotent = self.idempotent.unwrap_or(policy.is_idempotent);
        policy.timeout = timeout.unwrap_or(policy.timeout);
        policy.calls_per_minute = self.calls_per_minute.unwrap_or(policy.calls_per_minute);
        policy.scopes.extend(self.scopes.into_iter().flatten());
        policy.retries = self.retries.unwrap_or(policy.retries);
        policy.output_schema = self.output_schema.or(policy.output_schema.take());
        policy.result_bytes = self.result_bytes.unwrap_or(policy.result_bytes);
    }
}

impl Registry {
    /// Adds the commands of a TOML file's text, which run in `folder`.
    ///
    /// An entry without a `command` sets the policy of a tool that is there already.
    pub fn commands(&mut self, toml: &str, folder: &Path) -> Result<(), Error> {
        let file: File = toml::from_str(toml).map_err(|cause| Error::List(cause.to_string().trim_end().to_owned()))?;
        let folder = std::path::absolute(folder.join(".")).map_err(|cause| Error::List(cause.to_string()))?;
        for (name, declared) in file.tools {
            let fault = |cause: &str| Error::List(format!("the tool `{name}`: {cause}"));
            let timeout = declared
                .timeout_seconds
                .map(Duration::try_from_secs_f32)
                .transpose()
                .map_err(|_| fault("its `timeout_seconds` is no duration"))?;
            match &declared.command {
                Some(command) => {
                    let program = Arc::new(Program::new(&declared, command, &folder).map_err(|cause| fault(&cause))?);
                    self.add(
                        Tool::new(&name, &declared.description, declared.parameters.clone())?,
                        Policy::default(),
                        move |arguments, context| {
                            let program = program.clone();
                            async move {
                                program
                                    .call(arguments, context)
                                    .await
                                    .map_err(|cause| Failure::new(format!("the command failed: {cause}")))?
                            }
                        },
                    )?;
                }
                None if declared.sandbox
                    || !declared.env.is_empty()
                    || !declared.description.is_empty()
                    || declared.output_bytes.is_some()
                    || !declared.parameters.is_null()
                    || self.change(&name, |_| {}).is_err() =>
                {
                    return Err(fault("it needs a `command`, unless it only sets the policy of an MCP server's tool"));
                }
                None => {}
            }
            self.change(&name, |policy| declared.apply(policy, timeout))?;
        }
        Ok(())
    }
}
