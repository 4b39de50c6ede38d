"""Path tracing through Mitsuba 3."""
