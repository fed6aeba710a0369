//! The tools of an MCP server that speaks on its standard input and output.

use super::{Context, Failure, Policy, Registry};
use crate::{Error, Tool};
use rmcp::{
    RoleClient, ServiceExt, model::CallToolRequestParams, service::RunningService, transport::TokioChildProcess,
};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};

/// Enough for a launcher that first downloads the server.
const START: Duration = Duration::from_secs(120);

async fn call(
    server: &RunningService<RoleClient, ()>,
    name: &str,
    arguments: Value,
    context: Context,
) -> Result<Value, Failure> {
    let request =
        json!({"name": name, "arguments": arguments, "_meta": {"sconce/idempotency-key": context.idempotency_key}});
    let request: CallToolRequestParams = serde_json::from_value(request).map_err(Failure::new)?;
    let result =
        server.call_tool(request).await.map_err(|cause| Failure::new(format!("the MCP server failed: {cause}")))?;
    let block = |block: Value| {
        block["text"]
            .as_str()
            .or(block["resource"]["text"].as_str())
            .map_or_else(|| format!("[{} left out]", block["type"]), str::to_owned)
    };
    let text = Vec::from_iter(result.content.iter().map(|content| block(json!(content)))).join("\n");
    if result.is_error == Some(true) {
        Err(Failure::new(text))
    } else {
        Ok(result.structured_content.unwrap_or(text.into()))
    }
}

impl Registry {
    /// Starts a server and adds its tools. It is stopped when they are dropped.
    ///
    /// They count as mutating, unless you `trust` the server's hints that some are read-only or idempotent.
    pub async fn mcp(&mut self, command: &[String], trust: bool) -> Result<(), Error> {
        let fault = |cause: &dyn std::fmt::Display| {
            Error::List(format!("cannot use the MCP server `{}`: {cause}", command.join(" ")))
        };
        let (program, arguments) = command.split_first().ok_or_else(|| fault(&"the command is empty"))?;
        let mut child = tokio::process::Command::new(program);
        child.args(arguments).kill_on_drop(true);
        let start = async {
            let server =
                ().serve(TokioChildProcess::new(child).map_err(|cause| fault(&cause))?)
                    .await
                    .map_err(|cause| fault(&cause))?;
            Ok::<_, Error>((server.list_all_tools().await.map_err(|cause| fault(&cause))?, Arc::new(server)))
        };
        let (tools, server) =
            tokio::time::timeout(START, start).await.map_err(|_| fault(&"it did not answer in time"))??;
        for tool in tools.iter().map(|tool| json!(tool)) {
            let hint = |name: &str| trust && tool["annotations"][name] == true;
            let output_schema = tool.get("outputSchema").cloned();
            let policy = Policy {
                is_mutating: !hint("readOnlyHint"),
                is_idempotent: hint("idempotentHint"),
                output_schema,
                ..Policy::default()
            };
            let (tool, server) = (Tool::from_value(&tool)?, server.clone());
            let name = tool.name().to_owned();
            self.add(tool, policy, move |arguments, context| {
                let (server, name) = (server.clone(), name.clone());
                async move { call(&server, &name, arguments, context).await }
            })?;
        }
        Ok(())
    }
}
