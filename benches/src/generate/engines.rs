//! The two programs that `generate` times, each behind one way to ask.

use super::Task;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

const START_LIMIT: Duration = Duration::from_secs(300);

/// The budget of a document, and the context of a llama.cpp slot.
const MAX_TOKENS: usize = 512;
const CONTEXT: usize = 1024;

pub struct Engine {
    child: Child,
    /// llama.cpp's address and number of slots.
    server: Option<(String, usize)>,
}

impl Engine {
    pub fn sconce(program: &Path, model: Option<&Path>, threads: usize) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(["generate", "--batch", "-", "--device", "cpu", "--threads", &threads.to_string()]);
        command.args(["--max-tokens", &MAX_TOKENS.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        model.into_iter().for_each(|model| _ = command.arg("--model").arg(model));
        Ok(Self {
            child: command.spawn().with_context(|| format!("cannot start {}", program.display()))?,
            server: None,
        })
    }

    pub fn llama_cpp(program: &Path, model: &Path, threads: usize, slots: usize) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let numbers =
            [("--port", port.into()), ("--threads", threads), ("--parallel", slots), ("--ctx-size", slots * CONTEXT)];
        let mut command = Command::new(program);
        command.args(numbers.iter().flat_map(|(flag, number)| [flag.to_string(), number.to_string()]));
        command
            .args(["--host", "127.0.0.1", "--no-warmup", "--model"])
            .arg(model)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let (address, clock) = (format!("http://127.0.0.1:{port}"), Instant::now());
        let mut engine = Self { child, server: Some((address.clone(), slots)) };
        while agent().get(format!("{address}/health")).call().is_err() {
            if engine.child.try_wait()?.is_some() || clock.elapsed() > START_LIMIT {
                bail!("{} did not start with {}", program.display(), model.display());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(engine)
    }

    /// Hands over all the tasks at once. A document that is not JSON comes back as `None`.
    pub fn ask(&mut self, tasks: &[Task]) -> Result<Vec<Option<Value>>> {
        let Some((address, slots)) = &self.server else { return self.ask_sconce(tasks) };
        let mut documents = vec![None; tasks.len()];
        let next = Mutex::new(tasks.iter().zip(&mut documents));
        let client = || -> Result<()> {
            while let Some((task, document)) = next.lock().ok().and_then(|mut next| next.next()) {
                *document = ask_server(address, task)?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let clients = Vec::from_iter((0..*slots).map(|_| scope.spawn(client)));
            clients.into_iter().try_for_each(|client| client.join().ok().context("a client failed")?)
        })?;
        Ok(documents)
    }

    fn ask_sconce(&mut self, tasks: &[Task]) -> Result<Vec<Option<Value>>> {
        let (input, output) =
            self.child.stdin.as_mut().zip(self.child.stdout.as_mut()).context("sconce has no pipes")?;
        let lines: String =
            tasks.iter().map(|task| format!("{}\n", json!({"prompt": task.prompt, "schema": task.schema}))).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| input.write_all(lines.as_bytes()));
            let mut answers = BufReader::new(output).lines();
            let answer = |_| {
                Ok(serde_json::from_str::<Value>(&answers.next().context("sconce ended early")??)?
                    .get("output")
                    .cloned())
            };
            tasks.iter().map(answer).collect()
        })
    }

    /// The most memory that has been resident, in MiB. Only Linux tells.
    pub fn peak_memory(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
        Some(kibibytes.parse::<f64>().ok()? / 1024.0)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

/// The messages are those that sconce builds.
fn ask_server(address: &str, task: &Task) -> Result<Option<Value>> {
    let system = format!("Reply with JSON that follows this schema:\n{}", task.schema);
    let request = json!({
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": task.prompt}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "task", "schema": task.schema}},
        "temperature": 0, "max_tokens": MAX_TOKENS,
    });
    let reply = agent()
        .post(format!("{address}/v1/chat/completions"))
        .send(request.to_string())?
        .body_mut()
        .read_to_string()?;
    let reply: Value = serde_json::from_str(&reply)?;
    Ok(reply["choices"][0]["message"]["content"].as_str().and_then(|content| serde_json::from_str(content).ok()))
}
