//! What `--require` can ask of an audit.

use std::fmt;
use std::str::FromStr;

use strum::VariantArray;

use crate::audit::layer::Layer;

/// Displays as it is written on the command line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Requirement {
    Complete,
    /// The layer ran something.
    Layer(Layer),
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "complete" {
            return Ok(Self::Complete);
        }
        text.parse().map(Self::Layer).map_err(|_| {
            let layers: Vec<_> = Layer::VARIANTS.iter().map(|layer| Self::Layer(*layer).to_string()).collect();
            format!("write complete, or one of the layers {}", layers.join(", "))
        })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complete => f.write_str("complete"),
            Self::Layer(layer) => f.write_str(&layer.to_string().replace(' ', "-")),
        }
    }
}
