"""The OpenGL renderer. It shares the CPU renderer's tables and algorithm, so their images look alike."""
