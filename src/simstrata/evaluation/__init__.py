"""Closed-loop evaluation of a policy in a task, with the observations and actions of the exports."""
