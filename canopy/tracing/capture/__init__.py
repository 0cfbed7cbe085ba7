"""Copy all that a task can reach, and leave a guard for each thing that it reads."""
