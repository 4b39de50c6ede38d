"""Camera effects for any renderer: lens distortion, exposure, motion blur and noise."""
