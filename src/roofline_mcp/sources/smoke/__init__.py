"""The smoke test: probes whose right answers are known, sent to a server and recorded."""
