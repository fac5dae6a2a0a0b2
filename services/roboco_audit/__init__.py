"""The audit service: the event trail, rules, flags, spot checks and reports."""
