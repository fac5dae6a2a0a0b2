"""Claude Code, driven over stream-json. tests/runtime/test_claude_code.py pins what this relies on."""
