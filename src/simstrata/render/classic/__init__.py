"""The look of MuJoCo's classic renderer, on the CPU: OpenGL's fixed-function lighting, with multisampling."""
