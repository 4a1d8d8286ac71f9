"""Plain frozen types. Imports nothing of ours."""
