//! Command approvals: what a command line really runs, and whether that needs asking.
