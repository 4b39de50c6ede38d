"""Running a policy in a task, with the observations and actions of the exports."""
