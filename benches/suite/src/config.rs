//! The configurations in which a benchmark runs a program: unprofiled, or under some profiler.

use std::str::FromStr;

pub const PLAIN: &str = "plain";
pub const TIMESTAMP: &str = "timestamp";
pub const SAMPLED: &str = "sampled";
pub const BARE: &str = "bare";
pub const LOGGER: &str = "logger";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub name: String,
    pub tool: Tool,
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tool {
    None,
    /// `gpulap record`, with a timing method and any other flags.
    Gpulap {
        timing: String,
        flags: Vec<String>,
    },
    /// A layer that only writes a timestamp after each dispatch.
    BareLayer,
    /// llama.cpp's own profiler.
    Logger,
}

impl Config {
    pub fn standard() -> Vec<Self> {
        let config = |name: &str, tool| Self { name: name.into(), tool, variables: Vec::new() };
        let gpulap =
            |timing: &str| config(timing, Tool::Gpulap { timing: timing.into(), flags: vec![] });
        vec![
            config(PLAIN, Tool::None),
            gpulap("shader"),
            config(
                SAMPLED,
                Tool::Gpulap { timing: "shader".into(), flags: vec!["--sample=16".into()] },
            ),
            gpulap(TIMESTAMP),
            config(BARE, Tool::BareLayer),
            config(LOGGER, Tool::Logger),
        ]
    }

    /// Returns the `--timing` method, if this configuration records with gpulap.
    pub fn timing(&self) -> Option<&str> {
        match &self.tool {
            Tool::Gpulap { timing, .. } => Some(timing),
            _ => None,
        }
    }
}

impl FromStr for Config {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, words) = text.split_once(':').ok_or("start with a name and a colon")?;
        let mut timing = "shader";
        let mut flags = Vec::new();
        let mut variables = Vec::new();
        for word in words.split_whitespace() {
            match word.split_once('=') {
                Some(("--timing", method)) => timing = method,
                _ if word.starts_with("--") => flags.push(word.into()),
                Some((variable, value)) => variables.push((variable.into(), value.into())),
                None => return Err(format!("{word:?} has no equals sign")),
            }
        }
        Ok(Self {
            name: name.into(),
            tool: Tool::Gpulap { timing: timing.into(), flags },
            variables,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_takes_variables_and_flags() {
        let config: Config = "few:A=1=2 --sample=16 --timing=timestamp".parse().unwrap();
        let tool = Tool::Gpulap { timing: "timestamp".into(), flags: vec!["--sample=16".into()] };
        assert_eq!(
            config,
            Config { name: "few".into(), tool, variables: vec![("A".into(), "1=2".into())] }
        );
    }

    #[test]
    fn a_malformed_config_is_rejected() {
        assert!("A=1".parse::<Config>().is_err());
        assert!("few:--sample 16".parse::<Config>().is_err());
    }
}
