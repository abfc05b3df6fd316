//! The reader of history files, and the checker behind it.

use permitsim_checker::internal::Verifier;
use permitsim_checker::{Report, Status, verify};

/// Any bytes are judged, or refused at one of their lines, and when the checker forgets makes no difference.
pub fn any_file_is_judged_or_refused(bytes: &[u8]) -> Option<Report> {
    let result = verify(bytes);
    assert_eq!(result, Verifier { forgets_after: 0, ..Verifier::default() }.verify(bytes));
    let lines = 1..=bytes.split(|byte| *byte == b'\n').count() as u64;
    let report = result.inspect_err(|error| assert!(lines.contains(&error.line), "{error}")).ok()?;
    assert!(report.violations.iter().all(|violation| lines.contains(&violation.line)));
    for verdict in &report.invariants {
        let is_listed = report.violations.iter().any(|violation| violation.invariant == verdict.name);
        assert_eq!(is_listed, verdict.status == Status::Violated, "{}", verdict.name);
    }
    Some(report)
}
