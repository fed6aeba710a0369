//! A refusal, before either API has given it its form.

use axum::http::StatusCode;

#[derive(Debug)]
pub(crate) struct Fault {
    pub status: StatusCode,
    pub message: String,
    /// The parameter that is to blame.
    pub parameter: Option<String>,
    /// OpenAI's `code`.
    pub code: Option<&'static str>,
}

impl Fault {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), parameter: None, code: None }
    }

    pub fn of(parameter: &str, cause: impl std::fmt::Display) -> Self {
        Self {
            parameter: Some(parameter.to_owned()),
            ..Self::new(StatusCode::BAD_REQUEST, format!("`{parameter}`: {cause}"))
        }
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}
