"""From a test file to its cases: directives, expressions and variants."""
