//! Rule files: their language, matching, loading, and the commit that saves a rule.
