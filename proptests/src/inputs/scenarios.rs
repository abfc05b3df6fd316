//! Scenario files that are nearly right.

use arbitrary::{Result, Unstructured};
use permitsim::fuzzing::{Tapes, print};

use super::{several, text};

/// A story that `explore` could have written, with a few lines dropped, repeated or moved, or a string replaced.
pub fn scenario(bytes: &mut Unstructured<'_>) -> Result<String> {
    let edits = several(0..=3, bytes, |bytes| Ok((bytes.arbitrary::<[u8; 3]>()?.map(usize::from), text(bytes)?)))?;
    let (chooser, workload) = (bytes.arbitrary()?, bytes.bytes(bytes.len())?);
    let mut lines: Vec<_> = print(&Tapes { workload, chooser }.scenario()).lines().map(str::to_owned).collect();
    for ([kind, one, other], new) in edits {
        let (line, place) = (one % lines.len(), other % lines.len());
        match kind % 4 {
            0 => lines[line].clear(),
            1 => lines.insert(place, lines[line].clone()),
            2 => lines.swap(line, place),
            _ => {
                let mut parts: Vec<_> = lines[line].split('"').collect();
                let (inside, new) = ((other % parts.len()) | 1, serde_json::json!(new).to_string());
                if let Some(part) = parts.get_mut(inside) {
                    *part = &new[1..new.len() - 1];
                }
                lines[line] = parts.join("\"");
            }
        }
    }
    Ok(lines.join("\n"))
}
