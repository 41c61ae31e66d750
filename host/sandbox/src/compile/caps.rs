//! What one compile may use. The environment of the host can change each cap; a project cannot.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use toolcell_core::config::{Size, Span};
use toolcell_core::{Code, Error, Result};

pub struct Cap<T> {
    pub value: T,
    what: &'static str,
    variable: &'static str,
}

pub struct Caps {
    pub cpu: Cap<Span>,
    pub time: Cap<Span>,
    pub memory: Cap<Size>,
    pub code: Cap<Size>,
}

impl Caps {
    pub fn from_env() -> Result<Self> {
        let ten_minutes = Span(Duration::from_secs(600));
        Ok(Self {
            cpu: Cap::read("CPU time", "TOOLCELL_COMPILE_CPU", ten_minutes)?,
            time: Cap::read("time", "TOOLCELL_COMPILE_TIME", ten_minutes)?,
            memory: Cap::read("memory", "TOOLCELL_COMPILE_MEMORY", Size(4 << 30))?,
            code: Cap::read("machine code", "TOOLCELL_COMPILE_CODE", Size(1 << 30))?,
        })
    }
}

impl<T: FromStr<Err = String> + Display> Cap<T> {
    fn read(what: &'static str, variable: &'static str, default: T) -> Result<Self> {
        let given = std::env::var_os(variable).filter(|text| !text.is_empty());
        let value = given.map_or(Ok(default), |text| text.to_string_lossy().parse());
        let value = value.map_err(|cause| Error::config(cause).at(variable).hint("correct it, or unset it"))?;
        Ok(Self { value, what, variable })
    }

    pub fn passed(&self) -> Error {
        Error::new(Code::Limit, format!("compiling the component needs more than {} of {}", self.value, self.what))
            .hint(format!("if you trust the file, raise `{}`", self.variable))
    }
}
