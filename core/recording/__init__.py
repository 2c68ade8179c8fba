"""The recording format: MCAP with JSON messages. See `docs/recording.md`."""
