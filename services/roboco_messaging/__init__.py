"""The messaging service: channels, groups, sessions, messages and mentions."""
