//! How much of a long text a recording holds.

use crate::secrets::mask_command;

/// Producers cut a name, label or command to this size, so that any record fits a block.
pub const MAX_TEXT_BYTES: usize = 64 << 10;

/// No system allows a host or a device so long a name. A report repeats them in row after row.
const MAX_PLACE_BYTES: usize = 1024;

/// As much of a name or label as a recording holds.
pub fn cut(text: &[u8]) -> &[u8] {
    &text[..text.len().min(MAX_TEXT_BYTES)]
}

/// A command as a recording holds it, and as it is read from one that was written without masking.
pub(crate) fn stored_command(arguments: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    cut_command(mask_command(arguments))
}

/// The arguments that fit, followed by `…` if any were left out.
fn cut_command(arguments: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for argument in arguments {
        bytes += argument.len() + 1;
        if bytes > MAX_TEXT_BYTES {
            kept.push("…".into());
            break;
        }
        kept.push(argument);
    }
    kept
}

/// Truncates the name of a host or a device.
pub(crate) fn truncate_name(name: &mut String) {
    name.truncate(name.floor_char_boundary(MAX_PLACE_BYTES));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_command_says_so_and_is_the_same_when_it_is_cut_again() {
        let filling = vec![b'x'; MAX_TEXT_BYTES - 1];
        assert_eq!(cut_command([filling.clone()]), [&*filling]);
        for first in [b"run".to_vec(), filling.clone()] {
            let once = cut_command([first.clone(), filling.clone(), b"last".into()]);
            assert_eq!(once, [first, "…".into()]);
            assert_eq!(cut_command(once.clone()), once);
        }
    }
}
