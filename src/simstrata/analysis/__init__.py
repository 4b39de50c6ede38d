"""Commands that read runs and scenes: report, review, diff, replay, safety checks, maps and doctor."""
