"""Domain randomisation of any task's physics, appearance and prompt, with separate random streams."""
