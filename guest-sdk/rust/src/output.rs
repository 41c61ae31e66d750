//! What a tool returns.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{Failure, Result};

/// One piece of a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Text for the model.
    Text(String),
    /// JSON text. The first such part is the structured result.
    Json(String),
    /// An image, a sound or other bytes.
    Binary {
        /// Such as `image/png`.
        mime_type: String,
        /// The bytes, not encoded.
        data: Vec<u8>,
    },
    /// A document that has an address of its own.
    Resource {
        /// Its address.
        uri: String,
        /// Such as `text/csv`.
        mime_type: Option<String>,
        /// What it holds.
        contents: Contents,
    },
}

/// What a [`Part::Resource`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Text.
    Text(String),
    /// Bytes, not encoded.
    Bytes(Vec<u8>),
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// A JSON part. Only an object can be a structured result, so any other value becomes text.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_string(value)?;
        Ok(if json.starts_with('{') { Self::Json(json) } else { Self::Text(json) })
    }

    /// A binary part.
    pub fn binary(mime_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::Binary { mime_type: mime_type.into(), data: data.into() }
    }

    /// An embedded document.
    pub fn resource(uri: impl Into<String>, mime_type: impl Into<String>, contents: Contents) -> Self {
        Self::Resource { uri: uri.into(), mime_type: Some(mime_type.into()), contents }
    }
}

/// Returns `T` as JSON, with an output schema if `T` is always an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Json<T>(pub T);

/// A type that a tool can return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return text, a number, a `#[data]` type, `Json<T>`, a `Part`, a `Vec`, or a `Result` of one"
)]
pub trait IntoOutput {
    /// The parts of the result, or the failure.
    fn into_output(self) -> Result<Vec<Part>>;

    /// The schema of the first JSON part.
    fn output_schema() -> Option<Value> {
        None
    }
}

impl<T: Serialize + JsonSchema> IntoOutput for Json<T> {
    fn into_output(self) -> Result<Vec<Part>> {
        Ok(vec![Part::json(&self.0)?])
    }

    fn output_schema() -> Option<Value> {
        crate::schema::output_schema::<T>()
    }
}

/// A JSON array, as text.
impl<T: Serialize> IntoOutput for Vec<T> {
    fn into_output(self) -> Result<Vec<Part>> {
        Ok(vec![Part::json(&self)?])
    }
}

impl<T: IntoOutput, E: Into<Failure>> IntoOutput for Result<T, E> {
    fn into_output(self) -> Result<Vec<Part>> {
        self.map_err(Into::into)?.into_output()
    }

    fn output_schema() -> Option<Value> {
        T::output_schema()
    }
}

/// Both results, such as data and a picture of it. The schema is that of the first.
impl<A: IntoOutput, B: IntoOutput> IntoOutput for (A, B) {
    fn into_output(self) -> Result<Vec<Part>> {
        let mut parts = self.0.into_output()?;
        parts.extend(self.1.into_output()?);
        Ok(parts)
    }

    fn output_schema() -> Option<Value> {
        A::output_schema()
    }
}

macro_rules! outputs {
    ($($($kind:ty),+ => |$value:pat_param| $parts:expr;)+) => {$($(
        impl IntoOutput for $kind {
            fn into_output(self) -> Result<Vec<Part>> {
                let $value = self;
                Ok($parts)
            }
        }
    )+)+};
}

outputs! {
    () => |()| vec![];
    Part => |part| vec![part];
    Vec<Part> => |parts| parts;
    String, &str => |text| vec![Part::text(text)];
    Value => |value| vec![Part::json(&value)?];
    bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64 => |value| vec![Part::Text(value.to_string())];
}
