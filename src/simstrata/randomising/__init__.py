"""Domain randomisation: changes to any task's world, pictures and prompt, drawn apart from the task's own."""
