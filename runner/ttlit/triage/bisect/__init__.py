"""Finds the release, the pass or the commit that breaks a test. See docs/guides/bug-reports.md."""
