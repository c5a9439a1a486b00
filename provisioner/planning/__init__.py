"""All judgement: settings, facts and offers go in, changes and findings come out. No I/O."""
