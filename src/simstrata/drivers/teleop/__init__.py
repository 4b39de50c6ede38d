"""A person as the source of actions: leader arms, a keyboard or a gamepad."""
