"""The OpenGL renderer. It reads the CPU renderer's tables and takes the same steps, so both look alike."""
